//! Each time that a handler took up a message: was it that message's turn, and was it new?

use std::collections::{HashMap, HashSet};

use super::tenures::{Finish, Release, Step, Tenure, strand};
use super::{Breach, Verdict, commits};
use crate::chaos::evidence::{Input, StoredCommit, Strike};
use crate::chaos::journal::{Note, Time};
use crate::chaos::plan::Fault;
use crate::chaos::workload::{Place, Route};

/// Several of the app's rounds of commits.
const TIME_TO_REPAIR: Time = 3_000;
/// As `docs/runtime.md` has it.
const UNKNOWN_CUT_MARGIN: usize = 1000;

/// All that is known of one partition. The lists go by offset.
pub(super) struct History<'a> {
    pub place: Place,
    pub log: &'a [Input],
    /// The first offset to be judged.
    pub from: usize,
    pub sums: Vec<u64>,
    pub tenures: &'a [Tenure<'a>],
    pub finishes: Vec<Vec<Finish>>,
    /// When a commit first covered it.
    pub covered: Vec<Option<Time>>,
    pub commits: &'a [StoredCommit],
    pub strikes: &'a [Strike],
}

/// A handler takes up a message.
#[derive(Clone, Copy)]
struct Start {
    tenure: usize,
    offset: usize,
    at: Time,
}

impl History<'_> {
    pub fn check(&self, verdict: &mut Verdict) {
        let mut last_of_strand = HashMap::new();
        let inputs = self.log.iter().enumerate();
        let predecessors: Vec<_> = inputs
            .map(|(offset, it)| last_of_strand.insert(strand(self.place, &it.key), offset))
            .collect();

        for (tenure, Tenure { steps, .. }) in self.tenures.iter().enumerate() {
            let mut finished = HashSet::new();
            for &(at, step) in steps {
                let (offset, sum) = match step {
                    Step::Start { offset, .. } if offset < self.from => continue,
                    Step::Start { offset, sum, .. } => (offset, sum),
                    Step::Finish { offset, .. } => {
                        finished.insert(offset);
                        continue;
                    }
                };
                let start = Start { tenure, offset, at };
                let skipped = predecessors[offset].filter(|before| !finished.contains(before));
                if let Some(before) = skipped.filter(|&before| !self.may_skip(start, before)) {
                    self.blame(start, Breach::OutOfOrder, &format!("before {before}"), verdict);
                }
                if self.place.0.keeps_a_sum() && sum != Some(self.sums[offset]) {
                    let why = format!("with the sum {sum:?} for {}", self.sums[offset]);
                    self.blame(start, Breach::WrongCheckpoint, &why, verdict);
                }
                self.check_repeat(start, finished.contains(&offset), verdict);
            }
        }
    }

    fn is_transactional(&self) -> bool {
        self.place.0 == Route::Transactional
    }

    /// Whether the commit that the tenure goes on from can have covered this earlier message. A
    /// transactional route reads the commit again after a transaction with an unknown outcome.
    fn may_skip(&self, start: Start, earlier: usize) -> bool {
        let read =
            if self.is_transactional() { start.at } else { self.tenures[start.tenure].began };
        self.covered[earlier].is_some_and(|at| at <= read)
    }

    fn check_repeat(&self, start: Start, is_own: bool, verdict: &mut Verdict) {
        let Start { tenure, offset, at } = start;
        let others = self.finishes[offset].iter().filter(|it| it.0 <= at && it.1 != tenure);
        let mut others = others.map(|&(_, other)| &self.tenures[other]).peekable();
        let is_repeat = is_own || others.peek().is_some();
        let assigned = self.tenures[tenure].assigned;

        if is_repeat && (self.was_rewound(start) || self.lay_below_unknown_cut(start)) {
            verdict.tally.rewound += 1;
        } else if is_own && !self.is_transactional() {
            self.blame(start, Breach::RepeatWithoutFault, "after finishing it", verdict);
        } else if let Some(committed) = self.covered[offset].filter(|&committed| committed < at) {
            if let Some(since_fault) = self.excuse(start, committed) {
                verdict.tally.excused += 1;
                verdict.tally.latest_excuse = verdict.tally.latest_excuse.max(since_fault);
            } else if self.was_undone(start, committed) {
                verdict.tally.undone += 1;
            } else {
                let why = format!("though it was committed at {committed}");
                self.blame(start, Breach::RepeatOfCommitted, &why, verdict);
            }
        } else if self.is_transactional() {
            verdict.tally.redone += usize::from(is_repeat);
        } else if let Some(other) = others.find(|it| self.let_go_without_fault(it, assigned)) {
            let why = format!("though {} finished it and let go without a fault", other.life.name);
            self.blame(start, Breach::RepeatWithoutFault, &why, verdict);
        } else {
            verdict.tally.uncommitted_repeats += usize::from(is_repeat);
        }
    }

    /// Whether a fault rewrote the log before the committed offset had passed the message, which was
    /// finished before the runtime had to know of that. A rewrite voids finished ranges.
    fn was_rewound(&self, start: Start) -> bool {
        let Some(finished) = self.finishes[start.offset].iter().map(|it| it.0).min() else {
            return false;
        };
        let passes = |it: &&StoredCommit| finished <= it.at && start.offset < it.offset as usize;
        let mut rewrites = self.strikes.iter().filter(|it| it.fault.rewrites(self.place.0));
        rewrites.any(|it| {
            it.began <= start.at
                && finished <= it.healed + Strike::GRACE
                && self.commits.iter().find(passes).is_none_or(|commit| it.began <= commit.at)
        })
    }

    /// Whether the runtime has gone back below a cut to this message, which has not been finished and
    /// committed again since.
    fn lay_below_unknown_cut(&self, start: Start) -> bool {
        let mut lines = self.tenures.iter().flat_map(|tenure| &tenure.life.lines);
        lines.any(|&(warned, ref note)| {
            let Note::UnknownCut(place, cut) = *note else { return false };
            let again = self.finishes[start.offset].iter().map(|it| it.0);
            let again = again.filter(|&at| warned <= at).min().unwrap_or(Time::MAX);
            let mut since = self.commits.iter().filter(|it| again <= it.at && it.at < start.at);
            place == self.place
                && warned <= start.at
                && (cut.saturating_sub(UNKNOWN_CUT_MARGIN)..cut).contains(&start.offset)
                && self.follows_election(warned)
                && !since.any(|it| commits::covers(it, start.offset))
        })
    }

    /// Whether an election has cut this log, and no owner had gone on from there by `at`.
    fn follows_election(&self, at: Time) -> bool {
        let mut elections = self.strikes.iter().filter(|it| it.fault == Fault::UncleanElection);
        self.place.0.is_fragile()
            && elections.any(|election| {
                let settled = election.healed + Strike::GRACE..at;
                election.began <= at && !self.commits.iter().any(|it| settled.contains(&it.at))
            })
    }

    /// The runtime's word for a loss or an overdue drain counts only near a fault.
    fn let_go_without_fault(&self, tenure: &Tenure<'_>, by: Time) -> bool {
        tenure.released.is_some_and(|(at, release)| {
            let had_fault = self.strikes.iter().any(|it| it.explains(at).is_some());
            at <= by && (release == Release::Clean || !had_fault)
        })
    }

    /// A process that is frozen or cut off cannot know that its partition has a new owner, and goes
    /// on with what it has until it is told. Gives the time since that fault.
    fn excuse(&self, start: Start, committed: Time) -> Option<Time> {
        let tenure = &self.tenures[start.tenure];
        // One that was frozen as it joined hears of its assignment after its successor does.
        let is_successor = |other: usize| {
            self.tenures[other].assigned > tenure.assigned || tenure.ended(Release::Lost)
        };
        let is_new_owners =
            |&(at, other): &Finish| other != start.tenure && at <= committed && is_successor(other);
        // A fenced transaction leaves nothing finished, so the owner may stop before it hears more.
        let may_end = |how| how != Release::Clean || self.is_transactional();
        let is_former_owner = tenure.assigned <= committed
            && self.finishes[start.offset].iter().any(is_new_owners)
            && tenure.released.is_none_or(|(at, how)| may_end(how) && start.at <= at);
        let faults = self.strikes.iter().filter(|it| it.fault.can_isolate(tenure.life.app));
        faults.filter_map(|it| it.explains(start.at)).min().filter(|_| is_former_owner)
    }

    /// Whether an old commit, held up by a fault, undid the one that covered this message, and no
    /// later one made up for it before the tenure began.
    fn was_undone(&self, start: Start, committed: Time) -> bool {
        let began = self.tenures[start.tenure].began;
        let since = self.commits.iter().filter(|it| committed < it.at && it.at <= began);
        let uncovering = since.rev().take_while(|it| !commits::covers(it, start.offset));
        !self.is_transactional() && uncovering.last().is_some_and(|it| self.came_too_late(it.at))
    }

    /// Whether a fault can have held up a commit until `at`, and no owner had the time to repair it.
    fn came_too_late(&self, at: Time) -> bool {
        let mut owners = self.tenures.iter().filter(|it| it.began <= at);
        let strikes = self.strikes.iter().filter(|it| it.explains(at).is_some());
        let was_held_up = |owner: &Tenure<'_>| {
            strikes.clone().any(|it| it.fault.can_hold_up_requests(owner.life.app))
        };
        let had_time = |owner: &Tenure<'_>| {
            owner
                .released
                .is_some_and(|(end, how)| how == Release::Clean && end > at + TIME_TO_REPAIR)
        };
        owners.clone().any(was_held_up) && !owners.any(had_time)
    }

    fn blame(&self, start: Start, breach: Breach, why: &str, verdict: &mut Verdict) {
        let (name, Start { offset, at, .. }) = (&self.tenures[start.tenure].life.name, start);
        verdict.add(breach, format!("{name} took up {}@{offset} at {at}, {why}", self.place));
    }
}
