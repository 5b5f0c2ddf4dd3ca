//! Lookup tables under the test kit.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use karafka::prelude::*;
use karafka::testing::TestApp;
use karafka::{Config, Decision, Deserializer, Event, Filter, Middleware, Next, Raw, Routes};

#[karafka::contract("tiers", payload = String, key = String)]
#[declare(partitions = 3)]
pub struct Tiers;

#[karafka::contract("bans", payload = bool, key = String)]
pub struct Bans;

#[karafka::contract("switches", payload = bool, key = String)]
pub struct Switches;

#[karafka::component]
pub struct Banned(#[lookup] Table<Bans>);

impl Filter<String> for Banned {
    fn decide(&mut self, message: Message<'_, String>) -> karafka::Result<Decision> {
        Ok(if self.0.get(&message.payload()?).is_some() { Decision::Drop } else { Decision::Pass })
    }
}

#[karafka::component]
pub struct Switched(#[lookup] Table<Switches>);

impl Middleware for Switched {
    async fn call(&mut self, _: &Batch, _: &Ctx, next: Next<'_>) -> karafka::Result {
        if self.0.get("off").is_some() { Ok(()) } else { next.run().await }
    }
}

#[karafka::consumer(payload = String)]
pub struct Greet {
    #[lookup]
    tiers: Table<Tiers>,
}

impl Consumer for Greet {
    async fn consume(&mut self, batch: &Batch<String>, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            let tier = self.tiers.get(&message.payload()?);
            ctx.producer().send(Record::new("greetings").json(&tier.as_deref())?).await?;
        }
        Ok(())
    }
}

#[karafka::routes]
#[consumer_group("door")]
mod door {
    use super::*;

    #[topic("guests")]
    #[filter(Banned)]
    #[middleware(Switched)]
    type Guests = Greet;

    #[topic("staff")]
    #[init(|_| Greet { tiers: Table::of_route() })]
    type Staff = Greet;
}

async fn greeting(app: &TestApp, topic: &str, name: &str) -> Option<Option<String>> {
    let before = app.records("greetings").len();
    app.send(Record::new(topic).json(name).unwrap());
    app.settle().await;
    app.records("greetings").get(before).map(|record| record.json())
}

#[tokio::test(start_paused = true)]
async fn consumers_filters_and_middleware_share_a_table_that_has_what_was_sent_before() {
    let routes: Routes = Routes::new().merge(door::routes().with_state(()));
    let app = TestApp::new(routes).await;
    assert_eq!(greeting(&app, "guests", "ada").await, Some(None));
    for tier in ["silver", "gold"] {
        app.send(Tiers::record(&tier.into()).key("ada"));
        assert_eq!(greeting(&app, "guests", "ada").await, Some(Some(tier.into())));
    }
    app.crash().await;
    app.send(Bans::record(&true).key("ada"));
    assert_eq!(greeting(&app, "guests", "ada").await, None);
    assert_eq!(greeting(&app, "staff", "ada").await, Some(Some("gold".into())));
    app.send(Tiers::tombstone("ada"));
    assert_eq!(greeting(&app, "staff", "ada").await, Some(None));
    app.send(Switches::record(&true).key("off"));
    assert_eq!(greeting(&app, "guests", "bob").await, None);

    let loads = app.events().into_iter().filter(|it| matches!(it, Event::TableLoaded { .. }));
    assert_eq!((loads.count(), app.table::<Bans>().len(), app.failures().len()), (3, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_table_that_is_too_large_keeps_the_app_from_settling() {
    let config = Config::new().contract_option("tiers", "max_size", "1MiB");
    let app = TestApp::start(App::new(door::routes()).config(config)).await;
    app.send(Tiers::record(&"x".repeat(2 << 20)).key("ada"));
    app.send(Record::new("staff").json("ada").unwrap());
    let stuck = app.settle_within(Duration::from_secs(60)).await.unwrap_err();
    assert!(stuck.to_string().contains("outgrown its `max_size`"), "{stuck}");
    assert_eq!(app.records("greetings"), []);
}

#[tokio::test(start_paused = true)]
async fn a_transient_error_of_a_format_is_waited_out_and_a_panic_costs_one_row() {
    static OUTAGE: AtomicU32 = AtomicU32::new(3);

    #[karafka::component]
    struct Moody;

    impl Deserializer<u8> for Moody {
        fn decode(&self, raw: &Raw) -> karafka::Result<u8> {
            match raw.bytes().unwrap() {
                b"panic" => panic!("a scripted panic"),
                b"late" if OUTAGE.fetch_sub(1, SeqCst) > 0 => Err(Error::transient("down")),
                bytes => Ok(bytes.len() as u8),
            }
        }
    }

    #[karafka::contract("moods", payload = u8, format = Moody, key = String)]
    struct Moods;

    let app = TestApp::new(door::routes()).await;
    for (key, payload) in [("a", "1"), ("a", "panic"), ("b", "late"), ("c", "22")] {
        app.send(Record::new("moods").key(key).payload(payload));
    }
    let table = app.table::<Moods>();
    table.loaded().await.unwrap();
    assert_eq!(["a", "b", "c"].map(|key| table.get(key).map(|it| *it)), [None, Some(4), Some(2)]);
    let problems = app.events().into_iter().filter(|it| matches!(it, Event::TableProblem { .. }));
    assert_eq!(problems.count(), 2);
}
