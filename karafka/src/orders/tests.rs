//! The stored format, and what follows from the order of its records.

use super::format::{Action, Answer, Closed, Entry, Order, PartitionResult, State};
use super::ledger::{Ledger, ORDERS_KEPT};
use super::record::OrderOutcome;
use super::report::{ErrorReport, PartitionReport, Report, Stall};
use super::topic::control_topic;
use crate::chunk::Parts;

/// Topics with these records are deployed: never change a line, only add.
const VERSION_1: [&str; 10] = [
    r#"{"version":1,"type":"order","id":"a","by":"ada@ops","at":1000,"action":"pause","topic":"t","partition":null,"for_millis":60000}"#,
    r#"{"version":1,"type":"order","id":"b","by":"ada@ops","at":2000,"action":"resume","topic":"t","partition":1}"#,
    r#"{"version":1,"type":"order","id":"c","by":"ada@ops","at":3000,"action":"retry","topic":"t","partition":null}"#,
    r#"{"version":1,"type":"order","id":"d","by":"ada@ops","at":4000,"action":"skip","topic":"t","topic_id":"00ff","partition":0,"offset":7}"#,
    r#"{"version":1,"type":"order","id":"e","by":"ada@ops","at":5000,"action":"reset","topics":[{"topic":"t","topic_id":"00ff","offsets":[[0,3],[1,9007199254740993]]}]}"#,
    r#"{"version":1,"type":"answer","order":"d","process":"p","host":"h","results":[{"topic":"t","partition":0,"state":"done","from":null,"kept":{"topic":"t.dlq","partition":0,"offset":2},"note":null}]}"#,
    r#"{"version":1,"type":"answer","order":"e","process":"p","host":"h","results":[{"topic":"t","partition":0,"state":"begun","from":8,"kept":null,"note":null}]}"#,
    r#"{"version":1,"type":"answer","order":"e","process":"q","host":"h","results":[{"topic":"t","partition":1,"state":"refused","from":null,"kept":null,"note":"why"}]}"#,
    r#"{"version":1,"type":"closed","order":"c","complete":false,"silent":["karafka~q~~0"]}"#,
    r#"{"version":1,"type":"status_request","at":6000,"reply_to":1}"#,
];
const REPORT_1: &str = r#"{"version":1,"process":"p","host":"h","pid":7,"release":"0.1.0","at":9,"buffered_bytes":4,"problems":[{"kind":"stalled","topic":"t","partition":0,"offset":7,"seconds":61,"cause":"c"}],"partitions":[{"topic":"t","partition":0,"offset":7,"end":9,"lag_seconds":70,"assignment":1,"consumed":7,"filtered":0,"failures":3,"dead_letters":0,"lanes":1,"busy_lanes":0,"backoff_millis":500,"failing_offset":7,"paused":false,"stall":{"seconds":61,"cause":"c"},"errors":[{"at":8,"hook":"consume","offset":7,"attempt":3,"text":"e"}]}],"cut":false}"#;

fn append(ledger: &mut Ledger, key: &[u8], value: Option<&[u8]>) {
    let offset = ledger.position();
    ledger.apply(Parts { offset, timestamp: 0, key: Some(key), value, headers: &[] });
}

fn write(ledger: &mut Ledger, entry: Entry) {
    append(ledger, entry.key().as_bytes(), Some(&entry.encode()));
}

fn order(id: &str, action: Action) -> Entry {
    Entry::Order(Order { id: id.into(), by: "ada".into(), at: 0, action })
}

fn pause(id: &str, partition: Option<i32>, for_millis: Option<u64>) -> Entry {
    order(id, Action::Pause { topic: "t".into(), partition, for_millis })
}

fn resume(id: &str, partition: Option<i32>) -> Entry {
    order(id, Action::Resume { topic: "t".into(), partition })
}

fn skip(id: &str) -> Entry {
    order(id, Action::Skip { topic: "t".into(), topic_id: "0".into(), partition: 0, offset: 7 })
}

fn answer(order: &str, state: State) -> Entry {
    let result = PartitionResult {
        topic: "t".into(),
        partition: 0,
        state,
        from: None,
        kept: None,
        note: None,
    };
    Entry::Answer(Answer {
        order: order.into(),
        process: "p".into(),
        host: "h".into(),
        results: vec![result],
    })
}

fn closed(order: &str) -> Entry {
    Entry::Closed(Closed { order: order.into(), complete: false, silent: Vec::new() })
}

fn paused(ledger: &Ledger, now: i64) -> Vec<i32> {
    (0..3).filter(|&partition| ledger.pauses(now).cover("t", partition)).collect()
}

#[test]
fn version_1_is_read_and_written_as_it_was_released() {
    let mut ledger = Ledger::default();
    for sample in VERSION_1 {
        let entry = Entry::decode(sample.as_bytes()).expect(sample);
        assert_eq!(String::from_utf8(entry.encode()).unwrap(), sample);
        write(&mut ledger, entry);
    }
    use OrderOutcome::*;
    let outcomes = Vec::from_iter(ledger.orders().map(|it| it.record(7000).outcome));
    assert_eq!(outcomes, [Pending, Pending, Unanswered, Done, Refused]);
    assert_eq!((paused(&ledger, 60_999), paused(&ledger, 61_000)), (vec![0, 2], vec![]));

    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut packed, REPORT_1.as_bytes()).unwrap();
    let report = Report::decode(&packed.finish().unwrap()).unwrap();
    let PartitionReport { offset, failing_offset, stall, errors, .. } = &report.partitions[0];
    assert_eq!((*offset, *failing_offset, &*errors[0].text), (Some(7), Some(7), "e"));
    assert_eq!((stall.as_ref().unwrap().seconds, &*report.problems[0].kind), (61, "stalled"));
    assert_eq!(Report::decode(&report.clone().encode()), Some(report));
}

#[test]
fn what_a_later_release_or_a_stranger_writes_is_passed_over() {
    let mut ledger = Ledger::default();
    let foreign = [
        VERSION_1[0].replace(r#""version":1"#, r#""version":2"#),
        VERSION_1[0].replace("pause", "hibernate"),
        VERSION_1[0].replace(r#""order""#, r#""wish""#),
        "\u{0}no json".into(),
    ];
    foreign.iter().for_each(|it| append(&mut ledger, b"order/a", Some(it.as_bytes())));
    assert_eq!(ledger.orders().count(), 0);
    let extended = VERSION_1[0].replace(r#""at":1000"#, r#""at":9223372036854775807,"new":[1]"#);
    append(&mut ledger, b"order/a", Some(extended.as_bytes()));
    assert_eq!(paused(&ledger, 0), [0, 1, 2]);
    assert_eq!(Report::decode(b"no gzip"), None);
}

#[test]
fn a_pause_that_runs_out_leaves_the_others_in_force() {
    let mut ledger = Ledger::default();
    write(&mut ledger, pause("a", Some(0), None));
    write(&mut ledger, pause("b", None, Some(100)));
    write(&mut ledger, resume("c", Some(2)));
    assert_eq!((paused(&ledger, 99), paused(&ledger, 100)), (vec![0, 1], vec![0]));
    write(&mut ledger, resume("d", None));
    assert_eq!(paused(&ledger, 0), [0; 0]);
}

#[test]
fn nothing_begins_after_the_closing_and_what_has_begun_ends_once() {
    let mut ledger = Ledger::default();
    let late = [skip("late"), closed("late"), answer("late", State::Begun)];
    let early = [skip("early"), answer("early", State::Begun), closed("early")];
    late.into_iter().chain(early).for_each(|entry| write(&mut ledger, entry));
    let is_active = |ledger: &Ledger, id| ledger.get(id).unwrap().is_active(i64::MAX);
    assert_eq!((is_active(&ledger, "late"), is_active(&ledger, "early")), (false, true));

    for state in [State::Done, State::Begun, State::Refused] {
        write(&mut ledger, answer("early", state));
    }
    assert!(!is_active(&ledger, "early"));
    assert_eq!(ledger.get("early").unwrap().record(0).outcome, OrderOutcome::Done);
}

#[test]
fn old_orders_go_with_all_their_keys_unless_they_are_in_force() {
    let mut ledger = Ledger::default();
    let old = [
        pause("over", Some(0), None),
        resume("ended", None),
        pause("holds", None, None),
        resume("but", Some(1)),
    ];
    let more =
        [skip("begun"), answer("begun", State::Begun), skip("done"), answer("done", State::Done)];
    old.into_iter().chain(more).for_each(|entry| write(&mut ledger, entry));
    (0..ORDERS_KEPT).for_each(|number| write(&mut ledger, skip(&number.to_string())));

    let outdated = Vec::from_iter(ledger.outdated(i64::MAX).cloned());
    assert_eq!(Vec::from_iter(outdated.iter().map(|it| &*it.order.id)), ["over", "ended", "done"]);
    for key in outdated.iter().flat_map(|it| it.keys()) {
        append(&mut ledger, &key, None);
        assert_eq!(paused(&ledger, 0), [0, 2]);
    }
    assert_eq!((ledger.orders().count(), ledger.orphans().count()), (ORDERS_KEPT + 3, 0));
}

#[test]
fn a_report_fits_in_a_record_however_much_is_wrong() {
    let noise = || String::from_iter((0..2048).map(|_| fastrand::alphanumeric()));
    let partition = |partition| PartitionReport {
        topic: "t".repeat(249),
        partition,
        consumed: fastrand::u64(..),
        stall: Some(Stall { seconds: 61, cause: noise() }),
        errors: vec![ErrorReport { text: noise(), ..ErrorReport::default() }; 3],
        ..PartitionReport::default()
    };
    let encoded =
        Report { partitions: (0..2000).map(partition).collect(), ..Report::default() }.encode();
    assert!(encoded.len() < 500_000, "{}", encoded.len());
    let report = Report::decode(&encoded).unwrap();
    assert!(report.cut && report.partitions.iter().filter(|it| it.stall.is_some()).count() == 2000);
}

#[test]
fn any_group_has_a_control_topic_of_its_own() {
    assert_eq!(control_topic("billing"), "billing.control");
    let names = ["a b", "a:b", &"x".repeat(249)].map(control_topic);
    assert!(names.iter().all(|name| karafka_rules::check_topic(name).is_ok()), "{names:?}");
    assert_ne!(names[0], names[1]);
}
