//! What a member tells about each of its connections.

use karafka::{Event, ListenerState, ScaleReason};
use karafka_tests::eventually_eq;

use super::Member;

impl Member {
    /// The present state of each listener.
    pub fn listener_states(&self) -> Vec<ListenerState> {
        self.handle().status().listeners().iter().map(|listener| listener.state()).collect()
    }

    /// The states that one connection has reported.
    pub fn states_of(&self, connection: usize) -> Vec<ListenerState> {
        self.events(|event| match event {
            Event::ListenerChanged { listener, state, .. }
                if listener.connection() == connection =>
            {
                Some(*state)
            }
            _ => None,
        })
    }

    /// Waits until the listeners that are neither pending nor stopped hold this many partitions
    /// each, in ascending order.
    #[track_caller]
    pub fn wait_for_shares(&self, expected: &[usize]) {
        eventually_eq("the partitions of each connection", expected.to_vec(), || {
            let status = self.handle().status();
            let active = status.listeners().iter().filter(|listener| {
                !matches!(listener.state(), ListenerState::Pending | ListenerState::Stopped)
            });
            let mut shares: Vec<_> = active.map(|listener| listener.partitions().len()).collect();
            shares.sort();
            shares
        });
    }

    /// Each connection that was added or removed.
    pub fn scalings(&self) -> Vec<(usize, ScaleReason)> {
        self.events(|event| match event {
            Event::Scaled { listener, reason, .. } => Some((listener.connection(), *reason)),
            _ => None,
        })
    }

    /// How many clients a connection has polled.
    pub fn fetch_loops_of(&self, connection: usize) -> usize {
        let started = self.events(|event| match event {
            Event::FetchLoopStarted { listener, .. } => Some(listener.connection()),
            _ => None,
        });
        started.into_iter().filter(|started| *started == connection).count()
    }

    pub fn client_errors(&self) -> Vec<String> {
        self.events(|event| match event {
            Event::ClientError { cause, .. } => Some(cause.clone()),
            _ => None,
        })
    }
}
