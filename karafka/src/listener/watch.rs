//! A listener's third thread, which finds out whether its connection works.
//!
//! librdkafka tells when a connection breaks, also if that does no harm, and never when it is back.
//! So its errors only give the cause, and a question to the brokers decides.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::Listener;
use super::vitals::{TopicFault, Vitals};
use crate::client::{AdminClient, ClientError, Code, ConsumerClient, Entry, Notice};
use crate::event::PartitionId;
use crate::sync::lock;

const INTERVAL: Duration = Duration::from_secs(5);
/// The interval while something is wrong, and the shortest one.
const RECHECK: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);
/// A client that has lasted this long has got over what broke the one before.
const PROVEN_AFTER: Duration = Duration::from_secs(3);
/// librdkafka repeats an error that lasts about twice as often.
const ERROR_LIFE: Duration = Duration::from_secs(60);
/// How long a client may get no answer before a new one is tried beside it.
const SECOND_OPINION_AFTER: Duration = Duration::from_secs(30);
/// Longer than librdkafka's default `reconnect.backoff.max.ms`.
const LAST_CHANCE: Duration = Duration::from_secs(15);
/// A connection can look sound and lead nowhere.
const TRIES_AT_ANY_BROKER: usize = 3;
/// What to ask about where all routes are patterns. Any answer will do.
const ANY_TOPIC: &str = "__consumer_offsets";

/// The client's most telling error since a broker last answered, and its time.
type LastError = Mutex<Option<(ClientError, Instant)>>;

/// The thread ends soon after this is dropped.
pub(super) struct Watch {
    listener: Arc<Listener>,
    error: Arc<LastError>,
    hasten: SyncSender<()>,
    is_stranded: Arc<AtomicBool>,
}

impl Watch {
    pub fn start(listener: Arc<Listener>, client: &Arc<ConsumerClient>) -> std::io::Result<Self> {
        let (now, error) = (Instant::now(), Arc::<LastError>::default());
        listener.change_vitals(|vitals| (vitals.turned_at, vitals.refusal) = (Some(now), None));
        let (hasten, wakeups) = mpsc::sync_channel(1);
        // A question waits behind the fetch on its connection.
        let fetch_wait =
            listener.properties.get("fetch.wait.max.ms").and_then(|ms| ms.parse().ok());
        let is_stranded = Arc::<AtomicBool>::default();
        let watcher = Watcher {
            listener: listener.clone(),
            client: Arc::downgrade(client),
            error: Arc::downgrade(&error),
            timeout: TIMEOUT + Duration::from_millis(fetch_wait.unwrap_or(0)),
            began: now,
            has_missed: false,
            doubted_since: now,
            is_stranded: is_stranded.clone(),
        };
        std::thread::Builder::new().name("karafka-watch".into()).spawn(|| watcher.run(wakeups))?;
        Ok(Self { listener, error, hasten, is_stranded })
    }

    /// After all brokers were down, librdkafka can stay without a connection for good.
    pub fn take_stranding(&self) -> Option<ClientError> {
        let text = "the client reaches no broker, although a new one does";
        self.is_stranded.swap(false, Relaxed).then(|| ClientError::new(Code::FAILED, text))
    }

    pub fn hear(&self, notice: &Notice) {
        match notice {
            Notice::Assign(_) => self.listener.change_vitals(|vitals| {
                vitals.rebalances += 1;
                (vitals.outage, vitals.breakdown, vitals.refusal) = (None, None, None);
            }),
            Notice::Committed(Code::OK, _) => self.listener.change_vitals(|it| it.refusal = None),
            Notice::Error(error) if is_refusal(error) => {
                let refusal = format!("cannot join the group: {}", error.with_fix());
                self.listener.change_vitals(|vitals| vitals.refusal = Some(refusal));
            }
            Notice::Error(error) => {
                self.remember(error);
                let _ = self.hasten.try_send(());
            }
            _ => {}
        }
    }

    /// A failed login also breaks its connection, which must not hide it.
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

impl Listener {
    pub(super) fn change_vitals<R>(&self, change: impl FnOnce(&mut Vitals) -> R) -> R {
        self.control.with_post(&self.id, |post| change(&mut post.vitals))
    }
}

struct Watcher {
    listener: Arc<Listener>,
    client: Weak<ConsumerClient>,
    /// Gone with the session.
    error: Weak<LastError>,
    timeout: Duration,
    began: Instant,
    /// The last question got no answer.
    has_missed: bool,
    /// The last answer, or the last try with a new client.
    doubted_since: Instant,
    is_stranded: Arc<AtomicBool>,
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
        let topics = Vec::from_iter(self.listener.named_topics().cloned());
        let asked =
            topics.iter().map(|topic| &**topic).chain(topics.is_empty().then_some(ANY_TOPIC));
        let answer = client.topic_errors(asked, self.timeout, || self.is_wanted());
        let Some(last_error) = self.error.upgrade() else {
            return false;
        };
        // One question is lost whenever its broker restarts.
        let had_missed = std::mem::replace(&mut self.has_missed, answer.is_err());
        let Ok(errors) = answer else {
            let outage = self.outage(lock(&last_error).as_ref().map(|(error, _)| error));
            self.listener.change_vitals(|vitals| {
                if had_missed || vitals.outage.is_some() {
                    vitals.outage = Some(outage);
                }
            });
            drop(last_error);
            self.seek_second_opinion(client);
            return false;
        };
        self.doubted_since = Instant::now();
        *lock(&last_error) = None;
        drop(last_error);
        let faults: BTreeMap<_, _> =
            errors.into_iter().filter(|_| !topics.is_empty()).filter_map(fault).collect();
        let (is_well, partitions) = self.listener.change_vitals(|vitals| {
            (vitals.outage, vitals.topics) = (None, faults);
            vitals.breakdown.take_if(|_| self.began.elapsed() >= PROVEN_AFTER);
            (vitals.breakdown.is_none() && vitals.topics.is_empty(), vitals.partitions.clone())
        });
        let paused = partitions.iter().filter(|it| !it.is_fetching && it.figures.offset.is_some());
        if let Ok(ends) = self.ends(client, paused.map(|it| &it.id).collect()) {
            self.listener.change_vitals(|vitals| vitals.ends = Arc::new(ends));
        }
        is_well
    }

    fn seek_second_opinion(&mut self, client: &ConsumerClient) {
        if self.doubted_since.elapsed() < SECOND_OPINION_AFTER || !self.is_wanted() {
            return;
        }
        let is_wanted = || self.is_wanted();
        let new_one_works = AdminClient::new(&self.listener.properties)
            .is_ok_and(|new| new.is_answered(ANY_TOPIC, self.timeout, is_wanted));
        // If the brokers have only just come back, the old client needs time for its backoff.
        if new_one_works
            && client.topic_errors([ANY_TOPIC].into_iter(), LAST_CHANCE, is_wanted).is_err()
            && !self.reaches_any_broker(client)
        {
            self.is_stranded.store(true, Relaxed);
            self.listener.inbox.wake();
        }
        self.doubted_since = Instant::now();
    }

    /// The usual question goes to the broker that was last named as the controller, which may be the
    /// only one out of reach. This one goes to any that is connected, whose answer names one anew.
    fn reaches_any_broker(&self, client: &ConsumerClient) -> bool {
        let ask = || match self.listener.named_topics().next() {
            Some(topic) => client.topic_status(topic, self.timeout).is_ok(),
            None => client.refresh_subscription(self.timeout).is_ok(),
        };
        (0..TRIES_AT_ANY_BROKER).any(|_| self.is_wanted() && ask())
    }

    fn outage(&self, error: Option<&ClientError>) -> String {
        let addresses = &self.listener.addresses;
        match error {
            Some(error) if !error.code.is_unreachable() => {
                format!("cannot connect to `{addresses}`: {}", error.with_fix())
            }
            Some(error) => format!("cannot reach a broker of `{addresses}`: {}", error.with_fix()),
            None => format!("no broker of `{addresses}` answers"),
        }
    }

    /// Only fetches tell librdkafka of a log's end, so the lag of a paused partition would stand.
    fn ends(
        &self,
        client: &ConsumerClient,
        paused: Vec<&PartitionId>,
    ) -> Result<HashMap<PartitionId, i64>, ClientError> {
        if paused.is_empty() || !self.is_wanted() || self.listener.is_stopping() {
            return Ok(HashMap::new());
        }
        let latest = |id: &&PartitionId| {
            Entry::new(id.topic().into(), id.partition(), ConsumerClient::LATEST)
        };
        let ends = client.offsets_at(&Vec::from_iter(paused.iter().map(latest)), self.timeout)?;
        let id = |end: &Entry| {
            PartitionId::new(self.listener.id.group.clone(), end.topic.clone(), end.partition)
        };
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
