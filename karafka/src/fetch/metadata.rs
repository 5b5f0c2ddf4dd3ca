//! The task that keeps brokers, leaders and topic ids current, on a connection of its own.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use tokio::task::JoinSet;

use super::broker::BrokerTask;
use super::broker_order::BrokerOrder;
use super::leaders;
use super::plan::Role;
use super::replicas::NodeId;
use super::shared::{PanicGuard, Refresh, Shared, State};
use super::wire::{Connection, host_and_port, throttle, within};
use super::witnesses::Origin;
use crate::client::{ClientError, Code};

const INTERVAL: Duration = Duration::from_secs(10);
/// Short, since another broker can answer too. It doubles each time that none does.
const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
/// Refreshes that follow each other within this time count as one series, which backs off.
const SERIES: Duration = Duration::from_secs(3);
/// After this many refreshes of a series, another broker is asked.
const ASKED_IN_A_ROW: u32 = 4;
/// So is another after this time. A deposed leader that names itself makes no fetch fail.
const LONGEST_TURN: Duration = Duration::from_secs(30);
/// Among this many brokers, one of two ids has enough witnesses.
const ASKED_IN_A_DISPUTE: usize = 5;
/// Brokers gave wrong leader epochs before this version.
const RELIABLE_EPOCHS: i16 = 9;

pub(super) struct MetadataTask {
    shared: Arc<Shared>,
    /// Each broker's address, and its tasks, which end when they are dropped.
    brokers: HashMap<NodeId, (String, JoinSet<()>)>,
    connection: Option<Connection>,
    address: String,
    /// Since when that address has been asked.
    turn_began: Instant,
    order: BrokerOrder,
    /// How many times in a row no broker has answered.
    failures: u32,
    /// How long the last answer took, with its connection.
    took: Duration,
}

impl MetadataTask {
    pub async fn run(shared: Arc<Shared>) {
        let _guard = PanicGuard(shared.clone());
        let (brokers, connection, address, order, failures, took) = Default::default();
        let (mut last, mut series) = (Instant::now(), 0_u32);
        let mut task = Self {
            shared: shared.clone(),
            brokers,
            connection,
            address,
            turn_began: last,
            order,
            failures,
            took,
        };
        loop {
            let refresh = shared.lock().refresh;
            let wait = match refresh {
                _ if task.failures > 0 => shared.settings.retry_backoff.after(task.failures),
                Refresh::Now => Duration::ZERO,
                Refresh::AfterBackoff => shared.settings.retry_backoff.after(series),
                Refresh::Periodically => INTERVAL,
            };
            let wait = wait.saturating_sub(last.elapsed());
            if wait.is_zero()
                || tokio::time::timeout(wait, shared.refresh.notified()).await.is_err()
            {
                let is_repeat = refresh == Refresh::AfterBackoff && last.elapsed() < SERIES;
                series = if is_repeat { series.saturating_add(1) } else { 1 };
                // A broker that is cut off from the controller goes on naming a dead leader.
                let is_over = task.brokers.len() > 1 && task.turn_began.elapsed() >= LONGEST_TURN;
                task.connection.take_if(|_| series % ASKED_IN_A_ROW == 0 || is_over);
                let pause = task.refresh().await;
                last = Instant::now();
                if !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }

    /// Returns how long the next refresh must wait.
    async fn refresh(&mut self) -> Duration {
        let (shared, began) = (self.shared.clone(), Instant::now());
        let topics = shared.change(|State { partitions, topics, refresh, .. }| {
            *refresh = Refresh::Periodically;
            topics.begin_check(began, partitions.iter().map(|(_, it)| &it.id().topic))
        });
        let (mut result, mut heard) = (Ok(Duration::ZERO), HashSet::new());
        // Commits and stops wait for this check, so it tries to settle a dispute before it ends.
        for _ in (0..ASKED_IN_A_DISPUTE).filter(|_| !topics.is_empty()) {
            result = self.check(&topics).await;
            let is_another = heard.insert(self.address.clone());
            if result.is_err() || !is_another || !shared.lock().topics.need_witness() {
                break;
            }
        }
        self.failures = if result.is_ok() { 0 } else { self.failures.saturating_add(1) };
        shared.change(|state| match &result {
            Ok(_) => state.topics.checked(began),
            // The others find out for themselves whether their leaders are there.
            Err(error) => {
                let unplaced = state.partitions.iter().filter(|(_, it)| it.topic_id().is_none());
                let unplaced = Vec::from_iter(unplaced.map(|(id, _)| id));
                unplaced.into_iter().for_each(|id| shared.fail(state, id, error));
            }
        });
        shared.end_check();
        result.unwrap_or_default()
    }

    /// Asks one broker. Returns the time for which that one throttles, if it is to be asked next.
    async fn check(&mut self, topics: &BTreeSet<Arc<str>>) -> Result<Duration, ClientError> {
        let (shared, response) = (self.shared.clone(), self.ask_any_broker(topics).await?);
        Ok(shared.change(|state| {
            self.follow_brokers(&response, state);
            self.order.wanted.clear();
            let Some(wanted) = leaders::apply(&shared, state, topics, &response, &self.origin())
            else {
                return throttle(response.throttle_time_ms);
            };
            // This broker may lag, so another is asked.
            let wanted = wanted.iter().filter_map(|node| Some(self.brokers.get(node)?.0.clone()));
            (self.connection, self.order.wanted) = (None, wanted.collect());
            state.refresh = state.refresh.max(Refresh::AfterBackoff);
            Duration::ZERO
        }))
    }

    /// Asks the broker that answered last, and then the others.
    async fn ask_any_broker(
        &mut self,
        topics: &BTreeSet<Arc<str>>,
    ) -> Result<MetadataResponse, ClientError> {
        let topic = |name: &Arc<str>| {
            MetadataRequestTopic::default().with_name(Some(TopicName(name.to_string().into())))
        };
        let request = MetadataRequest::default()
            .with_topics(Some(topics.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(false);
        let mut answer = Err(Code::ALL_BROKERS_DOWN.into());
        if self.connection.is_some() {
            answer = self.ask(&request).await;
            self.order.tried(&self.address, answer.is_err(), Instant::now());
        }
        if answer.is_err() {
            for address in self.addresses().await {
                (self.address, self.turn_began) = (address, Instant::now());
                answer = self.ask(&request).await;
                self.order.tried(&self.address, answer.is_err(), Instant::now());
                if answer.is_ok() {
                    break;
                }
            }
        }
        answer
    }

    async fn addresses(&self) -> Vec<String> {
        let settings = &self.shared.settings;
        let known = Vec::from_iter(self.brokers.values().map(|(address, _)| address.clone()));
        let mut seeds = settings.seeds.clone();
        if !known.is_empty() && !settings.returns_to_seeds {
            seeds.clear();
        } else if settings.resolves_canonical_seeds {
            seeds = tokio::task::spawn_blocking(|| canonical(seeds)).await.unwrap_or_default();
        }
        self.order.arrange(known, seeds, Instant::now())
    }

    async fn ask(&mut self, request: &MetadataRequest) -> Result<MetadataResponse, ClientError> {
        let connector = &self.shared.settings.connector;
        let timeout = (FIRST_TIMEOUT * (1 << self.failures.min(4))).max(2 * self.took);
        let (timeout, began) = (timeout.min(connector.request_timeout), Instant::now());
        let connection = connector.prepare(&mut self.connection, &self.address, timeout).await?;
        let answer = within(timeout, async {
            let version = connection.version_of::<MetadataRequest>(4..=12)?;
            let mut response = connection.call(request, version).await?;
            if version < RELIABLE_EPOCHS {
                let partitions = response.topics.iter_mut().flat_map(|it| &mut it.partitions);
                partitions.for_each(|it| it.leader_epoch = -1);
            }
            Ok(response)
        });
        let answer = answer.await.and_then(|answer| match answer.brokers.is_empty() {
            true => Err(ClientError::new(Code::TRANSPORT, "it knows of no brokers yet")),
            false => Ok(answer),
        });
        answer.inspect(|_| self.took = began.elapsed()).map_err(|error| {
            self.connection = None;
            error.about(&self.address)
        })
    }

    fn follow_brokers(&mut self, response: &MetadataResponse, state: &mut State) {
        let named =
            response.brokers.iter().map(|it| (it.node_id.0, format!("{}:{}", it.host, it.port)));
        let named = HashMap::<_, _>::from_iter(named);
        self.brokers.retain(|node, (address, _)| {
            let stays = named.get(node) == Some(address);
            if !stays {
                state.partitions.remove_broker(*node);
                self.order.forget(address);
            }
            stays
        });
        for (node, address) in named {
            self.brokers.entry(node).or_insert_with(|| {
                let (signals, shared) = (state.partitions.add_broker(node), &self.shared);
                let task = |role| BrokerTask::new(shared, node, &address, role, &signals).run();
                (address.clone(), JoinSet::from_iter([Role::Backlog, Role::Tail].map(task)))
            });
        }
    }

    fn origin(&self) -> Origin {
        let asked = self.brokers.iter().filter(|(_, (address, _))| *address == self.address);
        Origin { nodes: asked.map(|(node, _)| *node).collect(), cluster_size: self.brokers.len() }
    }
}

/// Replaces each seed with the names of its addresses. It blocks.
fn canonical(seeds: Vec<String>) -> Vec<String> {
    let names = |seed: &String| {
        let (host, port) = host_and_port(seed);
        let name =
            move |ip| format!("{}:{port}", dns_lookup::lookup_addr(&ip).unwrap_or(ip.to_string()));
        Vec::from_iter(dns_lookup::lookup_host(host).into_iter().flatten().map(name))
    };
    seeds.iter().flat_map(names).collect()
}
