//! The partitions that a listener holds, and which of them need attention.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::assignment::{Assignment, Gathered};
use super::context::{Action, Context};
use super::protocol::{AssignmentId, FetchRequest, Read};
use crate::event::{Closed, Event, PartitionId};
use crate::machine::Partition;

/// How soon to look again for memory that other partitions may have freed.
const SOON: Duration = Duration::from_millis(10);
/// After so many reads of one partition, the others get their turn.
const READS_IN_A_ROW: usize = 32;

/// Builds the partition for a new assignment, unless no route takes its topic.
pub(crate) type Open<P> = Box<dyn FnMut(AssignmentId, &PartitionId) -> Option<P> + Send>;

pub(super) struct Assignments<P: Partition> {
    held: BTreeMap<AssignmentId, Assignment<P>>,
    open: Open<P>,
    next_id: u64,
    /// Those to look at in this tick.
    woken: Vec<AssignmentId>,
    alarms: Alarms,
    /// Those that wait for such memory, and when they are tried again.
    waiting: (BTreeSet<AssignmentId>, Instant),
    /// Those to read now, each with how often it has been read in a row, and those to read in the
    /// next tick.
    readable: VecDeque<(AssignmentId, usize)>,
    readable_next: Vec<AssignmentId>,
    /// The read that is under way.
    reading: Option<(AssignmentId, usize)>,
}

impl<P: Partition> Assignments<P> {
    /// Ids begin at `first_id`, so that a wake-up meant for an earlier connection matches none.
    pub fn new(open: Open<P>, first_id: u64, now: Instant) -> Self {
        Self {
            held: BTreeMap::new(),
            open,
            next_id: first_id,
            woken: Vec::new(),
            alarms: Alarms::default(),
            waiting: (BTreeSet::new(), now),
            readable: VecDeque::new(),
            readable_next: Vec::new(),
            reading: None,
        }
    }

    pub fn next_id(&self) -> u64 {
        self.next_id
    }

    pub fn get(&self, id: AssignmentId) -> Option<&Assignment<P>> {
        self.held.get(&id)
    }

    /// Its requests and its fetch are looked at in the next tick.
    pub fn get_mut(&mut self, id: AssignmentId) -> Option<&mut Assignment<P>> {
        self.woken.push(id);
        self.held.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Assignment<P>> {
        self.held.values()
    }

    pub fn ids(&self) -> Vec<AssignmentId> {
        self.held.keys().copied().collect()
    }

    pub fn ids_of(&self, partitions: &[PartitionId]) -> Vec<AssignmentId> {
        let wanted = HashSet::<_>::from_iter(partitions);
        self.iter().filter(|it| wanted.contains(it.partition().id())).map(Assignment::id).collect()
    }

    pub fn add(&mut self, partition: &PartitionId, cx: &mut Context) -> Option<&mut Assignment<P>> {
        let id = AssignmentId(self.next_id);
        self.next_id += 1;
        let opened = (self.open)(id, partition)?;
        let (source, is_transactional) =
            (opened.reservation().source().clone(), opened.is_transactional());
        cx.act(Action::Fetch(FetchRequest::Add { id, source, is_transactional }));
        cx.report(Event::Assigned { partition: partition.clone() });
        Some(self.held.entry(id).or_insert(Assignment::new(id, opened)))
    }

    /// Ends these assignments, whatever still runs.
    pub fn release(&mut self, ids: &[AssignmentId], cx: &mut Context) {
        let released = Vec::from_iter(ids.iter().filter_map(|id| self.held.remove(id)));
        if !released.is_empty() {
            cx.act(Action::Fetch(FetchRequest::Remove(
                released.iter().map(|it| it.id()).collect(),
            )));
        }
        for assignment in released {
            self.alarms.remove(assignment.id());
            let partition = assignment.partition();
            let reason = partition.inspect(|coordinator| coordinator.closing());
            let (partition, reason) = (partition.id().clone(), reason.unwrap_or(Closed::Lost));
            cx.report(Event::Revoked { partition, reason });
        }
    }

    pub fn wake(&mut self, id: AssignmentId) {
        self.woken.push(id);
    }

    pub fn note_readable(&mut self, id: AssignmentId) {
        self.readable_next.push(id);
    }

    /// Reports stalls, and retries the fetches that wait for memory, since a partition is not woken
    /// when others free some.
    pub fn check_progress(&mut self, cx: &mut Context) {
        for assignment in self.held.values_mut() {
            assignment.check_progress(cx.settings.stall_after);
            self.woken.extend(assignment.waits_for_memory().then_some(assignment.id()));
        }
    }

    /// Fires the timers that are due, and collects the requests of the woken partitions. `None` if
    /// no partition was woken or is readable.
    pub fn attend(&mut self, cx: &mut Context) -> Option<Gathered> {
        while let Some(id) = self.alarms.pop_due(cx.now) {
            self.held[&id].partition().wake();
            self.woken.push(id);
        }
        if cx.now >= self.waiting.1 {
            self.woken.extend(std::mem::replace(&mut self.waiting, ([].into(), cx.now + SOON)).0);
        }
        let mut ids = std::mem::take(&mut self.woken);
        ids.sort_unstable();
        ids.dedup();
        let mut gathered =
            (!ids.is_empty() || !self.readable_next.is_empty()).then(Gathered::default)?;
        for id in ids {
            let Some(assignment) = self.held.get_mut(&id) else { continue };
            if let Some(at) = assignment.take_requests(&mut gathered) {
                self.alarms.set(id, at);
            }
            self.advance_fetch(id, cx);
        }
        self.readable_next.sort_unstable();
        self.readable_next.dedup();
        self.readable.extend(self.readable_next.drain(..).map(|id| (id, 0)));
        Some(gathered)
    }

    fn advance_fetch(&mut self, id: AssignmentId, cx: &mut Context) {
        let Some(assignment) = self.held.get_mut(&id) else { return };
        if assignment.advance_fetch(cx) {
            self.readable_next.push(id);
        } else if assignment.is_starved() {
            self.waiting.0.insert(id);
        }
    }

    /// The credit is worked out only now, since the reads before this one have taken memory.
    pub fn next_read(&mut self) -> Option<Action> {
        while let Some((id, reads)) = self.readable.pop_front() {
            if let Some(credit) = self.held.get(&id).and_then(Assignment::credit) {
                self.reading = Some((id, reads + 1));
                return Some(Action::Read(id, credit));
            }
        }
        None
    }

    pub fn take_read(&mut self, read: Read, cx: &mut Context) {
        let Some((id, reads)) = self.reading.take() else { return };
        let Some(assignment) = self.held.get_mut(&id) else { return };
        assignment.take_read(read.items, cx);
        if read.may_have_more && reads < READS_IN_A_ROW && assignment.credit().is_some() {
            return self.readable.push_front((id, reads));
        }
        self.readable_next
            .extend((read.may_have_more && assignment.credit().is_some()).then_some(id));
        self.advance_fetch(id, cx);
    }

    /// Whether [`attend`](Self::attend) has anything to do.
    pub fn needs_attention(&self, now: Instant) -> bool {
        self.next_deadline(now).is_some_and(|at| at <= now)
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let has_more = !self.woken.is_empty() || !self.readable_next.is_empty();
        let waiting = (!self.waiting.0.is_empty()).then_some(self.waiting.1);
        [has_more.then_some(now), waiting, self.alarms.first()].into_iter().flatten().min()
    }
}

/// When each partition wants to be woken.
#[derive(Default)]
struct Alarms {
    by_time: BTreeSet<(Instant, AssignmentId)>,
    by_assignment: HashMap<AssignmentId, Instant>,
}

impl Alarms {
    fn set(&mut self, id: AssignmentId, at: Instant) {
        self.remove(id);
        self.by_time.insert((at, id));
        self.by_assignment.insert(id, at);
    }

    fn remove(&mut self, id: AssignmentId) {
        if let Some(at) = self.by_assignment.remove(&id) {
            self.by_time.remove(&(at, id));
        }
    }

    fn first(&self) -> Option<Instant> {
        self.by_time.first().map(|&(at, _)| at)
    }

    fn pop_due(&mut self, now: Instant) -> Option<AssignmentId> {
        let &(_, id) = self.by_time.first().filter(|(at, _)| *at <= now)?;
        self.remove(id);
        Some(id)
    }
}
