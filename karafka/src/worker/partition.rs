//! The shell that carries out a coordinator's actions.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::{SemaphorePermit, mpsc, oneshot};
use tokio::task::AbortHandle;

use super::tenure::Tenure;
use super::{Route, Services};
use crate::consumer::{Host, Position};
use crate::event::{Closed, PartitionId};
use crate::machine::{
    Action, Coordinator, Ending, Fetch, Job, Policy, Reservation, Target, Ticket, Worker,
};
use crate::producer::Producer;
use crate::sync::{Signal, lock};

/// One assignment of a partition.
///
/// Whoever has an input, the listener or a worker, locks the coordinator and carries out what
/// follows. So a lane goes from one call to the next without waiting for the listener's thread,
/// and the listener can keep its deadlines while every tokio thread is blocked. The lock is never
/// held across the user's code or a call into librdkafka.
pub(crate) struct Partition {
    id: PartitionId,
    route: Arc<Route>,
    services: Arc<Services>,
    reservation: Reservation,
    stop: Signal,
    tenure: Tenure,
    wake_listener: Box<dyn Fn() + Send + Sync>,
    state: Mutex<State>,
}

struct State {
    coordinator: Coordinator,
    tasks: HashMap<Worker, Task>,
    orders: Orders,
    /// When the listener will call `wake`.
    alarm: Option<Instant>,
    /// The listener wants to hear when fewer bytes than this are held.
    watched_bytes: usize,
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
        wake_listener: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        static ASSIGNMENTS: AtomicU64 = AtomicU64::new(0);
        let (assignment, seed) = (ASSIGNMENTS.fetch_add(1, Relaxed), fastrand::u64(..));
        let policy = route.policy.clone();
        let state = State {
            coordinator: Coordinator::new(id.clone(), policy, assignment, seed, Instant::now()),
            tasks: HashMap::new(),
            orders: Orders::default(),
            alarm: None,
            watched_bytes: 0,
            was_settled: false,
            released: false,
        };
        Arc::new(Self {
            reservation: services.budget.reserve(id.clone()),
            stop: Signal::default(),
            tenure: services.tenures.next(&id),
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
    pub fn update<R>(self: &Arc<Self>, input: impl FnOnce(&mut Coordinator, Instant) -> R) -> R {
        let mut state = lock(&self.state);
        let result = input(&mut state.coordinator, Instant::now());
        let mut needs_listener = self.act(&mut state);
        if let Some(due) = state.coordinator.next_wake()
            && state.alarm.is_none_or(|alarm| due < alarm)
        {
            (state.alarm, state.orders.alarm) = (Some(due), Some(due));
            needs_listener = true;
        }
        if self.reservation.held() < state.watched_bytes {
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
    fn act(self: &Arc<Self>, state: &mut State) -> bool {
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

    fn spawn(self: &Arc<Self>, worker: Worker) -> Task {
        let (jobs, inbox) = mpsc::unbounded_channel();
        let work = self.route.handler.clone().work(self.clone(), worker, inbox);
        Task { jobs, abort: self.services.runtime.spawn(work).abort_handle() }
    }

    pub fn take_orders(&self) -> Orders {
        std::mem::take(&mut lock(&self.state).orders)
    }

    /// Begins the first job, or those whose alarm has come.
    pub fn wake(self: &Arc<Self>) {
        lock(&self.state).alarm = None;
        self.update(Coordinator::wake);
    }

    /// Asks for a wake-up when some of the memory that is held now has been freed. Gives its size.
    pub fn watch_memory(&self) -> usize {
        let mut state = lock(&self.state);
        state.watched_bytes = self.reservation.held();
        state.watched_bytes
    }

    pub fn quiet(self: &Arc<Self>) {
        self.update(|coordinator, _| coordinator.quiet());
        self.stop.raise();
    }

    pub fn close(self: &Arc<Self>, reason: Closed) {
        // Under the lock: `closed` must find the signal raised, and no call that saw it may be
        // followed by another.
        self.update(|coordinator, now| {
            coordinator.close(reason, now);
            self.stop.raise();
        });
    }

    /// Ends the assignment: what still runs is cancelled, and nothing more begins.
    pub fn release(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        state.released = true;
        state.coordinator.quiet();
        state.coordinator.cancel_jobs();
        self.stop.raise();
        self.act(&mut state);
        // The tasks end when their channels close, and waiting commits fail when theirs do.
        state.tasks.clear();
        state.orders = Orders::default();
    }

    pub fn is_released(&self) -> bool {
        lock(&self.state).released
    }

    pub(super) fn policy(&self) -> &Policy {
        &self.route.policy
    }

    pub(super) fn ended(self: &Arc<Self>, worker: Worker, ending: Ending) {
        self.update(|coordinator, now| coordinator.ended(worker, ending, now));
    }

    pub(super) async fn begin_tenure(&self) {
        self.tenure.begin(&self.id).await;
    }

    /// Waits for the route's `max_in_flight`. `None` if the stop signal comes first.
    pub(super) async fn turn_to_consume(&self) -> Option<Option<SemaphorePermit<'_>>> {
        match &self.route.in_flight {
            Some(permits) => self.unless_stopped(permits.acquire()).await.map(Result::ok),
            None => (!self.stop.is_raised()).then_some(None),
        }
    }

    pub(super) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stop.raised() => None,
            result = work => Some(result),
        }
    }
}

impl Host for Partition {
    fn id(&self) -> &PartitionId {
        &self.id
    }

    fn producer(&self) -> &Producer {
        &self.services.producer
    }

    fn stop_signal(&self) -> &Signal {
        &self.stop
    }

    fn mark(&self, Position { epoch, offset }: Position) {
        lock(&self.state).coordinator.mark(epoch, offset);
    }

    fn mark_through(&self, lane: usize, Position { epoch, offset }: Position) {
        lock(&self.state).coordinator.mark_through(lane, epoch, offset);
    }

    fn commit(&self) -> oneshot::Receiver<()> {
        let (waiter, acknowledged) = oneshot::channel();
        let mut state = lock(&self.state);
        if !state.released {
            state.orders.commit_waiters.push(waiter);
        }
        drop(state);
        (self.wake_listener)();
        acknowledged
    }
}
