//! Patterns, in the settings and in the checks that are left for start-up.

use super::{Idle, assert_refused, from_file, only};
use crate::routing::{Route, RouteOptions};
use crate::{Config, Routes};

const ORDERS: &str = r"orders\..+";

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    #[topic(pattern = super::ORDERS)]
    #[dead_letter_queue("failed")]
    type Orders = super::Idle;

    #[topic("refunds")]
    type Refunds = super::Idle;
}

fn to(topic: &str, target: &str) -> Route {
    Route::new::<Idle>(topic).options(RouteOptions::new().dead_letter_queue(target))
}

fn with(group: &str, route: Route) -> Routes {
    app::routes().merge(only(group, route))
}

#[test]
fn settings_address_a_pattern_by_its_text_and_may_replace_it() {
    let file = "[groups.billing.topics.'orders\\..+']\nname = 'test\\.orders.*'\nbatch.max = 7";
    let plan = from_file(file).brokers("a:1").plan(app::routes().bind(())).unwrap();
    let [orders, refunds] = &plan.subscriptions[0].routes[..] else { panic!("two routes") };
    assert_eq!((orders.topic.as_str(), orders.options.batch_max), (r"test\.orders.*", 7));
    assert!(orders.options.pattern && !refunds.options.pattern);
}

#[test]
fn a_rename_passes_the_rules_of_its_kind_of_route() {
    for (topic, name, part) in [
        (ORDERS, r"orders\d", "write `[0-9]`"),
        (ORDERS, ".+", "matches the route's own pattern"),
        (ORDERS, "refunds", "routed twice"),
        ("refunds", "refunds.+", "a character that Kafka does not allow"),
    ] {
        let config = Config::new().rename_topic("billing", topic, name);
        assert_refused(app::routes(), config, &["Config::rename_topic", part]);
    }
}

#[test]
fn the_builder_is_held_to_the_same_rules() {
    for (routes, part) in [
        (with("billing", Route::new::<Idle>(ORDERS).pattern()), "routed twice"),
        (with("other", Route::new::<Idle>("(").pattern()), "without its `)`"),
        (with("other", Route::scheduled_messages("s.*").pattern()), "cannot read a pattern"),
        (with("other", to("failed", "orders.retry")), r#"-> "failed" -> "orders.retry" -> pat"#),
        (with("other", to("f.+", "orders.retry").pattern()), r#""orders.retry" -> "failed""#),
    ] {
        assert_refused(routes, Config::new(), &[part]);
    }
}

#[test]
fn a_literal_route_that_wins_over_the_pattern_ends_a_cycle() {
    let routes = with("other", to("failed", "orders.retry"))
        .merge(only("billing", Route::new::<Idle>("orders.retry")));
    Config::new().brokers("a:1").plan(routes.bind(())).map(drop).unwrap();
}
