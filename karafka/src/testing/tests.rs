//! What the kit does beyond the scenarios that it shares with Kafka.

use std::time::Duration;

use super::TestApp;
use crate::prelude::*;
use crate::routing::{ConsumerGroup, InitialOffset, Route, RouteOptions};
use crate::{Routes, Text};

const HOUR: Duration = Duration::from_secs(3600);

/// Fails until its message is as many hours old as it says, and then passes it on.
#[karafka::consumer(payload = u32)]
struct Ripen;

impl Consumer for Ripen {
    async fn consume(&mut self, batch: &Batch<u32>, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            let ripe = message.timestamp().ok_or("no timestamp")? + message.payload()? * HOUR;
            if ctx.now() < ripe {
                Err("not ripe")?;
            }
            ctx.producer().send(Record::new("ripe").payload(message.topic())).await?;
            ctx.mark(message);
        }
        Ok(())
    }
}

fn routes(route: Route) -> Routes {
    Routes::new().consumer_group(ConsumerGroup::new("farm").route(route))
}

async fn ripening(options: RouteOptions) -> TestApp {
    TestApp::new(routes(Route::new::<Ripen>("fruit").options(options))).await
}

#[tokio::test(start_paused = true)]
async fn an_hour_of_retries_is_waited_out() {
    let app = ripening(RouteOptions::new()).await;
    let began = app.now();
    app.send(Record::new("fruit").payload("1"));
    app.settle().await;
    assert!((HOUR..HOUR + HOUR / 20).contains(&app.now().duration_since(began).unwrap()));
    assert!(app.failures().len() > 120);
    assert_eq!(app.committed("farm", "fruit", 0), Some(1));
}

#[tokio::test(start_paused = true)]
#[should_panic = "fruit[0] of the group `farm` has been stuck at offset 1 for 2h: consume keeps failing: not ripe"]
async fn a_stuck_partition_fails_the_test_with_its_cause() {
    let app = ripening(RouteOptions::new()).await;
    app.send(Record::new("fruit").payload("0"));
    app.send(Record::new("fruit").payload("3"));
    app.settle().await;
}

#[tokio::test(start_paused = true)]
async fn a_delay_of_days_is_not_stuck() {
    let app = ripening(RouteOptions::new().delay(24 * HOUR)).await;
    app.send(Record::new("fruit").payload("24"));
    app.advance(23 * HOUR).await;
    assert_eq!(app.records("ripe"), []);
    app.settle().await;
    assert_eq!((app.records("ripe").len(), app.failures().len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_time_without_work_does_not_count_as_stuck() {
    let app = ripening(RouteOptions::new()).await;
    app.advance(24 * HOUR).await;
    app.send(Record::new("fruit").payload("1"));
    app.settle().await;
    assert_eq!(app.records("ripe").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn keys_go_to_the_partitions_of_the_java_client() {
    let app = ripening(RouteOptions::new().initial_offset(InitialOffset::Latest)).await;
    app.create_topic("fruit", 12);
    app.settle().await;
    // Kafka's own tests give the hash -973932308 for this key.
    let sent = app.send(Record::new("fruit").key("21").payload("0"));
    assert_eq!(sent.partition(), (-973_932_308 & 0x7fff_ffff) % 12);
    app.settle().await;
    assert_eq!(app.records("ripe").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_aborted_transaction_shows_nothing_and_is_done_again() {
    let app = ripening(RouteOptions::new().transactional()).await;
    app.abort_next_transaction();
    app.send(Record::new("fruit").payload("0"));
    app.advance(Duration::from_millis(500)).await;
    assert_eq!((app.records("ripe"), app.committed("farm", "fruit", 0)), (vec![], None));
    app.settle().await;
    assert_eq!((app.records("ripe").len(), app.failures().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_schedule_for_next_month_survives_a_crash_and_comes_on_time() {
    let app = TestApp::new(routes(Route::scheduled_messages("schedules"))).await;
    let at = app.now() + 30 * 24 * HOUR;
    app.producer()
        .schedule("schedules", "a", at, Record::new("ripe").payload("now"))
        .await
        .unwrap();
    app.settle().await;
    app.crash().await;
    assert_eq!(app.scheduled("schedules")[0].record().text(), "now");
    app.advance(30 * 24 * HOUR - Duration::from_secs(1)).await;
    assert_eq!(app.records("ripe"), []);
    app.advance(Duration::from_secs(1)).await;
    assert_eq!((app.records("ripe").len(), app.scheduled("schedules")), (1, vec![]));
}

#[karafka::consumer(payload = String, format = Text)]
struct Mirror;

impl Consumer for Mirror {
    async fn consume(&mut self, batch: &Batch<String>, ctx: &Ctx) -> karafka::Result {
        ctx.producer().send(Record::new("seen").payload(batch.first().topic())).await?;
        Ok(())
    }
}

#[karafka::routes]
#[consumer_group("audit")]
#[cluster("europe")]
mod audit {
    #[topic(pattern = "orders\\..+")]
    type Orders = super::Mirror;
}

#[tokio::test(start_paused = true)]
async fn a_pattern_finds_new_topics_on_its_own_cluster_alone() {
    let app = TestApp::new(audit::routes()).await;
    app.send(Record::new("orders.us").payload(""));
    app.cluster("europe").send(Record::new("orders.fr").payload(""));
    app.settle().await;
    assert_eq!(
        Vec::from_iter(app.cluster("europe").records("seen").iter().map(|it| it.text())),
        ["orders.fr"]
    );
    assert_eq!(app.records("seen"), []);
}

#[tokio::test(start_paused = true)]
#[should_panic = "the app is stopped; call `resume` first"]
async fn a_stopped_app_does_not_pass_for_settled() {
    let app = ripening(RouteOptions::new()).await;
    app.stop().await;
    app.send(Record::new("fruit").payload("0"));
    app.settle().await;
}

#[karafka::consumer]
struct Deaf;

impl Consumer for Deaf {
    async fn consume(&mut self, _: &Batch, _: &Ctx) -> karafka::Result {
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_revocation_cancels_a_call_two_seconds_before_its_deadline_as_production_does() {
    let config = crate::Config::new().drain_timeout(Duration::from_secs(20));
    let app = TestApp::start(App::new(routes(Route::new::<Deaf>("fruit"))).config(config)).await;
    app.send(Record::new("fruit"));
    app.advance(Duration::from_secs(1)).await;

    let began = tokio::time::Instant::now();
    app.rebalance().await;

    assert_eq!(began.elapsed().as_secs(), 18);
    assert!(app.events().iter().any(|event| matches!(event, crate::Event::Cancelled { .. })));
}

/// Marks nothing, and its error does not say which message it is about.
#[karafka::consumer(payload = u32)]
struct Bulk;

impl Consumer for Bulk {
    async fn consume(&mut self, batch: &Batch<u32>, _: &Ctx) -> karafka::Result {
        if batch.iter().any(|message| message.offset() == 57) { Err("no".into()) } else { Ok(()) }
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_dead_letter_topic_a_lasting_failure_comes_to_name_its_message() {
    let app = TestApp::new(routes(Route::new::<Bulk>("fruit"))).await;
    (0..100).for_each(|_| _ = app.send(Record::new("fruit").payload("0")));
    app.advance(Duration::from_secs(30)).await;
    assert_eq!(app.failures().last().unwrap().offset(), Some(57));
    assert_eq!(app.committed("farm", "fruit", 0), Some(57));
}
