use std::io::Write;

use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::Index;

use super::fuzzing::{BATCH_LIMIT, read};
use super::{BadBatch, Scan};
use crate::fuzzing::seeded::for_all;
use crate::header;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Message {
    offset: i64,
    timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
enum Codec {
    None,
    Gzip,
    BareSnappy,
    JavaSnappy,
    Lz4,
    LinkedLz4,
    Zstd,
}

const CODECS: [Codec; 7] = {
    use Codec::*;
    [None, Gzip, BareSnappy, JavaSnappy, Lz4, LinkedLz4, Zstd]
};

/// The codec's number, and its output.
fn compress(codec: Codec, data: &[u8]) -> (u8, Vec<u8>) {
    let snappy = |data| snap::raw::Encoder::new().compress_vec(data).unwrap();
    let lz4 = |info| {
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        data.chunks(1000).for_each(|block| encoder.write_all(block).and(encoder.flush()).unwrap());
        encoder.finish().unwrap()
    };
    match codec {
        Codec::None => (0, data.to_vec()),
        Codec::Gzip => {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            (1, encoder.write_all(data).and(encoder.finish()).unwrap())
        }
        Codec::BareSnappy => (2, snappy(data)),
        Codec::JavaSnappy => {
            let blocks = data.chunks(1000).map(snappy).flat_map(|block| sized(Some(&block)));
            (2, b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".iter().copied().chain(blocks).collect())
        }
        Codec::Lz4 => (3, lz4(FrameInfo::new())),
        Codec::LinkedLz4 => {
            let info = FrameInfo::new().block_mode(BlockMode::Linked).block_checksums(true);
            (3, lz4(info.content_size(Some(data.len() as u64))))
        }
        Codec::Zstd => {
            let mut output = vec![0; zstd_safe::compress_bound(data.len())];
            let len = zstd_safe::compress(&mut output[..], data, 1).unwrap();
            (4, output[..len].to_vec())
        }
    }
}

fn sized(bytes: Option<&[u8]>) -> Vec<u8> {
    [&bytes.map_or(-1, |it| it.len() as i32).to_be_bytes(), bytes.unwrap_or_default()].concat()
}

fn varint(value: i64) -> Vec<u8> {
    let mut wire = Vec::new();
    header::write_varint(&mut wire, value);
    wire
}

/// A batch of format 2 for these offsets, in a transaction of `producer` if that is not negative.
fn batch(
    offsets: std::ops::Range<i64>,
    messages: &[Message],
    codec: Codec,
    flags: u8,
    producer: i64,
) -> Vec<u8> {
    let field = |it: &Option<Vec<u8>>| {
        [varint(it.as_ref().map_or(-1, |it| it.len() as i64)), it.clone().unwrap_or_default()]
            .concat()
    };
    let records = messages.iter().flat_map(|it| {
        let headers = if it.headers.is_empty() { vec![0] } else { it.headers.clone() };
        let deltas = [vec![0], varint(it.timestamp - 1000), varint(it.offset - offsets.start)];
        let record = [deltas.concat(), field(&it.key), field(&it.value), headers].concat();
        [varint(record.len() as i64), record].concat()
    });
    let (codec, records) = compress(codec, &Vec::from_iter(records));
    let checked: [&[u8]; _] = [
        &[0, codec | flags | if producer < 0 { 0 } else { 0x10 }],
        &((offsets.end - 1 - offsets.start) as i32).to_be_bytes(),
        &1000_i64.to_be_bytes(),
        &7777_i64.to_be_bytes(),
        &producer.to_be_bytes(),
        &[0; 6],
        &(messages.len() as i32).to_be_bytes(),
        &records,
    ];
    let checked = checked.concat();
    let body =
        [&[0, 0, 0, 3, 2][..], &crc_fast::crc32_iscsi(&checked).to_be_bytes(), &checked].concat();
    [&offsets.start.to_be_bytes()[..], &sized(Some(&body))].concat()
}

fn legacy_message(format: u8, attributes: u8, message: &Message) -> Vec<u8> {
    let timestamp = &message.timestamp.to_be_bytes()[..8 * usize::from(format)];
    let fields = [sized(message.key.as_deref()), sized(message.value.as_deref())].concat();
    let checked = [&[format, attributes], timestamp, &fields].concat();
    let body = [&crc32fast::hash(&checked).to_be_bytes()[..], &checked].concat();
    [&message.offset.to_be_bytes()[..], &sized(Some(&body))].concat()
}

fn legacy_set(format: u8, codec: Codec, messages: &[Message]) -> Vec<u8> {
    let is_relative = format == 1 && !matches!(codec, Codec::None);
    let base = if is_relative { messages[0].offset } else { 0 };
    let inner = |it: &Message| {
        legacy_message(format, 0, &Message { offset: it.offset - base, ..it.clone() })
    };
    match compress(codec, &Vec::from_iter(messages.iter().flat_map(inner))) {
        (0, set) => set,
        (codec, set) => {
            let offset = messages[messages.len() - 1].offset;
            legacy_message(
                format,
                codec,
                &Message { offset, value: Some(set), ..Message::default() },
            )
        }
    }
}

fn plain(offsets: std::ops::Range<i64>) -> Vec<Message> {
    offsets
        .map(|offset| Message { offset, value: Some(b"value".into()), ..Message::default() })
        .collect()
}

fn scan_from(offset: i64) -> Scan {
    Scan { offset, high_watermark: 1 << 40, aborted: Vec::new(), checks_crcs: true }
}

fn read_all(scan: Scan, log: &[u8], credit: usize) -> (Vec<Message>, i64, Option<BadBatch>) {
    let (runs, end, fault) = read(scan, log, credit);
    let parts = runs.iter().flat_map(|run| run.indices.clone().map(|index| run.chunk.get(index)));
    let messages = parts.map(|it| Message {
        offset: it.offset,
        timestamp: it.timestamp,
        key: it.key.map(Vec::from),
        value: it.value.map(Vec::from),
        headers: it.headers.into(),
    });
    (messages.collect(), end, fault)
}

/// Batches of any format and codec, with gaps as compaction leaves them, each with its messages and
/// its end offset.
fn logs() -> impl Strategy<Value = Vec<(Vec<u8>, Vec<Message>, i64)>> {
    let bytes = || option::of(prop_oneof![vec(any::<u8>(), 0..4), vec(0..2_u8, 100..700)]);
    let message = (1..4_i64, 0..1_i64 << 41, bytes(), bytes(), vec(bytes(), 0..3));
    let batch_of = (0..3_u8, 0..CODECS.len(), vec(message, 1..6), 0..3_i64);
    vec(batch_of, 1..5).prop_map(|batches| {
        let mut end = 0;
        let build = |(format, codec, fields, removed): (u8, usize, Vec<_>, i64)| {
            let start = end;
            let message =
                |(gap, timestamp, key, value, headers): (i64, _, _, _, Vec<Option<Vec<u8>>>)| {
                    end += gap;
                    let headers =
                        Vec::from_iter(headers.iter().map(|it| (&b"name"[..], it.as_deref())));
                    let has_headers = format == 2 && !headers.is_empty();
                    let headers = if has_headers { header::encode(&headers) } else { Vec::new() };
                    let timestamp = if format == 0 { -1 } else { timestamp };
                    Message { offset: end - 1, timestamp, key, value, headers }
                };
            let messages = Vec::from_iter(fields.into_iter().map(message));
            if format < 2 {
                return (legacy_set(format, CODECS[codec], &messages), messages, end);
            }
            end += removed;
            (batch(start..end, &messages, CODECS[codec], 0, -1), messages, end)
        };
        batches.into_iter().map(build).collect()
    })
}

#[test]
fn any_log_is_read_from_any_offset_with_any_credit() {
    for_all(400, (logs(), any::<Index>(), 1..3000_usize), |(log, start, credit)| {
        let end = log[log.len() - 1].2;
        let start = start.index(end as usize) as i64;
        let bytes = Vec::from_iter(log.iter().flat_map(|it| it.0.clone()));
        let expected = log.into_iter().flat_map(|it| it.1).filter(|it| it.offset >= start);
        assert_eq!(read_all(scan_from(start), &bytes, credit), (expected.collect(), end, None));
    });
}

#[test]
fn a_response_that_is_cut_off_gives_its_whole_batches_and_no_fault() {
    for_all(300, (logs(), any::<Index>()), |(log, cut)| {
        let bytes = Vec::from_iter(log.iter().flat_map(|it| it.0.clone()));
        let (messages, end, fault) =
            read_all(scan_from(0), &bytes[..cut.index(bytes.len())], 1 << 20);
        let expected = log.into_iter().flat_map(|it| it.1).filter(|it| it.offset < end);
        assert_eq!((messages, fault), (expected.collect(), None));
    });
}

#[test]
fn a_changed_byte_under_the_checksum_ends_the_read_at_its_batch() {
    let [first, second] = [0..3, 3..6].map(|it| batch(it.clone(), &plain(it), Codec::Lz4, 0, -1));
    for index in 16..second.len() {
        let mut log = [&first[..], &second].concat();
        log[first.len() + index] ^= 0x04;
        let (messages, end, fault) = read_all(scan_from(0), &log, 1 << 20);
        assert_eq!((messages, end, fault.is_some()), (plain(0..3), 3, true), "{index}");
    }
}

#[test]
fn a_damaged_base_offset_skips_nothing() {
    let mut log = batch(0..3, &plain(0..3), Codec::None, 0, -1);
    log[3] = 1;
    let (_, end, fault) = read_all(Scan { high_watermark: 3, ..scan_from(0) }, &log, 1 << 20);
    assert_eq!((end, fault.is_some()), (0, true));
}

#[test]
fn a_base_offset_that_the_next_batch_contradicts_skips_nothing() {
    for damaged in [40, 1] {
        let mut log =
            [0..3, 3..6, 6..9].map(|it| batch(it.clone(), &plain(it), Codec::None, 0, -1));
        log[1][7] = damaged;
        let scan = Scan { high_watermark: 1000, ..scan_from(0) };
        let (records, end, fault) = read_all(scan, &log.concat(), 1 << 20);
        assert_eq!((records, end, fault.is_some()), (plain(0..3), 3, true));
    }
}

/// A broker reads the watermark first, and the log a moment later.
#[test]
fn a_batch_that_is_newer_than_the_high_watermark_is_not_damaged() {
    let log = batch(3..6, &plain(3..6), Codec::None, 0, -1);
    let read = read_all(Scan { high_watermark: 3, ..scan_from(3) }, &log, 1 << 20);
    assert_eq!(read, (plain(3..6), 6, None));
}

#[test]
fn aborted_transactions_and_markers_are_stepped_over() {
    let data = |offset, producer| {
        batch(offset..offset + 1, &plain(offset..offset + 1), Codec::None, 0, producer)
    };
    let marker = |offset, producer| batch(offset..offset + 1, &[], Codec::None, 0x20, producer);
    // Producer 1 aborts, commits and aborts again, around a transaction of producer 2.
    let log = [data(0, 1), data(1, 2), data(2, -1), marker(3, 1), data(4, 1), marker(5, 2)];
    let log = [log.concat(), marker(6, 1), data(7, 1), marker(8, 1)].concat();
    let offsets = |aborted| {
        let (messages, end, _) = read_all(Scan { aborted, ..scan_from(0) }, &log, 1 << 20);
        (Vec::from_iter(messages.iter().map(|it| it.offset)), end)
    };
    assert_eq!(offsets(vec![(7, 1), (0, 1)]), (vec![1, 2, 4], 9));
    assert_eq!(offsets(vec![]), (vec![0, 1, 2, 4, 7], 9));
}

#[test]
fn log_append_time_replaces_the_timestamps_of_all_records() {
    let (messages, ..) =
        read_all(scan_from(0), &batch(0..2, &plain(0..2), Codec::Zstd, 0x08, -1), 1 << 20);
    assert_eq!(Vec::from_iter(messages.iter().map(|it| it.timestamp)), [7777, 7777]);
}

#[test]
fn each_codec_fills_the_limit_and_stops_beyond_it() {
    for codec in CODECS {
        let read = |len| {
            let messages = [Message { value: Some(vec![0; len]), ..Message::default() }];
            let (messages, end, fault) =
                read_all(scan_from(0), &batch(0..1, &messages, codec, 0, -1), 1);
            (messages.len(), end, fault)
        };
        assert_eq!(read(BATCH_LIMIT - 100), (1, 1, None), "{codec:?}");
        assert_eq!(read(BATCH_LIMIT), (0, 0, Some(BadBatch::TooLarge(BATCH_LIMIT))), "{codec:?}");
    }
}

#[test]
fn the_index_of_many_tiny_records_counts_towards_the_limit() {
    let log = batch(0..30_000, &plain(0..30_000), Codec::Zstd, 0, -1);
    assert_eq!(read_all(scan_from(0), &log, 1).2, Some(BadBatch::TooLarge(BATCH_LIMIT)));
}
