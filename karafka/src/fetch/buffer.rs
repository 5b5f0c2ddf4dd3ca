//! The compressed batches that one partition has fetched and not yet unpacked.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::records::{Batches, PREFIX};
use crate::chunk::Source;

/// What an allocation and its place in the queue take.
const OVERHEAD: usize = 96;

/// How much a partition may keep, and may ask for at once.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub share: usize,
    pub partition_max_bytes: usize,
}

impl Limits {
    /// The bytes to keep at most. The next fetch begins while a third of them are left.
    pub fn target(self) -> usize {
        // Few partitions need room for a whole fetch each. Many fill a response with less.
        let (least, most) =
            (self.partition_max_bytes, self.partition_max_bytes.saturating_mul(3) / 2);
        (self.share / 4).max(least).min(most).min(self.share).max(1)
    }
}

pub(super) struct Buffer {
    source: Arc<Source>,
    queue: VecDeque<Batches>,
    bytes: usize,
    /// The offset to deliver next.
    next: i64,
    /// The offset to fetch next.
    end: i64,
    /// How large the batch at `end` is, or is likely to be.
    batch_size: usize,
    /// The listener has had all that was here, and has not said that it is full.
    is_awaited: bool,
    used_at: Instant,
}

impl Buffer {
    pub fn new(source: Arc<Source>) -> Self {
        let (queue, bytes, next, end, batch_size, is_awaited) = Default::default();
        Self { source, queue, bytes, next, end, batch_size, is_awaited, used_at: Instant::now() }
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn next(&self) -> i64 {
        self.next
    }

    pub fn end(&self) -> i64 {
        self.end
    }

    /// When the listener last read from it, or it last stopped being empty.
    pub fn used_at(&self) -> Instant {
        self.used_at
    }

    pub fn front(&self) -> Option<Batches> {
        self.queue.front().cloned()
    }

    /// Drops all batches, and continues at `offset`.
    pub fn restart_at(&mut self, offset: i64) {
        self.batch_size = self.queue.front().map_or(self.batch_size, |it| it.bytes.len());
        (self.queue, self.next, self.end) = (VecDeque::new(), offset, offset);
        self.set_bytes(0);
    }

    pub fn set_awaited(&mut self) {
        self.is_awaited = true;
    }

    pub fn push(&mut self, batches: Vec<Batches>, end: i64, now: Instant) {
        if self.queue.is_empty() && !batches.is_empty() {
            (self.is_awaited, self.used_at) = (false, now);
        }
        self.set_bytes(self.bytes + batches.iter().map(size).sum::<usize>());
        self.queue.extend(batches);
        self.end = end;
    }

    /// All below `next` has been delivered.
    pub fn consume(&mut self, next: i64, now: Instant) {
        (self.next, self.used_at) = (next, now);
        while let Some(batches) = self.queue.pop_front_if(|batches| batches.end <= next) {
            self.set_bytes(self.bytes - size(&batches));
        }
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    pub fn set_batch_size(&mut self, size: usize) {
        self.batch_size = size;
    }

    /// How many bytes to ask for now, if any. A broker cuts the last batch off at that size, and
    /// its bytes are wasted, so the size is fitted to whole batches.
    pub fn wanted(&self, limits: Limits) -> Option<usize> {
        // A batch that exceeds the share is fetched only when it can be unpacked at once.
        let is_too_early = self.batch_size > limits.share && !self.is_awaited;
        if self.bytes > limits.target() / 3 || is_too_early {
            return None;
        }
        let room = (limits.target() - self.bytes).min(limits.partition_max_bytes);
        Some(match room.checked_div(self.batch_size) {
            None => room,
            // With the start of the batch after it, which tells that one's size.
            Some(..4) => self.batch_size + PREFIX,
            // A little more than whole batches, as their sizes vary.
            Some(_) => ((room - room / 16) / self.batch_size * self.batch_size / 16 * 17).min(room),
        })
    }

    fn set_bytes(&mut self, bytes: usize) {
        self.bytes = bytes;
        self.source.set_fetched(bytes);
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.set_bytes(0);
    }
}

fn size(batches: &Batches) -> usize {
    batches.bytes.len() + OVERHEAD
}
