//! One message of a batch.

use std::fmt;
use std::time::{Instant, SystemTime};

use super::codec::Origin;
use crate::chunk::{Parts, Run};
use crate::format::{BorrowedRaw, DecodeError, Part};
use crate::header::Headers;
use crate::machine::Epoch;

/// A message, borrowed from its [`Batch`](super::Batch).
pub struct Message<'a, T = (), K = ()> {
    origin: &'a Origin<T, K>,
    run: &'a Run,
    index: usize,
}

impl<'a, T, K> Message<'a, T, K> {
    #[inline]
    pub(super) fn new(origin: &'a Origin<T, K>, run: &'a Run, index: usize) -> Self {
        Self { origin, run, index }
    }

    /// Decodes the payload, anew on each call.
    #[inline]
    pub fn payload(&self) -> Result<T, DecodeError> {
        let raw = self.raw(Part::Payload);
        self.origin.codec.payload(raw).map_err(|error| DecodeError::new(raw, error))
    }

    /// Decodes the key, anew on each call.
    #[inline]
    pub fn key(&self) -> Result<K, DecodeError> {
        let raw = self.raw(Part::Key);
        self.origin.codec.key(raw).map_err(|error| DecodeError::new(raw, error))
    }

    /// The payload's bytes, or `None` for a tombstone.
    #[inline]
    pub fn raw_payload(&self) -> Option<&'a [u8]> {
        self.parts().value
    }

    /// The key's bytes, or `None` for a message without a key.
    #[inline]
    pub fn raw_key(&self) -> Option<&'a [u8]> {
        self.parts().key
    }

    /// All headers, in the order they were written.
    pub fn headers(&self) -> Headers<'a> {
        Headers::parse(self.parts().headers)
    }

    /// The value of the last header of this name, unless there is none or it is null.
    pub fn header(&self, name: impl AsRef<str>) -> Option<&'a [u8]> {
        self.headers().last_value(name.as_ref())
    }

    /// The topic's name on the broker.
    pub fn topic(&self) -> &'a str {
        self.run.chunk.partition().topic()
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.run.chunk.partition().partition()
    }

    /// The offset in the partition.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.run.chunk.offset(self.index)
    }

    /// When the message was created or appended, as its topic is configured, if that is known.
    pub fn timestamp(&self) -> Option<SystemTime> {
        crate::time::from_millis(self.parts().timestamp)
    }

    /// A token that marks this message later, after its batch is gone.
    #[inline]
    pub fn position(&self) -> Position {
        Position { epoch: self.origin.epoch, offset: self.offset() }
    }

    pub(crate) fn arrived(&self) -> Instant {
        self.run.chunk.arrived()
    }

    #[inline]
    fn parts(&self) -> Parts<'a> {
        self.run.chunk.get(self.index)
    }

    #[inline]
    pub(crate) fn raw(&self, part: Part) -> BorrowedRaw<'a> {
        BorrowedRaw { chunk: &self.run.chunk, index: self.index, part }
    }
}

impl<T, K> Clone for Message<'_, T, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, K> Copy for Message<'_, T, K> {}

/// Leaves out key, payload and headers, which may be confidential.
impl<T, K> fmt::Debug for Message<'_, T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}

/// Stands for a message when marking it.
///
/// It is good for the partition and assignment that it came from, until the next seek. Anywhere
/// else, marking it does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub(crate) epoch: Epoch,
    pub(crate) offset: i64,
}

impl Position {
    /// The message's offset.
    pub fn offset(&self) -> i64 {
        self.offset
    }
}

impl<T, K> From<Message<'_, T, K>> for Position {
    #[inline]
    fn from(message: Message<'_, T, K>) -> Self {
        message.position()
    }
}

impl<T, K> From<&Message<'_, T, K>> for Position {
    #[inline]
    fn from(message: &Message<'_, T, K>) -> Self {
        message.position()
    }
}
