//! Joins the settings and the routes.

use std::collections::BTreeMap;
use std::time::Duration;

use karafka_rules::{
    Connection, Problem, Subject, Table, TableLevel, Violation, format_duration, quoted,
};

use super::app::{self, AppValues, DEFAULT_DRAIN_TIMEOUT};
use super::clusters::{ClusterPlan, fitted};
use super::rotation::{give_files, of_cluster, of_connection};
use super::{Config, ConfigError, Mistake, TopicSettings};
use crate::properties::Properties;

const POLL_INTERVAL: &str = "max.poll.interval.ms";
/// librdkafka's default `max.poll.interval.ms`.
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(300);

/// The result of applying the settings to the routes.
pub(crate) struct Resolved<'a, T> {
    pub clusters: BTreeMap<Option<String>, ClusterPlan>,
    pub limits: Limits,
    pub topics: TopicSettings,
    /// Each with what its client is built from.
    pub connections: Vec<(Connection<'a, T>, Properties)>,
}

/// The runtime's own settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub commit_interval: Duration,
    pub drain_timeout: Duration,
    pub shutdown_timeout: Duration,
    pub stall_after: Duration,
    pub max_buffered: usize,
    pub control: bool,
    #[cfg(feature = "http")]
    pub http: Option<std::net::SocketAddr>,
}

impl Config {
    /// Applies these settings to the routes, and checks the two together.
    pub(crate) fn resolve<'a, T>(
        &self,
        table: &'a mut Table<T>,
    ) -> Result<Resolved<'a, T>, ConfigError> {
        let (values, properties) = (self.app_values(), self.app_properties());
        let mut mistakes = self.mistakes.clone();
        // A route's own settings come later, and so win.
        let topics = TopicSettings::of(&self.entries);
        topics.apply(table);
        let applied = self.apply(table, &mut mistakes);
        let mut clusters = self.clusters(table, &applied, &mut mistakes);
        // An app that only produces has no routes.
        let is_excused = |it: &Violation| {
            !self.outputs.is_empty() && (it.place, it.subject) == (TableLevel::App, Subject::Name)
        };
        let violations = table.check(&properties).into_iter().filter(|it| !is_excused(it));
        mistakes.extend(violations.map(|violation| applied.blame(violation)));
        let table = &*table;
        let connections = table.connections(&properties);
        let limits = self.limits(&values, &connections, &mut mistakes);
        for (name, cluster) in &mut clusters {
            cluster.registry =
                self.registry_plan(name.as_deref(), applied.entries(), &mut mistakes);
            cluster.topic_names.clone_from(&topics.names);
            cluster.table_sizes = topics.sizes.clone();
        }
        ConfigError::unless_empty(mistakes)?;

        for (name, cluster) in &mut clusters {
            self.give_tokens(name, &mut cluster.producer);
            self.give_tokens(name, &mut cluster.consumer);
            for client in [&mut cluster.producer, &mut cluster.consumer] {
                give_files(of_cluster(applied.entries(), name.as_deref()), client);
            }
        }
        let with_properties = |connection: Connection<'a, T>| {
            let cluster = connection.cluster.map(str::to_owned);
            let mut properties = fitted(connection.properties.clone(), &clusters[&cluster].brokers);
            self.give_tokens(&cluster, &mut properties);
            give_files(of_connection(&applied, table, &connection), &mut properties);
            (connection, properties)
        };
        let connections = connections.into_iter().map(with_properties).collect();
        Ok(Resolved { clusters, limits, topics, connections })
    }

    /// What a producer without an app needs. Settings about groups do not concern it.
    pub(crate) fn producer_plan(&self) -> Result<ClusterPlan, ConfigError> {
        let mut mistakes = self.mistakes.clone();
        let brokers = self.default_brokers(&self.app_values(), &mut mistakes);
        mistakes.extend(self.unread_secrets());
        let mut cluster = ClusterPlan::new(brokers, &self.app_properties());
        cluster.registry = self.registry_plan(None, self.entries.iter(), &mut mistakes);
        cluster.topic_names = TopicSettings::of(&self.entries).names;
        ConfigError::unless_empty(mistakes)?;
        self.give_tokens(&None, &mut cluster.producer);
        give_files(of_cluster(&self.entries, None), &mut cluster.producer);
        Ok(cluster)
    }

    fn limits<T>(
        &self,
        values: &AppValues,
        connections: &[Connection<'_, T>],
        mistakes: &mut Vec<Mistake>,
    ) -> Limits {
        let drain_timeout = values.drain_timeout.unwrap_or_else(|| {
            let deadlines = connections.iter().map(poll_interval);
            let nearest = deadlines.fold(values.shutdown_timeout, Duration::min);
            // The last fifth is for committing and leaving.
            DEFAULT_DRAIN_TIMEOUT.min(nearest * 4 / 5)
        });
        if let Some(entry) = self.strongest(&app::DRAIN_TIMEOUT) {
            let tightest = connections.iter().min_by_key(|each| poll_interval(each));
            let problems = [
                self.outlasts_shutdown(drain_timeout, values.shutdown_timeout),
                tightest.and_then(|connection| outlasts_membership(drain_timeout, connection)),
            ];
            let problems = problems.into_iter().flatten();
            mistakes.extend(problems.map(|problem| Mistake::at(&entry.source, problem)));
        }
        Limits {
            commit_interval: values.commit_interval,
            drain_timeout,
            shutdown_timeout: values.shutdown_timeout,
            stall_after: values.stall_after,
            max_buffered: values.max_buffered,
            control: values.control,
            #[cfg(feature = "http")]
            http: values.http,
        }
    }

    fn outlasts_shutdown(&self, drain: Duration, shutdown: Duration) -> Option<Problem> {
        (drain > shutdown).then(|| {
            let origin = (self.strongest(&app::SHUTDOWN_TIMEOUT))
                .map_or("by default".into(), |it| format!("from {}", it.source));
            let (drain, shutdown) = (format_duration(drain), format_duration(shutdown));
            Problem::new(
                format!(
                    "`drain_timeout` ({drain}) is above `shutdown_timeout` ({shutdown} {origin})"
                ),
                format!(
                    "set `shutdown_timeout` to {drain} or more, or `drain_timeout` to {shutdown} \
                     or less"
                ),
            )
        })
    }
}

fn outlasts_membership<T>(drain: Duration, connection: &Connection<'_, T>) -> Option<Problem> {
    let interval = poll_interval(connection);
    (drain >= interval).then(|| {
        Problem::new(
            format!(
                "`drain_timeout` ({}) is not below `{POLL_INTERVAL}` ({}) of consumer group {}, \
                 which would evict a member while it drains",
                format_duration(drain),
                interval.as_millis(),
                quoted(connection.group),
            ),
            format!(
                "set `{POLL_INTERVAL}` above {}, or shorten `drain_timeout`",
                drain.as_millis()
            ),
        )
    })
}

fn poll_interval<T>(connection: &Connection<'_, T>) -> Duration {
    (connection.properties.get(POLL_INTERVAL))
        .and_then(|text| text.parse().ok())
        .map_or(DEFAULT_POLL_INTERVAL, Duration::from_millis)
}
