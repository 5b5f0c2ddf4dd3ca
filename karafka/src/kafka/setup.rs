//! What outlasts a listener's clients: their settings, and the problems that they have reported.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use karafka_rules::Pattern;

use super::latest::LatestRoute;
use super::sent_commits::SentCommits;
use crate::client::{ClientError, Code};
use crate::cluster::{ConnectionHealth, SharedHealth};
use crate::event::{Event, ListenerId, PartitionId, Reporter};
use crate::machine::Budget;
use crate::machine::listener::protocol::{ConnectionError, ConnectionErrorKind};
use crate::properties::Properties;
use crate::sync::lock;
use crate::time::Throttle;

/// What a member subscribes to.
#[derive(Clone)]
pub(crate) enum Subscribed {
    Topic(Arc<str>),
    Pattern(Pattern),
}

impl Subscribed {
    /// The topic name or regex to pass to librdkafka's `subscribe`.
    pub fn for_broker(&self) -> String {
        match self {
            Self::Topic(topic) => topic.to_string(),
            Self::Pattern(pattern) => pattern.for_broker(),
        }
    }

    pub(super) fn matches(&self, topic: &str) -> bool {
        match self {
            Self::Topic(name) => **name == *topic,
            Self::Pattern(pattern) => pattern.matches(topic),
        }
    }
}

pub(crate) struct MemberSetup {
    pub id: ListenerId,
    /// The seed brokers, for messages.
    pub addresses: String,
    pub consumer: Properties,
    /// What its transactional producers are built with.
    pub producer: Properties,
    pub is_embedded: bool,
    pub subscribed: Vec<Subscribed>,
    pub dead_letter_topics: BTreeSet<String>,
    /// `None` if none of its routes starts at `latest`.
    pub latest_route: Option<LatestRoute>,
    pub sent_commits: Arc<SentCommits>,
    pub reporter: Reporter,
    pub budget: Arc<Budget>,
    pub health: SharedHealth,
    pub reported: Mutex<Throttle<(Code, String)>>,
}

impl MemberSetup {
    /// The topics that it names, which are expected to exist.
    pub(super) fn named_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.subscribed.iter().filter_map(|subscribed| match subscribed {
            Subscribed::Topic(topic) => Some(topic),
            Subscribed::Pattern(_) => None,
        })
    }

    pub(super) fn partition(&self, topic: &Arc<str>, partition: i32) -> PartitionId {
        PartitionId::new(self.id.group.clone(), topic.clone(), partition)
    }

    pub(super) fn change_health<R>(&self, change: impl FnOnce(&mut ConnectionHealth) -> R) -> R {
        change(&mut lock(&self.health))
    }

    pub(super) fn connection_error(&self, error: ClientError) -> ConnectionError {
        let id = self.consumer.get("group.instance.id").cloned().unwrap_or_default();
        let kind = match error.code {
            Code::FENCED_INSTANCE_ID => ConnectionErrorKind::StaticIdFenced(id),
            Code::UNRELEASED_INSTANCE_ID => ConnectionErrorKind::StaticIdInUse(id),
            _ => ConnectionErrorKind::Other,
        };
        ConnectionError { kind, advice: error.with_fix(), cause: error.text }
    }

    /// Whether this problem is due for a report. `subject` tells problems of one code apart.
    pub(super) fn is_report_due(&self, code: Code, subject: &str) -> bool {
        lock(&self.reported).admits((code, subject.to_owned()), Instant::now())
    }

    pub(super) fn report_missing(&self, topic: &str) {
        if self.is_report_due(Code::UNKNOWN_TOPIC, topic) {
            self.reporter
                .report(Event::TopicMissing { listener: self.id.clone(), topic: topic.into() });
        }
    }

    /// Reports a problem that the client will keep trying to get over, at a bounded rate.
    pub(super) fn report_problem(&self, subject: &str, error: &ClientError) {
        let message = if error.code.is_unreachable() {
            let usual = "check that it runs and that the `brokers` setting is right";
            let (fix, addresses) = (error.access_fix().unwrap_or(usual), &self.addresses);
            self.is_report_due(Code::TRANSPORT, fix).then(|| {
                format!("cannot reach a broker of `{addresses}`: {error}; {fix}. Trying again")
            })
        } else {
            let separator = if subject.is_empty() { "" } else { ": " };
            self.is_report_due(error.code, subject)
                .then(|| format!("{subject}{separator}{}", error.with_fix()))
        };
        if let Some(cause) = message {
            self.reporter.report(Event::ClientError { listener: self.id.clone(), cause });
        }
    }
}
