//! What a fetcher's tasks share with the threads that use it.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use uuid::Uuid;

use super::buffer::Limits;
use super::partition::Partition;
use super::partitions::Partitions;
use super::settings::Settings;
use super::topics::{TopicState, Topics};
use crate::client::{ClientError, Code};
use crate::event::PartitionId;
use crate::machine::Budget;
use crate::machine::listener::protocol::{AssignmentId, FetchFailure};
use crate::sync::lock;

/// How a fetcher reaches its owner. Both are called from any thread, and must not block.
pub(crate) struct Hooks {
    /// A partition is readable, or the topics have been checked.
    pub wake: Box<dyn Fn() + Send + Sync>,
    /// A failure that is worth a report, with what it concerns. The fetcher keeps trying.
    pub report: Box<Report>,
}

impl Hooks {
    /// For an owner that awaits `woken`, and wants no reports.
    pub fn notifying(woken: &Arc<Notify>) -> Self {
        let woken = woken.clone();
        Self { wake: Box::new(move || woken.notify_one()), report: Box::new(|_, _| ()) }
    }
}

type Report = dyn Fn(&str, &ClientError) + Send + Sync;

#[derive(Default)]
pub(super) struct State {
    pub partitions: Partitions,
    pub topics: Topics,
    pub refresh: Refresh,
    /// One of the fetcher's tasks has panicked.
    pub is_broken: bool,
    /// They are reported once the lock is released.
    problems: Vec<(String, ClientError)>,
}

/// How soon Metadata is wanted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Refresh {
    #[default]
    Periodically,
    AfterBackoff,
    Now,
}

pub(crate) struct Shared {
    pub(super) settings: Settings,
    pub(super) budget: Arc<Budget>,
    pub(super) hooks: Hooks,
    pub(super) refresh: Notify,
    /// A check of the topics has ended: one is for threads, and one for the fetcher's tasks.
    checked: (Condvar, Notify),
    state: Mutex<State>,
}

impl Shared {
    pub(super) fn new(settings: Settings, budget: Arc<Budget>, hooks: Hooks) -> Self {
        let (refresh, checked, state) = Default::default();
        Self { settings, budget, hooks, refresh, checked, state }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Changes the state, and then tells the owner what has come of it.
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.lock();
        let result = change(&mut state);
        let (has_news, problems) =
            (state.partitions.take_news(), std::mem::take(&mut state.problems));
        drop(state);
        problems.iter().for_each(|(subject, error)| (self.hooks.report)(subject, error));
        if has_news {
            (self.hooks.wake)();
        }
        result
    }

    pub(super) fn limits(&self) -> Limits {
        let partition_max_bytes = self.settings.partition_max_bytes.min(self.settings.max_bytes);
        Limits { share: self.budget.fetch_share(), partition_max_bytes }
    }

    pub(super) fn ask_for_metadata(&self, state: &mut State, when: Refresh) {
        state.refresh = state.refresh.max(when);
        self.refresh.notify_one();
    }

    /// Makes a partition back off. Errors that come with a change of leader are not reported, and
    /// show only if the partition stalls.
    pub(super) fn fail(&self, state: &mut State, id: AssignmentId, error: &ClientError) {
        let Some(partition) = state.partitions.get(id) else { return };
        let (name, offset) = (partition.id(), partition.buffer().end());
        let is_routine = error.code.needs_new_metadata();
        let backoff = match is_routine && !partition.has_failed() {
            true => self.settings.retry_backoff.after(1),
            false => self.settings.error_backoff,
        };
        let mut error = error.clone();
        if !error.code.is_unreachable() {
            error = error.about(&format!("partition {} at offset {offset}", name.partition()));
        }
        if !is_routine {
            state.problems.push((format!("cannot fetch from `{}`", name.topic()), error.clone()));
        }
        let is_denied = error.code == Code::TOPIC_AUTHORIZATION_FAILED;
        let failure = FetchFailure { cause: format!("fetching fails: {error}"), is_denied };
        state.partitions.fail(id, failure, backoff);
        state.partitions.schedule(id, self.limits());
        self.ask_for_metadata(state, Refresh::AfterBackoff);
    }

    /// Takes the ids that a group member's earlier fetchers have seen. Others count as recreations.
    pub fn expect_topics(&self, ids: impl Iterator<Item = (Arc<str>, Uuid)>) {
        self.lock().topics.expect(ids);
    }

    /// Checks these topics too, beside those of its partitions.
    pub fn watch_topics(&self, topics: Vec<Arc<str>>) {
        self.lock().topics.watch(topics);
    }

    /// Whether a check of the topics' ids that began at `since` or later has ended. If not, it asks
    /// for one, and wakes the owner when that ends.
    pub fn poll_topics(&self, since: Instant) -> bool {
        let mut state = self.lock();
        let is_done = state.topics.were_checked_since(since);
        if !is_done && state.topics.check_began() < Some(since) {
            self.ask_for_metadata(&mut state, Refresh::Now);
        }
        is_done
    }

    /// The same, but it blocks for up to `timeout`.
    pub fn check_topics(&self, since: Instant, timeout: Duration) -> bool {
        let is_pending = |state: &mut State| !state.topics.were_checked_since(since);
        self.poll_topics(since) || {
            let waited = self.checked.0.wait_timeout_while(self.lock(), timeout, is_pending);
            !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
        }
    }

    /// The same for the fetcher's own tasks, without a timeout.
    pub(super) async fn await_topics(&self, since: Instant) {
        // The check runs on this thread too, so it cannot end between these two lines.
        while !self.poll_topics(since) {
            self.checked.1.notified().await;
        }
    }

    pub(super) fn end_check(&self) {
        self.checked.0.notify_all();
        self.checked.1.notify_waiters();
        (self.hooks.wake)();
    }

    /// `None` if it has not been seen.
    pub fn topic_state(&self, topic: &str) -> Option<TopicState> {
        self.lock().topics.state(topic)
    }

    /// How many partitions a topic had at the last check, if that could describe it.
    pub fn topic_size(&self, topic: &str) -> Option<i32> {
        self.lock().topics.sizes.get(topic).copied()
    }

    /// The topics that the last check could not describe.
    pub fn unavailable_topics(&self) -> Vec<Arc<str>> {
        self.lock().topics.errors.keys().cloned().collect()
    }

    /// Takes the end of what a partition's commit has finished, and that commit's leader epoch.
    pub fn resume(&self, partition: &PartitionId, end: i64, leader_epoch: i32) {
        let state = &mut *self.lock();
        let Some(id) = state.partitions.id_of(partition) else { return };
        let Some(partition) = state.partitions.get_mut(id) else { return };
        partition.resume(end, leader_epoch);
        match partition.replicas().to_fetch_from() {
            Some(_) => state.partitions.schedule(id, self.limits()),
            None => self.ask_for_metadata(state, Refresh::Now),
        }
    }

    /// The leader epoch for a commit that has finished offsets up to `end`.
    pub fn leader_epoch(&self, partition: &PartitionId, end: i64) -> Option<i32> {
        self.inspect(partition, |it| it.epochs().before(end))?
    }

    #[cfg(feature = "fault-injection")]
    pub fn has_delivered(&self, partition: &PartitionId, offset: i64) -> bool {
        self.inspect(partition, |it| offset < it.buffer().next()).unwrap_or(false)
    }

    /// The partitions that have been fetched from, and are full or stopped now.
    pub fn paused(&self) -> Vec<PartitionId> {
        let (state, limits) = (self.lock(), self.limits());
        let is_paused =
            |it: &&Partition| it.high_watermark().is_some() && it.need(limits).is_none();
        state
            .partitions
            .iter()
            .map(|(_, it)| it)
            .filter(is_paused)
            .map(|it| it.id().clone())
            .collect()
    }

    fn inspect<R>(&self, partition: &PartitionId, look: impl FnOnce(&Partition) -> R) -> Option<R> {
        let partitions = &self.lock().partitions;
        partitions.get(partitions.id_of(partition)?).map(look)
    }
}

/// Lives in each task, so that a panic breaks the fetcher and does not just stop some partitions.
pub(super) struct PanicGuard(pub Arc<Shared>);

impl Drop for PanicGuard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.lock().is_broken = true;
            (self.0.hooks.wake)();
        }
    }
}
