//! A listener's second thread, for the questions to brokers that block.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Listener;
use super::slot::Slot;
use crate::client::{ClientError, Code, ConsumerClient, Entry};
use crate::consumer::Host;
use crate::event::Event;
use crate::machine::{Commit, Target, Ticket};
use crate::sync::lock;
use crate::worker::Partition;

const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(16);
const RETRY_WAIT: Duration = Duration::from_millis(200);
const TOPIC_ID_INTERVAL: Duration = Duration::from_secs(5);
const TOPIC_RECHECK: Duration = Duration::from_secs(1);
const CANNOT_LOAD: &str = "cannot read the group's offsets";

/// A question about one partition. The answer goes straight to its coordinator.
pub(super) struct Question<T> {
    partition: Weak<Partition>,
    entry: Entry,
    is_transactional: bool,
    detail: T,
}

impl<T> Question<T> {
    pub fn about(slot: &Slot, detail: T) -> Self {
        let (partition, is_transactional) =
            (Arc::downgrade(&slot.partition), slot.partition.is_transactional());
        Self { partition, entry: slot.entry(-1), is_transactional, detail }
    }

    fn is_open(&self) -> bool {
        self.partition.upgrade().is_some_and(|partition| !partition.is_released())
    }
}

/// The calls that want to hear a partition's commit. Its coordinator hears the first answer.
type Askers = Vec<oneshot::Sender<Option<Commit>>>;

/// Who wants to know the offset of a target.
pub(super) enum Asker {
    Coordinator(Ticket),
    Transaction(Option<oneshot::Sender<i64>>),
}

enum Errand {
    Commits(Vec<Question<Askers>>),
    Offsets(Vec<Question<(Asker, Target)>>),
    Topic { name: Arc<str>, was_missing: bool },
    TopicIds,
}

/// The thread ends after its current errand once this is dropped.
pub(super) struct Lookups {
    errands: Sender<Errand>,
    topics: Vec<Arc<str>>,
}

impl Lookups {
    pub fn start(listener: Arc<Listener>, client: Arc<ConsumerClient>) -> std::io::Result<Self> {
        let (errands, inbox) = mpsc::channel();
        let topics = listener.named_topics().cloned().collect();
        let runner = Runner { listener, client, inbox, agenda: VecDeque::new() };
        std::thread::Builder::new().name("karafka-lookup".into()).spawn(|| runner.run())?;
        let lookups = Self { errands, topics };
        lookups.check_topics();
        lookups.check_topic_ids();
        Ok(lookups)
    }

    /// Fetches the group's commits, in one request.
    pub fn load(&self, questions: Vec<Question<Askers>>) {
        if !questions.is_empty() {
            self.send(Errand::Commits(questions));
        }
    }

    pub fn locate(&self, questions: Vec<Question<(Asker, Target)>>) {
        if !questions.is_empty() {
            self.send(Errand::Offsets(questions));
        }
    }

    /// Reports each topic that is missing, and watches it until it exists.
    pub fn check_topics(&self) {
        for name in &self.topics {
            self.send(Errand::Topic { name: name.clone(), was_missing: false });
        }
    }

    /// Checks them now, and then at intervals.
    pub fn check_topic_ids(&self) {
        self.send(Errand::TopicIds);
    }

    fn send(&self, errand: Errand) {
        // A panic here rebuilds the client, and with it the thread.
        assert!(self.errands.send(errand).is_ok(), "the lookup thread has ended");
    }
}

struct Planned {
    errand: Errand,
    at: Instant,
    /// Short at first, so that other errands do not wait for it; longer after each failure.
    timeout: Duration,
}

struct Runner {
    listener: Arc<Listener>,
    client: Arc<ConsumerClient>,
    inbox: Receiver<Errand>,
    agenda: VecDeque<Planned>,
}

impl Runner {
    fn run(mut self) {
        loop {
            let now = Instant::now();
            let next = self.agenda.iter().map(|planned| planned.at).min();
            let wait =
                next.map_or(Duration::from_secs(3600), |at| at.saturating_duration_since(now));
            match self.inbox.recv_timeout(wait) {
                Ok(errand) => self.accept(errand, now),
                Err(RecvTimeoutError::Timeout) => self.run_one(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn accept(&mut self, errand: Errand, at: Instant) {
        if matches!(errand, Errand::TopicIds) {
            self.agenda.retain(|planned| !matches!(planned.errand, Errand::TopicIds));
        }
        let planned = Planned { errand, at, timeout: FIRST_TIMEOUT };
        let Errand::Topic { name, .. } = &planned.errand else {
            // Partitions wait for these, and nothing waits for a topic's check.
            return self.agenda.push_front(planned);
        };
        let is_same = |p: &Planned| matches!(&p.errand, Errand::Topic { name: n, .. } if n == name);
        if !self.agenda.iter().any(is_same) {
            self.agenda.push_back(planned);
        }
    }

    fn run_one(&mut self) {
        let now = Instant::now();
        let due = self.agenda.iter().position(|planned| planned.at <= now);
        let Some(Planned { errand, timeout, .. }) = due.and_then(|i| self.agenda.remove(i)) else {
            return;
        };
        let (again, wait) = match errand {
            Errand::TopicIds => {
                self.listener.check_topic_ids(&self.client, FIRST_TIMEOUT);
                (vec![Errand::TopicIds], TOPIC_ID_INTERVAL)
            }
            Errand::Commits(questions) => {
                // A deletion usually brings a new assignment, which must not start in the new topic
                // as if it were the old one.
                if questions.iter().any(|question| question.detail.is_empty()) {
                    self.listener.check_topic_ids(&self.client, FIRST_TIMEOUT);
                }
                (halves(self.load(questions, timeout), Errand::Commits), RETRY_WAIT)
            }
            Errand::Offsets(questions) => {
                (halves(self.locate(questions, timeout), Errand::Offsets), RETRY_WAIT)
            }
            Errand::Topic { name, was_missing } => {
                (Vec::from_iter(self.check_topic(name, was_missing, timeout)), TOPIC_RECHECK)
            }
        };
        let (at, timeout) = (Instant::now() + wait, (timeout * 2).min(LONGEST_TIMEOUT));
        self.agenda.extend(again.into_iter().map(|errand| Planned { errand, at, timeout }));
    }

    /// Gives the questions that are still open.
    fn load(
        &self,
        mut questions: Vec<Question<Askers>>,
        timeout: Duration,
    ) -> Vec<Question<Askers>> {
        questions.retain(Question::is_open);
        let plain = questions.iter().filter(|question| !question.is_transactional);
        let mut commits = self.ask(CANNOT_LOAD, plain.map(|it| it.entry.clone()), |entries| {
            self.client.committed(entries, timeout)
        });
        // An open transaction's offsets block the whole request that asks for them.
        for question in questions.iter().filter(|question| question.is_transactional) {
            let answer = self.ask(CANNOT_LOAD, [question.entry.clone()].into_iter(), |entry| {
                match self.client.committed(entry, timeout / 4) {
                    Err(error) if error.code.is_waiting_for_transaction() => Ok(Vec::new()),
                    answer => answer,
                }
            });
            if answer.is_empty() {
                question.partition.upgrade().inspect(|partition| partition.fence_former_owner());
                break;
            }
            commits.extend(answer);
        }
        questions.retain_mut(|question| {
            let Some(stored) = commits.remove(&question.entry.key()) else {
                return true;
            };
            let Some(partition) = question.partition.upgrade() else { return false };
            let recreated = lock(&self.listener.recreated);
            let is_suspect = recreated.is_suspect(partition.id());
            let commit = Some(Commit { offset: stored.offset, metadata: stored.metadata })
                .filter(|commit| commit.offset >= 0 && !is_suspect)
                .or(recreated.start_of(&stored.topic));
            drop(recreated);
            partition.load(commit.clone());
            if is_suspect {
                partition.update(|coordinator, _| coordinator.forget_stored());
            }
            question.detail.drain(..).for_each(|asker| _ = asker.send(commit.clone()));
            false
        });
        questions
    }

    /// Gives the questions that are still open.
    fn locate(
        &self,
        mut questions: Vec<Question<(Asker, Target)>>,
        timeout: Duration,
    ) -> Vec<Question<(Asker, Target)>> {
        questions.retain(Question::is_open);
        let offsets_at = |time_of: fn(Target) -> Option<i64>| {
            let times = questions.iter().filter_map(|question| {
                Some(Entry { offset: time_of(question.detail.1)?, ..question.entry.clone() })
            });
            self.ask("cannot look up an offset", times, |times| {
                self.client.offsets_at(times, timeout)
            })
        };
        // The end comes first, so that a message written between the two requests is not skipped.
        let ends = offsets_at(|_| Some(ConsumerClient::LATEST));
        let by_time =
            offsets_at(|target| if let Target::Time(time) = target { Some(time) } else { None });
        questions.retain_mut(|question| {
            let (key, target) = (question.entry.key(), question.detail.1);
            let Some(end) = ends.get(&key).map(|end| end.offset).filter(|&end| end >= 0) else {
                return true;
            };
            let offset = match (target, by_time.get(&key)) {
                (Target::Offset(offset), _) => offset.min(end),
                (Target::Time(_), None) => return true,
                (Target::Time(_), Some(found)) if found.offset >= 0 => found.offset,
                (Target::Time(_) | Target::End, _) => end,
            };
            match (&mut question.detail.0, question.partition.upgrade()) {
                (Asker::Coordinator(ticket), Some(partition)) => {
                    partition.update(|coordinator, now| coordinator.located(*ticket, offset, now));
                }
                (Asker::Transaction(asker), _) => _ = asker.take().map(|it| it.send(offset)),
                (_, None) => {}
            }
            false
        });
        questions
    }

    /// Gives the answers that came, and reports why others did not.
    fn ask(
        &self,
        subject: &str,
        entries: impl Iterator<Item = Entry>,
        request: impl FnOnce(&[Entry]) -> Result<Vec<Entry>, ClientError>,
    ) -> HashMap<(Arc<str>, i32), Entry> {
        let entries: Vec<_> = entries.collect();
        let report = |error: &ClientError| self.listener.report_problem(subject, error);
        let answers = if entries.is_empty() { Ok(entries) } else { request(&entries) };
        let answers = answers.inspect_err(report).unwrap_or_default().into_iter();
        let good = answers.filter(|answer| answer.code.result().inspect_err(report).is_ok());
        good.map(|answer| (answer.key(), answer)).collect()
    }

    /// Gives the errand back until the topic is there.
    fn check_topic(&self, name: Arc<str>, was_missing: bool, timeout: Duration) -> Option<Errand> {
        match self.client.topic_status(&name, timeout) {
            Ok(Code::OK) if !was_missing || self.client.refresh_subscription(timeout).is_ok() => {
                None
            }
            // The client's own error says that the brokers are away.
            Ok(Code::OK) | Err(_) => Some(Errand::Topic { name, was_missing }),
            Ok(code) => {
                if !code.is_unknown_topic() {
                    self.listener.report_problem(&format!("cannot use `{name}`"), &code.into());
                } else if self.listener.is_news(code, &name) {
                    let (listener, topic) = (self.listener.id.clone(), name.to_string());
                    self.listener.report(Event::TopicMissing { listener, topic });
                }
                Some(Errand::Topic { name, was_missing: true })
            }
        }
    }
}

/// One partition without a leader fails a whole request, so the others are split from it.
fn halves<T>(mut questions: Vec<T>, errand: fn(Vec<T>) -> Errand) -> Vec<Errand> {
    let upper = questions.split_off(questions.len() / 2);
    [questions, upper].into_iter().filter(|half| !half.is_empty()).map(errand).collect()
}
