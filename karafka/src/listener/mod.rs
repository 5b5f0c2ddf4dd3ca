//! One connection of a subscription group, on a thread of its own: it fetches, commits and
//! rebalances, and runs none of the user's code.

mod admission;
mod close;
mod commit;
mod control;
mod drain;
#[cfg(feature = "fault-injection")]
mod faults;
mod feed;
mod identity;
mod inbox;
mod life;
mod lookup;
mod membership;
mod order;
mod pacing;
mod post;
mod read_ahead;
mod rebalance;
mod recreation;
mod session;
mod slot;
mod strays;
mod topics;
mod vitals;
mod watch;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use control::Control;
#[cfg(feature = "fault-injection")]
pub use faults::{Fault, plant_early_commits};
pub(crate) use identity::process_of;
pub use post::ListenerStatus;
pub(crate) use topics::GroupTopics;
pub(crate) use vitals::{PartitionVitals, TopicFault, Vitals};

use self::inbox::Inbox;
use self::recreation::{Recreated, TopicIds};
use crate::client::{ClientError, Cluster, Code, ConsumerClient, KafkaStorage};
use crate::event::{Event, ListenerId, ListenerState};
use crate::outcome::StartError;
use crate::plan::{self, Subscription};
use crate::properties::Properties;
use crate::sync::lock;
use crate::time::Throttle;
use crate::worker::{Route, Services};

/// What all listeners on one cluster are built with.
pub(crate) struct Surroundings {
    pub cluster: Cluster,
    /// Tells this app's members of a group from those of other processes.
    pub process: String,
    /// The memory that a connection's fetches are sized for.
    pub budget: usize,
    /// What a producer is built with.
    pub producer: Properties,
    pub services: Arc<Services>,
    pub control: Arc<Control>,
}

/// What outlasts a listener's clients, and its stops.
pub(crate) struct Listener {
    pub id: ListenerId,
    properties: Properties,
    producer: Properties,
    addresses: String,
    routes: Vec<Arc<Route>>,
    group_topics: Arc<GroupTopics>,
    services: Arc<Services>,
    control: Arc<Control>,
    inbox: Arc<Inbox>,
    problems: Mutex<Throttle<(Code, String)>>,
    topic_ids: Mutex<TopicIds>,
    /// The bytes of all the chunks that it has passed on.
    received: AtomicU64,
    /// Shared with the listeners of its consumer group.
    recreated: Arc<Mutex<Recreated>>,
    #[cfg(feature = "fault-injection")]
    fault: Mutex<Option<Fault>>,
}

impl Listener {
    /// All that a subscription group may have, none of them started. They share its routes, and so
    /// each `max_in_flight`. `statistics` is how often their clients report.
    pub fn all_of(
        subscription: Subscription,
        statistics: Option<Duration>,
        group_topics: &Arc<GroupTopics>,
        surroundings: &Surroundings,
    ) -> Result<Vec<Arc<Self>>, StartError> {
        let Surroundings { cluster, process, budget, producer, services, control } = surroundings;
        let Subscription { group, name, properties, multiplexing, routes, .. } = subscription;
        let mut properties = cluster.consumer(&group, &properties, *budget);
        properties.insert(
            "statistics.interval.ms".into(),
            statistics.unwrap_or_default().as_millis().to_string(),
        );
        if routes.iter().any(|route| route.options.pattern) {
            cluster.watch_for_topics(&mut properties);
        }
        ConsumerClient::check(&properties).map_err(StartError::refused)?;
        let storage = Arc::new(KafkaStorage::new(properties.clone(), cluster.is_embedded));
        let route = |route: plan::Route| route.for_workers(&services.reporter, storage.clone());
        let routes: Vec<_> = routes.into_iter().map(route).collect();
        let (group, subscription_group) = (Arc::<str>::from(group), name.map(Arc::<str>::from));
        lock(&group_topics.routes).extend(routes.iter().cloned());
        let topics: Vec<_> = routes.iter().map(|route| route.subscription()).collect();
        let listener = |connection| {
            let id = ListenerId {
                group: group.clone(),
                subscription_group: subscription_group.clone(),
                connection,
            };
            let (mut properties, inbox) = (properties.clone(), Arc::<Inbox>::default());
            identity::assign(&mut properties, &id, process, topics.iter().map(String::as_str));
            control.register(id.clone(), inbox.clone());
            Arc::new(Self {
                id,
                properties,
                producer: producer.clone(),
                addresses: cluster.addresses.clone(),
                routes: routes.clone(),
                group_topics: group_topics.clone(),
                services: services.clone(),
                control: control.clone(),
                inbox,
                problems: Mutex::default(),
                topic_ids: Mutex::default(),
                received: AtomicU64::new(0),
                recreated: group_topics.recreated.clone(),
                #[cfg(feature = "fault-injection")]
                fault: Mutex::default(),
            })
        };
        Ok((0..multiplexing.max).map(listener).collect())
    }

    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// Whether it has been told to stop, alone or with the app.
    fn is_stopping(&self) -> bool {
        self.control.order(&self.id).is_stop()
    }

    /// Makes the app's stop an unclean one, if it is stopping.
    fn note_if_app_stops(&self, reason: String) {
        if self.control.is_stopping() {
            self.control.note_unclean(reason);
        }
    }

    fn state(&self) -> ListenerState {
        self.control.with_post(&self.id, |post| post.state)
    }

    fn enter(&self, state: ListenerState) {
        if self.state() != state {
            // Reported first, since the app's `wait` returns on the last `Stopped`.
            self.report(Event::ListenerChanged { listener: self.id.clone(), state });
            self.control.set_state(&self.id, state);
        }
    }

    pub fn report(&self, event: Event) {
        self.services.reporter.report(event);
    }

    /// Whether this problem is due for a report. `subject` tells problems of one code apart.
    fn is_news(&self, code: Code, subject: &str) -> bool {
        lock(&self.problems).admits((code, subject.to_owned()), Instant::now())
    }

    /// Reports a problem that the client will keep trying to get over, at a bounded rate.
    fn report_problem(&self, subject: &str, error: &ClientError) {
        let message = if error.code.is_unreachable() {
            let usual = "check that it runs and that the `brokers` setting is right";
            let (fix, addresses) = (error.access_fix().unwrap_or(usual), &self.addresses);
            self.is_news(Code::TRANSPORT, fix).then(|| {
                format!("cannot reach a broker of `{addresses}`: {error}; {fix}. Trying again")
            })
        } else {
            let separator = if subject.is_empty() { "" } else { ": " };
            self.is_news(error.code, subject)
                .then(|| format!("{subject}{separator}{}", error.with_fix()))
        };
        if let Some(message) = message {
            self.report(Event::ClientError { listener: self.id.clone(), cause: message });
        }
    }
}
