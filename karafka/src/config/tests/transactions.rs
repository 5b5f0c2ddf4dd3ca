//! Transactional routes and schedulers, as the macro, the builder and the settings leave them.

use std::time::Duration;

use karafka_rules::{Effective, Setting, scheduler};

use super::{Idle, assert_refused, from_file, from_variables, only, options};
use crate::routing::{Route, RouteOptions};
use crate::{Batch, Config, Consumer, Ctx};

#[karafka::routes]
#[consumer_group("billing")]
#[transactional]
#[batch(max = 7)]
#[retry(backoff = "2s")]
#[dead_letter_queue("dead", max_retries = 1)]
mod shop {
    #[topic("orders")]
    #[throttle(limit = 5)]
    type Orders = super::Idle;

    #[virtual_partitions(max = 4)]
    #[timeout("1s")]
    mod timers {
        #[scheduled_messages("schedules")]
        #[retry(max_backoff = "1m")]
        struct Schedules;
    }
}

#[karafka::consumer(marking = manual)]
struct Buffer;

impl Consumer for Buffer {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> crate::Result {
        Ok(())
    }
}

#[test]
fn a_scheduler_inherits_only_retry_also_through_a_merge() {
    let scheduler = Effective {
        backoff: Duration::from_secs(2),
        max_backoff: Duration::from_secs(60),
        transactional: true,
        kind: karafka_rules::RouteKind::Scheduler,
        ..Effective::default()
    };
    assert_eq!(options(shop::routes(), Config::new())[1], scheduler);
    let merged = shop::routes().merge(only("billing", Route::new::<Idle>("plain")));
    let merged = options(merged, Config::new());
    assert!(merged[0].transactional && merged[0].kind == karafka_rules::RouteKind::Consumer);
    assert_eq!(merged[1..], [scheduler, Effective::default()]);
}

#[test]
fn settings_change_only_the_retry_and_the_declaration_of_a_scheduler() {
    for setting in Setting::ALL {
        let text = setting.example().trim_matches('"');
        let config = Config::new().route_option("billing", "schedules", setting.name(), text);
        if scheduler::takes(setting) {
            let value = setting.get(&options(shop::routes(), config)[1]);
            assert_eq!(value.unwrap().to_string(), text);
        } else {
            let refusal = format!("a scheduler has no option `{}`", setting.name());
            assert_refused(shop::routes(), config, &["Config::route_option", &refusal]);
        }
    }
}

#[test]
fn settings_do_not_switch_transactions() {
    let file = from_file("groups.billing.topics.orders.transactional = false");
    assert_refused(shop::routes(), file, &["not a setting", "only the code"]);
    for config in [
        from_variables(&[("KARAFKA_GROUPS_BILLING_TOPICS_ORDERS_TRANSACTIONAL", "false")]),
        Config::new().route_option("billing", "orders", "transactional", "false"),
    ] {
        assert_refused(shop::routes(), config, &["unknown"]);
    }
}

#[test]
fn the_builder_passes_the_rules_of_the_attributes() {
    let transactional = || RouteOptions::new().transactional();
    let lanes = || RouteOptions::new().virtual_partitions();
    for (route, part) in [
        (Route::new::<Buffer>("a").options(transactional()), "`marking = manual` cannot"),
        (Route::new::<Idle>("a").options(lanes().transactional()), "virtual partitions cannot"),
        (Route::scheduled_messages("a").options(transactional()), "no option `transactional`"),
        (Route::scheduled_messages("a").options(lanes()), "no option `virtual_partitions`"),
        (Route::scheduled_messages("schedules"), "has two schedulers"),
        (Route::scheduled_messages("schedules.states"), "keeps it for itself"),
    ] {
        assert_refused(shop::routes().merge(only("other", route)), Config::new(), &[part]);
    }
}

#[test]
fn a_schedulers_topics_are_checked_after_renames() {
    let rename = |name: &str| Config::new().rename_topic("billing", "schedules", name);
    options(shop::routes(), rename(&"x".repeat(241)));
    for (config, part) in [
        (rename(&"x".repeat(242)), "at most 241 characters"),
        (rename("dead"), "is a schedules topic"),
        (rename("s").rename_topic("billing", "orders", "s_store"), "only in `.` against `_`"),
        (rename("s").rename_dead_letter_queue("billing", "orders", "s.store"), "keeps for itself"),
        (rename("s").rename_dead_letter_queue("billing", "orders", "s_states"), "only in `.`"),
    ] {
        assert_refused(shop::routes(), config, &["Config::rename_topic", part]);
    }
}

#[test]
fn the_nearest_isolation_level_must_hide_aborted_messages() {
    let dirty = || Config::new().kafka("isolation.level", "READ_UNCOMMITTED");
    assert_refused(shop::routes(), dirty(), &["Config::kafka", r#"topic "orders""#]);
    options(shop::routes(), dirty().group_kafka("billing", "isolation.level", "read_committed"));
}
