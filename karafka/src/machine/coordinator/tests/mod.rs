//! Single scenarios, stepped through by hand.

mod interruptions;
mod refreshing;

use std::collections::HashMap;
use std::time::Duration;

use karafka_rules::InitialOffset;

use super::*;
use crate::error::Error;
use crate::event::{Cause, Failure, Hook};
use crate::machine::{Ending, Fetch, Job, Outcome, Requests, Verdict, Work};

const LANE: Worker = Worker::Lane(0);
const SECOND: Duration = Duration::from_secs(1);

/// A coordinator, and the last thing that it asked of each party.
struct Rig {
    coordinator: Coordinator,
    now: Instant,
    jobs: HashMap<Worker, Job>,
    fetch: Option<Fetch>,
    locate: Option<(FetchId, Target)>,
    events: Vec<Event>,
}

impl Rig {
    /// One that is reading from offset 0, with an idle instance.
    fn reading(configure: impl FnOnce(&mut Policy)) -> Self {
        let mut rig = Self::assigned(configure);
        rig.load(None);
        rig
    }

    fn assigned(configure: impl FnOnce(&mut Policy)) -> Self {
        let mut policy = Policy::default();
        configure(&mut policy);
        let (id, now) = (PartitionId::new("billing".into(), "orders".into(), 0), Instant::now());
        let coordinator = Coordinator::new(id, policy, 0, 0, now);
        let (jobs, fetch, locate, events) = Default::default();
        Self { coordinator, now, jobs, fetch, locate, events }
    }

    fn load(&mut self, commit: Option<Commit>) {
        self.input(|coordinator, now| coordinator.loaded(commit, now));
        self.end(LANE, Outcome::Done);
        self.end(LANE, Outcome::StartAt(None));
    }

    fn input(&mut self, input: impl FnOnce(&mut Coordinator, Instant)) {
        input(&mut self.coordinator, self.now);
        while let Some(action) = self.coordinator.next_action() {
            match action {
                Action::Run(worker, job) => assert!(self.jobs.insert(worker, job).is_none()),
                Action::Cancel(worker) => assert!(self.jobs.remove(&worker).is_some()),
                Action::Fetch(fetch) => self.fetch = Some(fetch),
                Action::Locate(fetch_id, target) => self.locate = Some((fetch_id, target)),
                Action::Report(event) => self.events.push(event),
            }
        }
    }

    fn deliver(&mut self, offsets: impl IntoIterator<Item = i64>) {
        let (fetch_id, run) = (self.fetch.unwrap().fetch_id, Run::at(offsets, self.now));
        self.input(|coordinator, now| coordinator.fetched(fetch_id, run, now));
    }

    fn wait(&mut self, duration: Duration) {
        self.now += duration;
        self.input(Coordinator::wake);
    }

    fn end(&mut self, worker: Worker, ending: impl Into<Ending>) {
        self.jobs.remove(&worker).expect("it has no job");
        self.input(|coordinator, now| coordinator.ended(worker, ending.into(), now));
    }

    fn failure(&self, worker: Worker, cause: Cause, error: Error) -> Outcome {
        let job = &self.jobs[&worker];
        Outcome::Failed(Failure::new(job.work.hook(), job.attempt, cause, error))
    }

    fn fail(&mut self, cause: Cause) {
        self.end(LANE, self.failure(LANE, cause, "no".into()));
    }

    fn mark(&mut self, offset: i64) {
        self.coordinator.mark(self.coordinator.position.epoch(), offset);
    }

    fn check_progress(&mut self) {
        self.input(|coordinator, now| _ = coordinator.check_progress(None, 60 * SECOND, now));
    }

    fn stalls(&self) -> Vec<String> {
        let causes = self.events.iter().filter_map(|event| match event {
            Event::Stalled { cause, .. } => Some(cause.clone()),
            _ => None,
        });
        causes.collect()
    }

    fn hook(&self) -> Option<Hook> {
        self.jobs.get(&LANE).map(|job| job.work.hook())
    }

    fn offsets(&self, worker: Worker) -> Vec<i64> {
        let runs = self.jobs.get(&worker).map_or(&[][..], |job| job.work.messages());
        runs.iter().flat_map(Run::offset_ranges).flatten().collect()
    }

    fn commit(&self) -> Option<i64> {
        self.coordinator.uncommitted().map(|commit| commit.offset)
    }
}

#[test]
fn a_retry_has_the_failed_calls_unfinished_messages_and_no_others() {
    let mut rig = Rig::reading(|_| ());
    rig.deliver(0..4);
    rig.deliver(4..6);
    rig.mark(0);
    rig.mark(2);
    rig.fail(Cause::Error);
    rig.wait(SECOND / 2);
    assert_eq!((rig.hook(), rig.commit()), (None, Some(1)));
    rig.wait(SECOND);
    assert_eq!((rig.offsets(LANE), rig.jobs[&LANE].attempt), (vec![1, 3], 2));
    rig.end(LANE, Outcome::Done);
    assert_eq!((rig.offsets(LANE), rig.jobs[&LANE].attempt), (vec![4, 5], 1));
    assert_eq!(rig.commit(), Some(4));
}

#[test]
fn a_panic_builds_a_new_instance_and_an_error_does_not() {
    let mut rig = Rig::reading(|_| ());
    rig.deliver(0..1);
    rig.fail(Cause::Error);
    assert_eq!(rig.hook(), None);
    rig.wait(2 * SECOND);
    rig.fail(Cause::Panic);
    assert_eq!(rig.hook(), Some(Hook::Initialized));
}

#[test]
fn under_manual_marking_a_failed_tick_restarts_at_the_first_unmarked_message() {
    let mut rig =
        Rig::reading(|policy| (policy.manual_marking, policy.tick) = (true, Some(SECOND)));
    rig.deliver(0..4);
    rig.coordinator.mark_through(0, rig.coordinator.position.epoch(), 1);
    rig.end(LANE, Outcome::Done);
    rig.wait(SECOND);
    assert_eq!((rig.hook(), rig.commit()), (Some(Hook::Tick), Some(2)));
    rig.fail(Cause::Error);
    assert_eq!((rig.hook(), rig.fetch.unwrap().offset), (Some(Hook::Initialized), 2));
    rig.deliver(2..5);
    rig.wait(2 * SECOND);
    rig.end(LANE, Outcome::Done);
    assert_eq!(rig.offsets(LANE), [2, 3, 4]);
}

#[test]
fn closed_can_mark_through_a_call_that_saw_the_stop_signal() {
    let mut rig = Rig::reading(|policy| policy.manual_marking = true);
    rig.deliver(0..2);
    rig.end(LANE, Outcome::Done);
    rig.deliver(2..6);
    rig.input(|coordinator, now| coordinator.close(Closed::Revoked, now));
    rig.end(LANE, Outcome::Stopped);
    assert_eq!(rig.hook(), Some(Hook::Closed));
    rig.coordinator.mark_through(0, rig.coordinator.position.epoch(), 3);
    assert!(!rig.coordinator.is_drained());
    rig.end(LANE, Outcome::Done);
    assert!(rig.coordinator.is_drained());
    assert_eq!(rig.commit(), Some(4));
}

#[test]
fn a_lost_partition_commits_nothing() {
    let mut rig = Rig::reading(|_| ());
    rig.deliver(0..2);
    rig.input(|coordinator, now| coordinator.close(Closed::Lost, now));
    rig.end(LANE, Outcome::Done);
    assert!(matches!(rig.jobs[&LANE].work, Work::Close(Closed::Lost)));
    assert_eq!(rig.commit(), None);
}

#[test]
fn a_seek_voids_queued_messages_late_fetches_and_old_marks() {
    let mut rig = Rig::reading(|_| ());
    rig.deliver(0..5);
    rig.deliver(5..9);
    let (old_epoch, old_ticket) = (rig.coordinator.position.epoch(), rig.fetch.unwrap().fetch_id);
    let requests = Requests { seek: Some(Target::Offset(2)), ..Requests::default() };
    rig.end(LANE, Ending { requests, ..Outcome::Done.into() });
    rig.input(|coordinator, now| coordinator.fetched(old_ticket, Run::at(9..12, now), now));
    assert_eq!(rig.hook(), None);
    rig.deliver(2..4);
    rig.coordinator.mark(old_epoch, 2);
    assert_eq!((rig.offsets(LANE), rig.commit()), (vec![2, 3], Some(2)));
}

#[test]
fn a_seek_past_what_was_fetched_asks_the_broker_first() {
    let mut rig = Rig::reading(|_| ());
    rig.deliver(0..5);
    let requests = Requests { seek: Some(Target::Offset(i64::MAX)), ..Requests::default() };
    rig.end(LANE, Ending { requests, ..Outcome::Done.into() });
    assert_eq!(rig.commit(), Some(5));
    let (fetch_id, _) = rig.locate.unwrap();
    rig.input(|coordinator, now| coordinator.located(fetch_id, 80, now));
    assert_eq!((rig.fetch.unwrap().offset, rig.commit()), (80, Some(80)));
}

#[test]
fn a_failed_prepare_lets_earlier_messages_through_and_holds_later_ones() {
    let mut rig = Rig::reading(|policy| policy.prepares = true);
    rig.deliver(0..4);
    let outcome = rig.failure(Worker::Preparer, Cause::Error, "no schema".into());
    rig.end(
        Worker::Preparer,
        Ending { verdicts: vec![Verdict::Pass(KeyId(0)); 2], ..outcome.into() },
    );
    assert_eq!((rig.offsets(LANE), rig.offsets(Worker::Preparer)), (vec![0, 1], vec![]));
    rig.wait(2 * SECOND);
    assert_eq!(rig.offsets(Worker::Preparer), [2, 3]);
}

#[test]
fn shed_messages_are_fetched_again_and_still_hold_the_commit() {
    let mut rig = Rig::reading(|_| ());
    [0..2, 2..4, 4..6, 6..8].into_iter().for_each(|offsets| rig.deliver(offsets));
    rig.input(|coordinator, _| coordinator.shed());
    assert_eq!(rig.fetch.unwrap().offset, 4);
    rig.end(LANE, Outcome::Done);
    rig.end(LANE, Outcome::Done);
    assert_eq!((rig.hook(), rig.commit()), (None, Some(4)));
    rig.deliver(4..8);
    assert_eq!(rig.offsets(LANE), [4, 5, 6, 7]);
}

#[test]
fn a_stall_is_reported_with_its_cause_and_a_pause_is_none() {
    let stalls_after = |ending: fn(&Rig) -> Ending| {
        let mut rig = Rig::reading(|_| ());
        rig.deliver(0..1);
        rig.deliver(1..2);
        rig.end(LANE, ending(&rig));
        for _ in 0..2 {
            rig.check_progress();
            rig.now += 60 * SECOND;
        }
        rig.stalls()
    };
    let failed = stalls_after(|rig| rig.failure(LANE, Cause::Error, "no funds".into()).into());
    assert_eq!(failed, ["consume keeps failing: no funds"]);
    assert_eq!(stalls_after(|_| Outcome::Done.into()), ["consume has not returned"]);
    let paused = stalls_after(|_| {
        let requests = Requests { pause: Some(Duration::MAX), ..Requests::default() };
        Ending { requests, ..Outcome::Done.into() }
    });
    assert_eq!(paused, [""; 0]);
}

#[test]
fn a_start_at_the_latest_offset_hands_out_nothing_until_that_is_committed() {
    let mut rig = Rig::reading(|policy| policy.options.initial_offset = InitialOffset::Latest);
    let (fetch_id, _) = rig.locate.unwrap();
    rig.input(|coordinator, now| coordinator.located(fetch_id, 7, now));
    rig.deliver(7..8);
    rig.input(|coordinator, now| coordinator.commit_ended(Err("refused".into()), now));
    assert_eq!((rig.hook(), rig.commit()), (None, Some(7)));
    rig.input(|coordinator, now| {
        coordinator.commit_ended(Ok(coordinator.uncommitted().unwrap()), now)
    });
    assert_eq!(rig.offsets(LANE), [7]);
}

#[test]
fn the_seek_of_a_call_that_takes_its_buffer_with_it_is_ignored() {
    let mut rig = Rig::reading(|policy| policy.manual_marking = true);
    rig.deliver(0..4);
    rig.end(LANE, Outcome::Done);
    rig.deliver(4..6);
    let requests = Requests { seek: Some(Target::Offset(4)), ..Requests::default() };
    rig.end(LANE, Ending { requests, ..rig.failure(LANE, Cause::Error, "no".into()).into() });
    assert_eq!((rig.fetch.unwrap().offset, rig.commit()), (0, None));
}

#[test]
fn a_buffer_that_is_filled_is_progress_unless_its_flush_fails_or_skips_a_message() {
    let stalls_after = |trouble: fn(&mut Rig)| {
        let mut rig = Rig::reading(|policy| policy.manual_marking = true);
        rig.deliver(0..2);
        rig.check_progress();
        trouble(&mut rig);
        for offset in 2..4 {
            rig.wait(60 * SECOND);
            rig.deliver([offset]);
            while rig.hook().is_some() {
                rig.end(LANE, Outcome::Done);
            }
            rig.check_progress();
        }
        rig.stalls().pop()
    };
    assert_eq!(stalls_after(|_| ()), None);
    assert!(stalls_after(|rig| rig.mark(1)).unwrap().contains("never marked"));
    assert!(stalls_after(|rig| rig.fail(Cause::Error)).unwrap().contains("keeps failing"));
}

#[test]
fn messages_that_have_passed_the_filters_are_not_shed() {
    let mut rig = Rig::reading(|policy| (policy.prepares, policy.filters) = (true, true));
    let pass =
        |count| Ending { verdicts: vec![Verdict::Pass(KeyId(0)); count], ..Outcome::Done.into() };
    rig.deliver(0..1);
    rig.end(Worker::Preparer, pass(1));
    rig.deliver(1..2);
    rig.deliver(2..3);
    rig.end(LANE, Outcome::Done);
    rig.end(Worker::Preparer, pass(2));
    rig.fail(Cause::Error);
    rig.input(|coordinator, _| coordinator.shed());
    rig.wait(2 * SECOND);
    assert_eq!(rig.offsets(LANE), [1, 2]);
}
