//! No commit passes unfinished work, and the last one covers everything.

use super::tenures::Finish;
use super::{Breach, Verdict};
use crate::chaos::evidence::StoredCommit;
use crate::chaos::journal::Time;
use crate::chaos::workload::Place;

const BITMAP_DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// Gives, for each offset, the time of the first commit that covered it.
pub(super) fn check(
    place: Place,
    commits: &[StoredCommit],
    finishes: &[Vec<Finish>],
    sums: &[u64],
    verdict: &mut Verdict,
) -> Vec<Option<Time>> {
    let (mut covered, mut highest) = (vec![None; finishes.len()], 0);
    for commit in commits {
        let (at, base) = (commit.at, commit.offset as usize);
        let Some((ranges, value)) = open(base, &commit.metadata) else {
            verdict.add(Breach::WrongCheckpoint, format!("{place} has the unreadable {commit:?}"));
            continue;
        };
        verdict.tally.commits += 1;
        verdict.tally.commits_with_ranges += usize::from(!ranges.is_empty());
        for offset in (highest..base).chain(ranges) {
            let is_finished = |all: &Vec<Finish>| all.iter().any(|&(time, _)| time <= at);
            let is_new = covered.get(offset).is_none_or(Option::is_none);
            if is_new && !finishes.get(offset).is_some_and(is_finished) {
                let what = format!("{place}@{offset} was unfinished at {commit:?}");
                verdict.add(Breach::EarlyCommit, what);
            }
            let Some(first) = covered.get_mut(offset) else { break };
            first.get_or_insert(at);
        }
        highest = highest.max(base);
        let stored_sum = if value.is_empty() { Some(0) } else { value.parse().ok() };
        if place.0.keeps_a_sum() && stored_sum != sums.get(base).copied() {
            let what = format!("{place} has {commit:?}, where the sum is {:?}", sums.get(base));
            verdict.add(Breach::WrongCheckpoint, what);
        }
    }
    covered
}

/// All below `passed` must have been finished, and the last commit must be at the log's end.
pub(super) fn check_end(
    place: Place,
    commits: &[StoredCommit],
    finishes: &[Vec<Finish>],
    passed: usize,
    verdict: &mut Verdict,
) {
    let never_finished = |offset: &usize| finishes[*offset].is_empty();
    for offset in (0..passed.min(finishes.len())).filter(never_finished) {
        verdict.add(Breach::Lost, format!("{place}@{offset} was never finished"));
    }
    let last = commits.last().map_or(0, |commit| commit.offset as usize);
    if last < finishes.len() {
        verdict.add(Breach::Stuck, format!("{place} ended at {last} of {}", finishes.len()));
    }
}

pub(super) fn covers(commit: &StoredCommit, offset: usize) -> bool {
    let base = commit.offset as usize;
    offset < base || open(base, &commit.metadata).is_some_and(|it| it.0.contains(&offset))
}

/// The finished offsets above a commit, and the user's value, as `docs/offset-metadata.md` has them.
fn open(offset: usize, metadata: &str) -> Option<(Vec<usize>, &str)> {
    let Some(envelope) = metadata.strip_prefix("karafka:1:") else {
        return Some((Vec::new(), metadata));
    };
    let [_checksum, base, ranges, value] = envelope.splitn(4, ':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (base, mut finished) = (base.parse::<usize>().ok()?, Vec::new());
    if let Some(runs) = ranges.strip_prefix('r') {
        let mut next = base;
        for (index, length) in runs.split('.').enumerate() {
            let run = next..next + length.parse::<usize>().ok()?;
            next = run.end;
            finished.extend(run.filter(|_| index % 2 == 1));
        }
    } else {
        for (index, digit) in ranges.strip_prefix('b')?.chars().enumerate() {
            let bits = BITMAP_DIGITS.find(digit)?;
            let set = (0..6).filter(|bit| bits & (1 << bit) != 0);
            finished.extend(set.map(|bit| base + 6 * index + bit));
        }
    }
    Some((if base == offset { finished } else { Vec::new() }, value))
}
