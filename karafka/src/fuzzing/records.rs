//! The checks of what is read from a broker.

use crate::chunk::Parts;
use crate::header::{self, Headers};
use crate::machine::envelope;
use crate::machine::timetable::Change;
use crate::schedule::{Envelope, Flaw};
use crate::scheduler::report::Report;
use crate::scheduler::store::{self, Store, Stored};
use crate::time::{LATEST, from_millis, to_millis};

/// Takes `bytes` as a commit's metadata, and also as an envelope's body under the right checksum,
/// which no fuzzer would guess.
pub fn commit_metadata(bytes: &[u8]) {
    let front = format!("karafka:1:{:08x}:", crc32fast::hash(bytes));
    let first_field = bytes.split(|&byte| byte == b':').next().unwrap_or_default();
    let base = String::from_utf8_lossy(first_field).parse().unwrap_or(7);
    for metadata in [bytes, &[front.as_bytes(), bytes].concat()] {
        let opened = envelope::open(base, metadata);
        assert!(metadata.ends_with(opened.value));
        assert!(opened.value == metadata || metadata.starts_with(b"karafka:1:"));
        assert!(opened.finished.len() <= 3 * metadata.len());
        let edges = opened.finished.iter().flat_map(|range| [range.start, range.end]);
        assert!([base].into_iter().chain(edges).is_sorted(), "{:?}", opened.finished);

        let moved = envelope::open(base ^ 1, metadata);
        assert_eq!(moved.value, opened.value);
        assert!(moved.finished.is_empty() || opened.finished.is_empty());
    }
}

/// What opens is written back to the same bytes, so none of them was skipped or misread.
pub fn schedule_envelope(bytes: &[u8]) {
    const DUE: std::ops::Range<usize> = 5..13;
    match Envelope::open(bytes) {
        Ok(envelope) => {
            let (due, timestamp) = (from_millis(envelope.due).unwrap(), envelope.timestamp);
            let sealed = Envelope::seal(due, &envelope.record(), timestamp.and_then(to_millis));
            let mut expected = bytes.to_vec();
            // A time before 1970 reads as 1970.
            if bytes[DUE.start] >= 0x80 {
                expected[DUE].fill(0);
            }
            assert_eq!(sealed, Ok(expected));
        }
        Err(Flaw::UnknownVersion(version)) => {
            assert!(version != 1 && bytes.starts_with(&[b'K', b'S', b'C', b'H', version]));
        }
        Err(Flaw::Invalid(_)) => {
            assert!(!matches!(bytes, [b'K', b'S', b'C', b'H', version, ..] if *version != 1));
        }
    }
}

/// Takes `bytes` as a store's position, as a schedule's retry header, and as a scheduler's report.
pub fn store_record(bytes: &[u8]) {
    let position =
        |value: &[u8]| match store::read(Parts { value: Some(value), ..Parts::default() }) {
            Stored::Position(position) => position,
            Stored::Change(..) => panic!("a record without a key is no schedule"),
        };
    if let Some(read) = position(bytes) {
        let written = Store { topic: "store", partition: 0 }.position(read).payload.unwrap();
        // Only a long id is cut.
        assert!(bytes.starts_with(&written), "{}", written.escape_ascii());
        assert!(position(&written).is_some_and(|it| it.offset >= 0));
    }

    let own_time = from_millis(5000).unwrap();
    let envelope = Envelope::seal(own_time, &crate::Record::new("orders"), None).unwrap();
    let headers = &header::encode(&[(b"karafka-retry", Some(bytes))]);
    let schedule = Parts { key: Some(b"id"), value: Some(&envelope), headers, ..Parts::default() };
    let Stored::Change(b"id", Change::Set { due, .. }) = store::read(schedule) else {
        panic!("no header may lose a schedule");
    };
    assert!((5000..=LATEST).contains(&due), "no header may make a schedule early");

    if let Some(report) = Report::read(bytes) {
        assert_eq!(report.version, 1);
        assert_eq!(Report::read(&serde_json::to_vec(&report).unwrap()), Some(report));
    }
}

/// Takes `bytes` as a record's header section.
pub fn headers(bytes: &[u8]) {
    let read = |wire| Vec::from_iter(Headers::parse(wire).map(|it| (it.raw_name(), it.value())));
    let headers = read(bytes);
    let size =
        |(name, value): &(&[u8], Option<&[u8]>)| 2 + name.len() + value.map_or(0, <[u8]>::len);
    assert!(headers.iter().map(size).sum::<usize>() <= bytes.len());
    let written = header::encode(&headers);
    assert_eq!(read(&written), headers);
    assert!(headers.starts_with(&read(&bytes[..bytes.len() / 2])));
}
