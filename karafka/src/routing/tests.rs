//! What the macros and the builders make of a table.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use karafka_rules::{DeadLetterQueue, Effective, Properties, Throttle, VirtualPartitions};

use super::*;
use crate::consumer::{Construct, Declared};
use crate::{Deserializer, FromState, Raw};

macro_rules! consumers {
    ($($name:ty),*) => {$(
        impl crate::Consumer for $name {
            async fn consume(
                &mut self,
                _: &crate::Batch<Self::Payload, Self::Key>,
                _: &crate::Ctx,
            ) -> crate::Result {
                Ok(())
            }
        }
    )*};
}

#[karafka::consumer]
struct Sink;

consumers!(Sink);

fn sink<S: Send + Sync + 'static>(topic: &str) -> Route<S> {
    Route::new::<Sink>(topic)
}

/// One line for each connection of a valid table.
fn outline(table: &Table) -> Vec<String> {
    let app = Properties::default();
    assert_eq!(table.check(&app), []);
    let line = |connection: &karafka_rules::Connection<'_, _>| {
        let topics: Vec<_> = connection.routes.iter().map(|(route, _)| &route.topic).collect();
        let (group, name) = (connection.group, connection.name.unwrap_or("-"));
        format!("{group}/{name} {topics:?} {:?}", connection.properties).replace('"', "")
    };
    table.connections(&app).iter().map(line).collect()
}

fn options(table: &Table, topic: &str) -> Effective {
    let connections = table.connections(&Properties::default());
    let mut routes = connections.into_iter().flat_map(|connection| connection.routes);
    routes.find(|(route, _)| route.topic == topic).unwrap().1
}

#[karafka::routes]
#[retry(backoff = "2s")]
#[kafka("client.rack" = "east", "fetch.min.bytes" = 1_024)]
mod layered {
    #[consumer_group("billing")]
    #[batch(max = 100, min = 10, wait = "1s 5ms")]
    #[kafka("client.rack" = "west", "check.crcs" = true)]
    mod billing {
        const ORDERS: &str = "orders";

        #[topic(ORDERS)]
        type Orders = super::super::Sink;

        #[subscription_group("urgent")]
        #[batch(min = 2)]
        #[kafka("fetch.min.bytes" = 1)]
        mod urgent {
            #[timeout("3s")]
            #[max_in_flight(9)]
            mod plain {
                #[topic("refunds")]
                #[initial_offset(latest)]
                #[retry(max_backoff = "1m")]
                #[max_in_flight(7)]
                type Refunds = crate::routing::tests::Sink;
            }
        }
    }

    #[consumer_group("reports")]
    mod reports {
        #[topic("totals")]
        type Totals = super::super::Sink;
    }
}

#[test]
fn the_nearest_option_wins() {
    let table = layered::routes().bind(());
    let totals = Effective { backoff: Duration::from_secs(2), ..Effective::default() };
    let orders = Effective {
        batch_max: 100,
        batch_min: 10,
        batch_wait: Duration::from_millis(1005),
        ..totals.clone()
    };
    let refunds = Effective {
        initial_offset: InitialOffset::Latest,
        batch_min: 2,
        max_backoff: Duration::from_secs(60),
        timeout: Some(Duration::from_secs(3)),
        max_in_flight: Some(7),
        ..orders.clone()
    };
    assert_eq!(options(&table, "totals"), totals);
    assert_eq!(options(&table, "orders"), orders);
    assert_eq!(options(&table, "refunds"), refunds);
}

#[test]
fn the_nearest_property_wins() {
    assert_eq!(
        outline(&layered::routes().bind(())),
        [
            "billing/- [orders] {check.crcs: true, client.rack: west, fetch.min.bytes: 1024}",
            "billing/urgent [refunds] {check.crcs: true, client.rack: west, fetch.min.bytes: 1}",
            "reports/- [totals] {client.rack: east, fetch.min.bytes: 1024}",
        ]
    );
}

#[test]
fn the_macro_builds_what_the_builder_does() {
    #[karafka::routes]
    #[consumer_group("billing")]
    #[batch(max = 100)]
    #[kafka("check.crcs" = true)]
    mod declared {
        #[subscription_group("urgent")]
        #[initial_offset(latest)]
        mod urgent {
            #[topic("refunds")]
            #[timeout("3s")]
            type Refunds = crate::routing::tests::Sink;
        }
    }

    let urgent = SubscriptionGroup::new("urgent")
        .defaults(RouteOptions::new().initial_offset(InitialOffset::Latest))
        .route(sink("refunds").options(RouteOptions::new().timeout(Duration::from_secs(3))));
    let built: Routes = Routes::new().consumer_group(
        ConsumerGroup::new("billing")
            .defaults(RouteOptions::new().batch_max(100))
            .kafka("check.crcs", true)
            .subscription_group(urgent),
    );
    assert_eq!(format!("{:?}", declared::routes()), format!("{built:?}"));
}

#[test]
fn cfg_chooses_between_routes_and_groups() {
    #[karafka::routes]
    mod conditional {
        #[cfg(false)]
        #[consumer_group("billing")]
        mod old {
            #[topic(MISSING)]
            type Orders = Missing;
        }

        #[consumer_group("billing")]
        mod new {
            #[cfg(not(test))]
            #[topic("orders")]
            type Orders = Missing;

            #[cfg(test)]
            #[topic("orders")]
            #[batch(max = 7)]
            type Orders = crate::routing::tests::Sink;

            #[subscription_group("emptied")]
            mod emptied {
                #[cfg(false)]
                #[topic(MISSING)]
                type Refunds = Missing;
            }
        }

        #[consumer_group("emptied")]
        mod emptied {
            #[cfg(false)]
            #[topic("orders")]
            type Orders = Missing;
        }
    }

    let table = conditional::routes().bind(());
    assert_eq!(outline(&table), ["billing/- [orders] {}"]);
    assert_eq!(options(&table, "orders").batch_max, 7);
}

#[test]
fn merging_unites_groups_and_keeps_defaults_apart() {
    let more = Routes::new().consumer_group(
        ConsumerGroup::new("billing")
            .defaults(RouteOptions::new().max_in_flight(3))
            .route(sink("invoices"))
            .subscription_group(SubscriptionGroup::new("urgent").route(sink("disputes"))),
    );
    let (alone, merged) = (layered::routes().bind(()), layered::routes().merge(more).bind(()));

    let connections = outline(&merged);
    assert_eq!(connections.len(), 3);
    assert!(connections[0].starts_with("billing/- [orders, invoices] {check.crcs: true"));
    assert!(connections[1].starts_with("billing/urgent [refunds, disputes]"));
    for topic in ["orders", "refunds"] {
        assert_eq!(options(&merged, topic), options(&alone, topic));
    }
    for topic in ["invoices", "disputes"] {
        let expected = Effective { max_in_flight: Some(3), ..Effective::default() };
        assert_eq!(options(&merged, topic), expected);
    }
}

/// A dependency that notes each format that is built from it.
#[derive(Clone, Default)]
struct Journal(Arc<Mutex<Vec<&'static str>>>);

struct Noting;

impl FromState<Journal> for Noting {
    fn from_state(journal: &Journal) -> Self {
        journal.0.lock().unwrap().push("journal");
        Self
    }
}

impl FromState<(Journal, &'static str)> for Noting {
    fn from_state((journal, name): &(Journal, &'static str)) -> Self {
        journal.0.lock().unwrap().push(name);
        Self
    }
}

impl Deserializer<u8> for Noting {
    fn decode(&self, _: &Raw) -> crate::Result<u8> {
        Ok(0)
    }
}

#[karafka::consumer(payload = u8, format = Noting)]
struct Noted;

consumers!(Noted);

#[test]
fn tables_with_different_states_merge() {
    fn noted<S: Send + Sync + 'static>(group: &str) -> Routes<S>
    where
        Noting: FromState<S>,
    {
        Routes::new().consumer_group(ConsumerGroup::new(group).route(Route::new::<Noted>("x")))
    }

    let journal = Journal::default();
    let routes = noted::<Journal>("outer")
        .merge(noted("inner").with_state((journal.clone(), "its own")))
        .merge(layered::routes().with_state(()));
    assert!(journal.0.lock().unwrap().is_empty(), "formats wait for the start");

    assert_eq!(outline(&routes.bind(journal.clone())).len(), 5);
    assert_eq!(*journal.0.lock().unwrap(), ["journal", "its own"]);
}

#[derive(FromState)]
struct Shop {
    name: &'static str,
    tax: u8,
    #[from_state(skip)]
    _discount: u8,
}

const SHOP: Shop = Shop { name: "corner", tax: 19, _discount: 5 };

#[test]
fn fields_come_from_the_state_or_start_as_default() {
    #[karafka::consumer]
    struct Named {
        #[state]
        tax: u8,
        seen: u8,
        #[cfg(false)]
        #[state]
        absent: Missing,
    }

    #[karafka::component]
    struct Label(#[state] &'static str, Vec<u8>);

    #[karafka::consumer]
    struct Generic<T>(#[cfg(false)] Missing, #[state] T);

    let named = Named::construct(&SHOP);
    assert_eq!((named.tax, named.seen), (19, 0));
    let Generic(Label(name, bytes)) = Generic::construct(&SHOP);
    assert_eq!((name, bytes), ("corner", Vec::new()));
    assert_eq!(Generic::<u32>::construct(&7_u32).0, 7);
}

#[test]
fn a_consumers_arguments_reach_the_runtime() {
    #[karafka::consumer(marking = manual, tick = "1s 500ms")]
    struct Buffering;

    assert_eq!(
        [(Buffering::MANUAL_MARKING, Buffering::TICK), (Sink::MANUAL_MARKING, Sink::TICK)],
        [(true, Some(Duration::from_millis(1500))), (false, None)]
    );
}

#[test]
fn a_builders_mistakes_get_the_macros_words() {
    let snapshots = [
        include_str!("../../../ui-tests/tests/fail/topic_names.stderr"),
        include_str!("../../../ui-tests/tests/fail/groups.stderr"),
        include_str!("../../../ui-tests/tests/fail/ranges.stderr"),
        include_str!("../../../ui-tests/tests/fail/properties.stderr"),
    ]
    .concat();
    let billing = ConsumerGroup::new("billing")
        .kafka("sesion.timeout.ms", 10_000)
        .kafka("group.id", "other")
        .kafka("linger.ms", 5)
        .route(sink("new orders"))
        .route(sink("orders").options(RouteOptions::new().batch_max(0)))
        .route(sink("orders").options(RouteOptions::new().retry_backoff(Duration::from_secs(60))));
    let routes = Routes::new().consumer_group(billing).consumer_group(ConsumerGroup::new("idle"));

    let violations = routes.bind(()).check(&Properties::default());
    assert_eq!(violations.len(), 8);
    for karafka_rules::Violation { problem, .. } in &violations {
        let words = format!("error: {}\n       help: {}\n", problem.message, problem.hint);
        assert!(snapshots.contains(&words), "the macro never says:\n{words}");
    }
    let located = r#"consumer group "billing", topic "orders": `batch.max` cannot be 0"#;
    assert!(violations[4].to_string().starts_with(located), "{}", violations[4]);
}

const DEAD: &str = "outside";

#[karafka::routes]
#[consumer_group("billing")]
#[virtual_partitions(max = 100, on_failure = isolate)]
#[dead_letter_queue(DEAD, max_retries = 3)]
#[throttle(limit = 5)]
#[expire("30d")]
mod featured {
    const DEAD: &str = "inside";

    #[topic("orders")]
    #[virtual_partitions]
    type Orders = super::Sink;

    #[topic("refunds")]
    #[virtual_partitions(keys_per_call = 7, offset_metadata_strategy = current)]
    #[dead_letter_queue(DEAD, max_retries = 0)]
    #[offset_metadata(cache = false)]
    #[throttle(per = "1m")]
    #[delay("30s")]
    type Refunds = super::Sink;
}

#[test]
fn features_are_inherited_value_by_value() {
    let table = featured::routes().bind(());
    let lanes =
        VirtualPartitions { max: 100, on_failure: OnFailure::Isolate, ..Default::default() };
    let orders = Effective {
        virtual_partitions: Some(lanes),
        dead_letter_queue: Some(DeadLetterQueue { topic: "outside".into(), max_retries: Some(3) }),
        throttle: Some(Throttle { limit: 5, per: Duration::from_secs(1) }),
        expire: Some(Duration::from_secs(30 * 24 * 3600)),
        ..Effective::default()
    };
    let refunds = Effective {
        virtual_partitions: Some(VirtualPartitions {
            keys_per_call: 7,
            offset_metadata_strategy: OffsetMetadataStrategy::Current,
            ..lanes
        }),
        dead_letter_queue: Some(DeadLetterQueue { topic: "inside".into(), max_retries: Some(0) }),
        offset_metadata_cache: false,
        throttle: Some(Throttle { limit: 5, per: Duration::from_secs(60) }),
        delay: Some(Duration::from_secs(30)),
        ..orders.clone()
    };
    assert_eq!(options(&table, "orders"), orders);
    assert_eq!(options(&table, "refunds"), refunds);
}

#[test]
fn a_by_turns_lanes_on() {
    let route = Route::typed::<Sink>("keyed").by(|message| Ok(message.offset())).build();
    let group = ConsumerGroup::new("billing")
        .route(route.options(RouteOptions::new().batch_max(5)))
        .route(Route::typed::<Sink>("plain").build());
    let table = Routes::new().consumer_group(group).bind(());
    assert_eq!(options(&table, "keyed").virtual_partitions, Some(VirtualPartitions::default()));
    assert_eq!(options(&table, "plain").virtual_partitions, None);
}

#[test]
fn the_builder_knows_how_a_consumer_marks() {
    #[karafka::consumer(marking = manual)]
    struct Buffer;
    consumers!(Buffer);

    let group = ConsumerGroup::new("billing")
        .defaults(RouteOptions::new().dead_letter_queue("dead"))
        .route(sink("orders"))
        .route(Route::new::<Buffer>("refunds"));
    let table = Routes::new().consumer_group(group).bind(());
    let problems = table.check(&Properties::default()).into_iter().map(|found| found.problem);
    assert_eq!(Vec::from_iter(problems), [karafka_rules::dead_letters::with_manual_marking()]);
}
