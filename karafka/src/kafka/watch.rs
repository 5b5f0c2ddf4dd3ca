//! A thread that finds out whether a connection works.
//!
//! librdkafka reports every broken connection, even a harmless one, and never a recovery. So a
//! periodic Metadata request decides whether there is an outage, and errors only supply the cause.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::responder::{Responder, spawn};
use super::setup::{MemberSetup, Subscribed};
use crate::client::{AdminClient, ClientError, Code, ConsumerClient, Entry, Notice, is_classic};
use crate::cluster::TopicFault;
use crate::event::PartitionId;
use crate::fetch;
use crate::machine::listener::protocol::{ConnectionError, GroupResponse};
use crate::sync::lock;

const INTERVAL: Duration = Duration::from_secs(5);
/// The interval while something is wrong, and the shortest one.
const RECHECK: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);
/// A client that has lasted this long has got over what broke the one before.
const PROVEN_AFTER: Duration = Duration::from_secs(3);
/// About twice the interval at which librdkafka reports a lasting error again.
const ERROR_LIFE: Duration = Duration::from_secs(60);
/// How long a client may get no answer before a new one is tried beside it.
const SECOND_OPINION_AFTER: Duration = Duration::from_secs(30);
/// Longer than librdkafka's default `reconnect.backoff.max.ms`.
const LAST_CHANCE: Duration = Duration::from_secs(15);
/// More than one, since a connection can look healthy and still get no response.
const TRIES_AT_ANY_BROKER: usize = 3;
/// The topic to request metadata for when no topic is named. Any response will do.
const ANY_TOPIC: &str = "__consumer_offsets";

/// The client's most telling error since a broker last answered, and its time.
type LastError = Mutex<Option<(ClientError, Instant)>>;

/// The thread ends soon after this is dropped.
pub(super) struct Watch {
    setup: Arc<MemberSetup>,
    error: Arc<LastError>,
    hasten: SyncSender<()>,
}

impl Watch {
    pub fn start(
        setup: &Arc<MemberSetup>,
        client: &Arc<ConsumerClient>,
        fetcher: &Arc<fetch::Shared>,
        responder: Responder,
    ) -> Result<Self, ClientError> {
        let (now, error) = (Instant::now(), Arc::<LastError>::default());
        setup.change_health(|health| health.refusal = None);
        let (hasten, wakeups) = mpsc::sync_channel(1);
        let watcher = Watcher {
            setup: setup.clone(),
            client: Arc::downgrade(client),
            error: Arc::downgrade(&error),
            began: now,
            has_missed: false,
            left_out: BTreeSet::new(),
            doubted_since: now,
            fetcher: fetcher.clone(),
            responder,
        };
        spawn("karafka-watch", || watcher.run(wakeups))?;
        Ok(Self { setup: setup.clone(), error, hasten })
    }

    pub fn observe(&self, notice: &Notice) {
        match notice {
            Notice::Assign(_) => self.setup.change_health(|health| {
                health.rebalances += 1;
                (health.outage, health.breakdown, health.refusal) = (None, None, None);
            }),
            Notice::Committed(Code::OK, _) => self.setup.change_health(|it| it.refusal = None),
            Notice::Error(error) if is_refusal(error) => {
                let refusal = format!("cannot join the group: {}", error.with_fix());
                self.setup.change_health(|health| health.refusal = Some(refusal));
            }
            Notice::Error(error) => {
                self.remember(error);
                let _ = self.hasten.try_send(());
            }
            _ => {}
        }
    }

    /// Keeps the most specific error, so that a disconnect does not hide a failed login.
    fn remember(&self, error: &ClientError) {
        let rank = |code: Code| (!code.is_unreachable(), code != Code::ALL_BROKERS_DOWN);
        let mut last = lock(&self.error);
        let is_better = |(old, at): &(ClientError, Instant)| {
            rank(error.code) >= rank(old.code) || at.elapsed() > ERROR_LIFE
        };
        let is_answer = error.code.is_from_broker() || error.code.is_unknown_topic();
        if !is_answer && last.as_ref().is_none_or(is_better) {
            *last = Some((error.clone(), Instant::now()));
        }
    }
}

fn is_refusal(error: &ClientError) -> bool {
    error.code == Code::GROUP_AUTHORIZATION_FAILED || error.text.starts_with("JoinGroup failed")
}

struct Watcher {
    setup: Arc<MemberSetup>,
    client: Weak<ConsumerClient>,
    /// Dead once the `Watch` is dropped, which tells this thread to end.
    error: Weak<LastError>,
    began: Instant,
    /// The last Metadata request got no response.
    has_missed: bool,
    /// The topics that the subscription lacks, since the client may not describe them.
    left_out: BTreeSet<String>,
    /// The time of the last response, or of the last try with a new client.
    doubted_since: Instant,
    fetcher: Arc<fetch::Shared>,
    responder: Responder,
}

impl Watcher {
    fn run(mut self, wakeups: Receiver<()>) {
        while let Some(client) = self.client.upgrade() {
            let asked_at = Instant::now();
            let mut next = asked_at + if self.check(&client) { INTERVAL } else { RECHECK };
            drop(client);
            loop {
                match wakeups.recv_timeout(next.saturating_duration_since(Instant::now())) {
                    Ok(()) => next = asked_at + RECHECK,
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        }
    }

    fn is_wanted(&self) -> bool {
        self.error.strong_count() > 0
    }

    /// Returns whether all is well.
    fn check(&mut self, client: &ConsumerClient) -> bool {
        let (named, for_letters) = (self.setup.named_topics(), &self.setup.dead_letter_topics);
        let topics =
            BTreeSet::from_iter(named.map(|it| &**it).chain(for_letters.iter().map(|it| &**it)));
        let asked = topics.iter().copied().chain(topics.is_empty().then_some(ANY_TOPIC));
        // The embedded broker is never away, but has no controller to describe its topics.
        let answer = match self.setup.is_embedded {
            true => Ok(Vec::new()),
            false => client.topic_errors(asked, TIMEOUT, || self.is_wanted()),
        };
        let is_answered = answer.is_ok() || self.reaches_any_broker(client);
        let Some(last_error) = self.error.upgrade() else {
            return false;
        };
        // A broker's restart can lose one request, so it takes two in a row to be an outage.
        let had_missed = std::mem::replace(&mut self.has_missed, !is_answered);
        if !is_answered {
            let outage = self.outage(lock(&last_error).as_ref().map(|(error, _)| error));
            self.setup.change_health(|health| {
                if had_missed || health.outage.is_some() {
                    health.outage = Some(outage);
                }
            });
            drop(last_error);
            self.seek_second_opinion(client);
            return false;
        }
        self.doubted_since = Instant::now();
        *lock(&last_error) = None;
        drop(last_error);
        let Ok(errors) = answer else {
            self.setup.change_health(|health| health.outage = None);
            return false;
        };
        let faults: BTreeMap<_, _> =
            errors.into_iter().filter(|_| !topics.is_empty()).filter_map(fault).collect();
        let is_missing = |topic: &&String| faults.get(*topic) == Some(&TopicFault::Missing);
        for_letters.iter().filter(is_missing).for_each(|topic| self.setup.report_missing(topic));
        self.leave_out_denied_topics(client, &faults);
        let mut paused = self.fetcher.paused();
        // One partition of a missing or unauthorized topic would fail the whole ListOffsets.
        paused.retain(|partition| !faults.contains_key(partition.topic()));
        let is_well = self.setup.change_health(|health| {
            (health.outage, health.topics) = (None, faults);
            health.breakdown.take_if(|_| self.began.elapsed() >= PROVEN_AFTER);
            health.breakdown.is_none() && health.topics.is_empty()
        });
        if let Ok(ends) = self.ends(client, &paused) {
            self.setup.change_health(|health| health.ends = Arc::new(ends));
        }
        is_well
    }

    /// Under `group.protocol=consumer`, a broker assigns nothing to a member that may not describe
    /// one of its topics.
    fn leave_out_denied_topics(
        &mut self,
        client: &ConsumerClient,
        faults: &BTreeMap<String, TopicFault>,
    ) {
        let denied = faults.iter().filter(|(_, fault)| **fault == TopicFault::Denied);
        let denied = BTreeSet::from_iter(denied.map(|(topic, _)| topic.clone()));
        if is_classic(&self.setup.consumer) || denied == self.left_out {
            return;
        }
        let topics = self.setup.subscribed.iter().map(Subscribed::for_broker);
        let topics = Vec::from_iter(topics.filter(|topic| !denied.contains(topic)));
        // A subscription cannot be empty.
        if !topics.is_empty() && client.subscribe(topics).is_ok() {
            self.left_out = denied;
        }
    }

    /// Asks for a rebuild if only a new client connects: librdkafka can stay down after an outage.
    fn seek_second_opinion(&mut self, client: &ConsumerClient) {
        if self.doubted_since.elapsed() < SECOND_OPINION_AFTER || !self.is_wanted() {
            return;
        }
        let is_wanted = || self.is_wanted();
        let new_one_works = AdminClient::new(&self.setup.consumer)
            .is_ok_and(|new| new.is_answered(ANY_TOPIC, TIMEOUT, is_wanted));
        // If the brokers have only just come back, the old client needs time for its backoff.
        if new_one_works
            && client.topic_errors([ANY_TOPIC].into_iter(), LAST_CHANCE, is_wanted).is_err()
            && !(0..TRIES_AT_ANY_BROKER).any(|_| self.reaches_any_broker(client))
        {
            let cause = "the client reaches no broker, although a new one does";
            self.responder.send(GroupResponse::Broken(ConnectionError::other(cause)));
        }
        self.doubted_since = Instant::now();
    }

    /// DescribeTopics goes to the last known controller, which may be the only broker that is down.
    /// This Metadata request goes to any connected broker, and also refreshes the controller.
    fn reaches_any_broker(&self, client: &ConsumerClient) -> bool {
        let topic = self.setup.named_topics().next().map_or(ANY_TOPIC, |it| &**it);
        self.is_wanted() && (client.holds_listing() || client.topic_status(topic, TIMEOUT).is_ok())
    }

    fn outage(&self, error: Option<&ClientError>) -> String {
        let addresses = &self.setup.addresses;
        match error {
            Some(error) if !error.code.is_unreachable() => {
                format!("cannot connect to `{addresses}`: {}", error.with_fix())
            }
            Some(error) => format!("cannot reach a broker of `{addresses}`: {}", error.with_fix()),
            None => format!("no broker of `{addresses}` answers"),
        }
    }

    /// Sends ListOffsets for paused partitions, whose lag would otherwise freeze without fetches.
    fn ends(
        &self,
        client: &ConsumerClient,
        paused: &[PartitionId],
    ) -> Result<HashMap<PartitionId, i64>, ClientError> {
        if paused.is_empty() || !self.is_wanted() || client.is_leaving() {
            return Ok(HashMap::new());
        }
        let latest = |id| Entry::at(id, ConsumerClient::LATEST);
        let ends = client.offsets_at(&Vec::from_iter(paused.iter().map(latest)), TIMEOUT)?;
        let id = |end: &Entry| self.setup.partition(&end.topic, end.partition);
        Ok(ends
            .iter()
            .filter(|end| end.code == Code::OK)
            .map(|end| (id(end), end.offset))
            .collect())
    }
}

fn fault((topic, code): (String, Code)) -> Option<(String, TopicFault)> {
    match code {
        Code::TOPIC_AUTHORIZATION_FAILED => Some((topic, TopicFault::Denied)),
        _ if code.is_unknown_topic() => Some((topic, TopicFault::Missing)),
        _ => None,
    }
}
