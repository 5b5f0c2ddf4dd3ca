//! A partition's lanes: each has at most one consumer instance, and at most one job.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut, Range};

use super::offsets::OffsetTracker;
use crate::chunk::Run;
use crate::machine::{Job, Work};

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
    instance: Instance,
    job: Option<Job>,
    /// What the instance was handed and may not have finished, in the order of handing.
    held: VecDeque<Range<i64>>,
    tick_due: bool,
    /// It has had messages since its last `eofed`.
    awaits_eof: bool,
    /// How many of its call's messages have been seen to be finished, and counted.
    counted: usize,
    /// Its call waits for a slot under the route's `max_in_flight`.
    waits_for_slot: bool,
}

impl Lane {
    pub fn job(&self) -> Option<&Job> {
        self.job.as_ref()
    }

    pub fn waits_for_slot(&self) -> bool {
        self.waits_for_slot
    }

    pub fn set_waits_for_slot(&mut self, waits: bool) {
        self.waits_for_slot = waits;
    }

    /// Its call has handled `total` messages so far. Gives how many of them are new.
    pub fn count_handled(&mut self, total: usize) -> usize {
        let new = total.saturating_sub(self.counted);
        self.counted += new;
        new
    }

    /// Keeps expired messages from being counted as handled.
    pub fn count_expired(&mut self, count: usize) {
        self.counted += count;
    }

    /// Lets go of what is left of the messages that were handed over last.
    pub fn take_back(&mut self, runs: &[Run]) {
        let handed = runs.iter().flat_map(Run::offset_ranges).count();
        self.held.truncate(self.held.len().saturating_sub(handed));
    }

    /// Forgets the finished messages at the front of `held`. If the instance is gone and took
    /// unfinished ones with it, forgets those too, and gives the first.
    pub fn take_lost(&mut self, offsets: &OffsetTracker) -> Option<i64> {
        // One message that is never marked must not keep each later batch on record.
        if self.held.len() >= 1024 && self.held.len().is_power_of_two() {
            for next in std::mem::take(&mut self.held) {
                match self.held.back_mut() {
                    Some(last) if last.end == next.start => last.end = next.end,
                    _ => self.held.push_back(next),
                }
            }
        }
        while offsets.first_unfinished_in(self.held.front()?.clone()).is_none() {
            self.held.pop_front();
        }
        let lost = (self.instance == Instance::Missing).then(|| std::mem::take(&mut self.held))?;
        offsets.first_unfinished_in(lost.front()?.clone())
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

#[derive(Default)]
pub(super) struct Lanes {
    lanes: Vec<Lane>,
    most: usize,
    /// Those with a ready instance and no job. The last one to finish is on top.
    idle: Vec<usize>,
    busy: usize,
    /// Of the busy ones, those that have messages, and those that are being initialised.
    calls: usize,
    initializing: usize,
    /// Calls of an earlier epoch may be running, on keys that are no longer on record.
    has_stale_calls: bool,
    /// The highest offset that was marked by itself in this epoch.
    highest_mark: Option<i64>,
}

impl Lanes {
    /// Lanes are added as they are needed.
    pub fn up_to(most: usize) -> Self {
        Self { most, ..Self::default() }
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

    pub fn has_stale_calls(&self) -> bool {
        self.has_stale_calls
    }

    pub fn highest_mark(&self) -> Option<i64> {
        self.highest_mark
    }

    pub fn marked(&mut self, offset: i64) {
        self.highest_mark = self.highest_mark.max(Some(offset));
    }

    pub fn end_epoch(&mut self) {
        (self.has_stale_calls, self.highest_mark) = (true, None);
        self.lanes.iter_mut().for_each(|lane| lane.held.clear());
    }

    pub fn make_ticks_due(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.tick_due = lane.instance == Instance::Ready);
    }

    pub fn next_to_tick(&self) -> Option<usize> {
        self.idle.iter().copied().find(|&lane| self.lanes[lane].tick_due)
    }

    /// The idle lanes that have had messages since their last `eofed`, or else any one.
    pub fn take_eof_lanes(&mut self) -> Vec<usize> {
        let mut lanes = self.idle.clone();
        lanes.retain(|&lane| std::mem::take(&mut self.lanes[lane].awaits_eof));
        if lanes.is_empty() { Vec::from_iter(self.idle.last().copied()) } else { lanes }
    }

    /// A lane that could be given an instance.
    pub fn vacant(&mut self) -> Option<usize> {
        if self.idle.len() + self.busy == self.most {
            return None;
        }
        let is_vacant = |lane: &Lane| lane.instance == Instance::Missing && lane.job.is_none();
        let index = self.lanes.iter().position(is_vacant).unwrap_or(self.lanes.len());
        if index == self.lanes.len() && index < self.most {
            self.lanes.push(Lane::default());
        }
        (index < self.most).then_some(index)
    }

    pub fn begin(&mut self, index: usize, job: Job) {
        if let Some(at) = self.idle.iter().rposition(|&idle| idle == index) {
            self.idle.remove(at);
        }
        self.busy += 1;
        self.calls += usize::from(!job.work.messages().is_empty());
        self.initializing += usize::from(matches!(job.work, Work::Initialize));
        self.has_stale_calls &= job.work.messages().is_empty();
        let lane = &mut self.lanes[index];
        if let Work::Consume(runs) = &job.work {
            lane.awaits_eof = true;
            if !job.epoch.is_for_parked() {
                lane.held.extend(runs.iter().flat_map(Run::offset_ranges));
            }
        }
        (lane.job, lane.counted) = (Some(job), 0);
    }

    /// Ends the lane's job, if it has one, and leaves it with this instance.
    pub fn end(&mut self, index: usize, instance: Instance) -> Option<Job> {
        let lane = &mut self.lanes[index];
        let job = lane.job.take()?;
        (lane.instance, lane.waits_for_slot) = (instance, false);
        // Ticks that came due during a tick are skipped, or a slow one would starve the lane.
        lane.tick_due &= !matches!(job.work, Work::Tick);
        self.busy -= 1;
        self.calls -= usize::from(!job.work.messages().is_empty());
        self.initializing -= usize::from(matches!(job.work, Work::Initialize));
        if instance == Instance::Ready {
            self.idle.push(index);
        }
        Some(job)
    }
}

impl Deref for Lanes {
    type Target = [Lane];

    fn deref(&self) -> &[Lane] {
        &self.lanes
    }
}

impl DerefMut for Lanes {
    fn deref_mut(&mut self) -> &mut [Lane] {
        &mut self.lanes
    }
}
