//! The messages of a partition with lanes, queued by key.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Instant;

use super::attempts::Attempts;
use super::offsets::OffsetTracker;
use crate::chunk::Run;
use crate::machine::KeyId;
use crate::machine::backoff::Wait;
use crate::time::after;

/// Together these bound the spare queues of a partition to about 100 KiB.
const SPARE_QUEUES: usize = 64;
const SPARE_CAPACITY: usize = 64;

/// A key, ordered by the offset of its first queued message.
type Head = (i64, KeyId);

#[derive(Default)]
struct Key {
    /// Runs of one message each, in offset order.
    queue: VecDeque<Run>,
    /// The lane that holds messages of it, and how many.
    owner: Option<(usize, usize)>,
    /// It is backing off after a failure.
    waits: bool,
}

impl Key {
    /// Its owner, if any, and the offset of its [`Head`]. `None` if it has nothing to hand out.
    fn head(&self) -> Option<(Option<usize>, i64)> {
        let first = self.queue.front().filter(|_| !self.waits)?;
        Some((self.owner.map(|(lane, _)| lane), first.first_offset()))
    }

    fn release(&mut self, count: usize) {
        self.owner =
            self.owner.map(|(lane, held)| (lane, held - count)).filter(|&(_, held)| held > 0);
    }
}

#[derive(Default)]
struct LaneKeys {
    /// The keys that only this lane may take.
    heads: BTreeSet<Head>,
    /// What it was handed and has not been seen to finish, in the order of handing. Payloads are
    /// kept, since fetching them again would disturb the other lanes.
    handed: Vec<(KeyId, Run)>,
    /// The offset tracker's count of changes when `handed` was last checked for finished messages.
    checked_at: Option<u64>,
}

/// No key is tied to a lane for longer than the lane holds messages of it, and a free lane takes
/// the key that has waited longest: the one with the lowest offset.
#[derive(Default)]
pub(super) struct KeyQueues {
    /// A [`KeyId`] is a hash with a random seed already, so it is not hashed again.
    keys: nohash_hasher::IntMap<u64, Key>,
    /// The keys that any lane may take.
    free: BTreeSet<Head>,
    lanes: Vec<LaneKeys>,
    /// The keys that back off: until when, and until when at least.
    waiting: BTreeSet<(Instant, KeyId, Instant)>,
    len: usize,
    /// Emptied queues, so that a key that comes back does not grow a new one.
    spare: Vec<VecDeque<Run>>,
}

impl KeyQueues {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn free_keys(&self) -> usize {
        self.free.len()
    }

    /// `message` is a run of one.
    pub fn push(&mut self, id: KeyId, message: Run) {
        self.len += 1;
        self.change(id, |key| key.queue.push_back(message));
    }

    /// One of the `idle` lanes that has something to take, and the first message of that.
    pub fn next_for(&self, idle: &[usize]) -> Option<(usize, &Run)> {
        let (lane, (_, id)) =
            idle.iter().rev().find_map(|&lane| Some((lane, self.head_for(lane)?)))?;
        Some((lane, self.keys.get(&id.0)?.queue.front()?))
    }

    /// The lowest message of all, and the lane that must take it, if one must.
    pub fn lowest(&self) -> Option<(Option<usize>, &Run)> {
        let owned = self.lanes.iter().filter_map(|lane_keys| lane_keys.heads.first());
        let key = self.keys.get(&owned.chain(self.free.first()).min()?.1.0)?;
        Some((key.owner.map(|(lane, _)| lane), key.queue.front()?))
    }

    /// Takes the queued messages of up to `keys` keys, and `most` in all, up to the first key that
    /// has failed.
    pub fn take_keys(
        &mut self,
        lane: usize,
        keys: usize,
        most: usize,
        attempts: &Attempts,
    ) -> Vec<Run> {
        let mut taken = Vec::new();
        for _ in 0..keys {
            let is_fresh = |head: &Head| attempts.retried_with(head.0).is_none();
            let Some((_, id)) = self.head_for(lane).filter(is_fresh) else { break };
            self.hand_while(lane, id, most, |offset| !attempts.is_alone(offset), &mut taken);
            if taken.len() == most {
                break;
            }
        }
        taken.sort_unstable_by_key(Run::first_offset);
        taken
    }

    /// Takes a retry, which has only the messages that are retried with these `offsets`.
    pub fn take_retry(
        &mut self,
        lane: usize,
        offsets: &Range<i64>,
        keys: usize,
        most: usize,
        attempts: &Attempts,
    ) -> Vec<Run> {
        let belongs = |offset| attempts.retried_with(offset).as_ref() == Some(offsets);
        let bounds = (offsets.start, KeyId(0))..(offsets.end, KeyId(0));
        let own = self.lanes.get(lane).into_iter().flat_map(|it| it.heads.range(bounds.clone()));
        let heads = own.chain(self.free.range(bounds.clone())).filter(|head| belongs(head.0));
        let mut heads = Vec::from_iter(heads.copied());
        heads.sort_unstable();
        let mut taken = Vec::new();
        for (_, id) in heads.into_iter().take(keys) {
            self.hand_while(lane, id, most, belongs, &mut taken);
        }
        taken.sort_unstable_by_key(Run::first_offset);
        taken
    }

    /// Takes up to `most` messages below `end` in offset order, whatever their keys, stopping at
    /// the first that another lane must take.
    pub fn take_in_order(&mut self, lane: usize, most: usize, end: i64) -> Vec<Run> {
        let others = self.lanes.iter().enumerate().filter(|&(other, _)| other != lane);
        let end = others.filter_map(|(_, other)| Some(other.heads.first()?.0)).fold(end, i64::min);
        let mut taken = Vec::new();
        while let Some((_, id)) =
            self.head_for(lane).filter(|head| head.0 < end && taken.len() < most)
        {
            self.hand(lane, id, 1, &mut taken);
        }
        taken
    }

    /// The messages that `lane` holds and has not finished, in offset order.
    pub fn unfinished_of(&self, lane: usize, tracker: &OffsetTracker) -> Vec<Run> {
        let handed = self.lanes.get(lane).into_iter().flat_map(|lane_keys| &lane_keys.handed);
        let mut runs: Vec<_> = handed.flat_map(|(_, run)| tracker.unfinished_of(run)).collect();
        runs.sort_unstable_by_key(Run::first_offset);
        runs
    }

    /// The key and the offset of each of `runs`, which `lane` holds. Both are in offset order.
    pub fn keys_of(&self, lane: usize, runs: &[Run]) -> Vec<(KeyId, i64)> {
        let handed = self.lanes[lane].handed.iter().map(|(id, run)| (*id, run.first_offset()));
        let mut keys = Vec::from_iter(handed.filter(|&(_, offset)| is_among(runs, offset)));
        keys.sort_unstable_by_key(|&(_, offset)| offset);
        keys
    }

    /// Queues `runs` again, which `lane` holds, and gives their keys. They must be in offset order.
    pub fn put_back(&mut self, lane: usize, runs: &[Run]) -> Vec<KeyId> {
        let handed = &mut self.lane_keys(lane).handed;
        let returned: Vec<_> =
            handed.extract_if(.., |(_, run)| is_among(runs, run.first_offset())).collect();
        self.len += returned.len();
        let ids = returned.into_iter().rev().map(|(id, run)| {
            self.change(id, |key| {
                key.queue.push_front(run);
                key.release(1);
            });
            id
        });
        ids.collect()
    }

    /// Frees the keys of which `lane` has finished all that it held.
    pub fn release_finished(&mut self, lane: usize, tracker: &OffsetTracker) {
        let lane_keys = self.lane_keys(lane);
        // A consumer that buffers holds many messages through many calls, and marks seldom.
        if lane_keys.checked_at.replace(tracker.changes()) == Some(tracker.changes()) {
            return;
        }
        let mut handed = std::mem::take(&mut lane_keys.handed);
        for (id, _) in handed.extract_if(.., |(_, run)| !tracker.is_unfinished(run.first_offset()))
        {
            self.change(id, |key| key.release(1));
        }
        self.lanes[lane].handed = handed;
    }

    /// Frees all of `lane`'s keys.
    pub fn release_all(&mut self, lane: usize) {
        let mut handed = std::mem::take(&mut self.lane_keys(lane).handed);
        for of_one_key in handed.chunk_by(|a, b| a.0 == b.0) {
            self.change(of_one_key[0].0, |key| key.release(of_one_key.len()));
        }
        handed.clear();
        self.lanes[lane].handed = handed;
    }

    /// Checks even if nothing was finished lately, since the lane has taken finished messages.
    pub fn release_finished_now(&mut self, lane: usize, tracker: &OffsetTracker) {
        self.lane_keys(lane).checked_at = None;
        self.release_finished(lane, tracker);
    }

    pub fn make_wait(&mut self, ids: &[KeyId], wait: Wait, now: Instant) {
        for &id in ids {
            if !self.change(id, |key| std::mem::replace(&mut key.waits, true)) {
                self.waiting.insert((after(now, wait.whole), id, after(now, wait.least)));
            }
        }
    }

    /// Stops or resumes handing out a key, with no time set.
    pub fn set_waits(&mut self, id: KeyId, waits: bool) {
        self.change(id, |key| key.waits = waits);
    }

    pub fn is_in_call(&self, id: KeyId) -> bool {
        self.keys.get(&id.0).is_some_and(|key| key.owner.is_some())
    }

    pub fn cut_waits_short(&mut self) {
        self.waiting = self.waiting.iter().map(|&(_, id, least)| (least, id, least)).collect();
    }

    pub fn end_waits(&mut self) {
        if let Some(&(last, ..)) = self.waiting.last() {
            self.wake(last);
        }
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.waiting.first().map(|&(at, ..)| at)
    }

    pub fn wake(&mut self, now: Instant) {
        while let Some(&(_, id, _)) = self.waiting.first().filter(|(at, ..)| *at <= now) {
            self.waiting.pop_first();
            self.change(id, |key| key.waits = false);
        }
    }

    fn head_for(&self, lane: usize) -> Option<Head> {
        let own = self.lanes.get(lane).and_then(|lane_keys| lane_keys.heads.first());
        own.into_iter().chain(self.free.first()).min().copied()
    }

    /// Takes a key's messages for as long as their offsets `belong`, until `taken` has `most`.
    fn hand_while(
        &mut self,
        lane: usize,
        id: KeyId,
        most: usize,
        belong: impl Fn(i64) -> bool,
        taken: &mut Vec<Run>,
    ) {
        let queued = self.keys[&id.0].queue.iter().take(most - taken.len());
        if let count @ 1.. = queued.take_while(|run| belong(run.first_offset())).count() {
            self.hand(lane, id, count, taken);
        }
    }

    fn hand(&mut self, lane: usize, id: KeyId, count: usize, taken: &mut Vec<Run>) {
        let first = taken.len();
        self.len -= count;
        self.change(id, |key| {
            taken.extend(key.queue.drain(..count));
            key.owner = Some((lane, key.owner.map_or(0, |(_, held)| held) + count));
        });
        self.lane_keys(lane).handed.extend(taken[first..].iter().map(|run| (id, run.clone())));
    }

    /// Changes a key, and keeps the lists of heads in step with it.
    fn change<R>(&mut self, id: KeyId, change: impl FnOnce(&mut Key) -> R) -> R {
        let key = self.keys.entry(id.0).or_insert_with(|| Key {
            queue: self.spare.pop().unwrap_or_default(),
            ..Key::default()
        });
        let before = key.head();
        let result = change(key);
        let after = key.head();
        if key.queue.is_empty() && key.owner.is_none() && !key.waits {
            if self.spare.len() < SPARE_QUEUES && key.queue.capacity() <= SPARE_CAPACITY {
                self.spare.push(std::mem::take(&mut key.queue));
            }
            self.keys.remove(&id.0);
        }
        if before != after {
            if let Some((owner, offset)) = before {
                self.heads(owner).remove(&(offset, id));
            }
            if let Some((owner, offset)) = after {
                self.heads(owner).insert((offset, id));
            }
        }
        result
    }

    fn heads(&mut self, owner: Option<usize>) -> &mut BTreeSet<Head> {
        match owner {
            Some(lane) => &mut self.lane_keys(lane).heads,
            None => &mut self.free,
        }
    }

    fn lane_keys(&mut self, lane: usize) -> &mut LaneKeys {
        if self.lanes.len() <= lane {
            self.lanes.resize_with(lane + 1, LaneKeys::default);
        }
        &mut self.lanes[lane]
    }
}

/// `runs` are in offset order.
fn is_among(runs: &[Run], offset: i64) -> bool {
    let index = runs.partition_point(|run| run.last_offset() < offset);
    runs.get(index).is_some_and(|run| run.first_offset() <= offset)
}
