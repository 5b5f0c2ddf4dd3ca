//! `#[declare]`, as the macro, the builder and the settings leave it.

use karafka_rules::Declaration;

use super::{Idle, assert_refused, from_file, from_variables, only, options};
use crate::Config;
use crate::routing::{Route, RouteOptions};

#[karafka::routes]
#[consumer_group("billing")]
#[declare(replication = 3, config("retention.ms" = 1000, "cleanup.policy" = "delete"))]
mod app {
    #[topic("orders")]
    #[declare(config("retention.ms" = -1), partitions = 12)]
    type Orders = super::Idle;

    #[declare(partitions = 2)]
    mod plain {
        #[scheduled_messages("schedules")]
        #[declare(replication = 1)]
        struct Schedules;

        #[topic(pattern = "refunds.+")]
        type Refunds = super::super::Idle;
    }
}

fn declared(partitions: i32, replication: i32, retention: &str) -> Option<Declaration> {
    let config = [("cleanup.policy", "delete"), ("retention.ms", retention)];
    let config = config.map(|(name, value)| (name.into(), value.into())).into();
    Some(Declaration { partitions: Some(partitions), replication: Some(replication), config })
}

#[test]
fn each_value_is_inherited_on_its_own_and_patterns_are_passed_over() {
    let bare = Route::new::<Idle>("bare").options(RouteOptions::new().declare());
    let merged = options(app::routes().merge(only("billing", bare)), Config::new());
    assert_eq!(
        Vec::from_iter(merged.into_iter().map(|it| it.declare)),
        [declared(12, 3, "-1"), declared(2, 1, "1000"), None, Some(Declaration::default())]
    );
}

#[test]
fn settings_change_a_declaration() {
    let config = from_file("groups.billing.topics.orders.declare.replication = 1")
        .route_option("billing", "orders", "declare.partitions", 4)
        .overlaid(from_variables(&[(
            "KARAFKA_GROUPS_BILLING_TOPICS_ORDERS_DECLARE_CONFIG_RETENTION_MS",
            "5",
        )]));
    assert_eq!(options(app::routes(), config)[0].declare, declared(4, 1, "5"));
}

#[test]
fn a_setting_that_makes_two_declarations_disagree_is_named() {
    let same = RouteOptions::new().declare_partitions(3).declare_config("retention.ms", 1);
    let routes = || {
        let [one, other] = ["one", "other"]
            .map(|group| only(group, Route::new::<Idle>("orders").options(same.clone())));
        one.merge(other)
    };
    assert_eq!(options(routes(), Config::new()).len(), 2);
    for (option, difference) in [
        ("declare.partitions", "`partitions` is 3 here, and 2 in consumer group \"one\""),
        ("declare.replication", "`replication` is left to the broker here, and 2"),
        ("declare.config.retention.ms", "`retention.ms` is 1 here, and 2"),
    ] {
        let config = Config::new().route_option("one", "orders", option, 2);
        assert_refused(routes(), config, &["Config::route_option", difference]);
    }
}

#[test]
fn mistakes_are_refused_at_start_up() {
    let new = RouteOptions::new;
    for (topic, options, part) in [
        ("a", new().declare_partitions(0), "from 1 to 1000000"),
        ("a", new().declare_replication(u32::MAX), "from 1 to 32767"),
        ("a", new().declare_config("Retention ms", 1), "not the name of a topic's setting"),
        ("schedules.store", new().declare(), "the scheduler of \"schedules\" keeps it"),
    ] {
        let other = only("other", Route::new::<Idle>(topic).options(options));
        assert_refused(app::routes().merge(other), Config::new(), &[part]);
    }
    let config = Config::new().route_option("billing", "refunds.+", "declare.partitions", 1);
    assert_refused(app::routes(), config, &["Config::route_option", "a pattern names no topic"]);
}
