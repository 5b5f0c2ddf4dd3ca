//! A partition's lanes: each has at most one consumer instance, and at most one job.

use std::collections::VecDeque;
use std::ops::Range;

use super::ledger::Ledger;
use super::{Job, Work};
use crate::chunk::Run;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Instance {
    /// There is none, or it has not been initialised.
    #[default]
    Missing,
    Ready,
    /// The lane takes no more jobs.
    Closed,
}

#[derive(Default)]
pub(super) struct Lane {
    pub instance: Instance,
    job: Option<Job>,
    /// What the instance was handed and may not have finished, in the order of handing.
    pub held: VecDeque<Range<i64>>,
    pub tick_due: bool,
    /// It has had messages since its last `eofed`.
    pub awaits_eof: bool,
    /// How many of its call's messages have been seen to be finished, and counted.
    pub counted: usize,
    /// Its call waits for one of the route's `max_in_flight`.
    pub waits_for_turn: bool,
}

impl Lane {
    pub fn job(&self) -> Option<&Job> {
        self.job.as_ref()
    }

    pub fn hand(&mut self, runs: &[Run]) {
        self.awaits_eof = true;
        self.held.extend(runs.iter().flat_map(Run::offset_ranges));
    }

    /// Lets go of what is left of the messages that were handed over last.
    pub fn take_back(&mut self, runs: &[Run]) {
        let handed = runs.iter().flat_map(Run::offset_ranges).count();
        self.held.truncate(self.held.len().saturating_sub(handed));
    }

    /// Drops what has been finished from the front of its holdings, and gives the first offset that
    /// it still holds.
    pub fn forget_finished(&mut self, ledger: &Ledger) -> Option<i64> {
        // One message that is never marked must not keep each later batch on record.
        if self.held.len() >= 1024 && self.held.len().is_power_of_two() {
            for next in std::mem::take(&mut self.held) {
                match self.held.back_mut() {
                    Some(last) if last.end == next.start => last.end = next.end,
                    _ => self.held.push_back(next),
                }
            }
        }
        loop {
            match ledger.first_unfinished_in(self.held.front()?.clone()) {
                Some(offset) => return Some(offset),
                None => self.held.pop_front(),
            };
        }
    }

    /// Lets go of `offset` and of all that was handed over before it, and gives those offsets.
    pub fn release_through(&mut self, offset: i64) -> impl Iterator<Item = Range<i64>> {
        let mut count = 0;
        let mut partial = offset..offset + 1;
        if let Some(index) = self.held.iter().position(|range| range.contains(&offset)) {
            partial.start = std::mem::replace(&mut self.held[index].start, offset + 1);
            count = index;
        }
        self.held.drain(..count).chain([partial])
    }
}

pub(super) struct Lanes {
    lanes: Vec<Lane>,
    most: usize,
    /// Those with a ready instance and no job. The last one to finish is on top.
    idle: Vec<usize>,
    busy: usize,
    /// Of the busy ones, those that have messages, and those that are being initialised.
    calls: usize,
    initializing: usize,
}

impl Lanes {
    /// Lanes are added as they are needed.
    pub fn up_to(most: usize) -> Self {
        Self { lanes: Vec::new(), most, idle: Vec::new(), busy: 0, calls: 0, initializing: 0 }
    }

    pub fn idle(&self) -> &[usize] {
        &self.idle
    }

    pub fn busy(&self) -> usize {
        self.busy
    }

    pub fn calls(&self) -> usize {
        self.calls
    }

    pub fn initializing(&self) -> usize {
        self.initializing
    }

    /// Those that have no messages and could be given some, now or once they are built.
    pub fn free(&self) -> usize {
        self.most - self.calls
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.lanes.iter_mut()
    }

    /// A lane that could be given an instance.
    pub fn vacant(&mut self) -> Option<usize> {
        if self.idle.len() + self.busy == self.most {
            return None;
        }
        let is_vacant = |lane: &Lane| lane.instance == Instance::Missing && lane.job.is_none();
        self.lanes.iter().position(is_vacant).or_else(|| {
            (self.lanes.len() < self.most).then(|| {
                self.lanes.push(Lane::default());
                self.lanes.len() - 1
            })
        })
    }

    pub fn begin(&mut self, index: usize, job: Job) {
        if let Some(place) = self.idle.iter().rposition(|&idle| idle == index) {
            self.idle.remove(place);
        }
        self.busy += 1;
        self.calls += usize::from(!job.work.messages().is_empty());
        self.initializing += usize::from(matches!(job.work, Work::Initialize));
        (self.lanes[index].job, self.lanes[index].counted) = (Some(job), 0);
    }

    /// Ends the lane's job, if it has one, and leaves it with this instance.
    pub fn end(&mut self, index: usize, instance: Instance) -> Option<Job> {
        let lane = &mut self.lanes[index];
        let job = lane.job.take()?;
        (lane.instance, lane.waits_for_turn) = (instance, false);
        self.busy -= 1;
        self.calls -= usize::from(!job.work.messages().is_empty());
        self.initializing -= usize::from(matches!(job.work, Work::Initialize));
        if instance == Instance::Ready {
            self.idle.push(index);
        }
        Some(job)
    }
}

impl std::ops::Index<usize> for Lanes {
    type Output = Lane;

    fn index(&self, index: usize) -> &Lane {
        &self.lanes[index]
    }
}

impl std::ops::IndexMut<usize> for Lanes {
    fn index_mut(&mut self, index: usize) -> &mut Lane {
        &mut self.lanes[index]
    }
}
