//! A thread that makes a classic member notice topics that have come, gone or grown.
//!
//! It stands in for librdkafka's periodic refresh, which can cut a revocation short. The only other
//! way to make librdkafka look is to list all topics. That is dear on a large cluster, so named topics
//! are listed only when the fetcher has seen a change.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::responder::spawn;
use super::setup::{MemberSetup, Subscribed};
use crate::client::{
    ClientError, Code, ConsumerClient, Notice, heartbeat_interval, refresh_interval,
};
use crate::fetch;

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// Long enough for a large cluster to list its topics.
const TIMEOUT: Duration = Duration::from_secs(15);

/// The thread ends soon after this is dropped.
pub(super) struct SubscriptionRefresh {
    _running: Sender<()>,
    /// librdkafka has dropped a topic, which may be back before the fetcher looks.
    has_missed_topic: Arc<AtomicBool>,
}

impl SubscriptionRefresh {
    pub fn start(
        setup: &Arc<MemberSetup>,
        client: &Arc<ConsumerClient>,
        fetcher: &Arc<fetch::Shared>,
    ) -> Result<Self, ClientError> {
        let (running, is_running) = mpsc::channel();
        let has_missed_topic = Arc::<AtomicBool>::default();
        if let Some(interval) = refresh_interval(&setup.consumer) {
            let (setup, client, fetcher) = (setup.clone(), Arc::downgrade(client), fetcher.clone());
            let mut refresher = Refresher { setup, client, fetcher, listed: None };
            let has_missed_topic = has_missed_topic.clone();
            spawn("karafka-refresh", move || {
                while is_running.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    refresher.listed.take_if(|_| has_missed_topic.swap(false, SeqCst));
                    refresher.run_once();
                }
            })?;
        }
        Ok(Self { _running: running, has_missed_topic })
    }

    pub fn observe(&self, notice: &Notice) {
        if let Notice::Error(ClientError { code, .. }) = notice
            && (code.is_unknown_topic() || *code == Code::TOPIC_AUTHORIZATION_FAILED)
        {
            self.has_missed_topic.store(true, SeqCst);
        }
    }
}

struct Refresher {
    setup: Arc<MemberSetup>,
    client: Weak<ConsumerClient>,
    fetcher: Arc<fetch::Shared>,
    /// The partition counts of the named topics, as librdkafka last listed them.
    listed: Option<HashMap<Arc<str>, i32>>,
}

impl Refresher {
    /// Failures are not reported here, since the watch and the fetcher do that.
    fn run_once(&mut self) {
        self.fetcher.check_topics(Instant::now(), CHECK_TIMEOUT);
        let seen = self.sizes(|topic| self.fetcher.topic_size(topic));
        let Some(client) = self.client.upgrade() else { return };
        let has_pattern =
            self.setup.subscribed.iter().any(|it| matches!(it, Subscribed::Pattern(_)));
        // A join waits for ever if its Metadata request fails, unless a listing comes.
        let usual = 2 * heartbeat_interval(&self.setup.consumer);
        let is_joining = client.last_heartbeat().is_none_or(|at| at.elapsed() > usual);
        if has_pattern || is_joining || self.listed.as_ref() != Some(&seen) {
            let _ = self.list(&client);
        }
    }

    fn list(&mut self, client: &ConsumerClient) -> Result<(), ClientError> {
        // A listing leaves out what is deleted or denied, and librdkafka then keeps what it knew.
        for topic in self.fetcher.unavailable_topics() {
            client.topic_status(&topic, TIMEOUT)?;
        }
        let all = client.topic_sizes(TIMEOUT)?;
        self.listed = Some(self.sizes(|topic| all.get(topic).copied()));
        Ok(())
    }

    fn sizes(&self, size_of: impl Fn(&str) -> Option<i32>) -> HashMap<Arc<str>, i32> {
        self.setup.named_topics().filter_map(|it| Some((it.clone(), size_of(it)?))).collect()
    }
}
