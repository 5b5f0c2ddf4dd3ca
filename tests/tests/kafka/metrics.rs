//! `/metrics`, as an independent parser reads it, and the log.

use karafka::{Error, Event, MetricValue};
use karafka_tests::app_script::Behaviour;
use karafka_tests::{Broker, RawRecord, eventually_eq, fresh_name};
use prometheus_parse::{LineInfo, Value};
use serde_json::json;

use crate::support::scheduling::{HOUR, Scheduling, now};
use crate::support::{Gate, Process, Scene, probed};

#[test]
fn a_parser_accepts_the_metrics_of_a_group_with_an_awkward_id() {
    let (scene, letters, name) = (Scene::new(1), Broker::shared().topic(1), fresh_name());
    scene.topic.produce(0, 10);
    let app = scene.app().group(&format!("a \"b\" \\n é #{name}")).config(probed);
    let app = app.route(|route| route.dead_letter_queue(letters.name()));
    let app = app.each(|call, message| match message.offset() {
        4 if call.ctx.attempt() == 1 => Err("once".into()),
        4 => Err(Error::permanent("a private detail")),
        _ => call.finish(message),
    });
    let member = app.start();

    member.wait_for_metric("karafka_offset", &[10]);
    member.wait_for_metric("karafka_lag", &[0]);
    member.wait_for_metric("karafka_consumed_messages_total", &[9]);
    member.wait_for_metric("karafka_dead_letters_total", &[1]);
    member.wait_for_events("the dead letter", 1, |event| {
        matches!(event, Event::DeadLettered { .. }).then_some(())
    });
    let failures = member.failures().len() as u64;
    member.wait_for_metric("karafka_failures_total", &[failures]);
    let retries = member.events(|event| match event {
        Event::Failed { retry_in, .. } => *retry_in,
        _ => None,
    });
    assert!(!retries.is_empty());
    member.wait_for_metric("karafka_retries_total", &[retries.len() as u64]);
    member.wait_for_metric("karafka_connections", &[0, 0, 1, 0, 0, 0, 0]);
    member.wait_for_metric("karafka_buffered_bytes", &[0]);
    let Value::Histogram(buckets) = member.scrape("karafka_call_duration_seconds").remove(0).value
    else {
        panic!("not a histogram");
    };
    assert!(buckets.last().is_some_and(|all| all.count > failures as f64), "{buckets:?}");

    let lag = member.scrape("karafka_lag").remove(0);
    // The parser leaves escapes as they are.
    assert_eq!(lag.labels["group"], format!(r#"a \"b\" \\n é #{name}"#));
    assert_eq!((&*lag.labels["topic"], &*lag.labels["partition"]), (scene.topic.name(), "0"));
    let answer = member.get("/metrics");
    assert!(answer.head.contains("text/plain; version=0.0.4") && !answer.body.contains("private"));
    for line in answer.body.lines() {
        assert_ne!(LineInfo::parse(line), LineInfo::Ignored, "{line}");
    }
}

#[test]
fn the_lag_of_a_stuck_partition_grows_though_it_is_no_longer_fetched() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    let write =
        |count| scene.topic.write((0..count).map(|_| RawRecord::new(0, vec![b'1'; 50_000])));
    write(100);
    let app = scene.app().config(|config| probed(config).max_buffered(1 << 20));
    let member = app.held_at(gate).start();
    gate.wait_for_arrivals(1);
    member.wait_for_ill_health(karafka::HealthProblemKind::Stalled, "consume has not returned");
    member.wait_for_metric("karafka_lag", &[100]);

    write(20);

    member.wait_for_metric("karafka_lag", &[120]);
    let buffered = member.scrape("karafka_partition_buffered_bytes").remove(0).value;
    assert!(matches!(buffered, Value::Gauge(50_000.0..)), "{buffered:?}");
}

#[test]
fn without_a_server_the_handle_has_the_series_of_only_the_partitions_that_it_holds() {
    let scene = Scene::new(2);
    let first = scene.app().start();
    let series = |name: &str| {
        Vec::from_iter(first.handle().metrics().into_iter().filter(|metric| metric.name() == name))
    };
    eventually_eq("the number of series", 2, || series("karafka_lag").len());

    let second = scene.app().start();
    scene.settle(&[&first, &second]);

    let kept = ("partition", first.partitions()[0].to_string());
    let labels = Vec::from_iter(series("karafka_lag").into_iter().map(|it| it.labels()[2].clone()));
    assert_eq!(labels, [kept]);
    assert!(matches!(series("karafka_rebalances_total")[0].value(), MetricValue::Counter(2..)));
    assert_eq!(first.handle().http_address(), None);
}

#[test]
fn a_scheduler_counts_what_is_pending_dispatched_and_late() {
    let stage = Scheduling::new(1);
    stage.write([stage.schedule("later", now() + HOUR), stage.schedule("late", now() - HOUR)]);
    let member = stage.start_with(stage.scene.group.id(), probed);

    member.wait_for_metric("karafka_schedules_dispatched_total", &[1]);
    member.wait_for_metric("karafka_schedules_pending", &[1]);
    let late = member.scrape("karafka_schedule_lateness_seconds_sum").remove(0).value;
    assert!(matches!(late, Value::Untyped(3600.0..3700.0)), "{late:?}");
}

#[test]
fn a_line_that_a_consumer_logs_names_the_call_in_text() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 1);
    let process = Process::start(&scene.address, &scene.script(Behaviour::Refuse(0), None), &[]);

    let line = process.wait_for_log_line("about to refuse");

    let (group, topic) = (scene.group.id(), scene.topic.name());
    let span =
        format!("call{{group={group:?} topic={topic:?} partition=0 first_offset=0 last_offset=0}}");
    assert!(line.contains(&span) && !line.contains('\x1b'), "{line}");
}

#[test]
fn every_line_of_the_json_log_is_json_and_a_panic_names_its_call() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 8);
    let flags = ["--log-format=json".to_owned()];
    let mut process = Process::start(&scene.address, &scene.script(Behaviour::Count, None), &flags);
    scene.group.wait_for_no_lag(&scene.topic);
    process.end_with(libc::SIGTERM);

    let parse = |line: &String| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
    let lines: Vec<serde_json::Value> = process.log_lines("").iter().map(parse).collect();
    let panic = lines.iter().find(|line| line["message"] == "panicked: a scripted panic");
    let panic = panic.unwrap_or_else(|| panic!("{lines:?}"));
    let mut span = panic["span"].clone();
    assert!(span["first_offset"].take().is_i64(), "{panic}");
    let expected = json!({
        "name": "call", "group": scene.group.id(), "topic": scene.topic.name(), "partition": 0,
        "first_offset": null, "last_offset": 7,
    });
    assert_eq!(span, expected);
}
