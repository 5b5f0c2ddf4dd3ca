//! Does for one partition what a listener does: fetches, wakes and commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use tokio::sync::Notify;

use super::Written;
use super::logs::Logs;
use crate::chunk::Chunk;
use crate::config::Limits;
use crate::consumer::Host;
use crate::event::Event;
use crate::machine::{Commit, Coordinator, Fetch, Target};
use crate::time::{after, now};
use crate::worker::{Move, Partition};

/// As many as a listener takes at once.
const CHUNK: usize = 500;

pub(super) struct Feeder {
    pub partition: Arc<Partition>,
    logs: Arc<Logs>,
    /// Told when messages have been handed over.
    fetched: Arc<Notify>,
    /// The length of the log when its end was last passed on.
    end: AtomicUsize,
}

impl Feeder {
    pub fn new(partition: Arc<Partition>, logs: Arc<Logs>, fetched: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { partition, logs, fetched, end: AtomicUsize::new(usize::MAX) })
    }

    /// `woken` must be what the partition wakes its listener by.
    pub async fn run(self: Arc<Self>, woken: Arc<Notify>, limits: Limits) {
        let (partition, mut changed) = (&self.partition, self.logs.changed.subscribe());
        let (mut fetch, mut alarm, mut round) = (None, None, None::<Instant>);
        partition.load(self.stored());
        loop {
            // First, since it judges the time up to now by the state that it finds.
            partition.update(|it, now| it.check_progress(None, limits.stall_after, now));
            let orders = partition.take_orders();
            alarm = orders.alarm.or(alarm);
            orders.metadata_waiters.into_iter().for_each(|waiter| _ = waiter.send(self.stored()));
            if !orders.commit_waiters.is_empty() || orders.movement.is_some() {
                self.commit();
            }
            orders.commit_waiters.into_iter().for_each(|waiter| _ = waiter.send(()));
            for (target, asker) in orders.seeks {
                _ = asker.send(self.offset_of(target));
            }
            match orders.movement {
                Some(Move::Fetch(new)) => {
                    self.end.store(usize::MAX, Relaxed);
                    fetch = Some(new);
                }
                Some(Move::Locate(ticket, target)) => {
                    let offset = self.offset_of(target);
                    partition.update(|coordinator, now| coordinator.located(ticket, offset, now));
                    fetch = None;
                }
                None => {}
            }
            fetch.iter_mut().for_each(|fetch| self.feed(fetch));
            if alarm.take_if(|at| *at <= now()).is_some() {
                partition.wake();
            }
            if round.take_if(|at| *at <= now()).is_some() {
                self.commit();
            }
            // No timer runs for a partition that waits, so that a month passes as quickly as a second.
            // A backoff is the exception, since a success on another partition may cut it short.
            let longest_backoff = after(now(), partition.policy().options.max_backoff);
            let is_waking = alarm.is_some_and(|at| at <= longest_backoff);
            let is_active = |it: &Coordinator| {
                it.has_jobs() || it.uncommitted().is_some() || is_waking && it.is_backing_off()
            };
            if round.is_none() && partition.inspect(is_active) {
                round = Some(after(now(), limits.commit_interval));
            }
            let next = alarm.into_iter().chain(round).min();
            tokio::select! {
                biased;
                () = woken.notified() => {}
                _ = changed.changed() => {}
                () = tokio::time::sleep_until(next.unwrap_or_else(now).into()), if next.is_some() => {}
            }
        }
    }

    /// Whether it has handled all that its log has.
    pub fn is_idle(&self) -> bool {
        self.with_log(<[_]>::len) == self.end.load(Relaxed)
            && self.partition.inspect(|it| it.is_idle())
    }

    /// The same, and it has committed that.
    pub fn is_done(&self) -> bool {
        self.is_idle() && self.partition.inspect(|it| it.uncommitted().is_none())
    }

    pub fn commit(&self) {
        if self.partition.is_transactional() {
            return self.partition.commit_alone();
        }
        let Some(commit) = self.partition.inspect(|it| it.uncommitted()) else { return };
        let (partition, offset) = (self.partition.id().clone(), commit.offset);
        self.logs.read().commits.insert(partition.clone(), commit.clone());
        self.partition.update(|coordinator, now| coordinator.commit_ended(Ok(commit), now));
        self.partition.services.reporter.report(Event::Committed { partition, offset });
    }

    fn stored(&self) -> Option<Commit> {
        self.logs.read().commits.get(self.partition.id()).cloned()
    }

    fn with_log<T>(&self, look: impl FnOnce(&[Written]) -> T) -> T {
        look(self.logs.read().log(self.partition.id().topic(), self.partition.id().partition()))
    }

    fn offset_of(&self, target: Target) -> i64 {
        self.with_log(|log| match target {
            Target::Offset(offset) => offset.min(log.len() as i64),
            Target::Time(time) => {
                log.iter().take_while(|it| it.parts().timestamp < time).count() as i64
            }
            Target::End => log.len() as i64,
        })
    }

    fn feed(&self, Fetch { ticket, offset, .. }: &mut Fetch) {
        let (partition, ticket, end) = (&self.partition, *ticket, self.with_log(<[_]>::len));
        if partition.stop_signal().is_raised() || self.end.swap(end, Relaxed) == end {
            return;
        }
        let (from, source) =
            (std::mem::replace(offset, end as i64), partition.reservation().source());
        let runs = self.with_log(|log| {
            let copy = |records: &[Written]| {
                Chunk::copy(&Vec::from_iter(records.iter().map(Written::parts)), now(), source)
            };
            log.get(from as usize..end).map(|new| Vec::from_iter(new.chunks(CHUNK).map(copy)))
        });
        partition.update(|coordinator, now| match runs {
            Some(runs) => {
                runs.into_iter().for_each(|run| coordinator.fetched(ticket, run, now));
                coordinator.reached_end(ticket, end as i64, now);
            }
            None => coordinator.reset(ticket, from, 0, now),
        });
        self.fetched.notify_waiters();
    }
}
