//! The route table as plain data. `T` is what a route carries, such as its consumer.

use std::collections::BTreeMap;
use std::mem;

use crate::recurring::Recurrence;
use crate::{
    Cluster, Effective, Multiplexing, MultiplexingLevel, Options, Problem, Properties, RouteKind,
    Scope, did_you_mean, quoted,
};

/// All routes of an app.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<T> {
    /// In the order of their declaration.
    pub groups: Vec<ConsumerGroup<T>>,
}

/// The routes that share a `group.id`.
#[derive(Clone, Debug, PartialEq)]
pub struct ConsumerGroup<T> {
    /// The id on the broker. Assign to it to rename the group.
    pub id: String,
    declared_id: String,
    /// `None` for the default cluster.
    pub cluster: Option<Cluster>,
    /// The cluster of a group that was merged into this one, if that is another.
    pub(crate) rival_cluster: Option<Option<String>>,
    /// For the routes that do not set an option nearer.
    pub defaults: Options,
    /// For all of its connections.
    pub properties: Properties,
    /// For its own topics, and the subscription groups that declare none.
    pub multiplexing: MultiplexingLevel,
    /// The routes that stand directly in the group are in the one without a name.
    pub subscriptions: Vec<SubscriptionGroup<T>>,
}

/// The routes that share a connection.
#[derive(Clone, Debug, PartialEq)]
pub struct SubscriptionGroup<T> {
    /// `None` for the routes that stand directly in the consumer group.
    pub name: Option<String>,
    /// For the routes that do not set an option themselves.
    pub defaults: Options,
    /// These win over the consumer group's.
    pub properties: Properties,
    /// This wins over the consumer group's.
    pub multiplexing: MultiplexingLevel,
    /// In the order of their declaration.
    pub routes: Vec<Route<T>>,
}

/// A topic and what consumes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Route<T> {
    /// The name on the broker, or a pattern's text. Assign to it to rename the topic.
    pub topic: String,
    declared_topic: String,
    /// These win over every default.
    pub options: Options,
    /// Whether its consumer has `marking = manual`.
    pub manual_marking: bool,
    /// Whether its consumer has `offset_metadata = ..`.
    pub checkpoints: bool,
    /// What handles its messages.
    pub kind: RouteKind,
    /// Whether `topic` is the text of a [`Pattern`](crate::Pattern).
    pub is_pattern: bool,
    /// What the route carries.
    pub consumer: T,
}

/// A subscription group with everything inherited filled in.
pub struct Connection<'a, T> {
    /// The consumer group's id on the broker.
    pub group: &'a str,
    /// The name of its cluster, unless that is the default one.
    pub cluster: Option<&'a str>,
    /// The subscription group's name.
    pub name: Option<&'a str>,
    /// What applies to a consumer, by canonical name. The values may be secrets.
    pub properties: BTreeMap<String, String>,
    /// How many of these connections to run.
    pub multiplexing: Multiplexing,
    /// Each route with all of its options.
    pub routes: Vec<(&'a Route<T>, Effective)>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { groups: Vec::new() }
    }
}

impl<T> Table<T> {
    /// The group that was declared with this id, whatever it has been renamed to.
    pub fn group_mut(&mut self, declared_id: &str) -> Result<&mut ConsumerGroup<T>, Problem> {
        let ids: Vec<_> = self.groups.iter().map(ConsumerGroup::declared_id).collect();
        match ids.iter().position(|id| *id == declared_id) {
            Some(index) => Ok(&mut self.groups[index]),
            None => Err(Problem::new(
                format!("no consumer group is declared as {}", quoted(declared_id)),
                did_you_mean(declared_id, &ids),
            )),
        }
    }

    /// What to run. `app` holds the properties of the whole app, which any group's own win over.
    pub fn connections(&self, app: &Properties) -> Vec<Connection<'_, T>> {
        let mut connections = Vec::new();
        for group in &self.groups {
            let outer = group.outer_properties(app);
            for subscription in &group.subscriptions {
                let effective = |route| group.effective(subscription, route);
                connections.push(Connection {
                    group: &group.id,
                    cluster: group.cluster_name(),
                    name: subscription.name.as_deref(),
                    properties: [&outer, &group.properties, &subscription.properties]
                        .into_iter()
                        .flat_map(|level| level.for_client(Scope::Consumer))
                        .collect(),
                    multiplexing: subscription.multiplexing.effective(&group.multiplexing),
                    routes: subscription.routes.iter().map(|r| (r, effective(r))).collect(),
                });
            }
        }
        connections
    }

    /// Adds the groups of `other`, uniting those of one id, and in them the subscription groups of
    /// one name. Every route keeps its options, and every subscription group its multiplexing.
    /// Properties are pooled, since connections are shared.
    pub fn merge(&mut self, other: Self) {
        unite(&mut self.groups, other.groups, |group| group.id.clone(), ConsumerGroup::absorb);
    }

    /// The same table, carrying something else.
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Table<U> {
        Table { groups: self.groups.into_iter().map(|group| group.map(&mut convert)).collect() }
    }
}

/// Pairs each item with at most one of the other side, so that a name which one side repeats is
/// still repeated afterwards, for the check to report.
fn unite<I, K: PartialEq>(
    ours: &mut Vec<I>,
    theirs: Vec<I>,
    key: impl Fn(&I) -> K,
    absorb: impl Fn(&mut I, I),
) {
    let mut unpaired: Vec<_> = ours.iter().map(|item| Some(key(item))).collect();
    for item in theirs {
        let wanted = Some(key(&item));
        match unpaired.iter().position(|key| *key == wanted) {
            Some(index) => {
                unpaired[index] = None;
                absorb(&mut ours[index], item);
            }
            None => ours.push(item),
        }
    }
}

impl<T> ConsumerGroup<T> {
    /// A group without routes.
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            declared_id: id.to_owned(),
            cluster: None,
            rival_cluster: None,
            defaults: Options::default(),
            properties: Properties::default(),
            multiplexing: MultiplexingLevel::default(),
            subscriptions: Vec::new(),
        }
    }

    /// The id in the code, by which the settings address the group.
    pub fn declared_id(&self) -> &str {
        &self.declared_id
    }

    /// The name of its cluster, unless that is the default one.
    pub fn cluster_name(&self) -> Option<&str> {
        self.cluster.as_ref().map(|cluster| cluster.name.as_str())
    }

    /// The properties of all clients of its cluster, given those of the whole app.
    pub fn outer_properties(&self, app: &Properties) -> Properties {
        self.cluster.as_ref().map_or_else(|| app.clone(), |cluster| cluster.over(app))
    }

    /// Adds a route to the connection that the group's own topics share.
    pub fn add_route(&mut self, route: Route<T>) {
        match self.subscriptions.iter_mut().find(|subscription| subscription.name.is_none()) {
            Some(shared) => shared.routes.push(route),
            None => self
                .subscriptions
                .push(SubscriptionGroup { routes: vec![route], ..SubscriptionGroup::new(None) }),
        }
    }

    /// The routes of all of its subscription groups.
    pub fn routes(&self) -> impl Iterator<Item = &Route<T>> {
        self.subscriptions.iter().flat_map(|subscription| &subscription.routes)
    }

    /// The routes of all of its subscription groups, to change.
    pub fn routes_mut(&mut self) -> impl Iterator<Item = &mut Route<T>> {
        self.subscriptions.iter_mut().flat_map(|subscription| &mut subscription.routes)
    }

    /// The route that was declared with this topic, whatever it has been renamed to.
    pub fn route_mut(&mut self, declared_topic: &str) -> Result<&mut Route<T>, Problem> {
        let topics: Vec<_> = self.routes().map(Route::declared_topic).collect();
        let (group, topic) = (quoted(&self.declared_id), quoted(declared_topic));
        let message = format!("consumer group {group} declares no topic {topic}");
        let missing = Problem::new(message, did_you_mean(declared_topic, &topics));
        self.routes_mut().find(|route| route.declared_topic == declared_topic).ok_or(missing)
    }

    /// All options of a route of one of its subscription groups.
    pub fn effective(&self, subscription: &SubscriptionGroup<T>, route: &Route<T>) -> Effective {
        let mut options = route.options.clone();
        options.inherit(&subscription.defaults);
        options.inherit(&self.defaults);
        let options = route.applicable(&options).effective();
        let transactional = options.transactional || route.kind.is_always_transactional();
        let recurring = (options.recurring.clone())
            .filter(|_| route.kind == RouteKind::Recurring)
            .map(|it| Recurrence { name: route.topic.clone(), ..it });
        Effective {
            transactional,
            recurring,
            kind: route.kind,
            pattern: route.is_pattern,
            ..options
        }
    }

    fn absorb(&mut self, mut other: Self) {
        self.hand_defaults_down();
        other.hand_defaults_down();
        let theirs = other.cluster_name().map(str::to_owned);
        let rival = (self.cluster_name() != theirs.as_deref()).then_some(theirs);
        self.rival_cluster = self.rival_cluster.take().or(rival).or(other.rival_cluster);
        self.properties.pool(other.properties);
        let name = |subscription: &SubscriptionGroup<T>| subscription.name.clone();
        unite(&mut self.subscriptions, other.subscriptions, name, |ours, theirs| {
            ours.properties.pool(theirs.properties);
            ours.multiplexing.pool(theirs.multiplexing);
            ours.routes.extend(theirs.routes);
        });
    }

    /// Moves the defaults to where they apply, so that they do not reach what joins later.
    fn hand_defaults_down(&mut self) {
        let outer = mem::take(&mut self.defaults);
        let multiplexing = self.multiplexing.declared.take();
        for subscription in &mut self.subscriptions {
            subscription.multiplexing.inherit(multiplexing.as_ref());
            let mut defaults = mem::take(&mut subscription.defaults);
            defaults.inherit(&outer);
            for route in &mut subscription.routes {
                route.options.inherit(&route.applicable(&defaults));
            }
        }
    }

    fn map<U>(self, convert: &mut impl FnMut(T) -> U) -> ConsumerGroup<U> {
        ConsumerGroup {
            id: self.id,
            declared_id: self.declared_id,
            cluster: self.cluster,
            rival_cluster: self.rival_cluster,
            defaults: self.defaults,
            properties: self.properties,
            multiplexing: self.multiplexing,
            subscriptions: self.subscriptions.into_iter().map(|each| each.map(convert)).collect(),
        }
    }
}

impl<T> SubscriptionGroup<T> {
    /// A subscription group without routes.
    pub fn new(name: Option<&str>) -> Self {
        let (defaults, properties, multiplexing, routes) = Default::default();
        Self { name: name.map(str::to_owned), defaults, properties, multiplexing, routes }
    }

    fn map<U>(self, convert: &mut impl FnMut(T) -> U) -> SubscriptionGroup<U> {
        let Self { name, defaults, properties, multiplexing, routes } = self;
        let routes = routes.into_iter().map(|route| route.map(convert)).collect();
        SubscriptionGroup { name, defaults, properties, multiplexing, routes }
    }
}

impl<T> Route<T> {
    /// A route that sets no option.
    pub fn new(topic: &str, consumer: T) -> Self {
        let (topic, declared_topic) = (topic.to_owned(), topic.to_owned());
        let (options, manual_marking, checkpoints, kind, is_pattern) = Default::default();
        Self {
            topic,
            declared_topic,
            options,
            manual_marking,
            checkpoints,
            kind,
            is_pattern,
            consumer,
        }
    }

    /// The topic in the code, by which the settings address the route.
    pub fn declared_topic(&self) -> &str {
        &self.declared_topic
    }

    /// The part of `options` that this route can take.
    pub(crate) fn applicable(&self, options: &Options) -> Options {
        match self.kind {
            RouteKind::Scheduler => options.for_scheduler(),
            RouteKind::Recurring => options.for_task(),
            RouteKind::Consumer if self.is_pattern => options.for_pattern().for_consumer(),
            RouteKind::Consumer => options.clone().for_consumer(),
        }
    }

    fn map<U>(self, convert: &mut impl FnMut(T) -> U) -> Route<U> {
        let Self { topic, declared_topic, options, manual_marking, kind, is_pattern, .. } = self;
        let (checkpoints, consumer) = (self.checkpoints, convert(self.consumer));
        Route {
            topic,
            declared_topic,
            options,
            manual_marking,
            checkpoints,
            kind,
            is_pattern,
            consumer,
        }
    }
}
