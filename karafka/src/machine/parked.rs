//! What a coordinator asks of the store of a route with `#[retry_later]`, and what it is answered.
//!
//! The store is a compacted topic with one record for each parked message, and a tombstone once the
//! message is finished.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::budget::IndexReservation;
use super::key::KeyId;
use crate::chunk::{Parts, Run};
use crate::event::Failure;

/// Tells a message from one that has its offset in a truncated or recreated log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MessageId {
    pub offset: i64,
    pub checksum: u32,
}

impl MessageId {
    /// The checksum is part of the stored format.
    pub fn of(message: Parts<'_>) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&message.timestamp.to_be_bytes());
        hasher.update(message.key.unwrap_or_default());
        hasher.update(message.value.unwrap_or_default());
        Self { offset: message.offset, checksum: hasher.finalize() }
    }
}

/// How a message has failed on its own.
#[derive(Clone, Debug)]
pub(crate) struct Failures {
    pub count: u32,
    pub last: Failure,
    pub last_at: Instant,
}

#[derive(Clone)]
pub(crate) enum Change {
    /// Stores this one message. It has no failures if it only waits behind its key.
    Put(MessageId, Run, Option<Failures>),
    Delete(MessageId),
}

#[derive(Clone)]
pub(crate) enum Request {
    Load,
    /// The messages at these offsets of the store, which are in ascending order.
    Read(Arc<[(i64, MessageId)]>),
    /// All of these or none, and only while the group has this member.
    Write(Arc<[Change]>),
}

pub(crate) enum Response {
    Loaded(Vec<Stored>, IndexReservation),
    /// A run of one for each message that the store still has.
    Read(Vec<(MessageId, Run)>),
    /// Each change's offset in the store.
    Written(Vec<i64>),
}

/// A message that an earlier owner has parked.
pub(crate) struct Stored {
    pub key: KeyId,
    pub id: MessageId,
    /// Its offset in the store.
    pub stored_at: i64,
    pub bytes: usize,
    pub failures: u32,
    pub wait_left: Duration,
    /// Its latest error, if it has failed after its last wait.
    pub overdue_error: Option<String>,
}
