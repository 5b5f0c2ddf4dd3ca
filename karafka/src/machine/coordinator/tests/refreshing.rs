//! The broker's answer to `fetch_offset_metadata` must not replace a newer checkpoint.

use super::*;

impl Rig {
    fn checkpoint(&mut self, offset: i64, value: &str) {
        self.coordinator.checkpoint(0, self.coordinator.position.epoch(), offset, value.into());
    }

    fn acknowledge(&mut self, commit: Option<Commit>) {
        self.input(|coordinator, now| coordinator.commit_ended(Ok(commit.unwrap()), now));
    }

    fn refresh(&mut self, brokers_value: &str) {
        self.coordinator.refresh(brokers_value.as_bytes());
    }
}

#[test]
fn a_value_that_changed_back_is_not_replaced_by_the_one_in_between() {
    let mut rig = Rig::reading(|_| ());
    rig.deliver(0..3);
    rig.checkpoint(0, "open");
    rig.acknowledge(rig.coordinator.uncommitted());
    rig.checkpoint(1, "closed");
    rig.checkpoint(2, "open");
    rig.refresh("closed");
    assert_eq!(rig.coordinator.offset_metadata(), b"open");
}

#[test]
fn a_checkpoint_after_a_seek_back_outlives_a_refresh() {
    let mut rig = Rig::reading(|_| ());
    rig.deliver(0..5);
    rig.checkpoint(4, "old");
    let in_flight = rig.coordinator.uncommitted();
    let requests = Requests { seek: Some(Target::Offset(0)), ..Requests::default() };
    rig.end(LANE, Ending { requests, ..Outcome::Done.into() });
    // Message 0 stays unfinished, so the checkpoint waits above the commit point.
    rig.deliver(0..2);
    rig.fail(Cause::Error);
    rig.checkpoint(1, "new");
    rig.acknowledge(in_flight);
    rig.refresh("old");
    rig.mark(0);
    assert_eq!(rig.coordinator.offset_metadata(), b"new");
}
