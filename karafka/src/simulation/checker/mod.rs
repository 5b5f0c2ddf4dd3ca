//! Judges one assignment by what the consumer and the broker saw. It never looks into the
//! coordinator, and shares no code with it.
//!
//! It starts from the commit that the assignment read, which the checker of its producer has approved.

mod batches;
mod commits;
mod jobs;
mod messages;
mod metadata;
mod parked;

use std::collections::HashMap;
use std::time::Instant;

use karafka_rules::InitialOffset;

use self::batches::BatchEvents;
use self::commits::Values;
use self::jobs::{Evidence, Lane, Running};
use self::messages::Messages;
pub use self::metadata::read_metadata;
use self::parked::Parked;
use super::log::Log;
use crate::event::{Closed, Event};
use crate::machine::{Commit, Order, Policy, Target};

/// Counts seeks. What a call of an earlier one does is void.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Era(u32);

impl Era {
    /// Of the calls with parked messages, which no seek concerns.
    pub const PARKED: Self = Self(u32::MAX);
}

pub struct Checker {
    policy: Policy,
    era: Era,
    messages: Messages,
    lanes: Vec<Lane>,
    preparing: Option<Running>,
    evidence: HashMap<i64, Evidence>,
    /// When the last transient failure of a message's call lets it be tried again, by its index.
    retry_at: HashMap<usize, Instant>,
    parked: Parked,
    values: Values,
    batches: BatchEvents,
    /// Where the next fetch must begin, if the position is not the coordinator's to choose.
    destination: Option<Destination>,
    is_loaded: bool,
    paused_until: Option<Instant>,
    is_paused_by_order: bool,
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
    /// With the log's end at the time.
    Start(Target, i64),
    Seek(Target, i64),
    /// The group's commit has not been read.
    Unknown,
}

impl Checker {
    pub fn new(policy: &Policy, log: &Log) -> Self {
        let lanes = policy.options.virtual_partitions;
        Self {
            policy: policy.clone(),
            era: Era::default(),
            messages: Messages::starting_at(log, 0),
            lanes: (0..lanes.map_or(1, |lanes| lanes.max)).map(|_| Lane::default()).collect(),
            preparing: None,
            evidence: HashMap::new(),
            retry_at: HashMap::new(),
            parked: Parked::default(),
            values: Values::new(policy, String::new()),
            batches: BatchEvents::default(),
            destination: Some(Destination::Unknown),
            is_loaded: false,
            paused_until: None,
            is_paused_by_order: false,
            is_stopping: false,
            closing: None,
            lacks_first_commit: false,
            was_metadata_refused: false,
        }
    }

    /// The group's commit has been read. Returns whether this is the first time, which alone counts.
    pub fn loaded(&mut self, log: &Log, stored: Option<&Commit>) -> bool {
        if std::mem::replace(&mut self.is_loaded, true) {
            return false;
        }
        let starts_at_end = self.policy.options.initial_offset == InitialOffset::Latest;
        if matches!(self.destination, Some(Destination::Unknown)) {
            self.lacks_first_commit = starts_at_end && stored.is_none();
            self.destination = Some(match stored {
                Some(commit) => Destination::Resume(commit.offset),
                None if starts_at_end => Destination::Start(Target::End, log.end),
                None => Destination::Start(Target::Offset(0), log.end),
            });
        }
        let metadata = stored.map(read_metadata).unwrap_or_default();
        self.messages = Messages::starting_at(log, stored.map_or(0, |commit| commit.offset));
        let finished = metadata.finished.into_iter().flat_map(|offsets| log.indices(offsets));
        finished.for_each(|index| self.messages.finish(index));
        self.excuse_parked(log);
        self.values = Values::new(&self.policy, metadata.value);
        true
    }

    pub fn era(&self) -> Era {
        self.era
    }

    pub fn finished_count(&self) -> usize {
        self.messages.finished_count() + self.parked.finished_count()
    }

    pub fn seek(&mut self, log: &Log, target: Target) {
        self.era.0 += 1;
        self.destination = Some(Destination::Seek(target, log.end));
        self.lacks_first_commit = false;
        self.values.end_era(self.messages.commit_bounds(log));
        self.lanes.iter_mut().for_each(|lane| lane.held.clear());
        self.evidence.clear();
        self.retry_at.clear();
    }

    pub fn fetches_from(&mut self, log: &Log, offset: i64) {
        assert!(offset <= log.end, "the fetch from {offset} is beyond the log's end");
        match self.destination.take() {
            Some(Destination::Resume(stored)) => {
                assert_eq!(offset, stored, "reading does not resume at the commit");
            }
            Some(Destination::Start(target, end) | Destination::Seek(target, end)) => {
                // The log may have grown while the target was looked up.
                let allowed = log.offset_of(target, end);
                assert!(
                    allowed.contains(&offset),
                    "reading starts at {offset}, not in {allowed:?}"
                );
                self.messages = Messages::starting_at(log, offset);
                self.excuse_parked(log);
            }
            Some(Destination::Unknown) => panic!("reading starts before the commit is known"),
            None => {}
        }
    }

    pub fn stops(&mut self, reason: Option<Closed>) {
        self.is_stopping = true;
        if self.closing != Some(Closed::Lost) {
            self.closing = reason.or(self.closing);
        }
    }

    pub fn ordered(&mut self, log: &Log, order: Order) {
        match order {
            Order::Pause | Order::Resume => self.is_paused_by_order = order == Order::Pause,
            Order::Skip(offset) if self.parked.skip(log, offset) => {}
            Order::Skip(offset) => self.marked(log, self.era, offset),
            Order::EndBackoffs => self.retry_at.clear(),
            Order::Seek(target) => self.seek(log, target),
            Order::RetryNow => {
                self.retry_at.clear();
                self.parked.end_waits();
            }
        }
    }

    pub fn reported(&mut self, log: &Log, event: &Event) {
        if let Event::OffsetReset { to, .. } = event {
            self.seek(log, Target::Offset(*to));
        }
        self.batches.observe(event);
    }

    pub fn released(&self) {
        self.batches.assert_all_ended();
    }
}
