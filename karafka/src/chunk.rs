//! Unpacked messages of one partition in one buffer, and the count of their memory.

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

/// Where a key or a value lies in a buffer of less than 4 GiB.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    start: u32,
    len: u32,
}

/// The length that stands for a null key or value.
const NULL: u32 = u32::MAX;

impl Span {
    #[inline]
    pub fn new(start: usize, len: Option<usize>) -> Self {
        Self { start: start as u32, len: len.map_or(NULL, |len| len as u32) }
    }

    #[inline]
    pub fn of(self, data: &[u8]) -> Option<&[u8]> {
        (self.len != NULL).then(|| &data[self.start as usize..self.end()])
    }

    #[inline]
    fn end(self) -> usize {
        self.start as usize + if self.len == NULL { 0 } else { self.len as usize }
    }
}

/// Where a message lies in a buffer. Its key comes first, and its headers follow its value.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Span,
    pub value: Span,
    /// Where its headers end.
    pub end: u32,
}

impl Entry {
    /// The addition wraps, so it can also move a message towards the start.
    #[inline]
    pub fn moved_by(mut self, shift: u32) -> Self {
        for position in [&mut self.key.start, &mut self.value.start, &mut self.end] {
            *position = position.wrapping_add(shift);
        }
        self
    }
}

/// The bytes that hold these consecutive messages.
#[inline]
fn extent(entries: &[Entry]) -> Range<usize> {
    let ends = entries.first().zip(entries.last());
    ends.map_or(0..0, |(first, last)| first.key.start as usize..last.end as usize)
}

/// The bytes that all partitions of an app hold.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    /// In chunks.
    pub unpacked: AtomicUsize,
    /// In batches as they were fetched.
    pub fetched: AtomicUsize,
}

/// The partition that chunks come from, and the count of the bytes that it holds.
#[derive(Debug)]
pub(crate) struct Source {
    pub partition: PartitionId,
    /// What is counted for each message beyond its own memory.
    bookkeeping: usize,
    own: Usage,
    total: Arc<Usage>,
}

impl Source {
    pub fn new(partition: PartitionId, bookkeeping: usize, total: Arc<Usage>) -> Arc<Self> {
        Arc::new(Self { partition, bookkeeping, own: Usage::default(), total })
    }

    #[cfg(any(test, fuzzing))]
    pub fn example() -> Arc<Self> {
        Self::new(PartitionId::new("billing".into(), "orders".into(), 0), 0, Arc::default())
    }

    /// What these consecutive messages would add to a chunk's count.
    #[inline]
    pub fn footprint(&self, entries: &[Entry]) -> usize {
        extent(entries).len() + entries.len() * (size_of::<Entry>() + self.bookkeeping)
    }

    pub fn partition(&self) -> &PartitionId {
        &self.partition
    }

    pub fn unpacked(&self) -> usize {
        self.own.unpacked.load(Relaxed)
    }

    pub fn fetched(&self) -> usize {
        self.own.fetched.load(Relaxed)
    }

    pub fn set_fetched(&self, bytes: usize) {
        self.total
            .fetched
            .fetch_add(bytes.wrapping_sub(self.own.fetched.swap(bytes, Relaxed)), Relaxed);
    }
}

/// Gathers messages in offset order, which must add up to less than 4 GiB.
#[derive(Default)]
pub(crate) struct ChunkBuilder {
    data: Vec<u8>,
    entries: Vec<Entry>,
}

impl ChunkBuilder {
    /// Copies consecutive messages out of `data`.
    pub fn extend(&mut self, data: &[u8], entries: &[Entry]) {
        let extent = extent(entries);
        let shift = self.data.len().wrapping_sub(extent.start) as u32;
        self.data.extend_from_slice(&data[extent]);
        self.entries.extend(entries.iter().map(|entry| entry.moved_by(shift)));
    }

    /// Copies a message if `admits` agrees, which is given the message's footprint.
    pub fn push(
        &mut self,
        message: Parts<'_>,
        source: &Source,
        admits: impl FnOnce(usize) -> bool,
    ) {
        let start = self.data.len();
        let [key, value, _] = [message.key, message.value, Some(message.headers)].map(|bytes| {
            let span = Span::new(self.data.len(), bytes.map(<[u8]>::len));
            self.data.extend_from_slice(bytes.unwrap_or_default());
            span
        });
        let Parts { offset, timestamp, .. } = message;
        let entry = Entry { offset, timestamp, key, value, end: self.data.len() as u32 };
        match admits(source.footprint(&[entry])) {
            true => self.entries.push(entry),
            false => self.data.truncate(start),
        }
    }

    /// `None` if there are no messages.
    pub fn build(self, arrived: Instant, source: &Arc<Source>) -> Option<Run> {
        let indices = Some(0..self.entries.len()).filter(|indices| !indices.is_empty())?;
        let (data, entries) = (self.data.into(), self.entries.into());
        let chunk = Chunk { data, entries, arrived, source: source.clone() };
        source.own.unpacked.fetch_add(chunk.footprint(), Relaxed);
        source.total.unpacked.fetch_add(chunk.footprint(), Relaxed);
        Some(Run { chunk: Arc::new(chunk), indices })
    }
}

/// Messages in offset order. Its memory counts against the budget for as long as it lives.
pub(crate) struct Chunk {
    data: Box<[u8]>,
    entries: Box<[Entry]>,
    arrived: Instant,
    source: Arc<Source>,
}

impl Chunk {
    /// Copies `messages`, which must not be empty.
    pub fn copy(messages: &[Parts<'_>], arrived: Instant, source: &Arc<Source>) -> Run {
        let mut builder = ChunkBuilder::default();
        messages.iter().for_each(|message| builder.push(*message, source, |_| true));
        builder.build(arrived, source).expect("there is a message")
    }

    /// Copies a message that belongs to no assignment, so that a format can decode it.
    pub fn of_one(topic: &str, partition: i32, message: Parts<'_>) -> Run {
        let id = PartitionId::new("".into(), topic.into(), partition);
        Self::copy(&[message], crate::time::now(), &Source::new(id, 0, Arc::default()))
    }

    #[inline]
    pub fn get(&self, index: usize) -> Parts<'_> {
        let entry = &self.entries[index];
        Parts {
            offset: entry.offset,
            timestamp: entry.timestamp,
            key: entry.key.of(&self.data),
            value: entry.value.of(&self.data),
            headers: self.data.get(entry.value.end()..entry.end as usize).unwrap_or_default(),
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

    fn footprint(&self) -> usize {
        // The constant stands for what the allocator and the queues spend on a chunk.
        self.source.footprint(&self.entries) + 256
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.source.own.unpacked.fetch_sub(self.footprint(), Relaxed);
        self.source.total.unpacked.fetch_sub(self.footprint(), Relaxed);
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
        assert!(source.unpacked() > 2 * size_of::<Entry>());
        drop(run);
        assert_eq!((source.unpacked(), source.total.unpacked.load(Relaxed)), (0, 0));
    }

    #[test]
    fn offset_ranges_leave_out_gaps() {
        let run = Run::at([1, 2, 3, 7, 9, 10], Instant::now());
        assert_eq!(run.offset_ranges().collect::<Vec<_>>(), [1..4, 7..8, 9..11]);
        assert_eq!(run.within(3..10).unwrap().indices, 2..5);
        assert!(run.within(4..7).is_none());
    }
}
