//! Fetched messages of one partition, copied into one buffer.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use crate::event::PartitionId;

/// One message's parts, borrowed from wherever they are.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Parts<'a> {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The header section in wire format; empty where there are no headers.
    pub headers: &'a [u8],
}

impl Parts<'_> {
    pub fn bytes(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.len()
    }
}

/// Where a message's key, value and headers lie in the buffer, one after the other.
struct Entry {
    offset: i64,
    timestamp: i64,
    start: u32,
    key_len: u32,
    value_len: u32,
    headers_len: u32,
}

/// The length that stands for a null key or value.
const NULL: u32 = u32::MAX;

/// The partition that chunks come from, and the count of bytes in its live chunks.
#[derive(Debug)]
pub(crate) struct Source {
    pub partition: PartitionId,
    /// What is counted for each message beyond its own memory.
    bookkeeping: usize,
    own: AtomicUsize,
    total: Arc<AtomicUsize>,
}

impl Source {
    /// `total` counts the bytes of all the app's sources.
    pub fn new(partition: PartitionId, bookkeeping: usize, total: Arc<AtomicUsize>) -> Arc<Self> {
        Arc::new(Self { partition, bookkeeping, own: AtomicUsize::new(0), total })
    }

    #[cfg(test)]
    pub fn example() -> Arc<Self> {
        Self::new(PartitionId::new("billing".into(), "orders".into(), 0), 0, Arc::default())
    }

    /// What this message would add to a chunk's count.
    pub fn footprint(&self, message: &Parts<'_>) -> usize {
        message.bytes() + size_of::<Entry>() + self.bookkeeping
    }

    pub fn partition(&self) -> &PartitionId {
        &self.partition
    }

    pub fn bytes(&self) -> usize {
        self.own.load(Relaxed)
    }
}

/// Messages in offset order. Its memory counts against the budget for as long as it lives.
pub(crate) struct Chunk {
    data: Vec<u8>,
    entries: Vec<Entry>,
    arrived: Instant,
    source: Arc<Source>,
}

impl Chunk {
    /// Copies `messages`, which must not be empty, and must add up to less than 4 GiB.
    pub fn copy(messages: &[Parts<'_>], arrived: Instant, source: &Arc<Source>) -> Run {
        let mut data = Vec::with_capacity(messages.iter().map(Parts::bytes).sum());
        let entries = messages.iter().map(|message| {
            let start = data.len() as u32;
            let mut append = |bytes: Option<&[u8]>| match bytes {
                // Most messages have no headers, and a call to copy nothing is not free.
                Some([]) => 0,
                Some(bytes) => {
                    data.extend_from_slice(bytes);
                    bytes.len() as u32
                }
                None => NULL,
            };
            Entry {
                offset: message.offset,
                timestamp: message.timestamp,
                start,
                key_len: append(message.key),
                value_len: append(message.value),
                headers_len: append(Some(message.headers)),
            }
        });
        let entries = entries.collect();
        let chunk = Self { data, entries, arrived, source: source.clone() };
        source.own.fetch_add(chunk.footprint(), Relaxed);
        source.total.fetch_add(chunk.footprint(), Relaxed);
        Run { chunk: Arc::new(chunk), indices: 0..messages.len() }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Parts<'_> {
        let entry = &self.entries[index];
        let mut rest = &self.data[entry.start as usize..];
        let mut next = |len| {
            if len == NULL { None } else { rest.split_off(..len as usize) }
        };
        Parts {
            offset: entry.offset,
            timestamp: entry.timestamp,
            key: next(entry.key_len),
            value: next(entry.value_len),
            headers: next(entry.headers_len).unwrap_or_default(),
        }
    }

    #[inline]
    pub fn offset(&self, index: usize) -> i64 {
        self.entries[index].offset
    }

    pub fn partition(&self) -> &PartitionId {
        &self.source.partition
    }

    pub fn arrived(&self) -> Instant {
        self.arrived
    }

    pub fn footprint(&self) -> usize {
        // The constant stands for what the allocator and the queues spend on a chunk.
        self.data.len() + self.entries.len() * (size_of::<Entry>() + self.source.bookkeeping) + 256
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.source.own.fetch_sub(self.footprint(), Relaxed);
        self.source.total.fetch_sub(self.footprint(), Relaxed);
    }
}

/// Consecutive messages of one chunk. Never empty.
#[derive(Clone)]
pub(crate) struct Run {
    pub chunk: Arc<Chunk>,
    pub indices: Range<usize>,
}

impl Run {
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    pub fn first_offset(&self) -> i64 {
        self.chunk.offset(self.indices.start)
    }

    pub fn last_offset(&self) -> i64 {
        self.chunk.offset(self.indices.end - 1)
    }

    pub fn shares_chunk_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.chunk, &other.chunk)
    }

    pub fn is_followed_by(&self, other: &Self) -> bool {
        self.shares_chunk_with(other) && self.indices.end == other.indices.start
    }

    /// Adds `run` to `runs`, as part of the last one if it follows on from it.
    pub fn append(runs: &mut Vec<Self>, run: Self) {
        match runs.last_mut() {
            Some(last) if last.is_followed_by(&run) => last.indices.end = run.indices.end,
            _ => runs.push(run),
        }
    }

    /// The messages of `all` that are not in `some`, which was taken from it.
    pub fn without(all: &[Self], some: &[Self]) -> Vec<Self> {
        let starts = [0].into_iter().chain(some.iter().map(|run| run.last_offset() + 1));
        let ends = some.iter().map(Self::first_offset).chain([i64::MAX]);
        let between = starts.zip(ends);
        between
            .flat_map(|(start, end)| all.iter().filter_map(move |run| run.within(start..end)))
            .collect()
    }

    /// How many of these messages lie below `offset`.
    pub fn count_below(&self, offset: i64) -> usize {
        self.chunk.entries[self.indices.clone()].partition_point(|entry| entry.offset < offset)
    }

    /// Takes the first `count` messages, which must be some but not all.
    pub fn split_front(&mut self, count: usize) -> Self {
        let front = self.indices.start..self.indices.start + count;
        self.indices.start = front.end;
        Self { chunk: self.chunk.clone(), indices: front }
    }

    /// The messages whose offsets lie in `offsets`, if there are any.
    pub fn within(&self, offsets: Range<i64>) -> Option<Self> {
        let index = |offset| self.indices.start + self.count_below(offset);
        let indices = index(offsets.start)..index(offsets.end);
        (!indices.is_empty()).then(|| Self { chunk: self.chunk.clone(), indices })
    }

    /// These messages' offsets, as ranges without gaps.
    pub fn offset_ranges(&self) -> impl Iterator<Item = Range<i64>> {
        let mut rest = &self.chunk.entries[self.indices.clone()];
        std::iter::from_fn(move || {
            let first = rest.first()?.offset;
            let follows = |index: usize| rest[index].offset - first == index as i64;
            let len = match follows(rest.len() - 1) {
                true => rest.len(),
                false => (0..rest.len()).take_while(|&index| follows(index)).count(),
            };
            rest = &rest[len..];
            Some(first..first + len as i64)
        })
    }
}

#[cfg(test)]
impl Run {
    /// Empty messages at these offsets.
    pub fn at(offsets: impl IntoIterator<Item = i64>, arrived: Instant) -> Self {
        let parts = |offset| Parts { offset, ..Parts::default() };
        Chunk::copy(
            &offsets.into_iter().map(parts).collect::<Vec<_>>(),
            arrived,
            &Source::example(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_and_empty_parts_stay_distinct_and_memory_is_counted() {
        let source = Source::example();
        let messages = [
            Parts { offset: 3, key: None, value: Some(b""), headers: b"h", timestamp: 9 },
            Parts { offset: 7, key: Some(b"k"), value: None, headers: b"", timestamp: -1 },
        ];
        let run = Chunk::copy(&messages, Instant::now(), &source);
        for (index, message) in messages.iter().enumerate() {
            assert_eq!(format!("{:?}", run.chunk.get(index)), format!("{message:?}"));
        }
        assert!(source.bytes() >= messages.iter().map(|message| source.footprint(message)).sum());
        drop(run);
        assert_eq!((source.bytes(), source.total.load(Relaxed)), (0, 0));
    }

    #[test]
    fn offset_ranges_leave_out_gaps() {
        let run = Run::at([1, 2, 3, 7, 9, 10], Instant::now());
        assert_eq!(run.offset_ranges().collect::<Vec<_>>(), [1..4, 7..8, 9..11]);
        assert_eq!(run.within(3..10).unwrap().indices, 2..5);
        assert!(run.within(4..7).is_none());
    }
}
