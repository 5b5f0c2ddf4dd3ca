//! The task behind one connection to a broker.
//!
//! A broker answers a connection's requests in order, so a long poll delays all that comes after
//! it. Each broker therefore has two connections, each opened when it is first needed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::FetchRequest;
use tokio::time::{sleep, timeout_at};

use super::lookups;
use super::partitions::Signals;
use super::plan::{Fetch, Plan, Role, plan};
use super::replicas::NodeId;
use super::response;
use super::session::{Item, Session, full_request};
use super::shared::{PanicGuard, Shared};
use super::wire::{Connection, Connector, throttle, within};
use crate::client::{ClientError, Code};
use crate::machine::listener::protocol::AssignmentId;

/// Later versions have topic ids in place of names.
const LAST_VERSION_WITH_NAMES: i16 = 12;
/// What later versions add is for followers.
const LAST_VERSION: i16 = 16;
/// Short, since the leaders can serve a follower's partitions.
const FOLLOWER_SETUP_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct BrokerTask {
    shared: Arc<Shared>,
    node: NodeId,
    address: String,
    role: Role,
    signals: Arc<Signals>,
    connection: Option<Connection>,
    session: Session,
    /// The partition with which the next request for backlogs begins.
    first: AssignmentId,
    /// Since the last request that was answered.
    failures: u32,
    used_at: Instant,
}

impl BrokerTask {
    pub fn new(
        shared: &Arc<Shared>,
        node: NodeId,
        address: &str,
        role: Role,
        signals: &Arc<Signals>,
    ) -> Self {
        Self {
            shared: shared.clone(),
            node,
            address: address.to_owned(),
            role,
            signals: signals.clone(),
            connection: None,
            session: Session::default(),
            first: AssignmentId(0),
            failures: 0,
            used_at: Instant::now(),
        }
    }

    pub async fn run(mut self) {
        let (shared, _guard) = (self.shared.clone(), PanicGuard(self.shared.clone()));
        loop {
            let is_ready = Connector::is_ready(&self.connection);
            let plan = {
                let partitions = &mut shared.lock().partitions;
                let plan = plan(&shared, partitions, (self.node, self.role), self.first);
                if let (Role::Tail, Plan::Fetch(fetch), true) = (self.role, &plan, is_ready) {
                    partitions.set_polled(self.node, Some(&fetch.items));
                }
                plan
            };
            let items = match &plan {
                Plan::Wait(until) => {
                    self.wait(*until).await;
                    continue;
                }
                Plan::EpochEnds(all) => &Vec::from_iter(all.iter().map(|(item, _)| item.clone())),
                Plan::LogStarts(items) | Plan::Fetch(Fetch { items, .. }) => items,
            };
            let (connector, began) = (&shared.settings.connector, Instant::now());
            let timeout = match items.iter().all(|item| item.is_from_follower) {
                _ if is_ready => connector.request_timeout,
                true => connector.setup_timeout.min(FOLLOWER_SETUP_TIMEOUT),
                false => connector.setup_timeout,
            };
            let result = match is_ready {
                true => {
                    self.send(&plan).await.or_else(|error| self.split_if_too_large(items, error))
                }
                // Connecting takes time, so the plan is made anew afterwards.
                false => {
                    let prepared = connector.prepare(&mut self.connection, &self.address, timeout);
                    prepared.await.map(|_| Duration::ZERO)
                }
            };
            let has_timed_out = began.elapsed() >= timeout;
            let pause = result.unwrap_or_else(|error| self.failed(items, &error, has_timed_out));
            if !pause.is_zero() {
                sleep(pause).await;
            }
            self.used_at = Instant::now();
        }
    }

    /// Waits for work, and closes the connection once it has been idle for too long.
    async fn wait(&mut self, until: Option<Instant>) {
        let max_idle = self.shared.settings.max_idle.filter(|_| self.connection.is_some());
        let idle_at = max_idle.map(|idle| self.used_at + idle);
        let signal = match self.role {
            Role::Backlog => self.signals.backlog.notified(),
            Role::Tail => self.signals.tail.notified(),
        };
        match until.into_iter().chain(idle_at).min() {
            Some(at) => _ = timeout_at(at.into(), signal).await,
            None => signal.await,
        }
        self.connection.take_if(|_| idle_at.is_some_and(|at| at <= Instant::now()));
    }

    /// Returns how long the next request must wait.
    async fn send(&mut self, plan: &Plan) -> Result<Duration, ClientError> {
        let (shared, Some(mut connection)) = (self.shared.clone(), self.connection.take()) else {
            return Ok(Duration::ZERO);
        };
        let max_wait = if let Plan::Fetch(fetch) = plan { fetch.max_wait } else { Duration::ZERO };
        let result = within(shared.settings.connector.request_timeout + max_wait, async {
            match plan {
                Plan::EpochEnds(all) => lookups::epoch_ends(&shared, &mut connection, all).await,
                Plan::LogStarts(items) => {
                    lookups::log_starts(&shared, &mut connection, items).await
                }
                Plan::Fetch(fetch) => self.fetch(&mut connection, fetch).await,
                Plan::Wait(_) => Ok(0),
            }
        });
        let throttle_ms = result.await.map_err(|error| error.about(&self.address))?;
        (self.connection, self.failures) = (Some(connection), 0);
        Ok(throttle(throttle_ms))
    }

    /// Returns the time for which the broker throttles, in milliseconds.
    async fn fetch(
        &mut self,
        connection: &mut Connection,
        fetch: &Fetch,
    ) -> Result<i32, ClientError> {
        let (shared, items) = (&*self.shared, &fetch.items);
        // Some services offer the later versions, and give their topics no ids.
        let has_ids = items.iter().all(|item| !item.topic_id.is_nil());
        let last = if has_ids { LAST_VERSION } else { LAST_VERSION_WITH_NAMES };
        let version = connection.version_of::<FetchRequest>(4..=last)?;
        let (request, _reservation) = match self.role {
            Role::Tail => (self.session.request(items, version), None),
            Role::Backlog => {
                self.first = fetch.next_first;
                (full_request(items), Some(shared.budget.reserve_response(fetch.max_bytes)))
            }
        };
        let number = |value: usize| value.try_into().unwrap_or(i32::MAX);
        let takes_followers = items.iter().all(|item| item.takes_follower);
        let request = request
            .with_max_wait_ms(number(fetch.max_wait.as_millis() as usize))
            .with_min_bytes(number(fetch.min_bytes))
            .with_max_bytes(number(fetch.max_bytes))
            .with_isolation_level(shared.settings.reads_committed.into())
            .with_rack_id(if takes_followers { shared.settings.rack.clone() } else { "".into() });
        let response = connection.call(&request, version).await?;
        if self.role == Role::Tail {
            shared.lock().partitions.set_polled(self.node, None);
        }
        match Code::of_broker(response.error_code) {
            Code::OK if self.role == Role::Tail => {
                self.session.answered(items.clone(), response.session_id)
            }
            Code::OK => {}
            _ if request.session_epoch > 0 => self.session.start_afresh(),
            code => return Err(code.into()),
        }
        if version <= LAST_VERSION_WITH_NAMES
            && items.iter().any(|item| !item.topic_id.is_nil())
            && let Some(since) = response::needs_check_since(&response, Instant::now())
        {
            shared.await_topics(since).await;
        }
        response::apply(shared, self.node, items, &response);
        Ok(response.throttle_time_ms)
    }

    /// Finds the partition whose batch makes responses too large, so that it stops no other.
    fn split_if_too_large(
        &mut self,
        items: &[Item],
        error: ClientError,
    ) -> Result<Duration, ClientError> {
        if error.code != Code::MESSAGE_TOO_LARGE {
            return Err(error);
        }
        self.end_session();
        self.shared.change(|state| {
            for item in items {
                let Some(partition) = state.partitions.asked_in(item) else { continue };
                partition.fetch_alone();
                match items.len() {
                    1 => self.shared.fail(state, item.id, &error),
                    _ => state.partitions.schedule(item.id, self.shared.limits()),
                }
            }
        });
        Ok(Duration::ZERO)
    }

    fn end_session(&mut self) {
        if self.role == Role::Tail {
            self.session.start_afresh();
            self.shared.lock().partitions.set_polled(self.node, None);
        }
    }

    /// Returns how long to wait before connecting again.
    fn failed(&mut self, items: &[Item], error: &ClientError, has_timed_out: bool) -> Duration {
        self.end_session();
        let shared = &*self.shared;
        self.failures = self.failures.saturating_add(1);
        shared.change(|state| {
            // Brokers close idle connections and restart, so it takes a second failure to be one.
            // A broker that has not answered in time is in trouble already.
            if self.failures > 1 || has_timed_out {
                for item in items {
                    if state.partitions.asked_in(item).is_some() {
                        shared.fail(state, item.id, error);
                    }
                }
            }
        });
        match self.failures {
            1 => Duration::ZERO,
            failures => shared.settings.reconnect_backoff.after(failures - 1),
        }
    }
}
