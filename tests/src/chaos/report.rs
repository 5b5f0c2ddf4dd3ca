//! The summary of a run.

use std::collections::BTreeMap;
use std::fmt;

use super::Options;
use super::checker::Verdict;
use super::evidence::{End, Evidence};
use super::journal::Note;
use super::workload::{Route, Variant};

/// How many violations of each kind the summary shows.
const SHOWN: usize = 3;

/// What a run did, and the checker's verdict.
pub struct Report {
    rows: Vec<(&'static str, String)>,
    verdict: Verdict,
}

impl Report {
    pub(super) fn new(
        options: &Options,
        variant: Variant,
        evidence: &Evidence,
        verdict: Verdict,
        orders: String,
    ) -> Self {
        let Evidence { lives, strikes, topics, .. } = evidence;
        let on_failure = if variant.isolates { "isolate" } else { "collapse" };
        let duration = humantime::format_duration(options.duration);
        let run = format!(
            "seed {}, {duration}, {:?} protocol, lanes {on_failure}",
            options.seed, variant.protocol
        );

        let inputs =
            topics.inputs.iter().flat_map(|(place, log)| log.iter().map(|_| place.0.topic()));
        let last = topics.snapshots.iter().filter_map(|(place, all)| Some((place, all.last()?)));
        let inputs =
            inputs.chain(last.flat_map(|(place, it)| it.log.iter().map(|_| place.0.topic())));
        let dispatches = topics.dispatches.iter().map(|_| Route::Scheduled.topic());
        let ends = lives.iter().map(|life| match life.end {
            End::Clean => "stopped cleanly",
            End::Forced => "forced to stop",
            End::Killed => "killed",
            End::Hung => "hung",
            End::Died(_) => "died",
        });
        let events = lives.iter().flat_map(|life| &life.lines).filter_map(|(_, note)| match note {
            Note::Assigned(..) => Some("partitions assigned"),
            Note::Released { is_lost: true, .. } => Some("partitions lost"),
            Note::Overdue { .. } => Some("drains overdue"),
            Note::Scaled => Some("connections scaled"),
            Note::Rewound(_) => Some("rewrites reported"),
            Note::UnknownCut(..) => Some("cuts not known exactly"),
            Note::Dropped { .. } => Some("handlers failed"),
            _ => None,
        });
        let tally = &verdict.tally;
        let mut rows = vec![
            ("run", run),
            ("faults", counted(strikes.iter().map(|strike| strike.fault.kind()))),
            ("orders", orders),
            ("processes", counted(ends)),
            ("runtime", counted(events)),
            ("messages", counted(inputs.chain(dispatches))),
            (
                "commits",
                format!("{}, {} with finished ranges", tally.commits, tally.commits_with_ranges),
            ),
            (
                "schedules",
                format!(
                    "{} called off in time, {} too late to tell",
                    tally.called_off, tally.raced
                ),
            ),
            ("parked", format!("{} messages", tally.parked)),
            (
                "rewrites",
                format!(
                    "{} messages left their log, {} of them finished; {} came again near a rewrite",
                    tally.vanished, tally.vanished_finished, tally.rewound
                ),
            ),
            (
                "repeats",
                format!(
                    "{} uncommitted after a fault, {} in aborted transactions",
                    tally.uncommitted_repeats, tally.redone
                ),
            ),
            (
                "excused",
                format!(
                    "{} committed messages reached a former owner, at most {} ms after a fault; \
                     {} were undone by a late commit",
                    tally.excused, tally.latest_excuse, tally.undone
                ),
            ),
        ];
        if evidence.is_mixed {
            let [to, from] = tally.handovers;
            rows.push((
                "builds",
                format!("{to} clean handovers to the other build, {from} from it"),
            ));
        }
        Self { rows, verdict }
    }

    /// Whether the checker found nothing.
    pub fn has_passed(&self) -> bool {
        self.verdict.violations.is_empty()
    }

    pub(super) fn all_violations(&self) -> String {
        self.verdict.violations.iter().map(|it| format!("{:?}: {}\n", it.breach, it.what)).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows.iter().try_for_each(|(name, text)| writeln!(f, "{name:<10} {text}"))?;
        let mut by_breach = BTreeMap::<_, Vec<_>>::new();
        for violation in &self.verdict.violations {
            by_breach.entry(violation.breach).or_default().push(&violation.what);
        }
        for (breach, all) in by_breach {
            writeln!(f, "{:<10} {breach:?}: {}", "violations", all.len())?;
            all.iter().take(SHOWN).try_for_each(|what| writeln!(f, "{:<12} {what}", ""))?;
        }
        write!(f, "{:<10} {}", "verdict", if self.has_passed() { "passed" } else { "FAILED" })
    }
}

fn counted<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
}
