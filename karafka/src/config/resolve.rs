//! Joins the settings and the routes into what the runtime runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use karafka_rules::{Connection, Problem, Scope, format_duration, quoted};

use super::app::{self, AppValues, DEFAULT_DRAIN_TIMEOUT};
use super::{Config, ConfigError, Mistake};
use crate::plan::{Brokers, ClusterPlan, Limits, Plan, Properties, Route, Subscription};
use crate::routing::Table;

const POLL_INTERVAL: &str = "max.poll.interval.ms";
/// librdkafka's.
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(300);

impl Config {
    /// Applies these settings to the routes, and checks the two together.
    pub(crate) fn plan(&self, mut table: Table) -> Result<Plan, ConfigError> {
        let (values, properties) = (self.app_values(), self.app_properties());
        let mut mistakes = self.mistakes.clone();
        let brokers = self.choose_brokers(&values, &mut mistakes);
        let applied = self.apply(&mut table, &mut mistakes);
        let violations = table.check(&properties).into_iter();
        mistakes.extend(violations.map(|violation| applied.blame(violation)));
        let connections = table.connections(&properties);
        let limits = self.limits(&values, &connections, &mut mistakes);
        ConfigError::unless_empty(mistakes)?;

        let subscriptions = (connections.into_iter())
            .map(|connection| Subscription {
                cluster: None,
                multiplexing: connection.multiplexing,
                group: connection.group.to_owned(),
                name: connection.name.map(str::to_owned),
                properties: fitted(connection.properties, &brokers),
                routes: (connection.routes.into_iter())
                    .map(|(route, options)| Route {
                        topic: route.topic.clone(),
                        options,
                        consumer: route.consumer.name,
                        handler: Arc::clone(&route.consumer.handler),
                    })
                    .collect(),
            })
            .collect();
        let cluster = ClusterPlan {
            producer: fitted(properties.for_client(Scope::Producer), &brokers),
            consumer: fitted(properties.for_client(Scope::Consumer), &brokers),
            brokers,
        };
        Ok(Plan { clusters: BTreeMap::from([(None, cluster)]), limits, subscriptions })
    }

    /// What a producer without an app needs. Settings about groups do not concern it.
    pub(crate) fn producer_plan(&self) -> Result<(Brokers, Properties), ConfigError> {
        let mut mistakes = self.mistakes.clone();
        let brokers = self.choose_brokers(&self.app_values(), &mut mistakes);
        ConfigError::unless_empty(mistakes)?;
        let properties = fitted(self.app_properties().for_client(Scope::Producer), &brokers);
        Ok((brokers, properties))
    }

    /// If no brokers are set, there is a mistake afterwards and the result means nothing.
    fn choose_brokers(&self, values: &AppValues, mistakes: &mut Vec<Mistake>) -> Brokers {
        if values.embedded {
            return Brokers::Embedded;
        }
        // A setting that could not be read may well be the one that names the brokers.
        if values.brokers.is_none() && self.mistakes.is_empty() && !self.is_offline {
            let problem = Problem::new(
                "no brokers are set",
                "pass `--brokers host:port`, or `--embedded` for a broker inside the process; \
                 `KARAFKA_BROKERS`, `brokers` in karafka.toml and `Config::brokers` work too",
            );
            mistakes.push(Mistake::at("", problem));
        }
        Brokers::Addresses(values.brokers.clone().unwrap_or_default())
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

/// The embedded broker speaks neither TLS nor SASL, and should work with a real cluster's file.
fn fitted(mut properties: Properties, brokers: &Brokers) -> Properties {
    if matches!(brokers, Brokers::Embedded) {
        let security = ["security.", "sasl.", "ssl."];
        properties.retain(|name, _| !security.iter().any(|prefix| name.starts_with(prefix)));
    }
    properties
}
