//! `#[retry_later]` over hours, on the paused clock.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::TestApp;
use crate::prelude::*;
use crate::routing::{ConsumerGroup, Route, RouteOptions};
use crate::{Config, ControlOrder, Routes, Text};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct World {
    is_down: AtomicBool,
    was_busy: AtomicBool,
    handled: Mutex<Vec<i64>>,
}

/// Does what each payload says, unless the world is down.
#[karafka::consumer(payload = String, format = Text)]
struct Obey {
    #[state]
    world: Arc<World>,
}

impl Consumer for Obey {
    async fn consume(&mut self, batch: &Batch<String>, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            match &*message.payload()? {
                _ if self.world.is_down.load(Relaxed) => Err("the pool is closed")?,
                "fail" => Err("no")?,
                "refuse" => Err(Error::permanent("never"))?,
                "transient" => Err(Error::transient("away"))?,
                "in an hour" if !self.world.was_busy.swap(true, Relaxed) => {
                    Err(Error::retry_after(60 * MINUTE, "busy"))?
                }
                "slow" => {
                    tokio::time::sleep(MINUTE / 60).await;
                    Err(Error::transient("away"))?
                }
                "checkpoint" => ctx.checkpoint(message, &"x".to_owned())?,
                _ => self.world.handled.lock().unwrap().push(message.offset()),
            }
            ctx.mark(message);
        }
        Ok(())
    }
}

async fn start(options: RouteOptions, config: Config) -> (TestApp, Arc<World>) {
    let options = options.retry_later([MINUTE / 6, MINUTE]).dead_letter_queue("dead");
    let group = ConsumerGroup::new("billing").route(Route::new::<Obey>("orders").options(options));
    let world = Arc::<World>::default();
    let app = App::with_state(Routes::new().consumer_group(group), world.clone());
    (TestApp::start(app.config(config)).await, world)
}

async fn plain() -> (TestApp, Arc<World>) {
    start(RouteOptions::new(), Config::new()).await
}

fn send(app: &TestApp, key: impl ToString, payload: &str) {
    app.send(Record::new("orders").key(key.to_string()).payload(payload));
}

fn parked(app: &TestApp) -> Vec<i64> {
    app.parked().iter().map(|message| message.offset()).collect()
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_ten_minutes_parks_a_bounded_number_and_dead_letters_none() {
    let lanes = || RouteOptions::new().virtual_partitions();
    for (options, keys, most) in [
        (RouteOptions::new(), 30_000, 111),
        (lanes(), 30_000, 111),
        (RouteOptions::new(), 3, 10_003),
        (lanes(), 3, 10_003),
        (RouteOptions::new(), 1, 10_001),
        (lanes(), 1, 10_001),
    ] {
        let (app, world) = start(options, Config::new()).await;
        world.is_down.store(true, Relaxed);
        (0..12_000).for_each(|number| send(&app, number % keys, "ok"));
        app.advance(10 * MINUTE).await;
        assert!((100..=most).contains(&app.parked().len()), "{}", app.parked().len());
        let stuck = app.settle_within(MINUTE / 12).await.unwrap_err().to_string();
        assert!(stuck.contains("taken for an outage"), "{stuck}");
        app.crash().await;
        app.advance(2 * MINUTE).await;

        world.is_down.store(false, Relaxed);
        app.advance(2 * MINUTE).await;
        app.settle().await;
        let mut handled = world.handled.lock().unwrap().clone();
        handled.sort_by_key(|offset| offset % keys);
        assert!(handled.is_sorted_by(|a, b| (a % keys, a) < (b % keys, b)));
        assert_eq!((handled.len(), app.parked().len(), app.dead_letters().len()), (12_000, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_fails_alone_is_dead_lettered_after_a_success_or_a_long_time() {
    let (app, _) = plain().await;
    send(&app, "a", "fail");
    app.advance(10 * MINUTE).await;
    assert_eq!(app.dead_letters().len(), 0);
    send(&app, "b", "ok");
    app.advance(MINUTE).await;
    assert_eq!(app.dead_letters().len(), 1);

    send(&app, "b", "ok");
    send(&app, "a", "fail");
    app.advance(15 * MINUTE).await;
    assert_eq!(app.dead_letters().len(), 1);
    app.advance(2 * MINUTE).await;
    assert_eq!(app.dead_letters().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_old_failure_on_a_quiet_route_does_not_make_a_new_outage_a_long_one() {
    let (app, world) = plain().await;
    ["refuse", "fail"].into_iter().for_each(|payload| send(&app, payload, payload));
    app.advance(60 * MINUTE).await;
    assert_eq!(app.dead_letters().len(), 2);

    world.is_down.store(true, Relaxed);
    send(&app, "a", "ok");
    app.advance(10 * MINUTE).await;
    assert_eq!((parked(&app), app.dead_letters().len()), (vec![2], 2));
}

#[tokio::test(start_paused = true)]
async fn one_success_lets_all_bad_messages_go_that_fail_together() {
    let (app, _) = plain().await;
    send(&app, "first", "transient");
    (0..50).for_each(|key| send(&app, key, "fail"));
    app.advance(MINUTE / 2).await;
    send(&app, "good", "ok");
    app.advance(MINUTE).await;
    assert_eq!((parked(&app), app.dead_letters().len()), (vec![0], 50));
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_error_has_its_own_end() {
    let (app, world) = plain().await;
    for payload in ["refuse", "fail", "transient", "in an hour", "ok"] {
        send(&app, payload, payload);
    }
    let letters = || Vec::from_iter(app.dead_letters().iter().map(|it| it.text().to_owned()));
    app.settle().await;
    assert_eq!((letters(), parked(&app)), (vec!["refuse".into()], vec![1, 2, 3]));
    assert_eq!(app.committed("billing", "orders", 0), Some(5));

    // With nothing but failures, it could be an outage.
    app.advance(10 * MINUTE).await;
    assert_eq!(parked(&app), [1, 2, 3]);
    app.advance(10 * MINUTE).await;
    assert_eq!((letters().len(), parked(&app)), (2, vec![2, 3]));

    app.rebalance().await;
    app.advance(39 * MINUTE).await;
    assert_eq!(*world.handled.lock().unwrap(), [4]);
    app.advance(2 * MINUTE).await;
    assert_eq!((world.handled.lock().unwrap().clone(), parked(&app)), (vec![4, 3], vec![2]));
}

#[tokio::test(start_paused = true)]
async fn messages_without_a_key_do_not_wait_for_each_other() {
    let (app, world) = plain().await;
    for payload in ["fail", "ok"] {
        app.send(Record::new("orders").payload(payload));
    }
    app.settle().await;
    assert_eq!((world.handled.lock().unwrap().clone(), parked(&app)), (vec![1], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_parked_message_expires() {
    let (app, _) = start(RouteOptions::new().expire(5 * MINUTE), Config::new()).await;
    send(&app, "a", "transient");
    app.advance(4 * MINUTE).await;
    assert_eq!(parked(&app), [0]);
    app.advance(3 * MINUTE).await;
    assert_eq!((parked(&app), app.dead_letters().len()), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn a_full_index_holds_the_partition_and_says_why() {
    let (app, _) = start(RouteOptions::new(), Config::new().max_buffered(1 << 20)).await;
    send(&app, "a", "transient");
    for _ in 0..3000 {
        send(&app, "a", "ok");
        send(&app, "b", "ok");
    }
    let stuck = app.settle_within(5 * MINUTE).await.unwrap_err().to_string();
    assert!(stuck.contains("has filled its quarter of `max_buffered`"), "{stuck}");
    assert!((2000..3000).contains(&app.parked().len()));
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_is_refused_with_the_reason() {
    let (app, _) = plain().await;
    send(&app, "a", "checkpoint");
    app.settle().await;
    assert!(app.failures()[0].to_string().contains("takes no checkpoints"));
}

#[tokio::test(start_paused = true)]
async fn an_operator_skips_one_parked_message_and_retries_another() {
    let (app, world) = plain().await;
    for (key, payload) in [("a", "transient"), ("a", "ok"), ("b", "in an hour")] {
        send(&app, key, payload);
    }
    app.settle().await;
    let refusal = app.order("billing", ControlOrder::skip("orders", 0, 1)).await.unwrap_err();
    assert!(refusal.to_string().contains("parked behind an earlier one"), "{refusal}");
    app.order("billing", ControlOrder::skip("orders", 0, 0)).await.unwrap();
    app.settle().await;
    assert_eq!((parked(&app), app.dead_letters()[0].text()), (vec![2], "transient"));
    app.order("billing", ControlOrder::retry("orders")).await.unwrap();
    app.settle().await;
    assert_eq!((world.handled.lock().unwrap().clone(), parked(&app)), (vec![1, 2], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_full_index_still_takes_the_message_that_the_parked_ones_wait_for() {
    let lanes = RouteOptions::new().virtual_partitions();
    let (app, _) = start(lanes, Config::new().max_buffered(1 << 20)).await;
    send(&app, "first", "slow");
    for key in 0..600 {
        send(&app, key, "transient");
        send(&app, format!("good {key}"), "ok");
    }
    app.advance(MINUTE).await;
    assert_eq!(parked(&app)[0], 0);
    assert!(app.committed("billing", "orders", 0) > Some(0));
}

#[tokio::test(start_paused = true)]
async fn retry_after_makes_only_its_own_key_wait() {
    let (app, world) = plain().await;
    send(&app, "busy", "in an hour");
    (0..99).for_each(|key| send(&app, key, "ok"));
    app.advance(MINUTE / 60).await;
    assert_eq!((world.handled.lock().unwrap().len(), parked(&app)), (99, vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_fails_ahead_of_its_parked_key_is_parked_too() {
    let (app, _) = start(RouteOptions::new().virtual_partitions(), Config::new()).await;
    let order = async |order| app.order("billing", order).await.unwrap();
    ["transient", "ok"].into_iter().for_each(|payload| send(&app, "a", payload));
    app.settle().await;
    order(ControlOrder::pause("orders")).await;
    order(ControlOrder::skip("orders", 0, 0)).await;

    // As after a crash, 0 comes again before the parked 1, and 2 has to wait for that.
    send(&app, "a", "ok");
    order(ControlOrder::reset("orders", 0, 0)).await;
    order(ControlOrder::resume("orders")).await;
    app.settle().await;
    assert_eq!(parked(&app), [0, 1, 2]);
}
