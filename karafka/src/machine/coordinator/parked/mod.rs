//! The index of a partition's parked messages: which keys wait, until when, and what goes next.
//!
//! A key's first message waits, is read from the store, and goes to a lane. The others follow once
//! it is finished. Payloads are in memory only from the read to the call.

mod key;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

pub(super) use self::key::Placement;
use self::key::{Entry, Key, Stage};
use crate::chunk::{Parts, Run};
use crate::event::Failure;
use crate::machine::parked::{Change, MessageId, Stored};
use crate::machine::{IndexReservation, KeyId, Work};

/// What the index is taken to need, with the spare room of its collections.
const BYTES_PER_MESSAGE: usize = 112;
const BYTES_PER_KEY: usize = 400;
/// What a message that is read back costs beyond its own bytes.
const BYTES_PER_PAYLOAD: usize = 400;
/// So many are read with a message that has failed, in the hope that it now succeeds.
const READ_WITH_FAILED: usize = 16;

#[derive(Default)]
pub(super) struct Parked {
    keys: nohash_hasher::IntMap<u64, Key>,
    messages: usize,
    /// The highest offset that has been parked.
    highest: i64,
    /// The messages that have failed after their last wait, each with its latest error.
    overdue: BTreeMap<MessageId, String>,
    waiting: BTreeSet<(Instant, i64, KeyId)>,
    unread: BTreeSet<(i64, KeyId)>,
    ready: BTreeSet<(i64, KeyId)>,
    /// What the running read is for.
    reading: Vec<(KeyId, MessageId, i64)>,
    payloads: HashMap<MessageId, Run>,
    /// By lane.
    calls: BTreeMap<usize, (KeyId, Vec<MessageId>)>,
    /// The keys that have changed since a message of the log was told to wait for them.
    changed: Vec<KeyId>,
    reservation: Option<IndexReservation>,
    /// The message of the log that was last kept from being parked behind its key.
    pub refused: Option<i64>,
    has_turn: bool,
    has_finished: bool,
    has_called: bool,
}

impl Parked {
    pub fn load(&mut self, mut stored: Vec<Stored>, reservation: IndexReservation, now: Instant) {
        self.reservation = Some(reservation);
        stored.sort_unstable_by_key(|it| it.id);
        for Stored { key, id, stored_at, bytes, failures, wait_left, overdue_error } in stored {
            let due = (!wait_left.is_zero()).then(|| crate::time::after(now, wait_left));
            let (stored_at, bytes) = (Some(stored_at), bytes as u32);
            self.insert(key, Entry { id, stored_at, bytes, failures, due });
            self.overdue.extend(overdue_error.map(|error| (id, error)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The numbers of messages and of keys.
    pub fn counts(&self) -> (usize, usize) {
        (self.messages, self.keys.len())
    }

    pub fn overdue(&self) -> &BTreeMap<MessageId, String> {
        &self.overdue
    }

    /// The message at `offset`, if it has failed and is the first of its key.
    pub fn failed_at(&self, offset: i64) -> Option<(KeyId, MessageId)> {
        self.keys.iter().find_map(|(&id, key)| {
            let first = key.queue.front().filter(|it| it.id.offset == offset && it.failures > 0)?;
            Some((KeyId(id), first.id))
        })
    }

    pub fn contains(&self, offset: i64) -> bool {
        self.keys.values().flat_map(|key| &key.queue).any(|entry| entry.id.offset == offset)
    }

    pub fn has_room(&self) -> bool {
        self.reservation.as_ref().is_none_or(IndexReservation::has_room)
    }

    /// One that lies before a parked message is always taken, since that one cannot come back, and
    /// so make room, until it is.
    pub fn has_room_for(&self, offset: i64) -> bool {
        self.has_room() || !self.is_empty() && offset < self.highest
    }

    pub fn ready_keys(&self) -> usize {
        self.ready.len()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.waiting.first().map(|&(at, ..)| at)
    }

    pub fn wake(&mut self, now: Instant) {
        while let Some(&(.., id)) = self.waiting.first().filter(|(at, ..)| *at <= now) {
            self.change(id, |key| key.queue[0].due = None);
        }
    }

    pub fn end_waits(&mut self) {
        if let Some(&(last, ..)) = self.waiting.last() {
            self.wake(last);
        }
    }

    pub fn has_turn(&self) -> bool {
        self.has_turn && !self.ready.is_empty()
    }

    pub fn give_turn(&mut self) {
        self.has_turn = true;
    }

    /// Whether parked messages have got on since the last look. Failed calls count too, unless
    /// they would hide that a message of the log is stuck.
    pub fn take_progress(&mut self, log_has_work: bool) -> bool {
        std::mem::take(&mut self.has_finished)
            | (std::mem::take(&mut self.has_called) && !log_has_work)
    }

    pub fn placement(&mut self, id: KeyId, message: Parts<'_>) -> Placement {
        let Some(key) = self.keys.get_mut(&id.0) else { return Placement::Call };
        let placement = key.placement(message);
        key.holds_log |= placement == Placement::Wait;
        placement
    }

    pub fn take_changed_keys(&mut self) -> Vec<KeyId> {
        std::mem::take(&mut self.changed)
    }

    /// Adds a message of the log. It has failed once if it is `due` at some time.
    pub fn park(&mut self, key: KeyId, message: Parts<'_>, due: Option<Instant>) -> MessageId {
        let (id, bytes) = (MessageId::of(message), message.bytes() as u32);
        self.insert(key, Entry { id, stored_at: None, bytes, failures: due.is_some().into(), due });
        id
    }

    fn insert(&mut self, id: KeyId, entry: Entry) {
        (self.messages, self.highest) = (self.messages + 1, self.highest.max(entry.id.offset));
        self.change(id, |key| {
            let at = key.position(entry.id).unwrap_or_else(|at| at);
            key.queue.insert(at, entry);
        });
    }

    pub fn written(&mut self, key: KeyId, change: &Change, stored_at: i64) {
        self.change(key, |key| match change {
            Change::Put(id, ..) => {
                key.entry(*id).into_iter().for_each(|it| it.stored_at = Some(stored_at))
            }
            Change::Delete(_) => key.undeleted -= 1,
        });
    }

    /// Chooses what to read from the store, once the lanes have nothing left. Only messages below
    /// `end` are handed out.
    pub fn next_read(&mut self, end: i64) -> Option<Arc<[(i64, MessageId)]>> {
        let is_open = |first: Option<&(i64, KeyId)>| first.is_some_and(|&(offset, _)| offset < end);
        if is_open(self.ready.first()) || !is_open(self.unread.first()) {
            return None;
        }
        let mut room = self.reservation.as_ref()?.read_limit().max(1);
        while room > 0 && is_open(self.unread.first()) {
            let &(_, id) = self.unread.first()?;
            let key = &self.keys[&id.0];
            let most = if key.queue[0].failures > 0 { 1 + READ_WITH_FAILED } else { usize::MAX };
            for entry in key.next_entries(end).take(most) {
                self.reading.extend(entry.stored_at.map(|at| (id, entry.id, at)));
                room = room.saturating_sub(entry.bytes as usize + BYTES_PER_PAYLOAD);
                if room == 0 {
                    break;
                }
            }
            self.change(id, |key| key.is_being_read = true);
        }
        self.reading.sort_unstable_by_key(|&(.., stored_at)| stored_at);
        Some(self.reading.iter().map(|&(_, id, stored_at)| (stored_at, id)).collect())
    }

    /// Takes what the read found, if it succeeded. Gives the messages that the store has lost.
    pub fn read(&mut self, found: Option<Vec<(MessageId, Run)>>) -> Vec<MessageId> {
        let (has_succeeded, mut lost) = (found.is_some(), Vec::new());
        self.payloads.extend(found.into_iter().flatten());
        let wanted = std::mem::take(&mut self.reading);
        for &(key, id, _) in &wanted {
            if has_succeeded && !self.payloads.contains_key(&id) && self.remove(key, id, 0) {
                lost.push(id);
            }
        }
        wanted.iter().for_each(|&(id, ..)| self.change(id, |key| key.is_being_read = false));
        lost
    }

    /// After a seek, their turn may be far off.
    pub fn drop_payloads(&mut self) {
        self.payloads.clear();
        self.ready.clone().into_iter().for_each(|(_, id)| self.change(id, |_| ()));
    }

    /// Gives `lane` messages of one key that `is_free`, with the number of the attempt.
    pub fn next_call(
        &mut self,
        lane: usize,
        end: i64,
        most: usize,
        is_free: impl Fn(KeyId) -> bool,
    ) -> Option<(Work, u32)> {
        let &(_, id) = self.ready.range(..(end, KeyId(0))).find(|&&(_, id)| is_free(id))?;
        let (key, first) = (&self.keys[&id.0], &self.keys[&id.0].queue[0]);
        let letter = key.dead_letter.as_deref().filter(|(id, ..)| *id == first.id).cloned();
        let is_alone = first.failures > 0 || letter.is_some();
        let most = if is_alone { 1 } else { key.call_limit.unwrap_or(most).min(most) };
        let with_payload = |entry: &Entry| Some((entry.id, self.payloads.get(&entry.id)?.clone()));
        let (ids, runs): (Vec<_>, Vec<_>) =
            key.next_entries(end).take(most).map_while(with_payload).unzip();
        let call = match letter {
            Some((_, failure, failed)) => (Work::DeadLetter(runs.into(), failure.into()), failed),
            None => (Work::Consume(runs.into()), first.failures),
        };
        self.calls.insert(lane, (id, ids));
        self.has_turn = false;
        self.change(id, |key| key.is_in_call = true);
        Some((call.0, call.1.saturating_add(1)))
    }

    /// The message at `offset` in a running call, with those before it if it is marked `through`.
    pub fn marked(&self, offset: i64, through: bool) -> Option<(KeyId, Vec<MessageId>)> {
        self.calls.values().find_map(|(key, ids)| {
            let at = ids.binary_search_by_key(&offset, |id| id.offset).ok()?;
            Some((*key, ids[if through { 0 } else { at }..=at].to_vec()))
        })
    }

    /// Returns whether it was unfinished, and so must be deleted from the store.
    pub fn finish(&mut self, key: KeyId, id: MessageId) -> bool {
        self.has_finished = true;
        self.remove(key, id, 1)
    }

    fn remove(&mut self, key: KeyId, id: MessageId, deletions: usize) -> bool {
        self.payloads.remove(&id);
        self.overdue.remove(&id);
        let Some(at) = self.keys.get(&key.0).and_then(|it| it.position(id).ok()) else {
            return false;
        };
        self.messages -= 1;
        self.change(key, |key| {
            key.queue.remove(at);
            key.dead_letter.take_if(|letter| letter.0 == id);
            key.undeleted += deletions;
        });
        true
    }

    /// The key of `lane`'s call, and its unfinished messages with their failures so far.
    pub fn unfinished(&self, lane: usize) -> Option<(KeyId, Vec<(MessageId, u32)>)> {
        let (id, ids) = self.calls.get(&lane)?;
        let key = self.keys.get(&id.0)?;
        let unfinished = |&id| Some((id, key.queue[key.position(id).ok()?].failures));
        Some((*id, ids.iter().filter_map(unfinished).collect()))
    }

    /// `call_limit` is set while the message at fault is searched for.
    pub fn end_call(&mut self, lane: usize, call_limit: Option<usize>) {
        let Some((id, _)) = self.calls.remove(&lane) else { return };
        self.has_called = true;
        self.change(id, |key| {
            key.is_in_call = false;
            key.call_limit = call_limit.or(key.call_limit.and_then(|limit| limit.checked_mul(2)));
        });
    }

    /// Makes a message wait, and frees the payloads of its key.
    pub fn delay(&mut self, key: KeyId, id: MessageId, due: Instant) {
        for entry in self.keys.get(&key.0).into_iter().flat_map(|key| &key.queue) {
            if self.payloads.remove(&entry.id).is_none() {
                break;
            }
        }
        self.change(key, |key| key.entry(id).into_iter().for_each(|entry| entry.due = Some(due)));
    }

    /// Counts a failure, for which the message is written again. `error` is given if it is overdue.
    pub fn count_failure(&mut self, key: KeyId, id: MessageId, error: Option<String>) {
        self.overdue.extend(error.map(|error| (id, error)));
        self.change(key, |key| {
            if let Some(entry) = key.entry(id) {
                (entry.failures, entry.stored_at) = (entry.failures.saturating_add(1), None);
            }
        });
    }

    pub fn dead_letter(&mut self, key: KeyId, id: MessageId, why: Failure, failed_writes: u32) {
        self.change(key, |key| key.dead_letter = Some(Box::new((id, why, failed_writes))));
    }

    /// Changes a key, and moves it to the list of its next step.
    fn change(&mut self, id: KeyId, change: impl FnOnce(&mut Key)) {
        let key = self.keys.entry(id.0).or_default();
        change(key);
        let is_busy = key.is_in_call || key.is_being_read;
        let stage = match key.queue.front().filter(|first| !is_busy && first.stored_at.is_some()) {
            None => Stage::Busy,
            Some(&Entry { id, due: Some(due), .. }) => Stage::Waiting(due, id.offset),
            Some(first) if self.payloads.contains_key(&first.id) => Stage::Ready(first.id.offset),
            Some(first) => Stage::Unread(first.id.offset),
        };
        match std::mem::replace(&mut key.stage, stage) {
            Stage::Busy => false,
            Stage::Waiting(due, offset) => self.waiting.remove(&(due, offset, id)),
            Stage::Unread(offset) => self.unread.remove(&(offset, id)),
            Stage::Ready(offset) => self.ready.remove(&(offset, id)),
        };
        match stage {
            Stage::Busy => false,
            Stage::Waiting(due, offset) => self.waiting.insert((due, offset, id)),
            Stage::Unread(offset) => self.unread.insert((offset, id)),
            Stage::Ready(offset) => self.ready.insert((offset, id)),
        };
        if std::mem::take(&mut key.holds_log) {
            self.changed.push(id);
        }
        if key.queue.is_empty() && key.undeleted == 0 && !is_busy {
            self.keys.remove(&id.0);
        } else if key.queue.len() < key.queue.capacity() / 4 {
            key.queue.shrink_to_fit();
        }
        if let Some(reservation) = &mut self.reservation {
            reservation.hold(self.messages * BYTES_PER_MESSAGE + self.keys.len() * BYTES_PER_KEY);
        }
    }
}
