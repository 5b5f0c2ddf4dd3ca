//! Judges the evidence. It knows the runtime's formats from the manual only.

mod commits;
mod handling;
mod outputs;
mod parking;
mod rewrites;
mod schedules;
mod tenures;
#[cfg(test)]
mod tests;

pub(super) use self::parking::still_parked;
pub(super) use self::schedules::awaited_schedule;
use self::tenures::{Release, Tenure};
use super::evidence::{End, Evidence, Input, Life, Strike};
use super::journal::{Note, Time};
use super::plan::OTHER_BUILD;
use super::workload::Route;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Breach {
    Stuck,
    Crash,
    Alarm,
    NothingHappened,
    Lost,
    EarlyCommit,
    WrongMessage,
    OutOfOrder,
    TwiceAtOnce,
    RepeatOfCommitted,
    RepeatWithoutFault,
    WrongCheckpoint,
    WrongOutput,
    WrongDispatch,
    EarlyDispatch,
}

#[derive(Debug)]
pub(super) struct Violation {
    pub breach: Breach,
    pub what: String,
}

/// What was seen and allowed.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub commits: usize,
    pub commits_with_ranges: usize,
    /// Messages that came again since a fault kept them from being committed.
    pub uncommitted_repeats: usize,
    /// The same, on the transactional route.
    pub redone: usize,
    /// Messages that a former owner took up although the new one had committed them.
    pub excused: usize,
    /// The longest time from the end of a fault to one of those.
    pub latest_excuse: Time,
    /// Messages that came again because a late commit had undone the one that covered them.
    pub undone: usize,
    /// Schedules that were cancelled or replaced before their time.
    pub called_off: usize,
    /// Those for which that came later, and which may or may not be sent.
    pub raced: usize,
    /// Messages that a fault took out of their log, and those of them that were finished.
    pub vanished: usize,
    pub vanished_finished: usize,
    /// Messages that came again after such a fault, which had found them uncommitted.
    pub rewound: usize,
    /// Messages that were parked.
    pub parked: usize,
    /// Clean ones, to the other build and from it.
    pub handovers: [usize; 2],
}

#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub violations: Vec<Violation>,
    pub tally: Tally,
}

impl Verdict {
    fn add(&mut self, breach: Breach, what: String) {
        self.violations.push(Violation { breach, what });
    }
}

pub(super) fn judge(evidence: &Evidence) -> Verdict {
    let mut verdict = Verdict::default();
    check_activity(evidence, &mut verdict);
    check_processes(evidence, &mut verdict);
    let Evidence { fed, topics, lives, strikes, is_mixed } = evidence;
    for &(place, offset, number) in &fed.receipts {
        let input = topics.inputs.get(&place).and_then(|log| log.get(offset as usize));
        if input.is_none_or(|input| input.number != number) {
            verdict.add(Breach::Lost, format!("{place} lacks the number {number} at {offset}"));
        }
    }
    let mut tenures = tenures::from_journals(lives, &topics.inputs, &mut verdict);
    // Otherwise a change in the log's wording would excuse every repeat.
    if !tenures.values().flatten().any(|it| it.ended(Release::Clean)) {
        verdict.add(Breach::NothingHappened, "no partition was handed over cleanly".to_owned());
    }
    if *is_mixed {
        check_handovers(tenures.values(), &mut verdict);
    }
    let commits_of = |place| topics.commits.get(&place).map_or(&[][..], Vec::as_slice);
    for (&place, snapshots) in &topics.snapshots {
        let tenures = tenures.remove(&place).unwrap_or_default();
        rewrites::check(place, snapshots, &tenures, commits_of(place), strikes, &mut verdict);
    }
    if verdict.tally.vanished == 0 && strikes.iter().any(|it| it.fault.is_rewrite()) {
        verdict.add(Breach::NothingHappened, "no fault took a message out of a log".to_owned());
    }
    for (&place, log) in &topics.inputs {
        let tenures = tenures.remove(&place).unwrap_or_default();
        let (finishes, sums) = (tenures::finishes(&tenures, log.len()), sums(log));
        let commits = commits_of(place);
        let parkings = topics.parkings.get(&place).map_or(&[][..], Vec::as_slice);
        let coverable = parking::finished_or_parked(&finishes, parkings);
        let mut covered = commits::check(place, commits, &coverable, &sums, &mut verdict);
        parking::check(place, parkings, &finishes, &mut covered, &mut verdict);
        let passed = commits.iter().map(|it| it.offset as usize).max().unwrap_or(0);
        commits::check_end(place, commits, &finishes, passed, &mut verdict);
        let (tenures, from) = (&tenures, 0);
        handling::History { place, log, from, sums, tenures, finishes, covered, commits, strikes }
            .check(&mut verdict);
    }
    outputs::check(topics, &mut verdict);
    schedules::check(&fed.orders, &topics.dispatches, &mut verdict);
    verdict
}

/// A run of two builds shows nothing unless each took over a partition from the other.
fn check_handovers<'a>(all: impl Iterator<Item = &'a Vec<Tenure<'a>>>, verdict: &mut Verdict) {
    for tenures in all {
        let mut tenures = Vec::from_iter(tenures);
        tenures.sort_by_key(|it| it.assigned);
        for pair in tenures.windows(2).filter(|pair| pair[0].ended(Release::Clean)) {
            let [gives, takes] = [0, 1].map(|it| pair[it].life.app == OTHER_BUILD);
            verdict.tally.handovers[usize::from(gives)] += usize::from(gives != takes);
        }
    }
    if verdict.tally.handovers.contains(&0) {
        let what = "the builds did not hand partitions over cleanly both ways";
        verdict.add(Breach::NothingHappened, what.to_owned());
    }
}

fn check_activity(evidence: &Evidence, verdict: &mut Verdict) {
    if evidence.strikes.is_empty() {
        verdict.add(Breach::NothingHappened, "no fault hit".to_owned());
    }
    if evidence.topics.parkings.is_empty() {
        verdict.add(Breach::NothingHappened, "no message was parked".to_owned());
    }
    for route in Route::ALL {
        let has_messages = match route {
            Route::Scheduled => !evidence.topics.dispatches.is_empty(),
            Route::Fragile | Route::FragileLaned => {
                let mut own = evidence.topics.snapshots.iter().filter(|(it, _)| it.0 == route);
                own.any(|(_, all)| all.iter().any(|it| !it.log.is_empty()))
            }
            _ => evidence.fed.receipts.iter().any(|(place, ..)| place.0 == route),
        };
        if !has_messages {
            verdict.add(Breach::NothingHappened, format!("{} had no messages", route.topic()));
        }
    }
}

fn check_processes(evidence: &Evidence, verdict: &mut Verdict) {
    for life in &evidence.lives {
        let name = &life.name;
        match &life.end {
            End::Died(status) => verdict.add(Breach::Crash, format!("{name} ended with {status}")),
            End::Hung => verdict.add(Breach::Stuck, format!("{name} did not stop")),
            End::Forced if !stopped_near_a_fault(life, &evidence.strikes) => {
                verdict.add(Breach::Stuck, format!("{name} had to force its stop without a fault"));
            }
            End::Clean | End::Forced | End::Killed => {}
        }
        for (at, note) in &life.lines {
            let mut earlier = evidence.strikes.iter().filter(|it| it.began <= *at);
            let text = match note {
                Note::Alarm(text) => text.clone(),
                Note::Rewound(route) if !earlier.any(|it| it.fault.rewrites(*route)) => {
                    format!("no fault had cut or recreated {}", route.topic())
                }
                _ => continue,
            };
            verdict.add(Breach::Alarm, format!("{name} at {at}: {text}"));
        }
    }
}

fn stopped_near_a_fault(life: &Life, strikes: &[Strike]) -> bool {
    let mut stop = life.lines.iter().skip_while(|(_, note)| !matches!(note, Note::Stopping));
    stop.any(|&(at, _)| strikes.iter().any(|it| it.explains(at).is_some()))
}

/// For each offset, and for the log's end, the sum of the numbers before it.
fn sums(log: &[Input]) -> Vec<u64> {
    let mut sums = vec![0];
    log.iter().for_each(|input| sums.push(sums[sums.len() - 1] + input.number));
    sums
}
