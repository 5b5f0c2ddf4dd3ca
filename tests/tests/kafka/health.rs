//! `/live` and `/health`, and the server behind them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use karafka::__private::Fault;
use karafka::HealthProblemKind::{
    ConnectionDown, ListenerHung, SchedulerBlocked, Stalled, TopicMissing,
};
use karafka::routing::{ConsumerGroup, Multiplexing, Route, RouteOptions};
use karafka::{App, Config, Event, Hook, Routes};
use karafka_tests::http::request;
use karafka_tests::{
    Broker, HeldPort, block_on, eventually, eventually_eq, fresh_name, throughout,
};
use prometheus_parse::Value::Counter;
use serde_json::{Value, json};

use crate::support::scheduling::{Scheduling, schedule_to};
use crate::support::{Gate, NEVER, Scene, in_silence, millis, probed};

#[test]
fn a_failing_partition_turns_health_to_503_while_live_stays_200_until_it_recovers() {
    let (scene, gate) = (Scene::new(2), Gate::new());
    scene.topic.produce_to_each(5);
    let app = scene.app().config(probed).each(move |call, message| {
        if (message.partition(), message.offset()) == (1, 3) && !gate.is_open() {
            return Err("the ledger\nis \"locked\"".into());
        }
        call.finish(message)
    });
    let member = app.start();

    let mut report = eventually("only the failure to be reported", || {
        assert_eq!(member.get("/live").status, 200);
        let answer = member.get("/health");
        let report: Value = serde_json::from_str(&answer.body).unwrap();
        let is_it = report["problems"][0]["offset"] == 3 && report["problems"][1].is_null();
        if answer.status == 503 && is_it { Ok(report) } else { Err(answer) }
    });
    assert!(report["problems"][0]["seconds"].take().as_u64() >= Some(1));
    let problem = json!({
        "kind": "stalled", "group": scene.group.id(), "topic": scene.topic.name(), "partition": 1,
        "offset": 3, "seconds": null, "cause": "consume keeps failing: the ledger\\nis \"locked\"",
    });
    assert_eq!(report, json!({ "healthy": false, "live": true, "problems": [problem] }));

    gate.open();
    eventually_eq("the status of /health", 200, || member.get("/health").status);
    scene.group.wait_for_no_lag(&scene.topic);
}

/// Two lanes work off four keys, so that the first unfinished message waits for a lane for long.
fn marks_of_long_calls_are_progress(options: fn(RouteOptions) -> RouteOptions) {
    const EACH: i64 = 100;
    let scene = Scene::new(1);
    scene.topic.produce_keyed(0, 4 * EACH, |offset| Some(offset % 4));
    let app = scene.app().config(|config| config.http("127.0.0.1:0").stall_after(millis(4000)));
    let app = app.route(options).batches_of(4 * EACH as usize).consume(|call, batch| {
        Box::pin(async move { call.finish_slowly(batch, millis(200)).await })
    });
    let member = app.start();

    eventually("marks to be counted before any call returns", || {
        let counted = member.scrape("karafka_consumed_messages_total").pop().map(|it| it.value);
        matches!(counted, Some(Counter(70.0..))).then_some(()).ok_or(counted)
    });

    assert!(scene.journal.calls(Hook::Consume).iter().all(|call| call.ended.is_none()));
    let stall = |event: &Event| matches!(event, Event::Stalled { .. }).then(|| event.clone());
    assert!(member.events(stall).is_empty(), "{:?}", member.events(stall));
}

#[test]
fn marks_are_progress_and_are_counted_while_other_keys_wait_for_a_lane() {
    marks_of_long_calls_are_progress(|route| route.virtual_partitions_max(2));
}

#[test]
fn marks_are_progress_while_other_lanes_wait_for_their_turn() {
    marks_of_long_calls_are_progress(|route| route.virtual_partitions_max(4).max_in_flight(2));
}

#[test]
fn the_marks_of_other_lanes_do_not_hide_a_call_that_hangs() {
    let scene = Scene::new(1);
    let app = scene.app().config(probed).lanes(2).holding(Gate::new(), |offset| offset == 0);
    let member = app.start();

    scene.with_traffic(|| _ = member.wait_for_ill_health(Stalled, "consume has not returned"));
}

#[test]
fn a_paused_partition_and_a_pending_listener_are_healthy() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let app =
        scene.app().config(probed).multiplexing(Multiplexing::new(2).min(1).boot(1)).batches_of(1);
    let app = app.each(|call, message| {
        call.ctx.pause(NEVER);
        call.finish(message)
    });
    let member = app.start();
    member.wait_for_metric("karafka_lag", &[2]);
    member.wait_for_good_health();

    throughout(millis(2000), || assert_eq!(member.get("/health").status, 200));
}

#[test]
fn the_server_answers_while_a_consumer_blocks_the_only_tokio_thread() {
    static IS_FREED: AtomicBool = AtomicBool::new(false);
    let scene = Scene::new(1);
    scene.topic.produce(0, 1);
    let app = scene.app().config(probed).single_threaded(true).each(|call, message| {
        eventually_eq("the release", true, || IS_FREED.load(SeqCst));
        call.finish(message)
    });
    let member = app.start();

    member.wait_for_ill_health(Stalled, "consume has not returned");
    assert_eq!(["/live", "/health"].map(|path| member.get(path).status), [200, 503]);
    member.wait_for_metric("karafka_busy_lanes", &[1]);
    IS_FREED.store(true, SeqCst);
}

#[test]
fn an_absent_broker_is_unhealthy_from_the_start_but_live() {
    let (scene, port) = (Scene::new(1), HeldPort::new().unwrap());
    let address = port.address().to_string();
    let member = scene.app().config(|config| probed(config).brokers(&address)).start();
    assert_eq!(member.get("/health").status, 503);

    let problem = member.wait_for_ill_health(ConnectionDown, "cannot reach");

    assert!(problem.cause().contains(&address) && problem.group() == scene.group.id(), "{problem}");
    assert_eq!(member.get("/live").status, 200);
}

#[test]
fn a_broker_that_falls_silent_is_reported_until_it_answers_again() {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    let member = scene.app().config(probed).start();
    scene.settle(&[&member]);
    member.wait_for_good_health();

    in_silence(&proxy, || {
        member.wait_for_ill_health(ConnectionDown, &scene.address);
        assert_eq!(member.get("/live").status, 200);
    });
    member.wait_for_good_health();
}

#[test]
fn a_group_that_refuses_the_member_is_reported() {
    let scene = Scene::new(1);
    let app = scene.app().kafka("max.poll.interval.ms", 3_600_000);
    let member = app.kafka("session.timeout.ms", 3_600_000).start();

    member.wait_for_ill_health(ConnectionDown, "`group.max.session.timeout.ms`");
}

#[test]
fn a_missing_topic_is_named_until_it_is_created() {
    let (scene, name) = (Scene::new(1), fresh_name());
    let member = scene.app().topic(&name).connections(2).start();

    let problem = member.wait_for_ill_health(TopicMissing, "does not exist");
    assert_eq!(problem.topic(), Some(&*name));

    let _topic = Broker::shared().named_topic(&name, 1);
    member.wait_for_good_health();
}

#[test]
fn only_a_loop_that_does_not_turn_fails_live() {
    let scene = Scene::new(1);
    let member = scene.app().config(probed).start();
    scene.settle(&[&member]);

    member.handle().inject(0, Fault::Fatal);
    member.wait_for_ill_health(ConnectionDown, "injected");
    assert_eq!(member.get("/live").status, 200);
    member.wait_for_good_health();

    member.handle().inject(0, Fault::Hang(millis(12_000)));
    member.wait_for_ill_health(ListenerHung, "does not turn");
    assert_eq!(member.get("/live").status, 503);
    eventually_eq("the status of /live", 200, || member.get("/live").status);
}

#[test]
fn a_scheduler_that_cannot_dispatch_is_reported_until_it_can() {
    let (stage, missing) = (Scheduling::new(1), fresh_name());
    stage.write([schedule_to(&missing, "waits", 1)]);
    let member = stage.start_with(stage.scene.group.id(), probed);

    let problem = member.wait_for_ill_health(SchedulerBlocked, &missing);
    assert_eq!((problem.topic(), problem.partition()), (Some(stage.inbox()), Some(0)));

    let _target = Broker::shared().named_topic(&missing, 1);
    member.wait_for_metric("karafka_schedules_dispatched_total", &[1]);
    member.wait_for_good_health();
}

#[test]
fn the_server_is_read_only_outlasts_idle_clients_and_ends_with_the_app() {
    let scene = Scene::new(1);
    let member = scene.app().config(|config| probed(config).embedded()).start();
    let address = member.handle().http_address().unwrap();
    eventually_eq("the status of /health", 200, || member.get("/health").status);
    assert_eq!(request(address, "POST /health").unwrap().status, 405);
    assert_eq!(member.get("/").status, 404);

    let mut idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(address).unwrap()));
    idle[99].write_all(b"GET /li").unwrap();
    assert_eq!(member.get("/live").status, 200);
    idle[0].set_read_timeout(Some(millis(5000))).unwrap();
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0, "the oldest should be closed");

    member.stop();
    idle[98].set_read_timeout(Some(millis(5000))).unwrap();
    assert_eq!(idle[98].read(&mut [0]).unwrap(), 0, "the stop should close all");
    assert!(!member.handle().health().is_healthy());
}

#[test]
fn a_port_in_use_fails_the_start_and_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let group = ConsumerGroup::new("timers").route(Route::scheduled_messages("reminders"));
    let app = App::new(Routes::new().consumer_group(group));

    let error = block_on(app.config(Config::new().embedded().http(address)).start()).unwrap_err();

    let message = error.to_string();
    assert!(message.contains(&address.to_string()) && message.contains("in use"), "{message}");
}
