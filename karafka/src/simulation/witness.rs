//! Stands between a listener and its connection. It holds the listener to the rules of the group,
//! and spoils what the cluster in memory never does by itself.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::assignment::Handle;
use super::env::{Env, chance};
use crate::cluster::{Connection, Fetcher, GroupMember, Transactions};
use crate::event::PartitionId;
use crate::machine::listener::protocol::{
    AssignmentId, CommitFailureKind, ConnectionError, Credit, FetchFailure, FetchRequest, Fetched,
    GroupRequest, GroupResponse, Read,
};
use crate::machine::{Commit, Partition};
use crate::memory::MemoryConnection;
use crate::sync::lock;

/// What the rest of the run knows of a process's connection.
#[derive(Default)]
pub struct Link {
    pub member_id: Option<u64>,
    /// Released ones stay until their handover has been checked.
    pub assignments: Vec<Handle>,
    /// When each revocation that is not yet answered was heard of.
    pub revocations: VecDeque<Instant>,
    /// The connection is to report a fatal error.
    pub breaks: bool,
}

pub struct Witness {
    env: Arc<Env>,
    name: usize,
    random: Rng,
    inner: MemoryConnection,
    link: Arc<Mutex<Link>>,
    lost: BTreeSet<PartitionId>,
    in_flight: Option<Vec<(Handle, Commit)>>,
    /// Where each fetch was last started.
    starts: BTreeMap<AssignmentId, i64>,
    has_left: bool,
}

impl Witness {
    pub fn new(
        env: Arc<Env>,
        name: usize,
        random: Rng,
        inner: MemoryConnection,
        link: Arc<Mutex<Link>>,
    ) -> Self {
        lock(&link).member_id = Some(inner.member_id());
        let (lost, in_flight, starts, has_left) = Default::default();
        Self { env, name, random, inner, link, lost, in_flight, starts, has_left }
    }

    fn held(&self) -> Vec<Handle> {
        lock(&self.link).assignments.iter().filter(|it| !it.lock().is_released()).cloned().collect()
    }

    fn check_commit(&mut self, commits: &[(PartitionId, Commit)]) {
        let held = self.held();
        let sent = commits.iter().map(|(partition, commit)| {
            assert!(!self.lost.contains(partition), "{partition} is committed after its loss");
            let handle =
                held.iter().find(|it| it.id() == partition).expect("it commits what it holds");
            let assignment = &mut *handle.lock();
            assignment.checker.commits(&assignment.log, commit);
            (handle.clone(), commit.clone())
        });
        let sent = sent.collect();
        assert!(self.in_flight.replace(sent).is_none(), "two commits are in flight");
    }
}

impl GroupMember for Witness {
    fn send(&mut self, request: GroupRequest, now: Instant) {
        trace!(self, "sends {:.300}", format!("{request:?}"));
        match &request {
            GroupRequest::Commit(commits) => self.check_commit(commits),
            GroupRequest::Unassign(partitions) => {
                let runs_on = self.held().iter().any(|held| partitions.contains(held.id()));
                assert!(!runs_on, "{partitions:?} are given up while they run");
                lock(&self.link).revocations.pop_front();
            }
            GroupRequest::Leave => {
                assert!(self.held().is_empty(), "it leaves while partitions run");
                lock(&self.link).revocations.clear();
                self.has_left = true;
            }
            _ => {}
        }
        self.inner.send(request, now);
    }

    fn poll(&mut self, now: Instant) -> Option<GroupResponse> {
        if std::mem::take(&mut lock(&self.link).breaks) && !self.has_left {
            self.lost.extend(self.held().iter().map(|held| held.id().clone()));
            return Some(GroupResponse::Broken(ConnectionError::other("a fatal error")));
        }
        let is_heard = |it: &GroupResponse| !self.has_left || matches!(it, GroupResponse::Left(_));
        let response = std::iter::from_fn(|| self.inner.poll(now)).find(is_heard)?;
        trace!(self, "hears {:.300}", format!("{response:?}"));
        match &response {
            GroupResponse::Assigned(partitions) => self.lost.retain(|it| !partitions.contains(it)),
            GroupResponse::Revoked { partitions, are_lost } => {
                lock(&self.link).revocations.push_back(now);
                self.lost.extend(partitions.iter().filter(|_| *are_lost).cloned());
            }
            GroupResponse::CommitEnded(result) => {
                for (handle, commit) in self.in_flight.take().expect("a commit is in flight") {
                    let mut assignment = handle.lock();
                    match result.failures.iter().find(|(partition, _)| partition == handle.id()) {
                        None => {
                            assignment.checker.commit_was_stored();
                            assignment.acknowledged = Some(commit);
                        }
                        Some((_, it)) if it.kind == CommitFailureKind::MetadataTooLarge => {
                            assignment.checker.metadata_was_refused();
                        }
                        Some(_) => {}
                    }
                }
            }
            _ => {}
        }
        Some(response)
    }
}

impl Fetcher for Witness {
    fn control(&mut self, request: FetchRequest, now: Instant) {
        if let FetchRequest::Start(id, offset) = request {
            self.starts.insert(id, offset);
        }
        self.inner.control(request, now);
    }

    fn readable(&mut self, now: Instant) -> Vec<AssignmentId> {
        self.inner.readable(now)
    }

    fn read(&mut self, id: AssignmentId, credit: Credit, now: Instant) -> Read {
        let faults = self.env.faults();
        let spoilt = if self.starts[&id] > 0 && chance(&mut self.random, faults.reset) {
            // As if the log had been cut, and written again with the same messages.
            Fetched::Truncated(self.random.i64(0..self.starts[&id])..self.starts[&id])
        } else if chance(&mut self.random, faults.fetch_fails) {
            Fetched::Failed(FetchFailure { cause: "no leader".into(), is_denied: false })
        } else {
            return self.inner.read(id, credit, now);
        };
        Read { may_have_more: matches!(spoilt, Fetched::Failed(_)), items: vec![spoilt] }
    }

    fn flush(&mut self, now: Instant) -> Option<Instant> {
        self.inner.flush(now)
    }

    fn high_watermark(&self, id: AssignmentId) -> Option<i64> {
        self.inner.high_watermark(id)
    }
}

impl Connection for Witness {
    fn transactions(&self) -> Arc<dyn Transactions> {
        self.inner.transactions()
    }

    fn close(self: Box<Self>, _: Duration) {
        assert!(self.held().is_empty(), "it disconnects while partitions run");
        let mut link = lock(&self.link);
        (link.member_id, link.revocations) = (None, VecDeque::new());
    }
}
