//! Failures, seeks and revocations that arrive while something else is under way.

use karafka_rules::{DeadLetterQueue, VirtualPartitions};

use super::*;

fn lanes(policy: &mut Policy, max: usize) {
    policy.prepares = true;
    policy.options.virtual_partitions = Some(VirtualPartitions {
        max,
        keys_per_call: 1,
        on_failure: Default::default(),
        offset_metadata_strategy: Default::default(),
    });
}

impl Rig {
    /// Ends the preparer's job, with one key for all its messages.
    fn pass_all(&mut self) {
        let verdicts = vec![Verdict::Pass(KeyId(0)); self.offsets(Worker::Preparer).len()];
        self.end(Worker::Preparer, Ending { verdicts, ..Outcome::Done.into() });
    }
}

#[test]
fn a_batch_that_a_revocation_cuts_short_is_reported_as_finished() {
    let mut rig = Rig::reading(|policy| {
        policy.reports_batches = true;
        policy.options.batch_max = 1;
    });
    rig.deliver(0..2);
    rig.input(|coordinator, now| coordinator.close(Closed::Revoked, now));
    rig.end(LANE, Outcome::Done);
    rig.end(LANE, Outcome::Done);
    rig.input(|coordinator, _| assert!(!coordinator.cancel_jobs()));
    assert!(matches!(rig.events.last(), Some(Event::BatchFinished { succeeded: false, .. })));
}

#[test]
fn eofed_comes_again_after_a_lanes_buffer_was_redelivered() {
    let mut rig = Rig::reading(|policy| {
        lanes(policy, 1);
        policy.manual_marking = true;
    });
    rig.deliver(0..2);
    rig.pass_all();
    rig.end(LANE, Outcome::Done);
    let fetch_id = rig.fetch.unwrap().fetch_id;
    rig.input(|coordinator, now| coordinator.reached_end(fetch_id, 2, now));
    rig.fail(Cause::Error);
    rig.end(LANE, Outcome::Done);
    rig.wait(2 * SECOND);
    for offset in 0..2 {
        assert_eq!(rig.offsets(LANE), [offset]);
        rig.end(LANE, Outcome::Done);
    }
    assert_eq!(rig.hook(), Some(Hook::Eofed));
}

/// The preparer is dead-lettering message 1 when the lane loses its buffer, which has message 0.
fn refetched_during_a_dead_letter() -> Rig {
    let mut rig = Rig::reading(|policy| {
        (policy.manual_marking, policy.prepares, policy.tick) = (true, true, Some(SECOND));
        let queue = DeadLetterQueue { topic: "letters".into(), max_retries: None };
        policy.options.dead_letter_queue = Some(queue);
    });
    rig.deliver(0..2);
    let failure = rig.failure(Worker::Preparer, Cause::Error, Error::permanent("no"));
    rig.end(Worker::Preparer, Ending { verdicts: vec![Verdict::Pass(KeyId(0))], ..failure.into() });
    assert_eq!(rig.jobs[&Worker::Preparer].work.hook(), Hook::DeadLetter);
    rig.end(LANE, Outcome::Done);
    rig.deliver(2..3);
    rig.wait(SECOND);
    rig.fail(Cause::Error);
    rig.deliver(0..3);
    rig
}

#[test]
fn a_dead_letter_that_fails_after_a_refetch_does_not_jump_the_queue() {
    let mut rig = refetched_during_a_dead_letter();
    let failure = rig.failure(Worker::Preparer, Cause::Error, Error::transient("away"));
    rig.end(Worker::Preparer, failure);
    rig.wait(2 * SECOND);
    assert_eq!(rig.offsets(Worker::Preparer), [0, 1, 2]);
}

#[test]
fn a_dead_letter_that_is_written_after_a_refetch_is_not_written_again() {
    let mut rig = refetched_during_a_dead_letter();
    rig.end(Worker::Preparer, Outcome::Done);
    assert_eq!(rig.offsets(Worker::Preparer), [0, 2]);
}

#[test]
fn a_job_that_ends_during_a_seek_leaves_no_key_with_its_lane() {
    let mut rig = Rig::reading(|policy| {
        lanes(policy, 2);
        (policy.manual_marking, policy.options.batch_max) = (true, 1);
    });
    let other = Worker::Lane(1);
    rig.deliver(0..2);
    let verdicts = vec![Verdict::Pass(KeyId(0)), Verdict::Pass(KeyId(1))];
    rig.end(Worker::Preparer, Ending { verdicts, ..Outcome::Done.into() });
    rig.end(other, Outcome::Done);
    rig.mark(0);
    let requests = Requests { seek: Some(Target::Time(0)), ..Requests::default() };
    rig.end(LANE, Ending { requests, ..Outcome::Done.into() });
    rig.end(other, Outcome::Done);
    let (fetch_id, _) = rig.locate.unwrap();
    rig.input(|coordinator, now| coordinator.located(fetch_id, 0, now));

    // As many messages finish as before the seek, and then the lane loses its instance.
    rig.deliver(0..2);
    rig.pass_all();
    rig.mark(0);
    rig.end(other, Outcome::Done);
    rig.end(other, rig.failure(other, Cause::Panic, "no".into()));
    rig.wait(2 * SECOND);
    assert_eq!(rig.offsets(LANE), [1]);
}

#[test]
fn a_recreation_that_is_noticed_before_the_commit_is_read_does_not_replace_it() {
    let mut rig = Rig::assigned(|_| ());
    rig.input(|coordinator, _| coordinator.start_over());
    assert_eq!(rig.coordinator.uncommitted(), None);
    rig.load(Some(Commit { offset: 150, metadata: Vec::new() }));
    assert_eq!(rig.fetch.unwrap().offset, 150);
}
