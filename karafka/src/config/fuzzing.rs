//! Fuzz targets for the parsers of settings.

use std::time::Duration;

use karafka_rules::Setting;

use super::Config;
use crate::fuzzing::common::assert_printable;
use crate::plan::Plan;
use crate::routing::{ConsumerGroup, Route, RouteOptions, SubscriptionGroup};
use crate::{Batch, Consumer, Ctx, Routes};

#[karafka::consumer]
pub(super) struct Idle;

impl Consumer for Idle {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> crate::Result {
        Ok(())
    }
}

/// Takes `bytes` as `karafka.toml`.
pub fn settings_file(bytes: &[u8]) {
    if may_name_a_file(bytes) {
        return;
    }
    let outcome = |bytes: &[u8]| judge(super::file::parse("karafka.toml", bytes));
    let plain = outcome(bytes);
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains('\r')
    {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(outcome(from_windows.as_bytes()), plain);
    }
}

/// Takes `bytes` as lines of `NAME=value`.
pub fn environment(bytes: &[u8]) {
    if !may_name_a_file(bytes) {
        let text = String::from_utf8_lossy(bytes);
        let variables = text.lines().filter_map(|line| line.split_once('=')).take(8);
        judge(super::environment::read(variables.map(|(k, v)| (k.into(), v.into()))).0);
    }
}

/// Such inputs are skipped, so that a `.file` setting cannot make the fuzzer read a random path.
/// TOML escapes could spell `file` too.
pub(crate) fn may_name_a_file(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes).to_ascii_lowercase();
    ["file", "\\u", "\\x"].iter().any(|sign| text.contains(sign))
}

/// Settings give a plan within its bounds, or errors that each have a fix. Returns either, as text.
pub(crate) fn judge(config: Config) -> String {
    let plan = match plan(config) {
        Ok(plan) => plan,
        Err(error) => {
            let text = error.to_string();
            assert_printable(&text);
            // A single mistake takes two lines. Several take a count, and then three lines each.
            let lines = Vec::from_iter(text.lines());
            let mut mistakes = lines[if lines.len() == 2 { 0 } else { 2 }..].chunks(3);
            assert!(mistakes.all(|it| it[1].starts_with("  help: ") && it[1].len() > 8), "{text}");
            return text;
        }
    };
    let limits = plan.limits;
    assert!(limits.drain_timeout <= limits.shutdown_timeout && limits.max_buffered >= 1 << 20);
    assert!(limits.commit_interval > Duration::ZERO);
    let mut text = format!("{limits:?}");
    for subscription in &plan.subscriptions {
        assert!(subscription.properties.values().all(|value| !value.contains('\0')));
        text += &format!("{} {:?}", subscription.group, subscription.properties);
        for route in &subscription.routes {
            let options = &route.options;
            assert!((1..=options.batch_max).contains(&options.batch_min));
            assert!(options.pattern || Setting::DeadLetterTopic.parse(&route.topic).is_ok());
            text += &format!("{} {options:?}", route.topic);
        }
    }
    text
}

/// Lays `config` over routes that have every feature that it can tune.
pub(crate) fn plan(config: Config) -> Result<Plan, super::ConfigError> {
    let route = |topic| Route::new::<Idle>(topic);
    let features = (RouteOptions::new().virtual_partitions().dead_letter_queue("orders.dlq"))
        .throttle_limit(10)
        .delay(Duration::from_secs(1))
        .expire(Duration::from_secs(3600));
    let parks =
        RouteOptions::new().retry_later([Duration::from_secs(1)]).dead_letter_queue("refunds.dlq");
    let billing = (ConsumerGroup::new("billing").route(route("orders").options(features)))
        .subscription_group(
            SubscriptionGroup::new("slow").route(route("refunds.eu").options(parks)),
        );
    let reports = (ConsumerGroup::new("reports").cluster("analytics").route(route("orders")))
        .route(route("logs-.+").pattern());
    let routes = Routes::new().consumer_group(billing).consumer_group(reports);
    let brokers = Config::new().brokers("a:1").cluster_brokers("analytics", "b:1");
    brokers.overlaid(config).plan(routes.bind(()))
}
