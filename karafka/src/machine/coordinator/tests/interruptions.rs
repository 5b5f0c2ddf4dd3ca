//! Failures and revocations that arrive while something else is under way.

use karafka_rules::VirtualPartitions;

use super::*;

fn one_lane(policy: &mut Policy) {
    policy.prepares = true;
    policy.options.virtual_partitions = Some(VirtualPartitions {
        max: 1,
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
        one_lane(policy);
        policy.manual_marking = true;
    });
    rig.deliver(0..2);
    rig.pass_all();
    rig.end(LANE, Outcome::Done);
    let ticket = rig.fetch.unwrap().ticket;
    rig.input(|coordinator, now| coordinator.reached_end(ticket, 2, now));
    rig.fail(Cause::Error);
    rig.end(LANE, Outcome::Done);
    rig.wait(2 * SECOND);
    assert_eq!(rig.offsets(LANE), [0, 1]);
    rig.end(LANE, Outcome::Done);
    assert_eq!(rig.hook(), Some(Hook::Eofed));
}
