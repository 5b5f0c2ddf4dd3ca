//! What the tests of scheduled messages play on.

use std::time::{SystemTime, UNIX_EPOCH};

use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::{App, Config, Event, Producer, Routes, SchedulerProblemKind, SchedulerState};
use karafka_tests::{Broker, Follower, RawRecord, Topic, eventually, throughout};
use serde_json::Value;

use super::{A_WHILE, Member, Scene, millis, quick_config};

pub const HOUR: i64 = 3600 * 1000;

/// Milliseconds since 1970.
pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

pub fn time(since_1970: i64) -> SystemTime {
    UNIX_EPOCH + millis(since_1970 as u64)
}

/// An envelope, written from the manual's table alone. A partition of -1 lets the key choose.
pub fn envelope(due: i64, topic: &str, record: &RawRecord) -> Vec<u8> {
    let mut bytes = b"KSCH\x01".to_vec();
    bytes.extend(due.to_be_bytes());
    bytes.extend(record.partition.to_be_bytes());
    bytes.extend(record.timestamp.unwrap_or(-1).to_be_bytes());
    let headers = record.headers.iter().flat_map(|(name, value)| [Some(&**name), value.as_deref()]);
    let fields = [Some(topic.as_bytes()), record.key.as_deref(), record.payload.as_deref()];
    for field in fields.into_iter().chain(headers) {
        bytes.extend(field.map_or(-1, |field| field.len() as i32).to_be_bytes());
        bytes.extend(field.unwrap_or_default());
    }
    bytes
}

/// For partition 0 of an inbox: the schedule of a record whose key is the id and whose payload is
/// the due time.
pub fn schedule_to(topic: &str, id: &str, due: i64) -> RawRecord {
    let record = RawRecord::new(0, due.to_string()).with_key(id);
    RawRecord::new(0, envelope(due, topic, &record)).with_key(id)
}

pub fn cancellation(id: &str) -> RawRecord {
    RawRecord::default().with_key(id)
}

pub fn id_of(record: &RawRecord) -> String {
    String::from_utf8(record.key.clone().unwrap()).unwrap()
}

/// The scene's topic is the inbox.
pub struct Scheduling {
    pub scene: Scene,
    pub target: Topic,
    pub sent: Follower,
}

impl Scheduling {
    pub fn new(partitions: i32) -> Self {
        let (scene, target) = (Scene::new(partitions), Broker::shared().topic(3));
        Self { sent: Follower::new(&scene.address, &target), scene, target }
    }

    pub fn start(&self) -> Member {
        self.start_with(self.scene.group.id(), |config| config)
    }

    pub fn start_with(&self, group: &str, change: impl FnOnce(Config) -> Config) -> Member {
        let retry = RouteOptions::new().retry_backoff(millis(50)).retry_max_backoff(millis(500));
        let route = Route::scheduled_messages(self.inbox()).options(retry);
        let routes = Routes::new().consumer_group(ConsumerGroup::new(group).route(route));
        Member::start(App::new(routes).config(change(quick_config(&self.scene.address))))
    }

    pub fn inbox(&self) -> &str {
        self.scene.topic.name()
    }

    pub fn producer(&self) -> Producer {
        Producer::new(&quick_config(&self.scene.address)).unwrap()
    }

    pub fn schedule(&self, id: &str, due: i64) -> RawRecord {
        schedule_to(self.target.name(), id, due)
    }

    pub fn write(&self, records: impl IntoIterator<Item = RawRecord>) {
        self.scene.topic.write(records);
    }

    /// Waits until the scheduler has created its topic with this suffix.
    #[track_caller]
    pub fn own_topic(&self, suffix: &str) -> Topic {
        let partitions = if suffix == "store" { self.scene.topic.partitions().end } else { 1 };
        Topic::existing(&self.scene.address, &format!("{}.{suffix}", self.inbox()), partitions)
    }

    #[track_caller]
    pub fn follow(&self, suffix: &str) -> Follower {
        Follower::new(&self.scene.address, &self.own_topic(suffix))
    }

    #[track_caller]
    pub fn wait_until_copied(&self) {
        self.scene.group.wait_for_no_lag(&self.scene.topic);
    }

    /// The reports so far, once the latest is as wanted.
    #[track_caller]
    pub fn wait_for_report(&self, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut states = self.follow("states");
        eventually("a report", || {
            let payloads = states.records().iter().map(|record| record.payload.as_ref().unwrap());
            let reports = Vec::from_iter(payloads.map(|it| serde_json::from_slice(it).unwrap()));
            if reports.last().is_some_and(&is_wanted) { Ok(reports) } else { Err(reports) }
        })
    }

    /// Stops the member, and gives what it reports then.
    #[track_caller]
    pub fn last_report(&self, member: &Member) -> Value {
        member.stop();
        self.wait_for_report(|report| report["state"] == "stopped").pop().unwrap()
    }

    /// Waits until the target has the records of these ids, in this order, and gets no more.
    #[track_caller]
    pub fn assert_sent(&mut self, ids: &[&str]) {
        self.sent.wait_for(ids.len());
        throughout(A_WHILE, || {
            assert_eq!(Vec::from_iter(self.sent.records().iter().map(id_of)), ids)
        });
    }

    /// Like [`assert_sent`](Self::assert_sent) in any order, with each id's due time. None was early.
    #[track_caller]
    pub fn assert_sent_on_time(&mut self, mut expected: Vec<(String, i64)>) {
        self.sent.wait_for(expected.len());
        throughout(A_WHILE, || assert_eq!(self.sent.records().len(), expected.len()));
        let mut sent = Vec::from_iter(self.sent.records().iter().map(|record| {
            let due: i64 = serde_json::from_slice(record.payload.as_ref().unwrap()).unwrap();
            assert!(record.timestamp >= Some(due), "{} was early", id_of(record));
            (id_of(record), due)
        }));
        sent.sort();
        expected.sort();
        assert_eq!(sent.iter().zip(&expected).find(|(sent, expected)| sent != expected), None);
    }
}

impl Member {
    #[track_caller]
    pub fn wait_until_loaded(&self) {
        self.wait_for_events("the scheduler to load", 1, |event| {
            matches!(event, Event::SchedulerChanged { state: SchedulerState::Loaded, .. })
                .then_some(())
        });
    }

    /// Waits for a problem of this kind whose message contains `text`.
    #[track_caller]
    pub fn wait_for_problem(&self, kind: SchedulerProblemKind, text: &str) {
        eventually(&format!("the problem {kind:?} with {text:?}"), || {
            let problems = self.events(|event| match event {
                Event::SchedulerProblem { kind, cause, .. } => Some((*kind, cause.clone())),
                _ => None,
            });
            let is_it =
                |(problem, message): &(_, String)| *problem == kind && message.contains(text);
            if problems.iter().any(is_it) { Ok(()) } else { Err(problems) }
        });
    }

    /// Waits for a failure whose message contains `text`.
    #[track_caller]
    pub fn wait_for_failure_with(&self, text: &str) {
        eventually(&format!("a failure with {text:?}"), || {
            let failures = Vec::from_iter(self.failures().iter().map(ToString::to_string));
            if failures.iter().any(|it| it.contains(text)) { Ok(()) } else { Err(failures) }
        });
    }
}
