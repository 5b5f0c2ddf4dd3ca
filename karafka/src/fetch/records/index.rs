//! Finds the records in a batch's uncompressed bytes, without copying them.

use super::BadBatch::{self, Damaged};
use super::batch::Batch;
use super::codec::Decompressor;
use crate::chunk::{Entry, Span};

const MALFORMED: BadBatch = Damaged("its records are malformed");

/// Fills `entries` with the batch's records, and returns the bytes that they point into. Those and
/// the entries together stay within `limit`, which must be less than 4 GiB.
pub(super) fn index<'a>(
    batch: Batch<'a>,
    decompressor: &'a mut Decompressor,
    entries: &mut Vec<Entry>,
    limit: usize,
) -> Result<&'a [u8], BadBatch> {
    entries.clear();
    let data = match (batch.format(), batch.codec()) {
        (2, 0) => batch.body(),
        (2, codec) => decompressor.decompress(codec, batch.body())?,
        (_, 0) => batch.bytes(),
        (_, codec) => {
            let wrapper = legacy_message(batch, 0).ok_or(MALFORMED)?;
            decompressor.decompress(codec, wrapper.value.of(batch.bytes()).ok_or(MALFORMED)?)?
        }
    };
    let count = match batch.format() {
        2 => usize::try_from(batch.record_count()).ok().filter(|&count| count <= data.len()),
        _ => legacy_messages(data).try_fold(0, |count, message| message.map(|_| count + 1)),
    };
    let count = count.ok_or(MALFORMED)?;
    if data.len().saturating_add(count.saturating_mul(size_of::<Entry>())) > limit {
        return Err(BadBatch::TooLarge(limit));
    }
    entries.reserve_exact(count);
    let indexed = match batch.format() {
        2 => records(batch, data, count, entries),
        _ => legacy_records(batch, data, entries),
    };
    indexed.map(|()| data).ok_or(MALFORMED)
}

fn records(batch: Batch<'_>, data: &[u8], count: usize, entries: &mut Vec<Entry>) -> Option<()> {
    let (base, base_time, append_time) =
        (batch.offset(), batch.base_timestamp(), batch.log_append_time());
    let (mut start, mut lowest) = (0, base);
    for _ in 0..count {
        let mut record = Cursor { data, at: start };
        let length = usize::try_from(record.varint()?).ok()?;
        start = record.at.checked_add(length)?;
        // One unused byte of attributes comes first.
        record = Cursor { data: data.get(..start)?, at: record.at + 1 };
        let (time, offset) = (record.varint()?, base.checked_add(record.varint()?)?);
        let key = record.varint().and_then(|len| record.span(len))?;
        let value = record.varint().and_then(|len| record.span(len))?;
        let has_headers = *record.data.get(record.at)? != 0;
        if !(lowest..batch.end()).contains(&offset) {
            return None;
        }
        lowest = offset + 1;
        let timestamp = append_time.unwrap_or(base_time.wrapping_add(time));
        let end = if has_headers { start } else { record.at } as u32;
        entries.push(Entry { offset, timestamp, key, value, end });
    }
    (start == data.len()).then_some(())
}

/// `data` is a message of format 0 or 1 itself, or else the messages that it held compressed.
fn legacy_records(outer: Batch<'_>, data: &[u8], entries: &mut Vec<Entry>) -> Option<()> {
    let mut start = 0;
    for message in legacy_messages(data) {
        let (message, mut entry) = message.and_then(|it| Some((it, legacy_message(it, start)?)))?;
        entry.timestamp = outer.log_append_time().unwrap_or(entry.timestamp);
        entries.push(entry);
        start += message.bytes().len();
    }
    // Format 1 has relative offsets inside, and the last message's absolute one outside.
    let shift = outer.offset() - entries.last().map_or(0, |last| last.offset);
    if outer.format() == 1 && shift > 0 {
        entries.iter_mut().for_each(|entry| entry.offset = entry.offset.saturating_add(shift));
    }
    let is_within = entries.last().is_none_or(|last| last.offset < outer.end());
    (is_within && entries.is_sorted_by(|a, b| a.offset < b.offset)).then_some(())
}

/// Gives `None` for one that is not a whole, uncompressed message of format 0 or 1.
fn legacy_messages(mut data: &[u8]) -> impl Iterator<Item = Option<Batch<'_>>> {
    std::iter::from_fn(move || {
        let message = (!data.is_empty()).then(|| Batch::split_off(&mut data).ok().flatten())?;
        Some(message.filter(|message| message.format() < 2 && message.codec() == 0))
    })
}

/// The entry of a message that lies at `start`.
fn legacy_message(message: Batch<'_>, start: usize) -> Option<Entry> {
    let data = message.bytes();
    let mut fields = Cursor { data, at: data.len() - message.body().len() };
    let key = fields.int32().and_then(|len| fields.span(len))?;
    let value = fields.int32().and_then(|len| fields.span(len))?;
    let (offset, timestamp) = (message.offset(), message.base_timestamp());
    Some(Entry { offset, timestamp, key, value, end: fields.at as u32 }.moved_by(start as u32))
}

struct Cursor<'a> {
    data: &'a [u8],
    at: usize,
}

impl Cursor<'_> {
    /// Nearly all of a record's numbers have one or two bytes, and a call would cost more than they.
    #[inline(always)]
    fn varint(&mut self) -> Option<i64> {
        let (zigzag, len) = match *self.data.get(self.at..)? {
            [low @ ..0x80, ..] => (u64::from(low), 1),
            [low, high @ ..0x80, ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, 2),
            ref longer => long_varint(longer)?,
        };
        self.at += len;
        Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn int32(&mut self) -> Option<i64> {
        let bytes = self.data.get(self.at..)?.first_chunk()?;
        self.at += 4;
        Some(i32::from_be_bytes(*bytes).into())
    }

    /// Steps over a key or a value. A negative length means null.
    #[inline]
    fn span(&mut self, len: i64) -> Option<Span> {
        let (start, len) = (self.at, usize::try_from(len).ok());
        self.at = start.checked_add(len.unwrap_or(0)).filter(|&end| end <= self.data.len())?;
        Some(Span::new(start, len))
    }
}

/// The number, still in zigzag form, and its length.
fn long_varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let len = bytes.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    Some((bytes[..len].iter().rev().fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)), len))
}
