//! A second reader of stored metadata, so that a fault of the real one cannot hide itself.

use std::ops::Range;

use crate::machine::Commit;

#[derive(Default)]
pub struct Metadata {
    pub value: String,
    pub finished: Vec<Range<i64>>,
}

pub fn read_metadata(commit: &Commit) -> Metadata {
    let text = str::from_utf8(&commit.metadata).expect("metadata is text");
    let ["karafka", "1", _checksum, base, ranges, value] =
        text.splitn(6, ':').collect::<Vec<_>>()[..]
    else {
        return Metadata { value: text.to_owned(), finished: Vec::new() };
    };
    assert_eq!(base.parse(), Ok(commit.offset), "the envelope is of another offset");
    let finished = match ranges.split_at(1) {
        ("r", lengths) => from_lengths(commit.offset, lengths),
        ("b", digits) => from_bitmap(commit.offset, digits),
        _ => panic!("the ranges `{ranges}` are of no known kind"),
    };
    Metadata { value: value.to_owned(), finished }
}

fn from_lengths(base: i64, lengths: &str) -> Vec<Range<i64>> {
    let edges = lengths.split('.').scan(base, |edge, length| {
        *edge += length.parse::<i64>().expect("a length is a number");
        Some(*edge)
    });
    edges.collect::<Vec<_>>().chunks(2).map(|pair| pair[0]..pair[1]).collect()
}

fn from_bitmap(base: i64, digits: &str) -> Vec<Range<i64>> {
    let bits = digits.bytes().flat_map(|digit| {
        let value = match digit {
            b'A'..=b'Z' => digit - b'A',
            b'a'..=b'z' => digit - b'a' + 26,
            b'0'..=b'9' => digit - b'0' + 52,
            b'-' => 62,
            b'_' => 63,
            _ => panic!("{digit} is no digit of a bitmap"),
        };
        (0..6).map(move |bit| value & (1 << bit) != 0)
    });
    let finished: Vec<_> = (base..).zip(bits).filter(|&(_, bit)| bit).map(|(at, _)| at).collect();
    finished.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[run.len() - 1] + 1).collect()
}
