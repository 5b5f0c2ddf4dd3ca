//! The `schedules` command, through an app's binary.

use karafka::{Config, Producer, Record};
use karafka_tests::{
    Broker, HeldPort, RawRecord, Topic, block_on, eventually, eventually_eq, send_signal,
};
use serde_json::json;

use crate::support::{Operator, column};

const DAY: i64 = 24 * 3600 * 1000;
/// The start of the year 2100.
const LATER: i64 = 4_102_444_800_000;

/// The app's two inboxes, of which `reminders` has two partitions.
fn scene() -> (Operator, Topic, Topic) {
    let broker = Broker::shared();
    let operator = Operator::new(&broker.address());
    let topic = |name, partitions| broker.named_topic(&operator.name(name), partitions);
    let (reminders, expiries) = (topic("reminders", 2), topic("expiries", 1));
    (operator, reminders, expiries)
}

fn schedule(partition: i32, id: impl Into<Vec<u8>>, due: i64, target: &str) -> RawRecord {
    let (due, length) = (due.to_be_bytes(), (target.len() as i32).to_be_bytes());
    let fields: [&[u8]; 6] =
        [b"KSCH\x01", &due, &[0xff; 12], &length, target.as_bytes(), &[0xff; 8]];
    RawRecord::new(partition, fields.concat()).with_key(id)
}

fn cancellation(partition: i32, id: impl Into<Vec<u8>>) -> RawRecord {
    RawRecord { partition, key: Some(id.into()), ..RawRecord::default() }
}

#[test]
fn it_shows_what_a_scheduler_holds_while_it_runs_and_after_it_has_stopped() {
    let (operator, inbox, _) = scene();
    let show = || operator.json(&["schedules", "--topic", inbox.name()])["schedulers"][0].take();
    let text = || operator.run(&["schedules", "--topic", inbox.name(), "--next", "4"]);
    inbox.write([
        schedule(0, "replaced", LATER, "old"),
        schedule(0, "cancelled", LATER, "mails"),
        cancellation(0, "cancelled"),
        schedule(0, "replaced", LATER + DAY, "mails"),
        schedule(0, *b"\xff", LATER + 2, "mails"),
        schedule(1, "a\n\x1b[2J", LATER + 1, "mails"),
        schedule(1, "refused", 0, &operator.name("missing")),
        schedule(1, "last", LATER + DAY + 1, "mails"),
        RawRecord::new(1, *b"KSCH\x02").with_key("newer"),
    ]);
    text()
        .assert_prints("0 no report - 0 0 5\n1 no report - 0 0 4\n")
        .assert_prints("has never run");

    let mut server = operator.serve();
    eventually("both partitions to be copied, and one schedule refused", || {
        let seen = show();
        let is_done = column(&seen["partitions"], "/report/state") == json!(["loaded", "loaded"])
            && column(&seen["partitions"], "/uncopied") == json!([0, 0])
            && seen["next"][0]["refusals"].as_u64() > Some(0);
        is_done.then_some(()).ok_or(seen)
    });
    send_signal(&mut server, libc::SIGTERM);
    eventually_eq("the app to end", true, || server.try_wait().unwrap().is_some());
    // Only the record counts, and not the marker behind it.
    inbox.produce_committed(0, 1);
    inbox.produce_aborted(1, 1);

    let seen = show();
    let partitions = |field| column(&seen["partitions"], field);
    assert_eq!(partitions("/report/state"), json!(["stopped", "stopped"]));
    assert!(seen["partitions"][0]["report"]["age_seconds"].as_u64().unwrap() < 120);
    assert_eq!([partitions("/pending"), partitions("/held")], [json!([2, 3]), json!([0, 1])]);
    assert_eq!(partitions("/uncopied"), json!([1, 0]));
    assert_eq!([&seen["per_day"]["2100-01-01"], &seen["per_day"]["2100-01-02"]], [2, 2]);
    let ids = json!(["refused", "a\n\x1b[2J", "\\xff", "replaced", "last"]);
    assert_eq!(column(&seen["next"], "/id"), ids);
    assert_eq!(seen["next"][2]["id_hex"], "ff");

    let page = text();
    page.assert_prints("2100-01-01T00:00:00.001Z a\\n\\u{1b}[2J 1 mails 0\n")
        .assert_prints("Partition 0: the inbox has records that are not yet copied");
    assert!(page.stdout.contains("replaced") && !page.stdout.contains("last"));
    operator.run(&["schedules", "cancel", "newer"]).assert_prints("held 1 - 0");
    let plan = operator.json(&["schedules", "cancel", "replaced"]);
    assert_eq!(plan["plan"]["schedules"][0]["due"], "2100-01-02T00:00:00.000Z");
}

#[test]
fn cancel_shows_its_plan_and_writes_only_with_yes() {
    let (operator, reminders, expiries) = scene();
    // One of the two is not on the partition that its key would choose.
    reminders.write([schedule(0, "cart", LATER, "mails"), schedule(1, "cart", 1000, "mails")]);
    expiries.write([schedule(0, "cart", LATER, "purges")]);
    let cancel = ["schedules", "--topic", reminders.name(), "cancel", "cart"];

    operator.run(&["schedules", "cancel", "cart", "--yes"]).assert_fails(2, "add `--topic`");
    operator
        .run(&["schedules", "cancel", "cat\n", "--yes"])
        .assert_fails(1, "no schedule `cat\\n`");
    (operator.run(&cancel).assert_prints("2100-01-01T00:00:00.000Z 0 mails 0\n"))
        .assert_prints("It is due already")
        .assert_prints("Nothing was changed");
    assert_eq!(operator.json(&cancel)["applied"], false);
    assert_eq!(reminders.end_offsets(), [1, 1]);

    assert_eq!(operator.json(&[&cancel[..], &["--yes"]].concat())["applied"], true);
    for partition in reminders.partitions() {
        let written = RawRecord { timestamp: None, ..reminders.read(partition).remove(1) };
        assert_eq!(written, cancellation(partition, "cart"));
    }
    assert_eq!(expiries.end_offsets(), [1]);
    operator.run(&cancel).assert_fails(1, "no schedule `cart` is pending");
}

#[test]
fn the_next_schedules_are_found_behind_more_retired_ones_than_memory_holds() {
    let (operator, inbox, _) = scene();
    let store = Broker::shared().named_topic(&operator.name("reminders.store"), 2);
    store.write((0..3000).map(|n| schedule(0, n.to_string(), LATER + n, "mails")));
    store.write((0..2997).map(|n| cancellation(0, n.to_string())));
    let seen =
        operator.json(&["schedules", "--topic", inbox.name(), "--next=2", "--max-buffered=1MiB"]);
    assert_eq!(column(&seen["schedulers"][0]["next"], "/id"), json!(["2997", "2998"]));
    assert_eq!(seen["schedulers"][0]["per_day"], json!({"2100-01-01": 3}));
}

#[test]
fn it_shows_what_a_crash_in_a_transaction_leaves_behind() {
    let (broker, (operator, inbox, _)) = (Broker::shared(), scene());
    let store = broker.named_topic(&operator.name("reminders.store"), 2);
    store.write([schedule(0, "cart", LATER, "mails")]);
    let report =
        r#"{"version":1,"partition":0,"state":"loaded","reported_at":"2020-01-01T00:00:00.000Z"}"#;
    let states = broker.named_topic(&operator.name("reminders.states"), 1);
    states.write([RawRecord::new(0, report).with_key("0"), RawRecord::new(0, "?").with_key("1")]);
    let producer = Producer::new(&Config::new().brokers(broker.address())).unwrap();
    let open = block_on(producer.transaction()).unwrap();
    for topic in [&store, &inbox] {
        block_on(open.send(Record::new(topic.name()).partition(0).key("cart"))).unwrap();
    }

    (operator
        .run(&["schedules", "--topic", inbox.name()])
        .assert_prints("ago 1 0 0+\n1 unreadable -"))
    .assert_prints("Partition 0: the reports have ceased")
    .assert_prints("Partition 0: a transaction is open on the inbox");
    block_on(open.commit()).unwrap();
}

#[test]
fn a_closed_output_is_no_failure() {
    let (operator, inbox, _) = scene();
    inbox.write([schedule(0, "cart", LATER, "mails")]);
    for arguments in [&["schedules"][..], &["schedules", "cancel", "cart", "--yes"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = operator.run_into(arguments, closed.into());
        assert_eq!(ran.code, Some(0), "{ran:?}");
    }
    assert_eq!(inbox.end_offsets(), [2, 0]);
}

#[test]
fn a_missing_inbox_is_named() {
    let operator = Operator::new(&Broker::shared().address());
    let expected = format!("the topic `{}` does not exist", operator.name("reminders"));
    operator.run(&["schedules"]).assert_fails(1, &expected);
}

#[test]
fn without_brokers_it_ends_at_its_deadline_and_still_names_wrong_usage() {
    let port = HeldPort::new().unwrap();
    let operator = Operator::new(&port.address().to_string());
    operator.run(&["schedules", "--timeout", "300ms"]).assert_fails(1, "after 300ms");
    let cancel = ["schedules", "--timeout", "300ms", "cancel", "cart", "--yes", "--json"];
    operator.run(&cancel).assert_fails(1, "check that the brokers can be reached");

    let suggestion = format!("did you mean `{}`?", operator.name("reminders"));
    operator
        .run(&["schedules", "--topic", &operator.name("remindrs")])
        .assert_fails(2, &suggestion);
    operator.run(&["schedules", "--embedded"]).assert_fails(2, "would find it empty");
    operator
        .run(&["schedules", "--next", "1", "cancel", "a"])
        .assert_fails(2, "leave out `--next`");
    operator.run(&["schedules", "cancel", ""]).assert_fails(2, "the id is empty");
}
