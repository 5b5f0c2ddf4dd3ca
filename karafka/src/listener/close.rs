//! Going quiet, stopping, and giving up a broken client.

use std::ops::Deref;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::drain::Drain;
use super::order::{Deadlines, Order};
use super::session::Session;
use crate::client::{ClientError, Code, ConsumerClient};
use crate::event::{Closed, ListenerState};
use crate::sync::Detached;

/// How often to look whether the client has left its group.
const LEAVE_POLL: Duration = Duration::from_millis(5);
/// The longest wait for a client's threads to end. They end by themselves after that.
const DISPOSAL_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Ending {
    /// The order that has been passed on to the partitions.
    pub order: Order,
    /// A stop of this client alone, after which the listener builds another.
    pub own_order: Order,
    drain: Option<Drain>,
    /// The thread on which the client leaves its group, and which alone polls it from then on.
    leaving: Option<JoinHandle<Result<(), ClientError>>>,
    breakdown: Option<ClientError>,
}

impl Ending {
    pub fn takes_partitions(&self) -> bool {
        self.breakdown.is_none()
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.is_some()
    }
}

impl Session {
    pub fn obey_order(&mut self) {
        let order = self.listener.control.order(&self.listener.id).and(self.ending.own_order);
        if order == std::mem::replace(&mut self.ending.order, order) {
            return;
        }
        let slots = self.slots.values();
        match order {
            Order::Run => return,
            Order::Quiet(deadlines) => {
                slots.for_each(|slot| slot.partition.quiet());
                self.drain_all(deadlines);
            }
            Order::Stop { drain, .. } => {
                slots.for_each(|slot| slot.partition.close(self.reason_to_close()));
                self.drain_all(drain);
            }
        }
        if self.listener.state() == ListenerState::Running {
            self.listener.enter(ListenerState::Quieting);
        }
    }

    /// For the consumers, a listener that stops alone only moves their partitions.
    pub fn reason_to_close(&self) -> Closed {
        if self.listener.control.is_stopping() { Closed::Shutdown } else { Closed::Revoked }
    }

    /// The client is of no more use, and its partitions are lost with it.
    pub fn break_down(&mut self, error: ClientError, now: Instant) {
        if self.ending.breakdown.is_some() {
            return;
        }
        self.ending.breakdown = Some(error);
        self.slot_ids().into_iter().for_each(|id| self.lose(id));
        if self.ending.drain.is_none() {
            self.drain_all(Deadlines::within(self.listener.control.limits.drain_timeout, now));
        }
    }

    fn drain_all(&mut self, deadlines: Deadlines) {
        self.woken.extend(self.slots.keys());
        self.ending.drain = Some(self.begin_drain(self.slot_ids(), deadlines));
    }

    fn slot_ids(&self) -> Vec<super::inbox::SlotId> {
        self.slots.keys().copied().collect()
    }

    /// Takes the next step towards quiet or the end. Gives the session's result once it has one.
    pub fn wind_down(&mut self, now: Instant) -> Option<Result<(), ClientError>> {
        if let Some(mut drain) = self.ending.drain.take() {
            if !self.advance_drain(&mut drain, now) {
                self.turn_by(drain.next_deadline());
                self.ending.drain = Some(drain);
                return None;
            }
            if self.listener.state() == ListenerState::Quieting {
                self.listener.enter(ListenerState::Quiet);
            }
        }
        if let Some(error) = self.ending.breakdown.take() {
            return Some(Err(error));
        }
        let Order::Stop { drain, leave_by } = self.ending.order else {
            return None;
        };
        if !self.ending.is_leaving() {
            if now < drain.commit
                && self.listener.control.group_is_still_working(self.listener.id.group())
            {
                self.turn_by(drain.commit);
                return None;
            }
            self.listener.enter(ListenerState::Stopping);
            self.release(&self.slot_ids());
            self.rebalances.clear();
            let client = self.client.client.clone();
            let thread = std::thread::Builder::new().name("karafka-leave".into());
            match thread.spawn(move || client.leave()) {
                Ok(thread) => self.ending.leaving = Some(thread),
                Err(error) => return Some(Err(ClientError::new(Code::FAILED, error.to_string()))),
            }
        }
        if let Some(thread) = self.ending.leaving.take_if(|thread| thread.is_finished()) {
            return Some(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        if now < leave_by {
            self.turn_by(now + LEAVE_POLL);
            return None;
        }
        // Everything is committed, so the stop is still a clean one.
        tracing::warn!(
            target: "karafka",
            listener = self.listener.id.to_string(),
            "the group could not be left in time; it may wait a session timeout for this member"
        );
        Some(Ok(()))
    }

    /// Frees the client, waiting for that no longer than a stop allows.
    pub fn dispose(mut self) {
        let mut wait = DISPOSAL_WAIT;
        if let Order::Stop { leave_by, .. } = self.ending.order {
            wait = wait.min(leave_by.saturating_duration_since(Instant::now()));
        }
        let (disposed, done) = mpsc::channel();
        self.client.disposed = Some(disposed);
        drop(self);
        let _ = done.recv_timeout(wait);
    }
}

pub(super) struct Connection {
    client: Arc<ConsumerClient>,
    /// Hung up when the client is gone, or is left to a lookup that still waits for a broker.
    disposed: Option<mpsc::Sender<()>>,
}

impl Connection {
    pub fn new(client: Arc<ConsumerClient>) -> Detached<Self> {
        Detached::new(Self { client, disposed: None })
    }
}

impl Deref for Connection {
    type Target = ConsumerClient;

    fn deref(&self) -> &ConsumerClient {
        &self.client
    }
}
