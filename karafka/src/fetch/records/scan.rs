//! Checks one partition's part of a Fetch response, and keeps the batches that hold messages.

use std::cmp::Reverse;
use std::collections::HashSet;

use bytes::Bytes;

use super::BadBatch::{self, Damaged};
use super::batch::Batch;

/// Batches are kept in allocations of about this size, so that each can be freed once it is read.
const GROUP_BYTES: usize = 64 << 10;

/// Whole batches, still compressed. They are copied, as a slice would keep its response alive.
#[derive(Clone)]
pub(in crate::fetch) struct Batches {
    pub bytes: Bytes,
    /// The offset after the last one.
    pub end: i64,
}

/// What is known about the bytes to scan.
pub(in crate::fetch) struct Scan {
    /// The offset that was asked for. The first batch may begin before it.
    pub offset: i64,
    pub high_watermark: i64,
    /// The first offset and the producer of each aborted transaction, under `read_committed`.
    pub aborted: Vec<(i64, i64)>,
    pub checks_crcs: bool,
}

#[derive(Default)]
pub(in crate::fetch) struct Scanned {
    pub batches: Vec<Batches>,
    /// The offset to fetch next.
    pub end: i64,
    /// Each change of the batches' leader epoch, with the offset at which it was first seen.
    pub epochs: Vec<(Option<i32>, i64)>,
    /// The size of the batch at `end` if its start was there, or else of the last one.
    pub batch_size: Option<usize>,
    /// What is wrong with the batch at `end`.
    pub fault: Option<BadBatch>,
}

impl Scan {
    pub fn run(mut self, mut bytes: &[u8]) -> Scanned {
        let mut scanned = Scanned { end: self.offset, ..Scanned::default() };
        let (mut kept, mut aborting) = (Vec::new(), HashSet::new());
        self.aborted.sort_unstable_by_key(|&transaction| Reverse(transaction));
        // How far the scan had come before the last batch, if that followed a gap.
        let mut before_gap = None;
        loop {
            let batch = match self.next_batch(&mut bytes, scanned.end) {
                Ok(Some(batch)) => batch,
                ended => {
                    scanned.fault = ended.err();
                    break;
                }
            };
            // No checksum covers the offsets, so either this batch or the last one has wrong ones.
            if batch.format() == 2 && self.offset < scanned.end && batch.offset() < scanned.end {
                if let Some((end, batches, epochs)) = before_gap {
                    scanned.end = end;
                    kept.truncate(batches);
                    scanned.epochs.truncate(epochs);
                }
                scanned.fault = Some(Damaged("its offsets overlap those of another batch"));
                break;
            }
            let so_far = (scanned.end, kept.len(), scanned.epochs.len());
            before_gap = (batch.offset() > scanned.end).then_some(so_far);
            while let Some((_, producer)) = self.aborted.pop_if(|(first, _)| *first < batch.end()) {
                aborting.insert(producer);
            }
            // A producer has one transaction at a time, so its next marker is the one that aborts.
            let is_aborted = batch.transactional_producer().is_some_and(|producer| {
                if batch.is_control() {
                    aborting.remove(&producer)
                } else {
                    aborting.contains(&producer)
                }
            });
            if batch.end() <= scanned.end {
                continue;
            }
            if scanned.epochs.last().is_none_or(|(epoch, _)| *epoch != batch.leader_epoch()) {
                scanned.epochs.push((batch.leader_epoch(), batch.offset()));
            }
            (scanned.end, scanned.batch_size) = (batch.end(), Some(batch.bytes().len()));
            kept.extend((!is_aborted && !batch.is_control()).then_some(batch));
        }
        if scanned.fault.is_none() {
            scanned.batch_size = Batch::size_of_first(bytes).ok().flatten().or(scanned.batch_size);
        }
        scanned.batches = group(&kept);
        scanned
    }

    fn next_batch<'a>(
        &self,
        bytes: &mut &'a [u8],
        expected: i64,
    ) -> Result<Option<Batch<'a>>, BadBatch> {
        match Batch::split_off(bytes)? {
            Some(batch) if self.checks_crcs && !batch.has_right_checksum() => {
                Err(Damaged("its CRC is wrong"))
            }
            // The checksum does not cover the offset, and a wrong one would skip all up to it. A batch
            // that follows without a gap may only be newer than the watermark that came with it.
            Some(batch)
                if batch.format() == 2
                    && batch.offset() > expected
                    && (0..=batch.offset()).contains(&self.high_watermark) =>
            {
                Err(Damaged("its offset lies beyond the high watermark"))
            }
            batch => Ok(batch),
        }
    }
}

fn group(mut batches: &[Batch<'_>]) -> Vec<Batches> {
    let mut groups = Vec::new();
    while let Some(first) = batches.first() {
        let mut size = first.bytes().len();
        let fits = |batch: &&Batch<'_>| {
            size += batch.bytes().len();
            size <= GROUP_BYTES
        };
        let group;
        (group, batches) = batches.split_at(1 + batches[1..].iter().take_while(fits).count());
        let bytes = Vec::from_iter(group.iter().map(|batch| batch.bytes())).concat();
        groups.push(Batches { bytes: bytes.into(), end: group[group.len() - 1].end() });
    }
    groups
}
