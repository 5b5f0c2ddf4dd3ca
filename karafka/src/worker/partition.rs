//! The shell that carries out a coordinator's actions.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use tokio::sync::{SemaphorePermit, mpsc, oneshot};
use tokio::task::AbortHandle;

use super::meter::Meter;
use super::tenure::Tenure;
use super::transactor::Transactor;
use super::{Group, Route, Services};
use crate::consumer::SharedValues;
use crate::event::{Closed, PartitionId};
use crate::machine::{
    Action, Commit, Coordinator, Ending, Fetch, Job, Reservation, Target, Ticket, Worker,
};
use crate::sync::{Signal, lock};
use crate::time;

/// One assignment of a partition.
///
/// Whoever has an input, the listener or a worker, locks the coordinator and carries out what
/// follows. So a lane goes from one call to the next without waiting for the listener's thread,
/// and the listener can keep its deadlines while every tokio thread is blocked. The lock is never
/// held across the user's code or a call into librdkafka.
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
    tenure: Tenure,
    /// Unused unless the route is transactional.
    pub(super) transactor: Transactor,
    wake_listener: Box<dyn Fn() + Send + Sync>,
    state: Mutex<State>,
}

struct State {
    coordinator: Coordinator,
    tasks: HashMap<Worker, Task>,
    orders: Orders,
    /// When the listener will call `wake`.
    alarm: Option<Instant>,
    /// The listener wants to hear when fewer bytes than this are held, or when hunger sets in.
    watched_bytes: usize,
    was_hungry: bool,
    was_settled: bool,
    released: bool,
}

struct Task {
    jobs: mpsc::UnboundedSender<Job>,
    abort: AbortHandle,
}

/// What the partition needs of its listener.
#[derive(Default)]
pub(crate) struct Orders {
    pub movement: Option<Move>,
    /// Calls that wait in `commit()`.
    pub commit_waiters: Vec<oneshot::Sender<()>>,
    /// Calls that want the commit as the broker has it.
    pub metadata_waiters: Vec<oneshot::Sender<Option<Commit>>>,
    /// Transactions that want to know the offset that their seek leads to.
    pub seeks: Vec<(Target, oneshot::Sender<i64>)>,
    /// When to call [`Partition::wake`], in place of any earlier such order.
    pub alarm: Option<Instant>,
}

pub(crate) enum Move {
    Fetch(Fetch),
    Locate(Ticket, Target),
}

impl Partition {
    /// `wake_listener` is called when there are orders, when the partition has settled, and when
    /// watched memory is freed.
    pub fn new(
        id: PartitionId,
        route: Arc<Route>,
        services: Arc<Services>,
        group: Arc<dyn Group>,
        wake_listener: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        static ASSIGNMENTS: AtomicU64 = AtomicU64::new(0);
        let (assignment, seed) = (ASSIGNMENTS.fetch_add(1, Relaxed), fastrand::u64(..));
        let policy = route.policy.clone();
        let state = State {
            coordinator: Coordinator::new(id.clone(), policy, assignment, seed, time::now()),
            tasks: HashMap::new(),
            orders: Orders::default(),
            alarm: None,
            watched_bytes: 0,
            was_hungry: true,
            was_settled: false,
            released: false,
        };
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            meter: route.timings.meter(id.topic()),
            shared: SharedValues::default(),
            loaded: Signal::default(),
            reservation: services.budget.reserve(id.clone(), route.policy.bookkeeping()),
            stop: Signal::default(),
            tenure: services.tenures.next(&id),
            transactor: Transactor::new(group),
            wake_listener: Box::new(wake_listener),
            state: Mutex::new(state),
            id,
            route,
            services,
        })
    }

    pub fn reservation(&self) -> &Reservation {
        &self.reservation
    }

    pub fn inspect<R>(&self, look: impl FnOnce(&Coordinator) -> R) -> R {
        look(&lock(&self.state).coordinator)
    }

    /// Gives the coordinator an input, and carries out its actions.
    pub fn update<R>(&self, input: impl FnOnce(&mut Coordinator, Instant) -> R) -> R {
        let mut state = lock(&self.state);
        let result = input(&mut state.coordinator, time::now());
        let mut needs_listener = self.act(&mut state);
        if let Some(due) = state.coordinator.next_wake()
            && state.alarm.is_none_or(|alarm| due < alarm)
        {
            (state.alarm, state.orders.alarm) = (Some(due), Some(due));
            needs_listener = true;
        }
        let is_hungry = state.coordinator.is_hungry();
        let got_hungry = is_hungry && !state.was_hungry;
        state.was_hungry = is_hungry;
        if self.reservation.held() < state.watched_bytes || got_hungry && state.watched_bytes > 0 {
            state.watched_bytes = 0;
            needs_listener = true;
        }
        let is_settled = state.coordinator.is_settled();
        needs_listener |= is_settled && !state.was_settled;
        state.was_settled = is_settled;
        drop(state);
        if needs_listener {
            (self.wake_listener)();
        }
        result
    }

    /// Returns whether it left an order for the listener.
    fn act(&self, state: &mut State) -> bool {
        let mut movement = None;
        while let Some(action) = state.coordinator.next_action() {
            match action {
                Action::Run(..) if state.released => {}
                Action::Run(worker, job) => {
                    let task = state.tasks.entry(worker).or_insert_with(|| self.spawn(worker));
                    // It fails only once the tokio runtime is gone, which stops the app.
                    let _ = task.jobs.send(job);
                }
                Action::Cancel(worker) => {
                    state.tasks.remove(&worker).into_iter().for_each(|task| task.abort.abort());
                }
                Action::Fetch(fetch) => movement = Some(Move::Fetch(fetch)),
                Action::Locate(ticket, target) => movement = Some(Move::Locate(ticket, target)),
                Action::Report(event) => self.services.reporter.report(event),
            }
        }
        let moved = movement.is_some();
        state.orders.movement = movement.or(state.orders.movement.take());
        moved
    }

    fn spawn(&self, worker: Worker) -> Task {
        let (jobs, inbox) = mpsc::unbounded_channel();
        let this = self.this.upgrade().expect("a partition lives only in an `Arc`");
        let work = self.route.handler.clone().work(this, worker, inbox);
        Task { jobs, abort: self.services.runtime.spawn(work).abort_handle() }
    }

    pub fn take_orders(&self) -> Orders {
        std::mem::take(&mut lock(&self.state).orders)
    }

    /// Begins the first job, or those whose alarm has come.
    pub fn wake(&self) {
        lock(&self.state).alarm = None;
        self.update(Coordinator::wake);
    }

    /// Asks for a wake-up when some of the memory that is held now has been freed. Gives its size.
    pub fn watch_memory(&self) -> usize {
        let mut state = lock(&self.state);
        state.watched_bytes = self.reservation.held();
        state.watched_bytes
    }

    pub fn quiet(&self) {
        self.update(|coordinator, _| coordinator.quiet());
        self.stop.raise();
    }

    pub fn close(&self, reason: Closed) {
        // Under the lock: `closed` must find the signal raised, and no call that saw it may be
        // followed by another.
        self.update(|coordinator, now| {
            coordinator.close(reason, now);
            self.stop.raise();
        });
    }

    /// Ends the assignment: what still runs is cancelled, and nothing more begins.
    pub fn release(&self) {
        let mut state = lock(&self.state);
        state.released = true;
        state.coordinator.quiet();
        state.coordinator.cancel_jobs();
        self.stop.raise();
        self.act(&mut state);
        // The tasks end when their channels close, and waiting commits fail when theirs do.
        state.tasks.clear();
        state.orders = Orders::default();
        if let Some(values) = self.shared.take() {
            // Their `Drop` is the user's code.
            self.services.runtime.spawn(async { drop(values) });
        }
        drop(state);
        self.transactor.end_chores();
    }

    pub fn is_owned(&self) -> bool {
        self.if_owned(|_| ()).is_some()
    }

    pub(super) fn wake_listener(&self) {
        (self.wake_listener)();
    }

    pub fn is_released(&self) -> bool {
        lock(&self.state).released
    }

    /// The group's commit has been read.
    pub fn load(&self, commit: Option<Commit>) {
        self.update(|coordinator, now| coordinator.loaded(commit, now));
        self.loaded.raise();
    }

    /// Gives the coordinator a mark, for the price of a lock unless that lets more work begin.
    pub(super) fn finish(&self, mark: impl FnOnce(&mut Coordinator)) {
        let mut state = lock(&self.state);
        mark(&mut state.coordinator);
        if state.coordinator.window_has_opened() {
            drop(state);
            self.update(Coordinator::wake);
        }
    }

    /// Leaves a question among the orders. The listener hangs up if it cannot answer.
    pub(super) fn ask_listener<T>(
        &self,
        ask: impl FnOnce(&mut Orders, oneshot::Sender<T>),
    ) -> oneshot::Receiver<T> {
        let (question, answer) = oneshot::channel();
        let mut state = lock(&self.state);
        if !state.released {
            ask(&mut state.orders, question);
        }
        drop(state);
        (self.wake_listener)();
        answer
    }

    pub(super) fn if_owned<R>(&self, look: impl FnOnce(&Coordinator) -> R) -> Option<R> {
        let state = lock(&self.state);
        (!state.released && !state.coordinator.is_lost()).then(|| look(&state.coordinator))
    }

    pub fn ended(&self, worker: Worker, ending: Ending) {
        self.update(|coordinator, now| coordinator.ended(worker, ending, now));
    }

    pub(super) async fn begin_tenure(&self) {
        self.tenure.begin(&self.id).await;
    }

    /// Waits for the route's `max_in_flight`. `None` if the stop signal comes first.
    pub(super) async fn turn_to_consume(&self, lane: usize) -> Option<Option<SemaphorePermit<'_>>> {
        if self.stop.is_raised() {
            return None;
        }
        let Some(permits) = &self.route.in_flight else { return Some(None) };
        if let Ok(permit) = permits.try_acquire() {
            return Some(Some(permit));
        }
        self.finish(|coordinator| coordinator.set_waits_for_turn(lane, true));
        let permit = self.unless_stopped(permits.acquire()).await?;
        self.finish(|coordinator| coordinator.set_waits_for_turn(lane, false));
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
