//! An outage of what a consumer depends on dead-letters no good message, shows, and ends at once.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use karafka::HealthProblemKind::Stalled;
use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, OnFailure, Route, RouteOptions};
use karafka::{Event, Routes, testing};
use karafka_tests::{Broker, HeldPort, Topic, eventually};

use crate::support::{Gate, Member, NEVER, Scene, TestApp, millis};

const PARTITIONS: i32 = 4;
const MINUTE: Duration = Duration::from_secs(60);

/// Makes a test of each scenario for each way in which a route can meet a failure.
macro_rules! on_each_kind_of_route {
    ($($scenario:ident),*) => {$(
        mod $scenario {
            use super::*;

            #[test]
            fn plain() {
                super::$scenario(None);
            }

            #[test]
            fn collapse() {
                super::$scenario(Some(OnFailure::Collapse));
            }

            #[test]
            fn isolate() {
                super::$scenario(Some(OnFailure::Isolate));
            }
        }
    )*};
}

on_each_kind_of_route!(
    a_refused_connection_dead_letters_nothing,
    an_opaque_error_dead_letters_one_message_and_is_named_at_once,
    two_minutes_with_the_default_waits_end_within_seconds_of_the_first_success
);

/// Four lanes, or else a plain route.
fn options(on_failure: Option<OnFailure>) -> RouteOptions {
    on_failure.into_iter().fold(RouteOptions::new(), |options, on_failure| {
        options.virtual_partitions_max(4).virtual_partitions_on_failure(on_failure)
    })
}

fn backlog_with_letters(on_failure: Option<OnFailure>) -> (Scene, Topic, TestApp) {
    let (scene, letters) = (Scene::new(PARTITIONS), Broker::shared().topic(1));
    scene.topic.produce_to_each(40);
    let options = options(on_failure).retry_backoff(millis(20)).retry_max_backoff(millis(100));
    let options = options.dead_letter_queue(letters.name()).dead_letter_queue_max_retries(3);
    let app = scene.app().route(|_| options);
    (scene, letters, app)
}

/// Waits until each partition has failed far more often than `max_retries` allows a message.
fn wait_for_many_tries(member: &Member) {
    eventually("many tries on each partition", || {
        let mut tried = member.events(|event| match event {
            Event::Failed { partition, failure, .. } if failure.attempt() > 20 => {
                Some(partition.partition())
            }
            _ => None,
        });
        tried.sort_unstable();
        tried.dedup();
        if tried.len() == PARTITIONS as usize { Ok(()) } else { Err(tried) }
    });
}

fn a_refused_connection_dead_letters_nothing(on_failure: Option<OnFailure>) {
    let (scene, letters, app) = backlog_with_letters(on_failure);
    let (stopped, running) = (HeldPort::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (addresses, restored) = ([stopped.address(), running.local_addr().unwrap()], Gate::new());
    std::thread::spawn(move || running.incoming().for_each(drop));
    let app = app.config(|config| config.stall_after(millis(1000))).each(move |call, message| {
        TcpStream::connect(addresses[usize::from(restored.is_open())])?;
        call.finish(message)
    });
    let member = app.start();

    wait_for_many_tries(&member);
    member.wait_for_ill_health(Stalled, "onnection refused");
    restored.open();

    scene.group.wait_for_no_lag(&scene.topic);
    member.wait_for_good_health();
    assert_eq!(letters.end_offset(0), 0);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

fn an_opaque_error_dead_letters_one_message_and_is_named_at_once(on_failure: Option<OnFailure>) {
    let ((scene, letters, app), restored) = (backlog_with_letters(on_failure), Gate::new());
    let app = app.config(|config| config.stall_after(NEVER)).each(move |call, message| {
        restored.check().map_err(|_| "the pool is closed")?;
        call.finish(message)
    });
    let member = app.start();

    let problem = member.wait_for_ill_health(Stalled, "the pool is closed");
    assert!(problem.cause().contains("outage"), "{problem}");
    member.wait_for_events("a stall", 1, |event| {
        matches!(event, Event::Stalled { .. }).then_some(())
    });
    wait_for_many_tries(&member);
    restored.open();

    scene.group.wait_for_no_lag(&scene.topic);
    member.wait_for_good_health();
    assert_eq!(letters.end_offset(0), 1);
    assert_eq!(scene.journal.all_handled().len(), 40 * PARTITIONS as usize - 1);
}

/// Takes 170 ms for a message while its store is up. The payload "bad" always fails.
#[karafka::consumer(payload = String, format = karafka::Text)]
struct Insert {
    #[state]
    store: Arc<Store>,
}

#[derive(Default)]
struct Store {
    is_down: AtomicBool,
    refuses_connections: bool,
    /// How many more calls meet a connection that has gone stale.
    stale: AtomicUsize,
    inserting: AtomicUsize,
    inserted: AtomicUsize,
}

impl Consumer for Insert {
    async fn consume(&mut self, batch: &Batch<String>, ctx: &Ctx) -> karafka::Result {
        let store = &self.store;
        for message in batch {
            match (store.is_down.load(SeqCst), store.refuses_connections) {
                (true, true) => Err(std::io::Error::from(std::io::ErrorKind::ConnectionRefused))?,
                (true, false) => Err("the pool is closed")?,
                _ if message.payload()? == "bad" => Err("no such account")?,
                _ if ctx.attempt() > 1
                    && store.stale.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1)).is_ok() =>
                {
                    Err("the connection was closed")?;
                }
                _ => {}
            }
            store.inserting.fetch_add(1, SeqCst);
            tokio::time::sleep(millis(170)).await;
            store.inserting.fetch_sub(1, SeqCst);
            store.inserted.fetch_add(1, SeqCst);
            ctx.mark(message);
        }
        Ok(())
    }
}

/// Runs `scenario` on the test kit, whose paused clock makes the default waits affordable.
fn on_the_kit(
    options: RouteOptions,
    store: Store,
    scenario: impl AsyncFnOnce(testing::TestApp, &Store),
) {
    let options = options.declare_partitions(PARTITIONS as u32).dead_letter_queue("letters");
    let route = Route::new::<Insert>("orders").options(options.dead_letter_queue_max_retries(3));
    let routes = Routes::new().consumer_group(ConsumerGroup::new("billing").route(route));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
    let store = Arc::new(store);
    runtime.unwrap().block_on(async {
        scenario(testing::TestApp::with_state(routes, store.clone()).await, &store).await;
    });
}

fn order(partition: i32, key: usize, payload: &str) -> Record {
    Record::new("orders").partition(partition).key(key.to_string()).payload(payload)
}

fn two_minutes_with_the_default_waits_end_within_seconds_of_the_first_success(
    on_failure: Option<OnFailure>,
) {
    let lanes = if on_failure.is_some() { 4 } else { 1 };
    on_the_kit(
        options(on_failure),
        Store { refuses_connections: true, ..Store::default() },
        async |app, store| {
            for number in 0..4000 {
                app.send(order(number as i32 % PARTITIONS, number % 7, "good"));
            }
            app.advance(millis(3000)).await;
            store.is_down.store(true, SeqCst);
            app.advance(2 * MINUTE).await;
            store.is_down.store(false, SeqCst);

            let before = store.inserted.load(SeqCst);
            while store.inserted.load(SeqCst) == before {
                app.advance(millis(100)).await;
            }
            app.advance(millis(3000)).await;

            assert_eq!(store.inserting.load(SeqCst), lanes * PARTITIONS as usize);
            app.settle().await;
            assert_eq!((app.dead_letters().len(), store.inserted.load(SeqCst)), (0, 4000));
        },
    );
}

#[test]
fn a_run_of_bad_messages_drains_at_doubling_intervals_and_at_once_between_good_ones() {
    on_the_kit(RouteOptions::new(), Store::default(), async |app, _| {
        (0..5).for_each(|_| _ = app.send(order(0, 0, "bad")));
        let mut letters = Vec::new();
        for minutes in [0.5, 1.5, 2.5, 4.5, 8.5] {
            app.advance(MINUTE.mul_f64(minutes)).await;
            letters.push(app.dead_letters().len());
        }
        assert_eq!(letters, [1, 2, 3, 4, 5]);

        for payload in ["good", "bad"].repeat(5) {
            app.send(order(0, 0, payload));
        }
        app.advance(2 * MINUTE).await;
        assert_eq!(app.dead_letters().len(), 10);
    });
}

#[test]
fn stale_connections_after_an_opaque_outage_are_not_the_last_straw() {
    on_the_kit(RouteOptions::new(), Store::default(), async |app, store| {
        store.is_down.store(true, SeqCst);
        (1..PARTITIONS).for_each(|partition| _ = app.send(order(partition, 0, "good")));
        app.advance(MINUTE / 2).await;
        store.is_down.store(false, SeqCst);
        store.stale.store(2, SeqCst);

        app.send(order(0, 0, "good"));

        app.settle().await;
        assert_eq!((app.dead_letters().len(), store.stale.load(SeqCst)), (1, 0));
    });
}
