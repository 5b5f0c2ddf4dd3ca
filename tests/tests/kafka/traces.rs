//! OpenTelemetry traces, as a collector gets them.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::SystemTime;

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::{AppHandle, Config, Producer, Routes};
use karafka_tests::http::request_with;
use karafka_tests::{Broker, RawRecord, block_on, eventually};
use opentelemetry_sdk::trace::Sampler::{AlwaysOff, AlwaysOn};
use tokio::runtime::Runtime;
use tracing::Instrument;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::support::{
    Collector, ExportedSpan, Operator, Scene, millis, quick_config, runtime_under,
};

const INFO: LevelFilter = LevelFilter::INFO;
// OTLP's numbers for the kinds of span.
const CLIENT: i64 = 3;
const PRODUCER: i64 = 4;
const CONSUMER: i64 = 5;
const FOREIGN: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

/// On one of the runtime's own threads, which have its subscriber.
fn run<T: Send + 'static>(runtime: &Runtime, task: impl Future<Output = T> + Send + 'static) -> T {
    block_on(runtime.spawn(task)).unwrap()
}

#[karafka::consumer]
struct Accept;

impl Consumer for Accept {
    async fn consume(&mut self, _: &Batch, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

/// Fails until it is mended, and then schedules a reminder.
#[karafka::consumer]
#[derive(Clone)]
struct Charge {
    is_mended: Arc<AtomicBool>,
    timers: String,
    reminders: String,
}

impl Consumer for Charge {
    async fn consume(&mut self, _: &Batch, ctx: &Ctx) -> karafka::Result {
        if !self.is_mended.load(SeqCst) {
            let why = "the card hunter2 is declined";
            return Err(if ctx.attempt() == 1 {
                why.into()
            } else {
                karafka::Error::permanent(why)
            });
        }
        let reminder = Record::new(&self.reminders).key("hunter2").payload("hunter2");
        ctx.producer().schedule(&self.timers, "hunter2", SystemTime::now(), reminder).await?;
        Ok(())
    }
}

fn start(runtime: &Runtime, config: Config, routes: Routes) -> AppHandle {
    run(runtime, App::new(routes).config(config).start()).unwrap()
}

fn accepting(runtime: &Runtime, scene: &Scene, options: RouteOptions) -> AppHandle {
    let route = Route::new::<Accept>(scene.topic.name()).options(options);
    let routes = Routes::new().consumer_group(ConsumerGroup::new(scene.group.id()).route(route));
    start(runtime, quick_config(&scene.address), routes)
}

fn producer(scene: &Scene) -> Producer {
    Producer::new(&quick_config(&scene.address)).unwrap()
}

#[track_caller]
fn assert_describes(span: &ExportedSpan, kind: i64, attributes: &[(&str, &str)]) {
    assert_eq!(span.json["kind"], kind, "{span:?}");
    let (operation, topic) = span.text("name").split_once(' ').unwrap();
    let common = [
        ("system", "kafka"),
        ("operation.name", operation),
        ("operation.type", operation),
        ("destination.name", topic),
    ];
    for (name, value) in common.iter().chain(attributes) {
        assert_eq!(span.attribute(&format!("messaging.{name}")).as_deref(), Some(*value), "{name}");
    }
}

#[test]
fn one_trace_goes_from_a_request_through_a_parked_retry_a_replay_and_a_schedule() {
    let broker = Broker::shared();
    let (operator, config) = (Operator::new(&broker.address()), quick_config(&broker.address()));
    let [orders, letters] =
        ["orders", "orders.dlq"].map(|it| broker.named_topic(&operator.name(it), 1));
    let (timers, reminders, billing) = (broker.topic(1), broker.topic(1), operator.name("billing"));
    let mut collector = Collector::start();
    let [front, back] = ["shop", "billing"].map(|name| collector.service(name, AlwaysOn, INFO));

    let group =
        ConsumerGroup::new(broker.group().id()).route(Route::new::<Accept>(reminders.name()));
    let shop = start(&front, config.clone(), Routes::new().consumer_group(group));
    let (producer, topic) = (shop.producer().clone(), orders.name().to_owned());
    let order = async move |body: String| {
        let send = producer.send(Record::new(topic).key("hunter2").payload(body));
        send.instrument(tracing::info_span!("POST /orders")).await.unwrap();
    };
    let socket = run(&front, tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let server = socket.local_addr().unwrap();
    let router = axum::Router::new().route("/orders", axum::routing::post(order));
    front.spawn(axum::serve(socket, router).into_future());

    let is_mended = Arc::new(AtomicBool::new(false));
    let charge = Charge {
        is_mended: is_mended.clone(),
        timers: timers.name().into(),
        reminders: reminders.name().into(),
    };
    let options = RouteOptions::new().retry_later([millis(20)]).dead_letter_queue(letters.name());
    let route = Route::with_init(orders.name(), move |_: &()| charge.clone());
    let group = ConsumerGroup::new(&billing).route(route.options(options));
    let scheduler =
        ConsumerGroup::new(broker.group().id()).route(Route::scheduled_messages(timers.name()));
    let _billing =
        start(&back, config, Routes::new().consumer_group(group).consumer_group(scheduler));

    assert_eq!(
        request_with(server, "POST /orders", &["Host: shop"], "hunter2").unwrap().status,
        200
    );
    let [set_aside] = collector.wait_for(&format!("dead-letter {}", orders.name()));
    is_mended.store(true, SeqCst);
    operator
        .run(&["dead-letters", "replay", "--topic", orders.name(), "--yes"])
        .assert_prints("Done.");

    let [reminded] = collector.wait_for(&format!("process {}", reminders.name()));
    let [request] = collector.wait_for("POST /orders");
    let [sent] = collector.wait_for(&format!("send {}", orders.name()));
    let [first, retried, replayed] = collector.wait_for(&format!("process {}", orders.name()));
    let [letter] = collector.wait_for(&format!("send {}", letters.name()));
    let [scheduled] = collector.wait_for(&format!("send {}", timers.name()));
    sent.assert_child_of(&request);
    for span in [&first, &retried, &set_aside, &replayed] {
        span.assert_child_of(&sent);
    }
    letter.assert_child_of(&set_aside);
    scheduled.assert_child_of(&replayed);
    reminded.assert_child_of(&scheduled);
    assert_eq!([&sent, &replayed, &reminded].map(|it| &*it.service), ["shop", "billing", "shop"]);

    let place = |offset| [("destination.partition.id", "0"), ("kafka.offset", offset)];
    assert_describes(&sent, PRODUCER, &place("0"));
    assert_describes(&letter, CLIENT, &place("0"));
    assert_describes(&replayed, CONSUMER, &place("1"));
    assert_describes(
        &first,
        CONSUMER,
        &[("consumer.group.name", &billing), ("batch.message_count", "1")],
    );
    assert_eq!(replayed.links(), [(sent.text("spanId"), Some("1".into()))]);
    let outcome =
        |span: &ExportedSpan| (span.attribute("error.type"), span.json["status"]["code"] == 2);
    assert_eq!([&retried, &replayed].map(outcome), [(Some("error".into()), true), (None, false)]);
    assert!(!collector.bodies().concat().contains("hunter2"));
    // The scheduler's own records and parked messages have none.
    assert_eq!(
        collector.spans().iter().filter(|it| it.text("name").starts_with("send")).count(),
        3
    );
}

#[test]
fn a_batch_links_to_its_senders_and_a_record_keeps_a_context_of_its_own() {
    let (scene, mut collector) = (Scene::new(1), Collector::start());
    let runtime = collector.service("shop", AlwaysOn, INFO);
    let (producer, record) = (producer(&scene), Record::new(scene.topic.name()).payload("1"));
    run(&runtime, async move {
        let transaction = producer.transaction().await.unwrap();
        let with = |parent| record.clone().header("traceparent", parent);
        transaction
            .send_all([record.clone(), with(FOREIGN), with("junk"), record.clone()])
            .await
            .unwrap();
        transaction.commit().await.unwrap();
        producer.send(record.payload(vec![0; 2 << 20])).await.unwrap_err();
    });
    let _app =
        accepting(&runtime, &scene, RouteOptions::new().batch_min(4).batch_wait(millis(30_000)));

    let [sent, refused] = collector.wait_for(&format!("send {}", scene.topic.name()));
    let [processed] = collector.wait_for(&format!("process {}", scene.topic.name()));
    let (ours, theirs) = (sent.text("spanId"), &FOREIGN[36..52]);
    assert_describes(&sent, PRODUCER, &[("batch.message_count", "4")]);
    assert_describes(&processed, CONSUMER, &[("batch.message_count", "4")]);
    assert_eq!(sent.links(), [(theirs, None)]);
    assert_eq!(
        processed.links(),
        [(ours, 0), (theirs, 1), (ours, 3)].map(|(id, at)| (id, Some(at.to_string())))
    );
    assert_eq!(processed.text("parentSpanId"), "");
    assert_eq!(refused.attribute("error.type").as_deref(), Some("MSG_SIZE_TOO_LARGE"));
    assert!(scene.topic.read_committed(0).iter().all(|record| record.headers.len() == 1));
}

#[test]
fn the_decision_not_to_sample_is_carried_and_so_is_a_trace_whose_send_span_is_filtered_out() {
    let (scene, mut collector) = (Scene::new(1), Collector::start());
    for (roots, level) in [(AlwaysOff, INFO), (AlwaysOn, LevelFilter::WARN)] {
        let (producer, record) = (producer(&scene), Record::new(scene.topic.name()));
        run(&collector.service("shop", roots, level), async move {
            producer.send(record).instrument(tracing::warn_span!("request")).await.unwrap()
        });
    }
    let runtime = collector.service("billing", AlwaysOn, INFO);
    let _app = accepting(&runtime, &scene, RouteOptions::new().batch_max(1));

    scene.group.wait_for_offsets(&scene.topic, &[2]);
    let [request] = collector.wait_for("request");
    let [processed] = collector.wait_for(&format!("process {}", scene.topic.name()));
    processed.assert_child_of(&request);
    assert_describes(
        &processed,
        CONSUMER,
        &[("kafka.offset", "1"), ("kafka.message.tombstone", "true")],
    );
}

/// It runs again in a process of its own, since the warning comes once in a process.
#[test]
fn a_layer_of_another_version_is_reported_once_and_adds_no_header() {
    const TOPIC: &str = "MISMATCH_TOPIC";
    if let Ok(place) = std::env::var(TOPIC) {
        let (address, topic) = place.split_once('/').unwrap();
        let (producer, record) =
            (Producer::new(&quick_config(address)).unwrap(), Record::new(topic));
        let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let layers = tracing_opentelemetry_mismatched::layer().and_then(log);
        karafka::__private::log_inline();
        return run(&runtime_under(tracing_subscriber::registry().with(layers)), async move {
            producer.send(record.clone()).await.unwrap();
            producer.send_all([record]).await.unwrap();
        });
    }
    let scene = Scene::new(1);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    let output = command.env(TOPIC, format!("{}/{}", scene.address, scene.topic.name())).output();
    let log = String::from_utf8(output.unwrap().stderr).unwrap();
    assert_eq!(log.matches("has no layer of tracing-opentelemetry").count(), 1, "{log}");
    let records = eventually("two records", || <[RawRecord; 2]>::try_from(scene.topic.read(0)));
    assert_eq!(records.map(|record| record.headers.len()), [0, 0]);
}
