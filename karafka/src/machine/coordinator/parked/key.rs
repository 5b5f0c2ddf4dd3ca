//! The parked messages of one key.

use std::collections::VecDeque;
use std::time::Instant;

use crate::chunk::Parts;
use crate::event::Failure;
use crate::machine::parked::MessageId;

pub(super) struct Entry {
    pub id: MessageId,
    /// Its offset in the store. `None` while it is being written.
    pub stored_at: Option<i64>,
    pub bytes: u32,
    pub failures: u32,
    /// `None` once its wait is over.
    pub due: Option<Instant>,
}

/// What becomes of a message of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    Call,
    /// Behind the parked messages of its key.
    Park,
    /// It is parked already: a crash or a seek has brought it again.
    Duplicate {
        is_stored: bool,
    },
    /// Its key is catching up. Parking it too could keep that from ever ending.
    Wait,
}

/// The list in which a key waits for its next step, with its first message's offset.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// In none: it waits for the end of a call, a read or a write.
    #[default]
    Busy,
    Waiting(Instant, i64),
    Unread(i64),
    Ready(i64),
}

#[derive(Default)]
pub(super) struct Key {
    /// In offset order.
    pub queue: VecDeque<Entry>,
    pub stage: Stage,
    pub is_in_call: bool,
    pub is_being_read: bool,
    /// Its finished messages that the store still has. A crash would bring those again, so no later
    /// message of the log may go ahead.
    pub undeleted: usize,
    /// A message of the log has been told to wait.
    pub holds_log: bool,
    /// The most messages in its next call, while the one at fault is searched for.
    pub call_limit: Option<usize>,
    /// The message to dead-letter, why, and how often writing the dead letter has failed.
    pub dead_letter: Option<Box<(MessageId, Failure, u32)>>,
}

impl Key {
    pub fn position(&self, id: MessageId) -> Result<usize, usize> {
        self.queue.binary_search_by_key(&id, |entry| entry.id)
    }

    pub fn entry(&mut self, id: MessageId) -> Option<&mut Entry> {
        let at = self.position(id).ok()?;
        self.queue.get_mut(at)
    }

    pub fn placement(&self, message: Parts<'_>) -> Placement {
        let at = self.queue.partition_point(|entry| entry.id.offset < message.offset);
        let mut same = self.queue.range(at..).take_while(|it| it.id.offset == message.offset);
        if let Some(entry) = same.find(|entry| entry.id == MessageId::of(message)) {
            return Placement::Duplicate { is_stored: entry.stored_at.is_some() };
        }
        // Only a crash, a seek or a shorter log brings a message that is not behind all of them.
        let is_last = at == self.queue.len();
        match self.queue.front().filter(|_| at > 0) {
            _ if self.is_in_call && !is_last => Placement::Wait,
            None if self.is_in_call || self.undeleted > 0 => Placement::Wait,
            None => Placement::Call,
            Some(first) if first.failures == 0 && is_last => Placement::Wait,
            Some(_) => Placement::Park,
        }
    }

    /// Its first messages that are stored, lie below `end`, and have no wait of their own to come.
    pub fn next_entries(&self, end: i64) -> impl Iterator<Item = &Entry> {
        let mut previous = None;
        self.queue.iter().take_while(move |entry| {
            // A batch has no two messages with one offset.
            let follows = previous.is_none_or(|it| it < entry.id.offset && entry.failures == 0);
            previous = Some(entry.id.offset);
            follows && entry.stored_at.is_some() && entry.id.offset < end
        })
    }
}
