//! Wraps a coordinator in a lock, and carries out its actions.

pub(super) mod transactions;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use tokio::sync::{SemaphorePermit, mpsc, oneshot};
use tokio::task::AbortHandle;

use self::transactions::TxnState;
use super::assignment_guard::AssignmentGuard;
use super::meter::Meter;
use super::{Route, Services};
use crate::chunk::Source;
use crate::cluster::Transactions;
use crate::consumer::SharedValues;
use crate::event::{Closed, Event, PartitionId};
use crate::lookup::{Phase, SharedTable};
use crate::machine::{
    self, Action, Answer, Commit, Coordinator, Ending, Job, ListenerRequests, PartitionState,
    Reservation, Worker,
};
use crate::sync::{Signal, lock};
use crate::time;

/// One assignment of a partition, with the tokio tasks that work on it.
///
/// Its lock is never held across the user's code or a call to the cluster, so the listener can keep
/// its deadlines while every tokio thread is blocked.
pub(crate) struct Partition {
    pub(super) id: PartitionId,
    pub route: Arc<Route>,
    pub services: Arc<Services>,
    pub meter: Meter,
    pub(super) shared: SharedValues,
    /// Raised once the group's commit is known.
    pub(super) loaded: Signal,
    /// For the tasks that it spawns.
    this: Weak<Self>,
    reservation: Reservation,
    pub(super) stop: Signal,
    assignment_guard: AssignmentGuard,
    /// Unused unless the route is transactional, or parks messages.
    txn_state: TxnState,
    wake_listener: Box<dyn Fn() + Send + Sync>,
    state: Mutex<(PartitionState, HashMap<Worker, Task>)>,
}

struct Task {
    jobs: mpsc::UnboundedSender<Job>,
    abort: AbortHandle,
}

impl Partition {
    pub fn new(
        id: PartitionId,
        route: Arc<Route>,
        services: Arc<Services>,
        transactions: Arc<dyn Transactions>,
        wake_listener: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        static ASSIGNMENTS: AtomicU64 = AtomicU64::new(0);
        let (assignment, seed) = (ASSIGNMENTS.fetch_add(1, Relaxed), fastrand::u64(..));
        let policy = route.policy.clone();
        let coordinator = Coordinator::new(id.clone(), policy, assignment, seed, time::now());
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            meter: route.timings.meter(id.topic()),
            shared: SharedValues::default(),
            loaded: Signal::default(),
            reservation: services.budget.reserve(id.clone(), route.policy.bookkeeping()),
            stop: Signal::default(),
            assignment_guard: services.assignment_guards.next(&id),
            txn_state: TxnState::new(transactions),
            wake_listener: Box::new(wake_listener),
            state: Mutex::new((PartitionState::new(coordinator), HashMap::new())),
            id,
            route,
            services,
        })
    }

    pub fn inspect<R>(&self, look: impl FnOnce(&Coordinator) -> R) -> R {
        look(&lock(&self.state).0.coordinator)
    }

    /// Gives the coordinator an input, and carries out its actions.
    pub fn update<R>(&self, input: impl FnOnce(&mut Coordinator, Instant) -> R) -> R {
        self.change(|state, now| input(&mut state.coordinator, now))
    }

    fn change<R>(&self, change: impl FnOnce(&mut PartitionState, Instant) -> R) -> R {
        let mut guard = lock(&self.state);
        let (state, tasks) = &mut *guard;
        let result = change(state, time::now());
        while let Some(action) = state.next_action() {
            match action {
                Action::Run(worker, job) => {
                    let task = tasks.entry(worker).or_insert_with(|| self.spawn(worker));
                    // It fails only once the tokio runtime is gone, which stops the app.
                    let _ = task.jobs.send(job);
                }
                Action::Cancel(worker) => {
                    tasks.remove(&worker).into_iter().for_each(|it| it.abort.abort())
                }
                Action::Report(event) => {
                    if let Event::Failed { failure, .. } = &event {
                        self.meter.failed(failure);
                    }
                    self.services.reporter.report(event);
                }
                Action::Fetch(_) | Action::Locate(..) => {}
            }
        }
        let needs_listener = state.needs_listener(self.reservation.held());
        drop(guard);
        if needs_listener {
            self.wake_listener();
        }
        result
    }

    fn spawn(&self, worker: Worker) -> Task {
        let (jobs, receiver) = mpsc::unbounded_channel();
        let this = self.this.upgrade().expect("a partition lives only in an `Arc`");
        let work = self.route.handler.clone().work(this, worker, receiver);
        Task { jobs, abort: self.services.runtime.spawn(work).abort_handle() }
    }

    /// What its chunks are counted against.
    pub(super) fn source(&self) -> &Arc<Source> {
        self.reservation.source()
    }

    pub fn is_owned(&self) -> bool {
        self.if_owned(|_| ()).is_some()
    }

    pub(super) fn wake_listener(&self) {
        (self.wake_listener)();
    }

    pub fn is_released(&self) -> bool {
        lock(&self.state).0.is_released()
    }

    /// Applies a small change to the coordinator, and runs its actions only if more work can begin.
    pub(super) fn finish(&self, mark: impl FnOnce(&mut Coordinator)) {
        let mut state = lock(&self.state);
        mark(&mut state.0.coordinator);
        if state.0.coordinator.marks_need_wake() {
            drop(state);
            self.update(Coordinator::wake);
        }
    }

    /// Leaves a request for the listener, which drops it if it cannot answer.
    pub(super) fn ask_listener<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut ListenerRequests, Answer<T>),
    ) -> oneshot::Receiver<T> {
        let (answer, answered) = oneshot::channel();
        // The call may have stopped waiting.
        let answer = Box::new(|value| _ = answer.send(value));
        self.change(|state, _| state.request(|requests| ask(requests, answer)));
        answered
    }

    pub(super) fn if_owned<R>(&self, look: impl FnOnce(&Coordinator) -> R) -> Option<R> {
        let (state, _) = &*lock(&self.state);
        (!state.is_released() && !state.coordinator.is_lost()).then(|| look(&state.coordinator))
    }

    pub fn ended(&self, worker: Worker, ending: Ending) {
        self.update(|coordinator, now| coordinator.ended(worker, ending, now));
    }

    pub fn awaited_table(&self) -> Option<&Arc<SharedTable>> {
        self.route.tables.iter().find(|table| !table.is_loaded())
    }

    /// Waits until the route's tables are loaded. `None` if the stop signal comes first.
    pub async fn await_tables(&self) -> Option<()> {
        while let Some(table) = self.awaited_table() {
            self.unless_stopped(table.wait_for(|status| status.phase == Phase::Loaded)).await?;
        }
        Some(())
    }

    pub async fn await_earlier_assignments(&self) {
        self.assignment_guard.begin(&self.id).await;
    }

    /// Waits for the route's `max_in_flight`. `None` if the stop signal comes first.
    pub(super) async fn acquire_in_flight_slot(
        &self,
        lane: usize,
    ) -> Option<Option<SemaphorePermit<'_>>> {
        if self.stop.is_raised() {
            return None;
        }
        let Some(permits) = &self.route.in_flight else { return Some(None) };
        if let Ok(permit) = permits.try_acquire() {
            return Some(Some(permit));
        }
        self.finish(|coordinator| coordinator.set_waits_for_slot(lane, true));
        let permit = self.unless_stopped(permits.acquire()).await?;
        self.finish(|coordinator| coordinator.set_waits_for_slot(lane, false));
        Some(permit.ok())
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stop.raised() => None,
            result = work => Some(result),
        }
    }
}

impl machine::Partition for Arc<Partition> {
    fn id(&self) -> &PartitionId {
        &self.id
    }

    fn reservation(&self) -> &Reservation {
        &self.reservation
    }

    fn inspect<R>(&self, look: impl FnOnce(&Coordinator) -> R) -> R {
        Partition::inspect(self, look)
    }

    fn change<R>(&self, change: impl FnOnce(&mut PartitionState, Instant) -> R) -> R {
        Partition::change(self, change)
    }

    fn load(&self, commit: Option<Commit>) {
        Partition::update(self, |coordinator, now| coordinator.loaded(commit, now));
        self.loaded.raise();
    }

    fn quiet(&self) {
        Partition::update(self, |coordinator, _| coordinator.quiet());
        self.stop.raise();
    }

    fn close(&self, reason: Closed) {
        // Under the lock: the `closed` hook must find the stop signal raised, and no new call may
        // start after one that has seen it.
        Partition::update(self, |coordinator, now| {
            coordinator.close(reason, now);
            self.stop.raise();
        });
    }

    fn release(&self) {
        Partition::change(self, |state, _| {
            state.release();
            self.stop.raise();
        });
        // The tasks end when their channels close.
        lock(&self.state).1.clear();
        if let Some(values) = self.shared.take() {
            // Their `Drop` is the user's code.
            self.services.runtime.spawn(async { drop(values) });
        }
        self.txn_state.abort_tasks();
    }

    fn is_transactional(&self) -> bool {
        Partition::is_transactional(self)
    }

    fn commit_in_transaction(&self) {
        self.commit_alone();
    }

    fn fence_former_owner(&self) {
        Partition::fence_former_owner(self);
    }
}
