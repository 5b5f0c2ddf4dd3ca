//! Commits and their answers, and reading them back.

use super::checker::read_metadata;
use super::scenario::Party;
use super::world::World;
use crate::machine::Commit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Answer {
    Stored,
    Failed,
    TooLarge,
}

impl World {
    pub fn commit_regularly(&mut self) {
        self.commit();
        self.after(self.scenario.commit_interval, Self::commit_regularly);
    }

    pub fn commit(&mut self) {
        if self.assignment.is_committing {
            return;
        }
        let Some(commit) = self.assignment.coordinator.uncommitted() else { return };
        trace!(self, "commits {} {:.80}", commit.offset, String::from_utf8_lossy(&commit.metadata));
        self.checker.commits(&self.log, &commit);
        self.assignment.is_committing = true;
        self.soon(Party::Commits, |world| world.receive_commit(commit));
    }

    fn receive_commit(&mut self, commit: Commit) {
        let answer = if commit.metadata.len() > self.scenario.metadata_limit {
            Answer::TooLarge
        } else if self.chance(self.faults.commit_fails) {
            Answer::Failed
        } else {
            Answer::Stored
        };
        if answer == Answer::Stored || answer == Answer::Failed && self.random.bool() {
            trace!(self, "the broker stores {}", commit.offset);
            self.checker.broker_stored();
            self.stored = Some(commit.clone());
        }
        self.soon(Party::Commits, move |world| world.answer_commit(commit, answer));
    }

    fn answer_commit(&mut self, commit: Commit, answer: Answer) {
        trace!(self, "the commit of {} ends: {answer:?}", commit.offset);
        self.assignment.is_committing = false;
        if answer == Answer::TooLarge {
            self.checker.metadata_was_refused();
            self.update(|coordinator, _| coordinator.shrink_metadata(&commit));
        }
        let stored = (answer == Answer::Stored).then_some(commit).ok_or_else(String::new);
        self.update(|coordinator, now| coordinator.commit_ended(stored, now));
        if answer != Answer::Stored {
            self.soon(Party::Commits, Self::commit);
        }
    }

    pub fn load_commit(&mut self) {
        let commit = self.stored.clone();
        trace!(self, "loaded {:?}", commit.as_ref().map(|commit| commit.offset));
        self.update(|coordinator, now| coordinator.loaded(commit, now));
    }

    /// What `fetch_offset_metadata` does. Nobody else writes, so it must change nothing.
    pub fn refresh_metadata(&mut self) {
        self.soon(Party::Commits, move |world| {
            let value = world.stored.as_ref().map(|commit| read_metadata(commit).value);
            world.soon(Party::Commits, move |world| {
                trace!(world, "refreshes the value");
                let value = value.unwrap_or_default();
                world.update(|coordinator, _| coordinator.refresh(value.as_bytes()));
            });
        });
    }
}
