//! A member as Kubernetes and Prometheus see it.

use karafka::{Config, HealthProblem, HealthProblemKind};
use karafka_tests::http::{Answer, request};
use karafka_tests::{eventually, eventually_eq};
use prometheus_parse::{Sample, Scrape, Value};

use super::{Member, millis};

/// Serves on a free port, and soon calls a partition stalled.
pub fn probed(config: Config) -> Config {
    config.http("127.0.0.1:0").stall_after(millis(1000))
}

impl Member {
    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        request(self.handle().http_address().unwrap(), &format!("GET {path}")).unwrap()
    }

    /// Waits for a health problem of this kind whose cause contains `text`.
    #[track_caller]
    pub fn wait_for_ill_health(&self, kind: HealthProblemKind, text: &str) -> HealthProblem {
        eventually(&format!("the problem {kind:?} with {text:?}"), || {
            let health = self.handle().health();
            let mut problems = health.problems().iter();
            problems
                .find(|it| it.kind() == kind && it.cause().contains(text))
                .cloned()
                .ok_or(health)
        })
    }

    #[track_caller]
    pub fn wait_for_good_health(&self) {
        eventually("good health", || {
            let health = self.handle().health();
            if health.is_healthy() { Ok(()) } else { Err(health) }
        });
    }

    /// The series of this name in `/metrics`.
    #[track_caller]
    pub fn scrape(&self, name: &str) -> Vec<Sample> {
        let body = self.get("/metrics").body;
        let scrape = Scrape::parse(body.lines().map(|line| Ok(line.to_owned()))).unwrap();
        scrape.samples.into_iter().filter(|sample| sample.metric == name).collect()
    }

    /// Waits until the series of this name have these values, in their order.
    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, values: &[u64]) {
        let value = |sample: Sample| match sample.value {
            Value::Counter(value) | Value::Gauge(value) | Value::Untyped(value) => value as u64,
            other => panic!("{other:?} is not one number"),
        };
        eventually_eq(name, values.to_vec(), || self.scrape(name).into_iter().map(value).collect());
    }
}
