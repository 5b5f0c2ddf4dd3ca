//! The `dead-letters` commands, through an app's binary.

use std::process::Stdio;
use std::time::{Duration, Instant, UNIX_EPOCH};

use karafka::{Config, Producer, Record};
use karafka_tests::{
    Broker, Group, RawRecord, Topic, block_on, eventually, eventually_eq, send_signal,
};
use serde_json::json;

use crate::support::{Operator, column};

struct Scene {
    operator: Operator,
    orders: Topic,
    letters: Topic,
}

impl Scene {
    fn new() -> Self {
        let broker = Broker::shared();
        let operator = Operator::new(&broker.address());
        let topic = |name| broker.named_topic(&operator.name(name), 2);
        Self { orders: topic("orders"), letters: topic("orders.dlq"), operator }
    }

    /// In the first partition of the dead-letter topic.
    fn letter(&self, group: &str, topic: &str, partition: i32, payload: &str) -> RawRecord {
        let headers = [
            ("karafka-source-group", self.operator.name(group)),
            ("karafka-source-topic", self.operator.name(topic)),
            ("karafka-source-partition", partition.to_string()),
        ];
        let headers = headers.map(|(name, value)| (name.into(), Some(value.into()))).into();
        RawRecord { headers, ..RawRecord::new(0, payload) }
    }

    fn own(&self, payload: &str) -> RawRecord {
        self.letter("billing", "orders", 0, payload)
    }

    fn arguments<'a>(&'a self, words: &[&'a str]) -> Vec<&'a str> {
        [&["dead-letters"], words, &["--topic", self.orders.name()]].concat()
    }

    fn json(&self, words: &[&str]) -> serde_json::Value {
        self.operator.json(&self.arguments(words))
    }

    #[track_caller]
    fn wait_for_payloads(&self, topic: &Topic, expected: &[impl AsRef<str>]) {
        let expected = Vec::from_iter(expected.iter().map(|it| it.as_ref().to_owned()));
        let text = |record: RawRecord| String::from_utf8(record.payload.unwrap()).unwrap();
        eventually_eq("the payloads", expected, || {
            topic.read_committed(0).into_iter().map(text).collect()
        });
    }
}

#[test]
fn a_failed_message_is_listed_and_goes_back_once_as_it_was() {
    let scene = Scene::new();
    let Scene { operator, orders, letters } = &scene;
    let mut message = RawRecord::new(1, *b"\xff\x1b[2J").with_key("k\n");
    message.headers = vec![(b"\xff".into(), None), (b"trace".into(), Some(b"\0".into()))];
    orders.write([RawRecord::new(1, "1"), message.clone()]);
    let mut server = operator.serve();
    let letter_count = || letters.end_offsets().iter().sum::<i64>();
    eventually_eq("the letters", 1, letter_count);

    let source =
        format!("{}/1 at 1, group {}, attempts 1", orders.name(), operator.name("billing"));
    (operator.run(&scene.arguments(&["list"])).assert_prints(&source))
        .assert_prints("key k\\n\n payload \u{fffd}\\u{1b}[2J\n");
    assert!(scene.json(&["list"])["letters"][0]["error"].is_string());
    (operator.run(&scene.arguments(&["replay"])))
        .assert_prints(&format!("{} {} 1\n", letters.name(), orders.name()))
        .assert_prints("Every group that reads those topics gets them again")
        .assert_prints("No earlier replay")
        .assert_prints("Nothing was changed");
    assert_eq!(orders.end_offsets(), [0, 2]);

    // It fails again at once, and its new letter waits for another replay.
    let ran = operator.run(&scene.arguments(&["replay", "--yes"]));
    assert!(!ran.assert_prints("Done.").stderr.contains("/1 letters"), "a bar without a terminal");
    eventually_eq("the letters", 2, letter_count);
    let sent = orders.read_committed(1).split_off(2);
    assert_eq!(sent, [RawRecord { timestamp: sent[0].timestamp, ..message }]);
    eventually_eq("what is replayed", json!([true, false]), || {
        column(&scene.json(&["list", "--all"])["letters"], "/replayed")
    });
    assert_eq!(column(&scene.json(&["list"])["letters"], "/source_offset"), json!([2]));
    server.kill().unwrap();
    server.wait().unwrap();
}

#[test]
fn a_replay_goes_on_where_the_last_one_ended_unless_told_otherwise() {
    let scene = Scene::new();
    let replay = |more: &[&str]| scene.json(&[&["replay", "--yes"], more].concat())["plan"].take();
    scene.letters.write([scene.own("a"), scene.own("b")]);
    let listed = scene.json(&["list", "--limit", "1"]);
    assert_eq!(column(&listed["letters"], "/payload"), json!(["a"]));
    assert_eq!(listed["more"], true);
    replay(&[]);
    replay(&[]);
    scene.letters.write([scene.own("c")]);
    assert_eq!(replay(&[])["letters"], 1);
    scene.letters.write([scene.own("written off")]);
    assert_eq!(replay(&["--from", "latest"])["routes"][0]["skipped"], 1);
    replay(&[]);
    scene.wait_for_payloads(&scene.orders, &["a", "b", "c"]);

    assert_eq!(replay(&["--from", "2"])["routes"][0]["repeats"], 2);
    scene.wait_for_payloads(&scene.orders, &["a", "b", "c", "c", "written off"]);
}

#[test]
fn a_message_with_several_letters_goes_back_once() {
    let scene = Scene::new();
    let letter = |partition, offset: &str, payload| {
        let mut letter = RawRecord { partition, ..scene.own(payload) };
        letter.headers.push(("karafka-source-offset".into(), Some(offset.into())));
        letter
    };
    let replay = || scene.json(&["replay", "--yes"])["plan"].take();
    // A letter without a key may go to any partition.
    scene.letters.write([letter(0, "1", "a"), letter(0, "1", "a"), letter(1, "1", "a")]);
    scene.letters.write([letter(1, "2", "a")]);
    let plan = replay();
    assert_eq!([&plan["letters"], &plan["routes"][0]["duplicates"]], [2, 2]);
    // One copy comes after the replay, and one letter is from a topic that was created again.
    scene.letters.write([letter(0, "2", "a"), letter(0, "2", "b")]);
    replay();
    scene.wait_for_payloads(&scene.orders, &["a", "a", "b"]);
}

#[test]
fn letters_whose_replay_the_brokers_may_have_forgotten_need_a_start() {
    let scene = Scene::new();
    scene.letters.configure(&[("retention.ms", "-1")]);
    let long_ago = UNIX_EPOCH.elapsed().unwrap() - Duration::from_secs(8 * 24 * 3600);
    scene
        .letters
        .write([RawRecord { timestamp: Some(long_ago.as_millis() as i64), ..scene.own("a") }]);
    let replay = |more: &[&str]| {
        scene.operator.run(&scene.arguments(&[&["replay", "--yes"], more].concat()))
    };
    replay(&[]).assert_fails(1, "may have been replayed");
    replay(&["--from", "1790018000000"]).assert_fails(2, "`--from 2026-09-21T19:13:20.000Z`");
    replay(&["--from", "earliest"]).assert_prints("Done.");
    scene.wait_for_payloads(&scene.orders, &["a"]);
}

#[test]
fn letters_that_the_app_consumes_are_replayed_only_for_a_route_that_is_named() {
    let (broker, address) = (Broker::shared(), Broker::shared().address());
    let operator =
        Operator::of_estate(&format!("brokers = '{address}'\nclusters.cold.brokers = '{address}'"));
    operator.replace_setting(&operator.name("carts.dlq"), &operator.name("visits"));
    let topic = |name| broker.named_topic(&operator.name(name), 1);
    let scene = Scene { orders: topic("carts"), letters: topic("visits"), operator };
    scene.letters.write([scene.letter("sales", "carts", 0, "a")]);

    let replay = ["dead-letters", "replay", "--yes"];
    scene.operator.run(&replay).assert_prints(&format!("`--topic '{}'`", scene.orders.name()));
    let left_out = scene.operator.json(&replay)["plan"]["left_out"].take();
    assert_eq!(column(&left_out, "/dead_letter_topic"), json!([scene.letters.name()]));
    assert_eq!(scene.orders.end_offset(0), 0);
    scene.json(&["replay", "--yes"]);
    scene.wait_for_payloads(&scene.orders, &["a"]);
}

#[test]
fn strays_and_uncommitted_letters_are_never_sent() {
    let scene = Scene::new();
    let payroll = Broker::shared().named_topic(&scene.operator.name("payroll"), 1);
    scene.letters.write([
        RawRecord::new(0, "bare"),
        scene.letter("billing", "payroll", 0, "another topic"),
        scene.letter("\x1b[2J", "orders", 0, "another group"),
        scene.letter("billing", "orders", 2, "no such partition"),
        scene.letter("billing", "orders", -1, "any partition"),
        scene.own("sound"),
    ]);
    scene.letters.produce_aborted(0, 2);
    let producer = Producer::new(&Config::new().brokers(Broker::shared().address())).unwrap();
    let open = block_on(producer.transaction()).unwrap();
    block_on(open.send(Record::new(scene.letters.name()).partition(0))).unwrap();
    scene.letters.write([scene.own("hidden")]);

    let listed = scene.json(&["list"]);
    assert_eq!(column(&listed["letters"], "/offset"), json!([0, 1, 2, 3, 4, 5]));
    assert_eq!(listed["open_transaction"], true);
    let behind = (scene.letters.end_offset(0) - 1).to_string();
    let plan = scene.json(&["replay", "--from", &behind])["plan"].take();
    assert_eq!(plan["routes"][0]["open_transaction"], true);
    (scene.operator.run(&scene.arguments(&["replay", "--yes"])))
        .assert_prints("that are not sent: 5.")
        .assert_prints("partition 0 at 0: its source headers are missing")
        .assert_prints("\\u{1b}[2J`, which is no route")
        .assert_prints("has no partition 2")
        .assert_prints("an open transaction hides");
    scene.wait_for_payloads(&scene.orders, &["sound"]);
    assert_eq!((payroll.end_offset(0), scene.orders.end_offset(1)), (0, 0));

    block_on(open.abort());
    eventually_eq("the letters", 7, || scene.letters.read_committed(0).len());
    scene.json(&["replay", "--yes"]);
    scene.wait_for_payloads(&scene.orders, &["sound", "hidden"]);
}

#[test]
fn replays_that_are_refused_killed_or_run_at_once_send_each_letter_once() {
    let scene = Scene::new();
    let mut payloads = Vec::from_iter((0..20_000).map(|n| n.to_string()));
    payloads[5000] = std::iter::repeat_with(fastrand::alphanumeric).take(200_000).collect();
    scene.letters.write(payloads.iter().map(|payload| scene.own(payload)));
    let replay = scene.arguments(&["replay", "--yes", "--json"]);
    scene.orders.configure(&[("max.message.bytes", "100000")]);
    scene.operator.run(&replay).assert_fails(1, "raise `message.max.bytes`");
    scene.orders.configure(&[("max.message.bytes", "1000000")]);

    let id = format!("{}.replay.{}", scene.operator.name("billing"), scene.orders.name());
    let progress = Group::new(&Broker::shared().address(), &id);
    assert!((1..=5000).contains(&progress.offsets(&scene.letters)[0]));
    let before = scene.orders.end_offset(0);
    let mut killed = scene.operator.start(&replay, Stdio::null());
    eventually("more letters", || (scene.orders.end_offset(0) > before).then_some(()).ok_or(()));
    killed.kill().unwrap();
    killed.wait().unwrap();
    for mut rival in [(); 2].map(|()| scene.operator.start(&replay, Stdio::null())) {
        eventually("its end", || rival.try_wait().unwrap().ok_or("it runs"));
    }
    scene.json(&["replay", "--yes"]);
    scene.wait_for_payloads(&scene.orders, &payloads);
}

#[test]
fn a_replay_outlasts_its_timeout_while_it_makes_progress_and_goes_on_after_ctrl_c() {
    let mut scene = Scene::new();
    scene.letters.grow_to(20);
    let payloads = Vec::from_iter((0..20).map(|n| n.to_string()));
    let letters =
        (0..).zip(&payloads).map(|(partition, it)| RawRecord { partition, ..scene.own(it) });
    scene.letters.write(letters);
    // A broker's first transaction can take longer than the timeout below.
    scene.orders.produce_committed(1, 1);
    // Each partition's transaction lingers, and writes a letter and a marker.
    let slow = ["replay", "--yes", "--timeout", "15s", "-X", "linger.ms=1400"];
    let began = Instant::now();
    let mut replay = scene.operator.start(&scene.arguments(&slow), Stdio::null());
    eventually("twelve transactions", || {
        assert_eq!(replay.try_wait().unwrap(), None);
        let end = scene.orders.end_offset(0);
        if end >= 24 { Ok(()) } else { Err(end) }
    });
    assert!(began.elapsed() > Duration::from_secs(15));
    send_signal(&mut replay, libc::SIGINT);
    let status = eventually("its end", || replay.try_wait().unwrap().ok_or("it runs"));
    assert_eq!(status.code(), Some(1));
    scene.json(&["replay", "--yes"]);
    scene.wait_for_payloads(&scene.orders, &payloads);
}

#[test]
fn a_pattern_stands_for_its_topics_and_routes_share_a_dead_letter_topic() {
    const PATTERN: &str = r"audited\..+";
    let broker = Broker::shared();
    let operator = Operator::with_patterns(&broker.address());
    operator.run(&["lag"]).assert_prints(&format!("No topic matches `{PATTERN}`"));
    let [carts, logins, views, letters] =
        ["audited.carts", "audited.logins", "audited.views", "audit.dlq"]
            .map(|name| broker.named_topic(name, 1));
    [&carts, &logins, &views].iter().for_each(|topic| topic.write([RawRecord::new(0, "bad")]));
    let mut server = operator.serve();
    let group = Group::new(&broker.address(), "audit");
    [&carts, &logins, &views].iter().for_each(|topic| group.wait_for_no_lag(topic));
    send_signal(&mut server, libc::SIGTERM);
    eventually("its end", || server.try_wait().unwrap().ok_or("it runs"));

    let topics = operator.json(&["lag"])["groups"][0]["topics"].take();
    assert_eq!(column(&topics, "/topic"), json!([carts.name(), views.name(), logins.name()]));
    assert_eq!(column(&topics, "/pattern"), json!([PATTERN, PATTERN, null]));
    operator.json(&["offsets", "reset", "--topic", views.name(), "--to", "earliest", "--yes"]);
    assert_eq!([&carts, &views].map(|topic| group.offsets(topic)), [[1], [0]]);
    let listed = operator.json(&["dead-letters", "list", "--topic", views.name()]);
    assert_eq!(column(&listed["letters"], "/source_topic"), json!([views.name()]));

    let replay = |topic| ["dead-letters", "replay", "--yes", "--topic", topic];
    operator.run(&replay(views.name())).assert_fails(2, "replayed together");
    let plan = operator.json(&replay(PATTERN))["plan"]["routes"][0].take();
    assert_eq!(plan["targets"], json!({ "audited.carts": 1, "audited.views": 1 }));
    assert_eq!((&plan["stray_count"], logins.end_offset(0)), (&json!(0), 1));
    operator.json(&["dead-letters", "replay", "--yes"]);
    for topic in [&carts, &logins, &views] {
        eventually_eq(topic.name(), 2, || topic.read_committed(0).len());
    }
    assert_eq!(letters.end_offset(0), 3);

    // A letter whose source is away is not passed over.
    letters.write([letters
        .read(0)
        .into_iter()
        .find(|it| it.header("karafka-source-topic") == Some(carts.name()))
        .unwrap()]);
    carts.delete();
    eventually_eq("the topics that are left", 2, || {
        operator.json(&["lag"])["groups"][0]["topics"].as_array().map_or(0, Vec::len)
    });
    operator.run(&replay(PATTERN)).assert_fails(1, "`audited.carts` does not exist");
}

#[test]
fn only_the_named_letters_are_sent_and_no_later_replay_repeats_them() {
    let scene = Scene::new();
    scene.letters.write(["a", "b", "c", "d", "e"].map(|payload| scene.own(payload)));
    scene.letters.write([scene.letter("others", "orders", 0, "stray")]);
    let run = |words: &[&str]| scene.operator.run(&scene.arguments(words));
    run(&["replay", "--only", "0@1", "--only", "0@5", "--yes"]).assert_fails(2, "no letter at 0@5");
    run(&["replay", "--only", "12"]).assert_fails(2, "such as `0@12`");

    assert_eq!(
        scene.json(&["replay", "--only", "0@3", "--only", "0@1", "--yes"])["plan"]["letters"],
        2
    );
    scene.wait_for_payloads(&scene.orders, &["b", "d"]);
    run(&["replay", "--only", "0@0", "--yes"]).assert_prints("Done.");
    assert_eq!(column(&scene.json(&["list"])["letters"], "/offset"), json!([2, 4, 5]));
    run(&["replay", "--only", "0@3"]).assert_prints("replayed before: 1.");

    assert_eq!(scene.json(&["replay", "--yes"])["plan"]["letters"], 2);
    scene.wait_for_payloads(&scene.orders, &["b", "d", "a", "c", "e"]);
}
