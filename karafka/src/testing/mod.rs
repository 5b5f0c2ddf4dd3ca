//! Runs a route table in a test: on the real runtime, with no broker, and on tokio's paused clock.
//!
//! ```
//! use karafka::prelude::*;
//! use karafka::testing::TestApp;
//!
//! #[karafka::routes]
//! #[consumer_group("billing")]
//! mod billing {
//!     use karafka::prelude::*;
//!
//!     #[topic("amounts")]
//!     #[dead_letter_queue("amounts.dlq")]
//!     #[karafka::consumer(payload = u64)]
//!     struct Charge;
//!
//!     impl Consumer for Charge {
//!         async fn consume(&mut self, batch: &Batch<u64>, _: &Ctx) -> karafka::Result {
//!             Ok(batch.iter().try_for_each(|message| message.payload().map(drop))?)
//!         }
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! // In a `#[tokio::test(start_paused = true)]`:
//! let app = TestApp::new(billing::routes()).await;
//! app.send(Record::new("amounts").payload("ten"));
//! app.settle().await;
//! assert_eq!(app.records("amounts.dlq").len(), 1);
//! assert_eq!(app.committed("billing", "amounts", 0), Some(1));
//! # }
//! ```

mod clients;
mod cluster;
mod feeder;
mod logs;
mod process;
#[cfg(test)]
mod tests;
mod written;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep};

pub use cluster::TestCluster;
pub use written::{Scheduled, Written};

use self::process::Process;
use crate::event::{Closed, Event, Failure, Reporter};
use crate::sync::lock;
use crate::time::SimulatedClock;
use crate::{App, Routes};

/// How long a partition may fail before [`TestApp::settle`] takes it to be stuck.
const PATIENCE: Duration = Duration::from_secs(2 * 3600);
/// In real time. It ends a test whose consumers feed each other for ever.
const LONGEST_SETTLING: Duration = Duration::from_secs(60);
/// A paused clock moves only when every task waits, so even this sleep lets them all run.
const MOMENT: Duration = Duration::from_millis(1);

/// An app that holds all partitions of its routes, on clusters in memory.
///
/// It has the methods of its default [`TestCluster`]. Mistakes, such as a route table that would not
/// start, are panics. Dropping it ends the app as a crash does.
pub struct TestApp {
    process: Arc<Process>,
    clusters: BTreeMap<Option<String>, TestCluster>,
    events: Arc<Mutex<Vec<Event>>>,
    _clock: SimulatedClock,
}

impl TestApp {
    /// Starts routes that need no state.
    pub async fn new(routes: Routes<()>) -> Self {
        Self::start(App::new(routes)).await
    }

    /// Starts routes with this state.
    pub async fn with_state<S: Send + Sync + 'static>(routes: Routes<S>, state: S) -> Self {
        Self::start(App::with_state(routes, state)).await
    }

    /// Starts an app with its settings and event handlers. Brokers need not be set, and are ignored.
    pub async fn start<S: Send + Sync + 'static>(app: App<S>) -> Self {
        let clock = SimulatedClock::start();
        let (plan, handlers) = app.plan_without_brokers().unwrap_or_else(|error| panic!("{error}"));
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let seen = events.clone();
        let reporter = Reporter::inline(Box::new(move |event| {
            lock(&seen).push(event.clone());
            handlers.iter().for_each(|handler| handler(event));
        }));
        let names = plan.subscriptions.iter().map(|subscription| subscription.cluster.clone());
        let clusters = names.chain([None]).map(|name| (name, TestCluster::new())).collect();
        let process = Process::start(plan, &clusters, reporter);
        sleep(MOMENT).await;
        Self { process, clusters, events, _clock: clock }
    }

    /// The cluster of the groups with this `#[cluster]`.
    #[track_caller]
    pub fn cluster(&self, name: impl AsRef<str>) -> &TestCluster {
        let name = name.as_ref();
        let cluster = self.clusters.get(&Some(name.to_owned()));
        cluster.unwrap_or_else(|| panic!("no consumer group has `#[cluster({name:?})]`"))
    }

    /// Waits until nothing is left to do, and commits. It waits out backoffs, pauses and filters,
    /// but not for the next `tick` or for schedules that are not yet due.
    ///
    /// # Panics
    ///
    /// If the app is stopped; and with the cause, if a partition makes no progress for two hours of
    /// tokio's clock.
    pub async fn settle(&self) {
        if let Err(stuck) = self.settle_within(PATIENCE).await {
            panic!("{stuck}");
        }
    }

    /// Like [`settle`](Self::settle), but gives an error once a partition has made no progress for
    /// `patience`.
    pub async fn settle_within(&self, patience: Duration) -> Result<(), Stuck> {
        assert!(self.process.is_running(), "the app is stopped; call `resume` first");
        let (began, really_began) = (Instant::now(), std::time::Instant::now());
        loop {
            let step = (began.elapsed() / 64).clamp(MOMENT, Duration::from_secs(60));
            tokio::select! {
                () = sleep(step) => if self.process.commit_if_idle() {
                    return Ok(());
                },
                () = self.process.fetched() => {}
            }
            if let Some(cause) = self.process.stuck_for(patience) {
                return Err(Stuck(cause));
            }
            if really_began.elapsed() > LONGEST_SETTLING {
                return Err(Stuck(
                    "the app is still busy after a real minute; pause the clock with \
                     `#[tokio::test(start_paused = true)]`, and look for routes that feed each other"
                        .into(),
                ));
            }
        }
    }

    /// Lets the app run for `time`, whatever it gets done. Commits come only at their interval.
    pub async fn advance(&self, time: Duration) {
        sleep(time).await;
        sleep(Duration::ZERO).await;
    }

    /// The wall clock, which moves with tokio's. [`Ctx::now`](crate::Ctx::now) gives the same.
    pub fn now(&self) -> SystemTime {
        crate::time::wall()
    }

    /// Revokes all partitions, which drain and commit, and assigns them anew.
    pub async fn rebalance(&self) {
        self.process.close(Closed::Revoked).await;
        self.resume().await;
    }

    /// Ends all calls where they are, without `closed` or a commit, and starts again. The state
    /// stays, as a database would.
    pub async fn crash(&self) {
        self.process.release();
        self.resume().await;
    }

    /// Stops cleanly. Records can still be sent and looked at.
    pub async fn stop(&self) {
        self.process.close(Closed::Shutdown).await;
    }

    /// Starts again after [`stop`](Self::stop).
    pub async fn resume(&self) {
        self.process.resume();
        sleep(MOMENT).await;
    }

    /// All events so far.
    pub fn events(&self) -> Vec<Event> {
        lock(&self.events).clone()
    }

    /// The failures of all calls so far.
    pub fn failures(&self) -> Vec<Failure> {
        let failure = |event: &Event| match event {
            Event::Failed { failure, .. } => Some(failure.clone()),
            _ => None,
        };
        lock(&self.events).iter().filter_map(failure).collect()
    }

    /// The records of all dead-letter topics, by topic, partition and offset.
    pub fn dead_letters(&self) -> Vec<Written> {
        let topics = self.process.dead_letter_topics();
        topics.iter().flat_map(|(cluster, topic)| self.clusters[cluster].records(topic)).collect()
    }
}

impl Deref for TestApp {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.clusters[&None]
    }
}

impl Drop for TestApp {
    fn drop(&mut self) {
        self.process.release();
    }
}

impl fmt::Debug for TestApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestApp").finish_non_exhaustive()
    }
}

/// The app did not settle. It displays as the partition, its offset and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stuck(String);
