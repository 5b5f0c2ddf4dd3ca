//! A message that is not at fault is neither dead-lettered nor dropped.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route, RouteOptions, Routes};
use karafka::{Config, Decision, Filter};
use karafka_tests::{Broker, RawRecord};

use crate::support::{Cast, Manual, Scene, TestApp};

/// The app fails five times, and dead-letters nothing.
fn assert_holds(scene: &Scene, app: TestApp) {
    let letters = Broker::shared().topic(1);
    let member = app.route(|route| route.dead_letter_queue(letters.name())).start();
    member.wait_for_failures(5);
    assert_eq!(letters.end_offset(0), 0);
    assert_eq!(scene.commit().0, 0);
}

fn scene_with_an_undecodable_message() -> Scene {
    let scene = Scene::new(1);
    let writer = scene.topic.writer(&[]);
    writer.write(&RawRecord::new(0, "not a number"));
    writer.flush();
    scene
}

#[test]
fn a_decode_error_that_the_consumer_dealt_with_is_not_blamed_for_its_next_error() {
    let scene = scene_with_an_undecodable_message();
    let app = scene.app().each(|_, message| {
        let _falls_back_to = message.payload().unwrap_or(0);
        Err("the database is down".into())
    });
    assert_holds(&scene, app);
}

#[test]
fn a_decode_error_that_the_consumer_calls_transient_blames_no_message() {
    let scene = scene_with_an_undecodable_message();
    let app = scene.app().each(|_, message| message.payload().map(drop).map_err(Error::transient));
    assert_holds(&scene, app);
}

#[test]
fn a_record_that_cannot_be_sent_is_not_the_messages_fault_though_anyhow_hides_the_error() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 1);
    let app = scene.app().kafka("topic.metadata.propagation.max.ms", 100);
    let app = app.route(|route| route.dead_letter_queue_max_retries(0)).consume(|call, _| {
        Box::pin(async move {
            let sent = call.ctx.producer().send(Record::new(call.ctx.topic()).partition(7)).await;
            Ok(sent.map(drop).map_err(anyhow::Error::from)?)
        })
    });
    assert_holds(&scene, app);
}

#[test]
fn a_checkpoint_that_is_refused_is_not_the_messages_fault() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let app = scene.app().route(|route| route.dead_letter_queue_max_retries(0));
    let app = app.each(|call, message| Ok(call.ctx.checkpoint(message, &"x".repeat(5000))?));
    assert_holds(&scene, app);
}

#[karafka::component]
struct DropsRepeats {
    seen: HashSet<i64>,
}

impl<T, K> Filter<T, K> for DropsRepeats {
    fn decide(&mut self, message: Message<'_, T, K>) -> karafka::Result<Decision> {
        Ok(if self.seen.insert(message.offset()) { Decision::Pass } else { Decision::Drop })
    }
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod deduplicating {
    #[topic("orders")]
    #[filter(super::DropsRepeats)]
    type Archive = super::Manual;
}

#[test]
fn a_filter_does_not_take_a_lost_buffer_for_repeats() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 5);
    let has_failed = AtomicBool::new(false);
    let app =
        scene.declared(deduplicating::routes).each(move |call, message| match message.offset() {
            4 if !has_failed.swap(true, Ordering::Relaxed) => Err("the flush failed".into()),
            _ if has_failed.load(Ordering::Relaxed) => call.finish(message),
            _ => Ok(()),
        });
    let _member = app.start();
    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled_sorted(0), [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn dead_letters_without_acknowledgements_are_refused() {
    let route =
        Route::new::<Sink>("orders").options(RouteOptions::new().dead_letter_queue("letters"));
    let routes = Routes::new().consumer_group(ConsumerGroup::new("billing").route(route));
    let config = Config::new().embedded().kafka("enable.idempotence", false).kafka("acks", 0);
    let error = App::new(routes).config(config).start().await.unwrap_err();
    assert!(error.to_string().contains("`acks=0`"), "{error}");
}

#[karafka::consumer]
struct Sink;

impl Consumer for Sink {
    async fn consume(&mut self, _: &Batch, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}
