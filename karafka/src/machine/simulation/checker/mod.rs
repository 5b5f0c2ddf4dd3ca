//! Judges one assignment by what the consumer and the broker saw. It never looks into the
//! coordinator, and shares no code with it.
//!
//! It starts from the stored commit, which the checker of the assignment before has approved.

mod batches;
mod commits;
mod jobs;
mod messages;
mod metadata;

use std::collections::HashMap;
use std::time::Instant;

use karafka_rules::InitialOffset;

use self::batches::BatchEvents;
use self::commits::Values;
use self::jobs::{Evidence, Lane, Running};
use self::messages::Messages;
pub use self::metadata::read_metadata;
use super::log::Log;
use crate::event::{Closed, Event};
use crate::machine::{Commit, Policy, Target};

/// Counts seeks. What a call of an earlier one does is void.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Era(u32);

pub struct Checker {
    policy: Policy,
    era: Era,
    messages: Messages,
    lanes: Vec<Lane>,
    preparing: Option<Running>,
    evidence: HashMap<i64, Evidence>,
    /// When the last transient failure of a message's call lets it be tried again, by its index.
    retry_at: HashMap<usize, Instant>,
    values: Values,
    batches: BatchEvents,
    /// Where the next fetch must begin, if the position is not the coordinator's to choose.
    destination: Option<Destination>,
    paused_until: Option<Instant>,
    is_stopping: bool,
    closing: Option<Closed>,
    /// A crash now would start again at a later end of the log.
    lacks_first_commit: bool,
    was_metadata_refused: bool,
}

#[derive(Clone, Copy, Debug)]
enum Destination {
    /// The stored offset, whose ranges count.
    Resume(i64),
    Start(Target),
    Seek(Target),
}

impl Checker {
    pub fn new(policy: &Policy, log: &Log, stored: Option<&Commit>) -> Self {
        let starts_at_end = policy.options.initial_offset == InitialOffset::Latest;
        let destination = match stored {
            Some(commit) => Destination::Resume(commit.offset),
            None if starts_at_end => Destination::Start(Target::End),
            None => Destination::Start(Target::Offset(0)),
        };
        let metadata = stored.map(read_metadata).unwrap_or_default();
        let mut messages = Messages::starting_at(log, stored.map_or(0, |commit| commit.offset));
        let ranges = metadata.finished.into_iter();
        ranges.flat_map(|offsets| log.indices(offsets)).for_each(|index| messages.finish(index));
        let lanes = policy.options.virtual_partitions;
        Self {
            policy: policy.clone(),
            era: Era::default(),
            messages,
            lanes: (0..lanes.map_or(1, |lanes| lanes.max)).map(|_| Lane::default()).collect(),
            preparing: None,
            evidence: HashMap::new(),
            retry_at: HashMap::new(),
            values: Values::new(policy, metadata.value),
            batches: BatchEvents::default(),
            destination: Some(destination),
            paused_until: None,
            is_stopping: false,
            closing: None,
            lacks_first_commit: starts_at_end && stored.is_none(),
            was_metadata_refused: false,
        }
    }

    pub fn era(&self) -> Era {
        self.era
    }

    pub fn finished_count(&self) -> usize {
        self.messages.finished_count()
    }

    pub fn seek(&mut self, log: &Log, target: Target) {
        self.era.0 += 1;
        self.destination = Some(Destination::Seek(target));
        self.lacks_first_commit = false;
        self.values.end_era(self.messages.commit_bounds(log));
        self.lanes.iter_mut().for_each(|lane| lane.held.clear());
        self.evidence.clear();
        self.retry_at.clear();
    }

    /// The broker has answered the newest lookup.
    pub fn located(&mut self, asked: Target, offset: i64) {
        if let Some(Destination::Start(target) | Destination::Seek(target)) = &mut self.destination
        {
            assert_eq!(asked, *target, "the wrong place was looked up");
            *target = Target::Offset(offset);
        }
    }

    pub fn fetches_from(&mut self, log: &Log, offset: i64) {
        assert!(offset <= log.end, "the fetch from {offset} is beyond the log's end");
        match self.destination.take() {
            Some(Destination::Resume(stored)) => {
                assert_eq!(offset, stored, "reading does not resume at the commit");
            }
            Some(Destination::Start(target) | Destination::Seek(target)) => {
                assert_eq!(Target::Offset(offset), target, "reading starts at the wrong place");
                self.messages = Messages::starting_at(log, offset);
            }
            None => {}
        }
    }

    pub fn stops(&mut self, reason: Option<Closed>) {
        (self.is_stopping, self.closing) = (true, reason);
    }

    pub fn reported(&mut self, event: &Event) {
        self.batches.observe(event);
    }

    pub fn released(&self) {
        self.batches.assert_all_ended();
    }
}
