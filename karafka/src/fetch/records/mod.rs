//! Kafka's log formats, without I/O. No length is trusted before it is checked.
//!
//! A response's bytes are first scanned, which checks them and leaves them compressed. They are
//! unpacked later, when their partition has memory for the messages.

mod batch;
mod codec;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod index;
mod scan;
#[cfg(test)]
mod tests;
mod unpack;

pub(super) use batch::PREFIX;
pub(super) use scan::{Batches, Scan, Scanned};
pub(super) use unpack::{Output, Unpacker};

/// Why a batch cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BadBatch {
    #[error(
        "the batch is damaged: {0}; make an intact replica the leader, or move past the batch with \
         `offsets reset`"
    )]
    Damaged(&'static str),
    #[error(
        "the batch needs more than {0} bytes when it is unpacked; raise \
         `receive.message.max.bytes`, or move past the batch with `offsets reset`"
    )]
    TooLarge(usize),
}
