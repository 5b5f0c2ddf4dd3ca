//! The chaos run, which `docs/chaos.md` describes. Its app is in the `chaos` binary, since nothing
//! here may use karafka.

mod apps;
mod checker;
mod evidence;
mod feeder;
pub mod journal;
mod observer;
mod operator;
mod plan;
mod report;
mod rewrite;
mod stage;
mod stored_commit;
pub mod workload;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::checker::{Breach, Violation};
use self::evidence::Evidence;
use self::feeder::Feeder;
use self::observer::Observer;
use self::operator::Operator;
use self::plan::Planner;
pub use self::report::Report;
use self::stage::Stage;
use self::workload::Variant;

/// After this long everything is healed, and the apps must catch up. In one long storm, the next
/// restart would hide an app that is stuck.
const STORM: Duration = Duration::from_secs(60);
const SHORTEST_STORM: Duration = Duration::from_secs(5);
const RECOVERY_DEADLINE: Duration = Duration::from_secs(150);
const BROKER_DEADLINE: Duration = Duration::from_secs(300);
const GLANCE: Duration = Duration::from_millis(500);
/// About every other parked message has a later one of its key arrive during its wait.
const FEWEST_PARKED: usize = 25;

/// What to run.
#[derive(Clone, Debug)]
pub struct Options {
    /// Chooses the faults, the input and the apps' [`Variant`].
    pub seed: u64,
    /// From the first storm's start to the last one's end.
    pub duration: Duration,
    /// Whether the apps' runtime commits too far, on purpose.
    pub plants_early_commits: bool,
    /// Whether it lets messages overtake their parked key.
    pub plants_overtaking: bool,
    /// The program that is the app if it finds [`workload::VARIANT_VARIABLE`].
    pub app: PathBuf,
    /// The same program from another build, which one of the apps then runs.
    pub other_build: Option<PathBuf>,
}

/// Runs it and judges it, with the evidence in `folder`. An error means that there is no verdict.
pub fn run(options: &Options, folder: &Path) -> Result<Report> {
    let variant =
        Variant::of(options.seed, options.plants_early_commits, options.plants_overtaking);
    let mut stage = Stage::set_up(options, variant, folder)?;
    let mut observer = Observer::new(&stage.address());
    let feeder = Feeder::start(&stage.address(), options.seed)?;

    let mut outcome = recover(&mut stage, &mut observer, |_| Ok(None))?;
    let operator = Operator::start(options, variant, stage.address(), folder)?;
    let (mut planner, end) = (Planner::new(options.seed), Instant::now() + options.duration);
    let left = || end.saturating_duration_since(Instant::now());
    while outcome.is_none() && left() >= SHORTEST_STORM {
        stage.storm(planner.storm(STORM), STORM.min(left()))?;
        outcome = recover(&mut stage, &mut observer, too_few_parked)?;
    }

    let orders = operator.finish()?;
    let fed = feeder.finish()?;
    if outcome.is_none() {
        // A commit beyond the end is one that the apps have yet to take back, after a cut.
        let awaited = |observer: &Observer| {
            let schedule = checker::awaited_schedule(&fed.orders, &observer.dispatches()?);
            let astray = observer.astray(&observer.input_ends()?, i64::ne)?;
            Ok(schedule.or(astray).or(checker::still_parked(&observer.parkings()?)))
        };
        outcome = recover(&mut stage, &mut observer, awaited)?;
    }
    let (lives, strikes) = stage.stop_apps()?;
    let topics = observer.read_all(stage.take_snapshots())?;
    let is_mixed = options.other_build.is_some();
    let evidence = Evidence { fed, lives, strikes, topics, is_mixed };

    let mut verdict = checker::judge(&evidence);
    verdict.violations.splice(0..0, outcome.map(|what| Violation { breach: Breach::Stuck, what }));
    let report = Report::new(options, variant, &evidence, verdict, orders);
    evidence.save(folder)?;
    if !report.has_passed() {
        fs::write(folder.join("violations.txt"), report.all_violations())?;
    }
    Ok(report)
}

/// Handlers fail by chance, and a busy machine feeds them little. A short run could otherwise end
/// before any message has had the chance to overtake a parked one.
fn too_few_parked(observer: &Observer) -> Result<Option<String>> {
    let parked = observer
        .parkings()?
        .into_iter()
        .flat_map(|(place, all)| all.into_iter().map(move |parking| (place, parking.offset)));
    let count = BTreeSet::from_iter(parked).len();
    Ok((count < FEWEST_PARKED).then(|| format!("only {count} messages have been parked")))
}

/// Heals everything. Then waits until the groups have committed what the topics hold by now, and
/// `awaited` names nothing more. Gives what was still missing at the deadline.
fn recover(
    stage: &mut Stage,
    observer: &mut Observer,
    awaited: impl Fn(&Observer) -> Result<Option<String>>,
) -> Result<Option<String>> {
    stage.heal_all()?;
    let give_up = Instant::now() + BROKER_DEADLINE;
    while !stage.has_all_brokers() {
        anyhow::ensure!(Instant::now() < give_up, "a broker is not up after {BROKER_DEADLINE:?}");
        stage.tend()?;
        sleep(GLANCE);
    }
    let (began, mut ends) = (Instant::now(), None);
    loop {
        stage.tend()?;
        if ends.is_none() {
            // An old client can stay without a connection after all brokers were down.
            observer.reconnect();
            ends = observer.input_ends().ok();
        }
        let missing = match &ends {
            Some(ends) => observer
                .astray(ends, i64::lt)
                .and_then(|it| it.map_or_else(|| awaited(observer), |it| Ok(Some(it)))),
            None => Ok(Some("the brokers do not tell where the topics end".to_owned())),
        };
        let missing = missing.unwrap_or_else(|error| Some(format!("{error:#}")));
        let Some(missing) = missing.or_else(|| stage.absent_app()) else {
            stage.note(format_args!("caught up after {:.1?}", began.elapsed()));
            return Ok(None);
        };
        if began.elapsed() >= RECOVERY_DEADLINE {
            stage.save_health();
            return Ok(Some(format!("{RECOVERY_DEADLINE:?} after the last fault, {missing}")));
        }
        sleep(GLANCE);
    }
}
