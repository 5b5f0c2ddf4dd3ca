//! Commits: one in flight, its result read, and a failed one retried while the partition is ours.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::inbox::SlotId;
use super::pacing::Pacing;
use super::session::Session;
use super::strays::Strays;
use crate::client::{Code, Entry};
use crate::consumer::Host;
use crate::event::Event;
use crate::machine::Commit;
use crate::sync::lock;
use crate::time::after;

pub(super) struct Commits {
    interval: Duration,
    /// When all partitions are committed next.
    next_round: Instant,
    /// Partitions that should not wait for that.
    urgent: BTreeSet<SlotId>,
    /// Those of a request with too much metadata. librdkafka does not say whose it was, so each goes
    /// alone until it is stored.
    suspects: BTreeSet<SlotId>,
    /// The suspect that was sent last, while the others wait for their turn.
    last_suspect: Option<SlotId>,
    in_flight: Vec<Sent>,
    pub strays: Strays,
    sent_at: Instant,
    retry_at: Instant,
    pacing: Pacing,
}

struct Sent {
    slot: SlotId,
    commit: Commit,
    waiters: Vec<oneshot::Sender<()>>,
}

impl Commits {
    pub fn new(interval: Duration, pacing: Pacing, now: Instant) -> Self {
        Self {
            interval,
            next_round: after(now, interval),
            urgent: BTreeSet::new(),
            suspects: BTreeSet::new(),
            last_suspect: None,
            in_flight: Vec::new(),
            strays: Strays::default(),
            sent_at: now,
            retry_at: now,
            pacing,
        }
    }

    pub fn hasten(&mut self, slot: SlotId) {
        self.urgent.insert(slot);
    }

    /// The group has been heard from, so a commit need not wait for that any more.
    pub fn end_wait(&mut self, now: Instant) {
        self.retry_at = self.retry_at.min(now);
        self.pacing.reset();
    }

    /// The partitions whose commit has not been answered.
    pub fn unanswered(&self) -> BTreeSet<SlotId> {
        self.in_flight.iter().map(|sent| sent.slot).collect()
    }

    /// Fails the calls that wait for this partition's commit in flight.
    pub fn hang_up(&mut self, slot: SlotId) {
        let sent = self.in_flight.iter_mut().filter(|sent| sent.slot == slot);
        sent.for_each(|sent| sent.waiters.clear());
    }

    /// Takes the partitions of the next request: each urgent suspect in turn, then all others.
    fn take_urgent(&mut self) -> BTreeSet<SlotId> {
        let first = self.last_suspect.map_or(0, |last| last + 1);
        self.last_suspect =
            self.suspects.range(first..).copied().find(|id| self.urgent.contains(id));
        let is_next = |id: &SlotId| match self.last_suspect {
            Some(suspect) => *id == suspect,
            None => !self.suspects.contains(id),
        };
        self.urgent.extract_if(.., is_next).collect()
    }

    /// When the next commit is to be sent. None is while one is in flight, whose result wakes us.
    pub fn next_deadline(&self) -> Option<Instant> {
        let due = if self.urgent.is_empty() { self.next_round } else { self.retry_at };
        self.in_flight.is_empty().then_some(due.max(self.retry_at))
    }
}

impl Session {
    /// Sends a commit, if one is due.
    pub fn commit(&mut self, now: Instant) {
        if self.commits.next_deadline().is_none_or(|due| now < due) {
            return;
        }
        if now >= self.commits.next_round {
            self.commits.next_round = after(now, self.commits.interval);
            self.commits.urgent.extend(self.slots.keys());
            self.distrust_commits(|_| true, now);
            self.commits.suspects.retain(|id| self.slots.contains_key(id));
        }
        let mut entries = Vec::new();
        for id in self.commits.take_urgent() {
            let Some(slot) = self.slots.get_mut(&id) else {
                continue;
            };
            if slot.partition.is_transactional() {
                slot.partition.commit_alone();
                continue;
            }
            let waiters = std::mem::take(&mut slot.commit_waiters);
            match slot.partition.inspect(|c| (c.uncommitted(), c.is_lost())) {
                (Some(commit), _) => {
                    let offset = commit.offset;
                    #[cfg(feature = "fault-injection")]
                    let offset = slot.planted(offset);
                    entries.push(Entry { metadata: commit.metadata.clone(), ..slot.entry(offset) });
                    self.commits.in_flight.push(Sent { slot: id, commit, waiters });
                }
                (None, false) => acknowledge(waiters),
                (None, true) => drop(waiters),
            }
        }
        if entries.is_empty() {
            return;
        }
        self.commits.sent_at = Instant::now();
        // librdkafka would send it all the same, and a broker takes it if the group is empty.
        let sent = match self.client.assignment_lost() {
            true => Err(Code::UNKNOWN_MEMBER_ID.into()),
            false => self.client.commit(&entries),
        };
        if let Err(error) = sent {
            self.commit_ended(error.code, &[], now);
            self.turn_by(now);
        }
    }

    /// `code` is the result of the whole request, and `results` has those of its partitions.
    pub fn commit_ended(&mut self, code: Code, results: &[Entry], now: Instant) {
        let refused = results.iter().filter(|result| result.code != Code::OK);
        let refused: HashMap<_, _> = refused.map(|result| (result.key(), result.code)).collect();
        let was_alone = self.commits.in_flight.len() == 1;
        let mut failures = Vec::new();
        for Sent { slot: id, commit, waiters } in std::mem::take(&mut self.commits.in_flight) {
            let Some(slot) = self.slots.get_mut(&id) else {
                continue;
            };
            let code = refused.get(&slot.entry(0).key()).copied().unwrap_or(code);
            self.commits.strays.note_commit(id, code, self.commits.sent_at, now);
            let (partition, offset) = (slot.partition.id().clone(), commit.offset);
            let is_too_large = code == Code::METADATA_TOO_LARGE;
            let shrinks = is_too_large
                && was_alone
                && slot.partition.update(|coordinator, _| coordinator.shrink_metadata(&commit));
            let result = code.result().map(|()| commit).map_err(|error| error.with_fix());
            let problem = result.as_ref().err().cloned();
            slot.partition.update(|coordinator, now| coordinator.commit_ended(result, now));
            let Some(message) = problem else {
                self.commits.suspects.remove(&id);
                lock(&self.listener.recreated).committed(&partition, self.commits.sent_at);
                self.listener.report(Event::Committed { partition, offset });
                acknowledge(waiters);
                continue;
            };
            failures.push(code);
            slot.commit_waiters.extend(waiters);
            let routine = shrinks || is_too_large && !was_alone || code.is_routine_for_commits();
            if shrinks && self.listener.is_news(code, "ranges") {
                tracing::warn!(
                    target: "karafka",
                    listener = self.listener.id.to_string(),
                    "the broker takes too little metadata for all finished ranges, so finished \
                     messages may be delivered again; set its `offset.metadata.max.bytes` to 4096"
                );
            }
            if is_too_large {
                self.commits.suspects.insert(id);
            }
            // A value that cannot fit waits for the next round, so that it slows no other commit.
            if routine || !is_too_large {
                self.commits.hasten(id);
            }
            if routine || self.listener.is_news(code, &format!("commit {partition}")) {
                self.listener.report(Event::CommitFailed {
                    partition,
                    offset,
                    cause: message,
                    routine,
                });
            }
            // Others wait for librdkafka's revocation, without which they would never be assigned anew.
            if code == Code::UNKNOWN_MEMBER_ID && slot.partition.inspect(|c| c.closing().is_some())
            {
                self.lose(id);
            }
        }
        self.commits.retry_at = after(now, self.commits.pacing.wait_after(&failures));
    }
}

fn acknowledge(waiters: Vec<oneshot::Sender<()>>) {
    for waiter in waiters {
        // The call may have stopped waiting.
        let _ = waiter.send(());
    }
}
