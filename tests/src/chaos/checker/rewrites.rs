//! Promises 1 to 3 on a log that faults cut or replace, where an offset can mean several messages.
//! Each message is judged in the last snapshot that has it.

use super::handling::History;
use super::tenures::{self, Finish, Step, Tenure};
use super::{Breach, Verdict, commits};
use crate::chaos::evidence::{Input, Snapshot, StoredCommit, Strike};
use crate::chaos::journal::Time;
use crate::chaos::workload::Place;

/// There is a snapshot from before each fault that rewrote the log, and one from the run's end.
pub(super) fn check(
    place: Place,
    snapshots: &[Snapshot],
    tenures: &[Tenure<'_>],
    commits: &[StoredCommit],
    strikes: &[Strike],
    verdict: &mut Verdict,
) {
    check_messages(place, snapshots, tenures, verdict);
    let rewrites = strikes.iter().filter(|it| it.fault.rewrites(place.0));
    // For a while after a fault, a commit may still be about the log before it.
    let settled = [0].into_iter().chain(rewrites.map(|it| it.healed + Strike::GRACE));
    for (index, (Snapshot { at, log }, settled)) in snapshots.iter().zip(settled).enumerate() {
        let tenures = &Vec::from_iter(tenures.iter().map(|tenure| tenure.within(log)));
        let finishes = tenures::finishes(tenures, log.len());
        let own = commits.iter().filter(|it| settled <= it.at && it.at < *at);
        commits::check(place, &Vec::from_iter(own.cloned()), &finishes, &[], verdict);

        let from = match snapshots.get(index + 1) {
            Some(next) => log.iter().zip(&next.log).take_while(|(old, new)| old == new).count(),
            None => {
                commits::check_end(place, commits, &finishes, log.len(), verdict);
                0
            }
        };
        if index + 1 < snapshots.len() {
            verdict.tally.vanished += log.len() - from;
            verdict.tally.vanished_finished +=
                finishes[from..].iter().filter(|it| !it.is_empty()).count();
        }
        let covered = finishes.iter().enumerate().map(|(offset, it)| covered(commits, offset, it));
        let (covered, sums) = (covered.collect(), Vec::new());
        History { place, log, from, sums, tenures, finishes, covered, commits, strikes }
            .check(verdict);
    }
}

/// A commit from before the message was finished is about another one at its offset, or is early.
fn covered(commits: &[StoredCommit], offset: usize, finishes: &[Finish]) -> Option<Time> {
    let finished = finishes.iter().map(|&(at, _)| at).min()?;
    let later = &commits[commits.partition_point(|it| it.at < finished)..];
    later.iter().find(|it| commits::covers(it, offset)).map(|it| it.at)
}

/// A message may also have come between a snapshot and its fault. It then lies beyond the former.
fn check_messages(place: Place, snapshots: &[Snapshot], all: &[Tenure<'_>], verdict: &mut Verdict) {
    let before_faults = &snapshots[..snapshots.len() - 1];
    for tenure in all {
        for &(at, step) in &tenure.steps {
            let Step::Start { offset, number, .. } = step else { continue };
            let has_it =
                |it: &Snapshot| it.log.get(offset).is_some_and(|it: &Input| it.number == number);
            let missed_it = |it: &Snapshot| it.at <= at && it.log.len() <= offset;
            if !snapshots.iter().any(has_it) && !before_faults.iter().any(missed_it) {
                let what = format!("{} got {number} as {place}@{offset} at {at}", tenure.life.name);
                verdict.add(Breach::WrongMessage, what);
            }
        }
    }
}
