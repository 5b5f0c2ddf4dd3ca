//! The header of a record batch. In formats 0 and 1, each top-level message counts as a batch.

use super::BadBatch::{self, Damaged};

/// The offset and the length, with which a batch of any format begins.
pub(in crate::fetch) const PREFIX: usize = 12;
/// Where the format's number stands, in all formats.
const MAGIC: usize = 16;
/// By format.
const HEADER_SIZES: [usize; 3] = [18, 26, 61];

const CODEC: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;
const TRANSACTIONAL: u8 = 0x10;
const CONTROL: u8 = 0x20;

/// A whole batch, whose header is known to be there.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    bytes: &'a [u8],
    end: i64,
}

impl<'a> Batch<'a> {
    /// The size of the batch that `bytes` begin with, if enough of it is there to tell.
    pub fn size_of_first(bytes: &[u8]) -> Result<Option<usize>, BadBatch> {
        let Some(&[.., a, b, c, d]) = bytes.first_chunk::<PREFIX>() else { return Ok(None) };
        match usize::try_from(i32::from_be_bytes([a, b, c, d])) {
            Ok(length) if PREFIX + length > MAGIC => Ok(Some(PREFIX + length)),
            _ => Err(Damaged("its length is impossible")),
        }
    }

    /// Takes the first batch off `bytes`. `None` if it is cut off, as a response's last may be.
    pub fn split_off(bytes: &mut &'a [u8]) -> Result<Option<Self>, BadBatch> {
        let whole = Self::size_of_first(bytes)?.and_then(|size| bytes.split_off(..size));
        let Some(bytes) = whole else { return Ok(None) };
        let header = HEADER_SIZES.get(usize::from(bytes[MAGIC]));
        if bytes.len() < *header.ok_or(Damaged("its format is unknown"))? {
            return Err(Damaged("it is shorter than its header"));
        }
        let batch = Self { bytes, end: 0 };
        let last_delta = if batch.format() == 2 { batch.i32_at(23) } else { 0 };
        match batch.offset().checked_add(i64::from(last_delta) + 1) {
            Some(end) if batch.offset() >= 0 && last_delta >= 0 => Ok(Some(Self { bytes, end })),
            _ => Err(Damaged("its offsets are impossible")),
        }
    }

    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub fn format(self) -> u8 {
        self.bytes[MAGIC]
    }

    /// The base offset. A compressed message of format 0 or 1 has its last record's here.
    pub fn offset(self) -> i64 {
        self.i64_at(0)
    }

    /// The offset after the batch. Compaction keeps it, even if it removes the last record.
    pub fn end(self) -> i64 {
        self.end
    }

    pub fn leader_epoch(self) -> Option<i32> {
        Some(self.i32_at(12)).filter(|&epoch| self.format() == 2 && epoch >= 0)
    }

    pub fn has_right_checksum(self) -> bool {
        match self.format() {
            2 => crc_fast::crc32_iscsi(&self.bytes[21..]) == self.i32_at(17).cast_unsigned(),
            _ => crc32fast::hash(&self.bytes[MAGIC..]) == self.i32_at(12).cast_unsigned(),
        }
    }

    pub fn codec(self) -> u8 {
        self.attributes() & CODEC
    }

    /// Whether it holds a transaction's marker in place of messages.
    pub fn is_control(self) -> bool {
        self.format() == 2 && self.attributes() & CONTROL != 0
    }

    /// The id of the producer, if the batch is part of a transaction.
    pub fn transactional_producer(self) -> Option<i64> {
        (self.format() == 2 && self.attributes() & TRANSACTIONAL != 0).then(|| self.i64_at(43))
    }

    /// What the records' timestamps are relative to. Format 0 has none.
    pub fn base_timestamp(self) -> i64 {
        match self.format() {
            0 => -1,
            1 => self.i64_at(18),
            _ => self.i64_at(27),
        }
    }

    /// The broker's timestamp, which replaces those of all records, if the topic asks for that.
    pub fn log_append_time(self) -> Option<i64> {
        let is_set = self.format() > 0 && self.attributes() & LOG_APPEND_TIME != 0;
        is_set.then(|| self.i64_at(if self.format() == 1 { 18 } else { 35 }))
    }

    /// Only for format 2.
    pub fn record_count(self) -> i32 {
        self.i32_at(57)
    }

    /// What follows the header: the records, or in formats 0 and 1 a key and a value.
    pub fn body(self) -> &'a [u8] {
        &self.bytes[HEADER_SIZES[usize::from(self.format())]..]
    }

    fn attributes(self) -> u8 {
        self.bytes[if self.format() == 2 { 22 } else { 17 }]
    }

    fn i32_at(self, at: usize) -> i32 {
        i32::from_be_bytes(*self.bytes[at..].first_chunk().expect("it lies in the header"))
    }

    fn i64_at(self, at: usize) -> i64 {
        i64::from_be_bytes(*self.bytes[at..].first_chunk().expect("it lies in the header"))
    }
}
