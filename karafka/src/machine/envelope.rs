//! The text that is stored beside a committed offset. `docs/offset-metadata.md` has its format.

use std::fmt::Write;
use std::ops::Range;

/// Begins an envelope of any version, and so may begin no value of a user's.
pub(crate) const PREFIX: &str = "karafka:";
const VERSION_1: &str = "karafka:1:";
/// The most that a broker takes by default.
pub(crate) const LIMIT: usize = 4096;

/// A bitmap's digits, of six offsets each.
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Contents<'a> {
    /// The user's value; empty where there is none.
    pub value: &'a [u8],
    /// The finished offsets above the committed one, ascending.
    pub finished: Vec<Range<i64>>,
}

/// The metadata for a commit at `base`: the bare value, or an envelope with as many of the lowest
/// `finished` offsets as fit in `limit` bytes.
pub(crate) fn seal(base: i64, finished: &[Range<i64>], value: &[u8], limit: usize) -> Vec<u8> {
    if finished.is_empty() {
        return value.to_vec();
    }
    let frame = format!("{VERSION_1}00000000:{base}:r:").len();
    let room = limit.saturating_sub(frame + value.len());
    let (runs, bitmap) = (runs(base, finished, room), bitmap(base, finished, room));
    let is_better = |ours: &Encoded, theirs: &Encoded| {
        ours.end > theirs.end || ours.end == theirs.end && ours.text.len() < theirs.text.len()
    };
    let (kind, ranges) = if is_better(&bitmap, &runs) { ('b', bitmap) } else { ('r', runs) };
    if ranges.end == base {
        return value.to_vec();
    }
    let body = [format!("{base}:{kind}{}:", ranges.text).as_bytes(), value].concat();
    [format!("{VERSION_1}{:08x}:", crc32fast::hash(&body)).as_bytes(), &body].concat()
}

/// Reads the metadata of a commit at `offset`. Whatever is not a valid envelope is a bare value.
pub(crate) fn open(offset: i64, metadata: &[u8]) -> Contents<'_> {
    open_version_1(offset, metadata).unwrap_or(Contents { value: metadata, finished: Vec::new() })
}

fn open_version_1(offset: i64, metadata: &[u8]) -> Option<Contents<'_>> {
    let text = str::from_utf8(metadata).ok()?.strip_prefix(VERSION_1)?;
    let (checksum, body) = text.split_once(':')?;
    if checksum != format!("{:08x}", crc32fast::hash(body.as_bytes())) {
        return None;
    }
    let (base, rest) = body.split_once(':')?;
    let (ranges, value) = rest.split_once(':')?;
    let base = base.parse::<i64>().ok().filter(|&base| base >= 0)?;
    let finished = match ranges.split_at_checked(1)? {
        ("r", runs) => parse_runs(base, runs)?,
        ("b", bitmap) => parse_bitmap(base, bitmap)?,
        _ => return None,
    };
    // A tool that moved the offset may have kept the text.
    let finished = if base == offset { finished } else { Vec::new() };
    Some(Contents { value: value.as_bytes(), finished })
}

struct Encoded {
    text: String,
    /// The offset after the last finished one that it holds.
    end: i64,
}

/// Lengths of unfinished and finished stretches in turn: short where the ranges are few.
fn runs(base: i64, finished: &[Range<i64>], room: usize) -> Encoded {
    let mut encoded = Encoded { text: String::new(), end: base };
    for range in finished {
        let before = encoded.text.len();
        let separator = if before == 0 { "" } else { "." };
        let (gap, len) = (range.start - encoded.end, range.end - range.start);
        let _ = write!(encoded.text, "{separator}{gap}.{len}");
        if encoded.text.len() > room {
            encoded.text.truncate(before);
            break;
        }
        encoded.end = range.end;
    }
    encoded
}

/// One bit for each offset: its size depends only on the span.
fn bitmap(base: i64, finished: &[Range<i64>], room: usize) -> Encoded {
    let capacity = room as i64 * 6;
    let (mut digits, mut end) = (Vec::<usize>::new(), base);
    for range in finished {
        for bit in range.start - base..capacity.min(range.end - base) {
            digits.resize(bit as usize / 6 + 1, 0);
            digits[bit as usize / 6] |= 1 << (bit % 6);
            end = base + bit + 1;
        }
    }
    Encoded { text: digits.into_iter().map(|digit| char::from(DIGITS[digit])).collect(), end }
}

fn parse_runs(base: i64, text: &str) -> Option<Vec<Range<i64>>> {
    let mut lengths = text.split('.').map(|length| length.parse::<u64>().ok());
    let (mut finished, mut end) = (Vec::new(), base);
    while let Some(gap) = lengths.next() {
        let start = end.checked_add_unsigned(gap?)?;
        end = start.checked_add_unsigned(lengths.next()??)?;
        finished.push(start..end);
    }
    Some(finished)
}

fn parse_bitmap(base: i64, text: &str) -> Option<Vec<Range<i64>>> {
    let mut finished = Vec::<Range<i64>>::new();
    for (index, byte) in text.bytes().enumerate() {
        let digit = DIGITS.iter().position(|&digit| digit == byte)?;
        for bit in (0..6).filter(|bit| digit >> bit & 1 == 1) {
            let end = base.checked_add((index * 6 + bit + 1) as i64)?;
            match finished.last_mut() {
                Some(last) if last.end == end - 1 => last.end = end,
                _ => finished.push(end - 1..end),
            }
        }
    }
    Some(finished)
}

#[cfg(test)]
#[allow(clippy::single_range_in_vec_init)]
mod tests {
    use super::*;
    use crate::machine::{LANE_CHECKPOINT_LIMIT, WINDOW};

    /// Stored by released versions: these must open for good.
    const GOLDEN: [(&str, i64, &[Range<i64>], &str); 3] = [
        ("42", 5, &[], "42"),
        ("karafka:1:103884ea:100:r1.9999:", 100, &[101..10_100], ""),
        (
            r#"karafka:1:ffc574e2:7:baB:{"sum":"é:1"}"#,
            7,
            &[8..9, 10..12, 13..14],
            r#"{"sum":"é:1"}"#,
        ),
    ];

    fn random_ranges(random: &mut fastrand::Rng, base: i64, span: i64) -> Vec<Range<i64>> {
        let (mut ranges, mut end, stride) = (Vec::new(), base, 2 << random.u32(0..8));
        loop {
            let start = end + random.i64(1..stride);
            end = start + random.i64(1..stride);
            if end > base + span {
                return ranges;
            }
            ranges.push(start..end);
        }
    }

    #[test]
    fn the_golden_samples_open_and_are_still_what_is_written() {
        for (text, base, finished, value) in GOLDEN {
            let contents = Contents { value: value.as_bytes(), finished: finished.to_vec() };
            assert_eq!(open(base, text.as_bytes()), contents);
            assert_eq!(seal(base, finished, value.as_bytes(), LIMIT), text.as_bytes());
        }
    }

    #[test]
    fn any_window_fits_beside_the_largest_value() {
        let (mut random, value) = (fastrand::Rng::with_seed(1), [b'v'; LANE_CHECKPOINT_LIMIT]);
        for _ in 0..100 {
            let base = i64::MAX - WINDOW - random.i64(1000..2000);
            let finished = random_ranges(&mut random, base, WINDOW);
            let sealed = seal(base, &finished, &value, LIMIT);
            assert!(sealed.len() <= LIMIT);
            assert_eq!(open(base, &sealed), Contents { value: &value, finished });
        }
    }

    #[test]
    fn what_does_not_fit_is_dropped_from_the_top() {
        let mut random = fastrand::Rng::with_seed(2);
        for limit in 5..400 {
            let finished = random_ranges(&mut random, 50, 5000);
            let sealed = seal(50, &finished, b"value", limit);
            let kept = open(50, &sealed);
            assert!(sealed.len() <= limit && kept.value == b"value");
            assert!(limit < 60 || !kept.finished.is_empty());
            let kept: Vec<_> = kept.finished.into_iter().flatten().collect();
            assert!(finished.into_iter().flatten().collect::<Vec<_>>().starts_with(&kept));
        }
    }

    #[test]
    fn a_cut_or_changed_envelope_gives_no_ranges() {
        let (text, base, ..) = GOLDEN[2];
        for index in 0..text.len() {
            assert_eq!(open(base, &text.as_bytes()[..index]).finished, []);
            for byte in (0..=255).filter(|&byte| byte != text.as_bytes()[index]) {
                let mut changed = text.as_bytes().to_vec();
                changed[index] = byte;
                assert_eq!(open(base, &changed), Contents { value: &changed, finished: vec![] });
            }
        }
    }

    #[test]
    fn an_envelope_of_another_offset_gives_its_value_and_no_ranges() {
        let (text, base, _, value) = GOLDEN[2];
        let contents = Contents { value: value.as_bytes(), finished: vec![] };
        assert_eq!(open(base + 1, text.as_bytes()), contents);
    }

    #[test]
    fn an_envelope_of_another_version_is_a_value_with_the_reserved_prefix() {
        let later = GOLDEN[1].0.replace(":1:", ":2:");
        assert_eq!(
            open(100, later.as_bytes()),
            Contents { value: later.as_bytes(), finished: vec![] }
        );
        assert!(later.starts_with(PREFIX));
    }

    #[test]
    fn nonsense_under_a_good_checksum_gives_no_ranges() {
        let max = i64::MAX;
        let overflows = [format!("5:r1.{max}:"), format!("{max}:b_:")];
        let malformed = ["5:r1:", "5:r1.-1:", "5:r:", "5:b!:", "5:é:", "5::", "-5:r1.1:", "5"];
        for body in overflows.iter().map(String::as_str).chain(malformed) {
            let text = format!("{VERSION_1}{:08x}:{body}", crc32fast::hash(body.as_bytes()));
            assert_eq!(open_version_1(5, text.as_bytes()), None, "{body}");
        }
    }
}
