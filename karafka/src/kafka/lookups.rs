//! Runs OffsetFetch, ListOffsets and Metadata requests off the listener's thread, since librdkafka
//! blocks on them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::responder::{Responder, spawn};
use super::setup::MemberSetup;
use super::topic_ids::TopicIds;
use super::{commits, latest};
use crate::chunk::Parts;
use crate::client::{ClientError, Code, ConsumerClient, Entry};
use crate::event::PartitionId;
use crate::fetch::{self, PartitionReader, TopicState};
use crate::machine::listener::protocol::{CommittedFor, GroupResponse, Query};
use crate::machine::{Commit, Target};
use crate::sync::lock;

const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(16);
const RETRY_WAIT: Duration = Duration::from_millis(200);
const TOPIC_ID_INTERVAL: Duration = Duration::from_secs(5);
const TOPIC_RECHECK: Duration = Duration::from_secs(1);
const CANNOT_LOAD: &str = "cannot read the group's offsets";

enum Lookup {
    Commits(Vec<Query<CommittedFor>>),
    Offsets(Vec<Query<Target>>),
    Topic { name: Arc<str>, was_missing: bool },
    TopicIds,
}

/// The thread ends after its current lookup once this is dropped.
pub(super) struct Lookups {
    requests: Sender<Lookup>,
    topics: Vec<Arc<str>>,
}

impl Lookups {
    pub fn start(
        setup: &Arc<MemberSetup>,
        client: &Arc<ConsumerClient>,
        topic_ids: &Arc<Mutex<TopicIds>>,
        fetcher: &Arc<fetch::Shared>,
        responder: Responder,
    ) -> Result<Self, ClientError> {
        let (requests, receiver) = mpsc::channel();
        let topics = setup.named_topics().cloned().collect();
        let (setup, client, topic_ids) = (setup.clone(), client.clone(), topic_ids.clone());
        let (fetcher, pending, recreated) = (fetcher.clone(), VecDeque::new(), HashSet::new());
        let runner =
            Runner { setup, client, topic_ids, fetcher, responder, receiver, pending, recreated };
        spawn("karafka-lookup", || runner.run())?;
        let lookups = Self { requests, topics };
        lookups.check_topics();
        lookups.check_topic_ids();
        Ok(lookups)
    }

    pub fn fetch_committed(&self, queries: Vec<Query<CommittedFor>>) {
        self.send(Lookup::Commits(queries));
    }

    pub fn list_offsets(&self, queries: Vec<Query<Target>>) {
        self.send(Lookup::Offsets(queries));
    }

    /// Reports each topic that is missing, and watches it until it exists.
    pub fn check_topics(&self) {
        for name in &self.topics {
            self.send(Lookup::Topic { name: name.clone(), was_missing: false });
        }
    }

    /// Checks the topic ids now, and then at intervals.
    pub fn check_topic_ids(&self) {
        self.send(Lookup::TopicIds);
    }

    fn send(&self, lookup: Lookup) {
        // A panic here rebuilds the client, and with it the thread.
        assert!(self.requests.send(lookup).is_ok(), "the lookup thread has ended");
    }
}

struct Planned {
    lookup: Lookup,
    at: Instant,
    /// Short at first, so that other lookups do not wait for it; longer after each failure.
    timeout: Duration,
}

struct Runner {
    setup: Arc<MemberSetup>,
    client: Arc<ConsumerClient>,
    topic_ids: Arc<Mutex<TopicIds>>,
    fetcher: Arc<fetch::Shared>,
    responder: Responder,
    receiver: Receiver<Lookup>,
    pending: VecDeque<Planned>,
    /// The topics that the listener has been told to start over. It then replaces this connection.
    recreated: HashSet<Arc<str>>,
}

impl Runner {
    fn run(mut self) {
        loop {
            let now = Instant::now();
            let next = self.pending.iter().map(|planned| planned.at).min();
            let wait =
                next.map_or(Duration::from_secs(3600), |at| at.saturating_duration_since(now));
            match self.receiver.recv_timeout(wait) {
                Ok(lookup) => self.accept(lookup, now),
                Err(RecvTimeoutError::Timeout) => self.run_one(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn accept(&mut self, lookup: Lookup, at: Instant) {
        if matches!(lookup, Lookup::TopicIds) {
            self.pending.retain(|planned| !matches!(planned.lookup, Lookup::TopicIds));
        }
        let planned = Planned { lookup, at, timeout: FIRST_TIMEOUT };
        let Lookup::Topic { name, .. } = &planned.lookup else {
            // First in line: partitions wait for offsets, but nothing waits for a topic check.
            return self.pending.push_front(planned);
        };
        let is_same = |p: &Planned| matches!(&p.lookup, Lookup::Topic { name: n, .. } if n == name);
        if !self.pending.iter().any(is_same) {
            self.pending.push_back(planned);
        }
    }

    fn run_one(&mut self) {
        let now = Instant::now();
        let due = self.pending.iter().position(|planned| planned.at <= now);
        let Some(Planned { lookup, timeout, .. }) = due.and_then(|i| self.pending.remove(i)) else {
            return;
        };
        let (again, wait) = match lookup {
            Lookup::TopicIds => {
                self.check_topic_ids(FIRST_TIMEOUT);
                (vec![Lookup::TopicIds], TOPIC_ID_INTERVAL)
            }
            Lookup::Commits(mut queries) => {
                queries.retain(Query::is_wanted);
                // A new assignment must know its topic: a deletion usually brings one, and a
                // recreation that is noticed later would undo what others have committed since.
                let is_new = queries.iter().any(|query| query.detail.is_new);
                match !is_new || self.check_topic_ids(timeout) {
                    true => (halves(self.load(queries, timeout), Lookup::Commits), RETRY_WAIT),
                    false => (vec![Lookup::Commits(queries)], RETRY_WAIT),
                }
            }
            Lookup::Offsets(queries) => {
                (halves(self.locate(queries, timeout), Lookup::Offsets), RETRY_WAIT)
            }
            Lookup::Topic { name, was_missing } => {
                (Vec::from_iter(self.check_topic(name, was_missing, timeout)), TOPIC_RECHECK)
            }
        };
        let (at, timeout) = (Instant::now() + wait, (timeout * 2).min(LONGEST_TIMEOUT));
        self.pending.extend(again.into_iter().map(|lookup| Planned { lookup, at, timeout }));
    }

    /// Returns whether a broker has answered. The fetcher reports what is wrong if none has.
    fn check_topic_ids(&mut self, timeout: Duration) -> bool {
        if self.setup.latest_route.is_some() && lock(&self.topic_ids).sizes_at_start.is_none() {
            let sizes = self.client.topic_sizes(FIRST_TIMEOUT).ok();
            lock(&self.topic_ids).sizes_at_start = sizes;
        }
        let topics = lock(&self.topic_ids).topics(&self.setup);
        self.fetcher.watch_topics(topics.clone());
        let began_at = Instant::now();
        let is_answered = self.fetcher.check_topics(began_at, timeout);
        let state = |topic: Arc<str>| Some((topic.clone(), self.fetcher.topic_state(&topic)?));
        let states = topics.into_iter().filter_map(state).collect();
        if is_answered {
            self.setup.sent_commits.topics_checked(began_at, &states);
        }
        let mut recreated = lock(&self.topic_ids).update(states, began_at);
        recreated.retain(|topic| self.recreated.insert(topic.clone()));
        self.responder.send(GroupResponse::TopicsChecked { began_at, recreated });
        is_answered
    }

    /// Sends OffsetFetch, and returns the queries that must be retried.
    fn load(
        &self,
        mut queries: Vec<Query<CommittedFor>>,
        timeout: Duration,
    ) -> Vec<Query<CommittedFor>> {
        let entry = |query: &Query<_>| Entry::at(&query.partition, -1);
        let plain = queries.iter().filter(|query| !query.detail.is_transactional).map(entry);
        let mut commits = self.ask(CANNOT_LOAD, plain, |all| self.client.committed(all, timeout));
        // An open transaction's offsets block the whole request that asks for them.
        for query in queries.iter().filter(|query| query.detail.is_transactional) {
            let answer = self.ask(CANNOT_LOAD, [entry(query)].into_iter(), |entry| {
                match self.client.committed(entry, timeout / 4) {
                    Err(error) if error.code.is_waiting_for_transaction() => Ok(Vec::new()),
                    answer => answer,
                }
            });
            if answer.is_empty() {
                self.responder.send(GroupResponse::CommitIsPending(query.id));
                break;
            }
            commits.extend(answer);
        }
        self.begin_latest_routes(&mut commits, timeout);
        queries.retain(|query| {
            let Some(stored) = commits.get(&entry(query).key()).cloned() else { return true };
            let end = commits::finished_end(&stored);
            let state = self.fetcher.topic_state(&stored.topic);
            // It is not yet known which topic the commit must be meant for.
            if state == Some(TopicState::Disputed) {
                return true;
            }
            if let Some(TopicState::Same(id) | TopicState::Recreated(id)) = state
                && self.setup.sent_commits.is_stale(&query.partition, stored.offset..end, id)
            {
                self.responder.send(GroupResponse::CommitIsStale(query.id));
                return false;
            }
            // This connection can commit no progress in a new topic, so the next one starts there.
            if query.detail.is_new && self.recreated.contains(&stored.topic) {
                return false;
            }
            if let Some(epoch) =
                stored.leader_epoch.filter(|_| query.detail.is_new && stored.offset >= 0)
            {
                self.fetcher.resume(&query.partition, end, epoch);
            }
            let Entry { offset, metadata, .. } = stored;
            let commit = (offset >= 0).then_some(Commit { offset, metadata });
            self.responder.send(GroupResponse::Committed(query.id, commit));
            false
        });
        queries
    }

    /// Fills in the start offset of each partition without a commit on a `latest` route. Removes
    /// those whose start is not known yet, so that they are retried.
    fn begin_latest_routes(
        &self,
        commits: &mut HashMap<(Arc<str>, i32), Entry>,
        timeout: Duration,
    ) {
        let Some(route_of) = &self.setup.latest_route else { return };
        let mut routes = HashMap::new();
        commits.retain(|key, commit| {
            let Some(route) = route_of(&commit.topic).filter(|_| commit.offset < 0) else {
                return true;
            };
            let starts = routes.entry(route.clone()).or_insert_with(|| {
                let sizes = lock(&self.topic_ids).sizes_at_start.clone()?;
                let is_of_route = |topic: &str| route_of(topic).as_ref() == Some(&route);
                let check = |start: &Entry| {
                    let partition = self.setup.partition(&start.topic, start.partition);
                    let sent = &self.setup.sent_commits;
                    commits::check_topic(&self.fetcher, sent, &partition, start, Instant::now())
                };
                let starts = latest::begin(&self.client, is_of_route, &sizes, check, timeout);
                // A rebalance refuses commits for a moment.
                if let Some(error) =
                    starts.as_ref().err().filter(|it| !it.code.is_routine_for_commits())
                {
                    self.setup.report_problem("cannot commit where `latest` starts", error);
                }
                Some(HashMap::<_, _>::from_iter(starts.ok()?.into_iter().map(|it| (it.key(), it))))
            });
            let Some(start) = starts.as_ref().and_then(|starts| starts.get(key)) else {
                return false;
            };
            *commit = Entry { offset: start.offset.max(0), ..start.clone() };
            true
        });
    }

    /// Sends ListOffsets, and returns the queries that must be retried.
    fn locate(&self, mut queries: Vec<Query<Target>>, timeout: Duration) -> Vec<Query<Target>> {
        queries.retain(Query::is_wanted);
        let offsets_at = |time_of: fn(Target) -> Option<i64>| {
            let times =
                queries.iter().filter_map(|it| Some(Entry::at(&it.partition, time_of(it.detail)?)));
            self.ask("cannot look up an offset", times, |times| {
                self.client.offsets_at(times, timeout)
            })
        };
        // The latest offset first, so that a message written between the requests is not skipped.
        let ends = offsets_at(|_| Some(ConsumerClient::LATEST));
        let by_time =
            offsets_at(|target| if let Target::Time(time) = target { Some(time) } else { None });
        queries.retain(|query| {
            let key = Entry::at(&query.partition, -1).key();
            let Some(end) = ends.get(&key).map(|end| end.offset).filter(|&end| end >= 0) else {
                return true;
            };
            let offset = match (query.detail, by_time.get(&key)) {
                (Target::Offset(offset), _) => offset.min(end),
                (Target::Time(time), _) if self.setup.is_embedded => {
                    let Ok(offset) = self.search(&query.partition, time, end) else { return true };
                    offset
                }
                (Target::Time(_), None) => return true,
                (Target::Time(_), Some(found)) if found.offset >= 0 => found.offset,
                (Target::Time(_) | Target::End, _) => end,
            };
            self.responder.send(GroupResponse::Offset(query.id, offset));
            false
        });
        queries
    }

    /// Scans a partition for its first message at or after `time`. The embedded broker cannot look
    /// up offsets by timestamp, and its logs are short.
    fn search(&self, partition: &PartitionId, time: i64, end: i64) -> Result<i64, ClientError> {
        let mut found = end;
        let mut visit = |message: Parts<'_>| {
            if message.timestamp >= time {
                found = found.min(message.offset);
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let runtime = runtime.map_err(|error| ClientError::new(Code::FAILED, error.to_string()));
        let reader =
            PartitionReader::new(&self.setup.consumer, partition.topic(), partition.partition(), 0);
        let read = reader.and_then(|mut reader| runtime?.block_on(reader.read_to(end, &mut visit)));
        read.inspect_err(|error| self.setup.report_problem("cannot look up an offset", error))?;
        Ok(found)
    }

    /// Returns the entries that succeeded, and reports the errors of the others.
    fn ask(
        &self,
        subject: &str,
        entries: impl Iterator<Item = Entry>,
        request: impl FnOnce(&[Entry]) -> Result<Vec<Entry>, ClientError>,
    ) -> HashMap<(Arc<str>, i32), Entry> {
        let entries: Vec<_> = entries.collect();
        let report = |error: &ClientError| self.setup.report_problem(subject, error);
        let answers = if entries.is_empty() { Ok(entries) } else { request(&entries) };
        let answers = answers.inspect_err(report).unwrap_or_default().into_iter();
        let good = answers.filter(|answer| answer.code.result().inspect_err(report).is_ok());
        good.map(|answer| (answer.key(), answer)).collect()
    }

    /// Returns the lookup to repeat, for as long as the topic is not available.
    fn check_topic(&self, name: Arc<str>, was_missing: bool, timeout: Duration) -> Option<Lookup> {
        match self.client.topic_status(&name, timeout) {
            // The listing makes the group notice the topic now.
            Ok(Code::OK) if !was_missing || self.client.topic_sizes(timeout).is_ok() => None,
            // Not reported here: the client's own error event covers unreachable brokers.
            Ok(Code::OK) | Err(_) => Some(Lookup::Topic { name, was_missing }),
            Ok(code) => {
                if !code.is_unknown_topic() {
                    self.setup.report_problem(&format!("cannot use `{name}`"), &code.into());
                } else {
                    self.setup.report_missing(&name);
                }
                Some(Lookup::Topic { name, was_missing: true })
            }
        }
    }
}

/// One partition without a leader fails a whole request, so the others are split from it.
fn halves<T>(mut queries: Vec<T>, lookup: fn(Vec<T>) -> Lookup) -> Vec<Lookup> {
    let upper = queries.split_off(queries.len() / 2);
    [queries, upper].into_iter().filter(|half| !half.is_empty()).map(lookup).collect()
}
