use std::ops::Range;
use std::time::Duration;

use karafka_rules::{Pattern, format_duration, parse_duration};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::seeded::{for_all, for_seeds_of};
use crate::Record;
use crate::header::{self, Headers};
use crate::machine::envelope;
use crate::schedule::Envelope;
use crate::time::{LATEST, from_millis};

macro_rules! damaged {
    ($($(#[$condition:meta])? $target:ident: $cases:literal,)*) => {
        mod damaged {$(
            $(#[$condition])?
            #[test]
            fn $target() {
                super::for_seeds_of(stringify!($target), $cases, crate::fuzzing::$target);
            }
        )*}
    };
}

damaged! {
    commit_metadata: 2000,
    schedule_envelope: 2000,
    store_record: 2000,
    headers: 2000,
    fetch_response: 5000,
    #[cfg(feature = "cli")]
    dead_letter: 1000,
    values: 500,
    settings_file: 100,
    environment: 20,
    #[cfg(feature = "cli")]
    arguments: 150,
    client_text: 1000,
}

fn bytes() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![4 => vec(any::<u8>(), 0..4), 1 => vec(any::<u8>(), 60..140)]
}

fn headers() -> impl Strategy<Value = Vec<(Vec<u8>, Option<Vec<u8>>)>> {
    vec((bytes(), option::of(bytes())), 0..5)
}

/// A committed offset, and the finished ranges above it: dense, sparse, or far apart.
fn commits() -> impl Strategy<Value = (i64, Vec<Range<i64>>)> {
    let base = prop_oneof![0..100_i64, 0..i64::MAX / 2];
    let lengths = select(&[2, 8, 300, 1_i64 << 40][..])
        .prop_flat_map(|longest| vec((1..longest, 1..longest.min(300)), 0..40));
    (base, lengths).prop_map(|(base, lengths)| {
        let ranges = lengths.into_iter().scan(base, |end, (gap, len)| {
            *end += gap + len;
            Some(*end - len..*end)
        });
        (base, ranges.collect())
    })
}

#[test]
fn a_commit_keeps_its_value_and_its_lowest_ranges_within_any_limit() {
    let limit = prop_oneof![0..150_usize, Just(envelope::LIMIT)];
    for_all(500, (commits(), "[a-z:é\0]{0,20}", limit), |((base, finished), value, limit)| {
        let sealed = envelope::seal(base, &finished, value.as_bytes(), limit);
        assert!(sealed.len() <= limit.max(value.len()));
        let opened = envelope::open(base, &sealed);
        assert_eq!(opened.value, value.as_bytes());
        assert!(limit < envelope::LIMIT || opened.finished == finished);
        if let Some((last, whole)) = opened.finished.split_last() {
            let cut = &finished[whole.len()];
            assert!(finished.starts_with(whole) && last.start == cut.start && last.end <= cut.end);
        }
    });
}

#[test]
fn a_damaged_commit_finishes_nothing() {
    let damage = (any::<Index>(), 1..4_usize, vec(any::<u8>(), 0..4));
    for_all(500, (commits(), damage), |((base, finished), (place, removed, inserted))| {
        let sealed = envelope::seal(base, &finished, b"value", envelope::LIMIT);
        let (mut damaged, start) = (sealed.clone(), place.index(sealed.len()));
        damaged.splice(start..sealed.len().min(start + removed), inserted);
        let opened = envelope::open(base, &damaged);
        assert!(damaged == sealed || opened.finished.is_empty() && opened.value == damaged);
    });
}

#[test]
fn any_record_comes_out_of_its_schedule_as_it_went_in() {
    let parts = (option::of(bytes()), option::of(bytes()), headers());
    let place = ("[a-z][a-z._-]{0,20}", option::of(0..i32::MAX), option::of(1..i64::MAX));
    for_all(500, (0..=LATEST, parts, place), |(due, parts, (topic, partition, millis))| {
        let ((key, payload, headers), timestamp) = (parts, millis.and_then(from_millis));
        let record = Record { key, payload, headers, partition, timestamp, ..Record::new(topic) };
        let sealed = Envelope::seal(from_millis(due).unwrap(), &record, millis).unwrap();
        let opened = Envelope::open(&sealed).unwrap();
        assert!(opened.due == due && opened.record() == record);
        assert!(Envelope::open(&sealed[..sealed.len() - 1]).is_err());
    });
}

#[test]
fn any_headers_are_read_as_they_were_written() {
    for_all(500, headers(), |headers| {
        let headers = Vec::from_iter(headers.iter().map(|(name, it)| (&name[..], it.as_deref())));
        let wire = header::encode(&headers);
        assert!(Headers::parse(&wire).map(|it| (it.raw_name(), it.value())).eq(headers));
    });
}

#[test]
fn any_duration_is_read_as_it_was_written() {
    let seconds = prop_oneof![0..200_000_u64, (0..9000_u64).prop_map(|it| it * 3600), any::<u64>()];
    for_all(500, (seconds, prop_oneof![Just(0), 0..1_000_000_000_u32]), |(seconds, nanos)| {
        let duration = Duration::new(seconds, nanos);
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    });
}

#[test]
fn a_duration_is_the_sum_of_its_terms_or_is_refused() {
    const UNITS: &[(&str, u128)] = &[("ns", 1), ("ms", 1_000_000), ("s", 1_000_000_000)];
    let number = prop_oneof![0..2000_u64, select(&[500, 1000, 1_000_000_000, u64::MAX][..])];
    for_all(1000, vec((number, select(UNITS), " ?"), 1..4), |terms| {
        let text: String =
            terms.iter().map(|(n, (unit, _), gap)| format!("{n}{unit}{gap}")).collect();
        let nanos: u128 = terms.iter().map(|&(n, (_, unit), _)| u128::from(n) * unit).sum();
        match parse_duration(&text) {
            Ok(duration) => assert_eq!(duration.as_nanos(), nanos),
            Err(_) => assert!(nanos >= u64::MAX.into()),
        }
    });
}

#[test]
fn any_pattern_of_the_shared_syntax_matches_the_name_that_it_was_made_for() {
    const ITEMS: &[(&str, &str)] = &[
        ("a", "a"),
        (r"\.", "."),
        (".", "_"),
        ("[0-9_-]", "-"),
        ("[^.a-c]", "d"),
        ("[[:upper:]]", "Q"),
    ];
    const COUNTS: &[(&str, usize)] = &[("?", 0), ("*", 2), ("+", 1), ("{2}", 2), ("{1,3}", 3)];
    let item = select(ITEMS).prop_map(|(text, name)| (text.to_owned(), name.to_owned()));
    let patterns = item.prop_recursive(4, 12, 2, |inner| {
        let pair = || (inner.clone(), inner.clone());
        prop_oneof![
            pair().prop_map(|((a, first), (b, second))| (a + &b, first + &second)),
            pair().prop_map(|((a, _), (b, name))| (format!("({a}|{b})"), name)),
            (inner.clone(), select(COUNTS))
                .prop_map(|((a, name), (count, n))| (format!("({a}){count}"), name.repeat(n))),
        ]
    });
    for_all(200, patterns, |(text, name)| assert!(Pattern::new(&text).unwrap().matches(&name)));
}
