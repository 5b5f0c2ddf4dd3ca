//! Turns compressed batches into chunks of messages, as far as a partition's credit goes.

use std::sync::Arc;
use std::time::Instant;

use super::BadBatch;
use super::batch::Batch;
use super::codec::Decompressor;
use super::index::index;
use crate::chunk::{ChunkBuilder, Entry, Source};
use crate::machine::listener::protocol::{Credit, Fetched};

/// A read gathers small batches until it has this much.
const ENOUGH_BYTES: usize = 48 << 10;
/// A chunk's memory is freed as a whole, so a larger batch is split.
const CHUNK_BYTES: usize = 1 << 20;
/// An index of more records is not kept for the next batch.
const KEPT_ENTRIES: usize = 1 << 14;

/// What one read has brought so far.
pub(in crate::fetch) struct Output {
    source: Arc<Source>,
    credit: Credit,
    bytes: usize,
    chunk: ChunkBuilder,
    items: Vec<Fetched>,
    is_out_of_credit: bool,
}

impl Output {
    pub fn new(source: Arc<Source>, credit: Credit) -> Self {
        let (bytes, chunk, items, is_out_of_credit) = Default::default();
        Self { source, credit, bytes, chunk, items, is_out_of_credit }
    }

    pub fn wants_more(&self) -> bool {
        self.bytes < ENOUGH_BYTES && !self.is_out_of_credit
    }

    pub fn into_items(mut self) -> Vec<Fetched> {
        self.end_chunk();
        self.items
    }

    /// Takes as many of these records as fit, and returns their number.
    fn take(&mut self, data: &[u8], entries: &[Entry]) -> usize {
        let mut rest = entries;
        while !rest.is_empty() {
            let size_of_first = |count: usize| self.source.footprint(&rest[..count]);
            let most = self.credit.bytes.min(CHUNK_BYTES);
            let count = match size_of_first(rest.len()) <= most {
                true => rest.len(),
                false => (2..=rest.len()).take_while(|&n| size_of_first(n) <= most).count() + 1,
            };
            let size = size_of_first(count);
            if !self.credit.spend(size) {
                self.end_chunk();
                self.items.push(Fetched::TooLarge(size));
                self.is_out_of_credit = true;
                break;
            }
            self.chunk.extend(data, &rest[..count]);
            (self.bytes, rest) = (self.bytes + size, &rest[count..]);
            if !rest.is_empty() {
                self.end_chunk();
            }
        }
        entries.len() - rest.len()
    }

    fn end_chunk(&mut self) {
        let run = std::mem::take(&mut self.chunk).build(Instant::now(), &self.source);
        self.items.extend(run.map(Fetched::Messages));
    }
}

pub(in crate::fetch) struct Unpacker {
    decompressor: Decompressor,
    entries: Vec<Entry>,
    limit: usize,
}

impl Unpacker {
    /// `limit` is the most that one batch may take when unpacked.
    pub fn new(limit: usize) -> Self {
        Self { decompressor: Decompressor::new(limit), entries: Vec::new(), limit }
    }

    /// Reads scanned batches from the offset `next` on, and moves that past what `output` took.
    pub fn unpack(
        &mut self,
        batches: &[u8],
        next: &mut i64,
        output: &mut Output,
    ) -> Result<(), BadBatch> {
        let result = self.unpack_each(batches, next, output);
        self.decompressor.free_large_buffer();
        if self.entries.capacity() > KEPT_ENTRIES {
            self.entries = Vec::new();
        }
        result
    }

    fn unpack_each(
        &mut self,
        mut batches: &[u8],
        next: &mut i64,
        output: &mut Output,
    ) -> Result<(), BadBatch> {
        while output.wants_more()
            && let Some(batch) = Batch::split_off(&mut batches)?
        {
            if batch.end() > *next {
                let data = index(batch, &mut self.decompressor, &mut self.entries, self.limit)?;
                let unread = &self.entries[self.entries.partition_point(|it| it.offset < *next)..];
                *next = unread.get(output.take(data, unread)).map_or(batch.end(), |it| it.offset);
            }
        }
        Ok(())
    }
}
