//! Orders to a running group, from the command line, from `AppHandle` and in the test kit.

use std::time::Duration;

use karafka::prelude::*;
use karafka::routing::RouteOptions;
use karafka::{ControlOrder, testing};
use karafka_tests::app_script::{Behaviour, copy_topic};
use karafka_tests::{
    Broker, DEADLINE, RawRecord, Request, Right, SecuredBroker, Topic, Trap, block_on, eventually,
    eventually_eq, throughout,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, Access, Member, Process, Scene, Setup, column};

/// A group of processes, and the commands of their binary.
struct Fleet {
    scene: Scene,
    behaviour: Behaviour,
    setup: Setup,
}

impl Fleet {
    fn new(partitions: i32, behaviour: Behaviour, setup: Setup) -> Self {
        Self { scene: Scene::new(partitions), behaviour, setup }
    }

    fn member(&self) -> Process {
        Process::member(&self.scene, self.setup, self.behaviour)
    }

    fn three(&self) -> [Process; 3] {
        let members = [(); 3].map(|()| self.member());
        self.scene.group.wait_for_sharing(3, self.scene.topic.partitions().len());
        members
    }

    fn start(&self, line: &str) -> Process {
        let words = line.split(' ').chain(["--topic", self.scene.topic.name()]);
        let script = self.scene.script(self.behaviour, self.setup.lanes);
        Process::start(&self.scene.address, &script, &Vec::from_iter(words.map(str::to_owned)))
    }

    /// Gives all that it printed.
    #[track_caller]
    fn run(&self, line: &str, code: i32, text: &str) -> String {
        let mut command = self.start(line);
        let (status, printed) = (command.wait_for_end(DEADLINE), command.log_lines("").join("\n"));
        assert!(
            status.code() == Some(code) && printed.contains(text),
            "{line}: {status}\n{printed}"
        );
        printed
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        let printed = self.run(&format!("{line} --json"), 0, "{");
        serde_json::from_str(printed.lines().find(|line| line.starts_with('{')).unwrap()).unwrap()
    }

    fn status(&self) -> Value {
        self.json("status")["groups"][0].take()
    }

    fn control(&self) -> Topic {
        Topic::existing(&self.scene.address, &format!("{}.control", self.scene.group.id()), 2)
    }

    fn kept(&self) -> Vec<RawRecord> {
        let is_kept = |it: &RawRecord| it.key.as_ref().is_some_and(|key| key.starts_with(b"kept/"));
        self.control().read(1).into_iter().filter(is_kept).collect()
    }

    fn entries(&self) -> Vec<Value> {
        let records = self.control().read(0).into_iter();
        records.map(|it| serde_json::from_slice(&it.payload.unwrap()).unwrap()).collect()
    }

    fn wait_until_begun(&self) {
        let has_begun = |entry: &Value| entry["results"][0]["state"] == "begun";
        eventually_eq("a begun order", true, || self.entries().iter().any(has_begun));
    }

    fn write_entries(&self, entries: &[Value]) {
        let record = |entry: &Value| RawRecord {
            key: Some(karafka_tests::fresh_name().into()),
            ..RawRecord::new(0, entry.to_string())
        };
        self.control().write(entries.iter().map(record));
    }
}

fn handled(members: &[Process], partition: i32, partitions: i32) -> Vec<i64> {
    let each = members.iter().map(|it| it.handled(0..partitions).remove(partition as usize));
    let mut all = Vec::from_iter(each.flatten());
    all.sort();
    all
}

/// Partition 1 gets a message that is no number at offset 5, in the middle of a batch.
fn see_and_skip_a_poison_message(fleet: &Fleet) -> [Process; 3] {
    let Scene { topic, group, .. } = &fleet.scene;
    topic.produce_to_each(5);
    topic.write([RawRecord { key: Some("k1".into()), ..RawRecord::new(1, "poison\u{202e}") }]);
    topic.produce_to_each(20);
    let members = fleet.three();

    let status = eventually("the failure in the status", || {
        let status = fleet.status();
        let is_known =
            status["partitions"][1]["failing_offset"] == 5 && status["partitions"][1]["end"] == 26;
        if is_known { Ok(status) } else { Err(status) }
    });
    let stuck = &status["partitions"][1];
    assert!(stuck["errors"][0]["text"].as_str().unwrap().contains("payload"), "{stuck}");
    assert!(stuck["lag"].as_i64() >= Some(21) && stuck["lag_seconds"].is_u64(), "{stuck}");
    assert!(column(&status["processes"], "/id").as_array().unwrap().contains(&stuck["holder"]));
    assert_eq!((status["processes"].as_array().unwrap().len(), &status["silent"]), (3, &json!([])));
    fleet.run("status", 0, &format!("{}/1 fails at 5: ", topic.name()));

    fleet.run("skip --partition 1 --offset 5", 0, r"poison\u{202e}");
    assert_eq!(fleet.status()["orders"], json!([]));
    let skipped = fleet.json("skip --partition 1 --offset 5 --yes")["result"].take();
    assert_eq!(skipped["outcome"], "done");
    group.wait_for_no_lag(topic);

    let [kept] = &fleet.kept()[..] else { panic!("{:?}", fleet.kept()) };
    assert_eq!(kept.payload.as_deref(), Some("poison\u{202e}".as_bytes()));
    assert!(kept.headers.contains(&("karafka-source-key".into(), Some("k1".into()))));
    fleet.run("skip --partition 1 --offset 5 --yes", 1, "finished already");
    assert_eq!(column(&fleet.status()["orders"], "/outcome"), json!(["refused", "done"]));
    assert_eq!(fleet.kept().len(), 1);
    members
}

fn all_but_the_poison() -> Vec<i64> {
    (0..26).filter(|&offset| offset != 5).collect()
}

#[test]
fn a_poison_message_is_seen_skipped_and_kept_on_a_plain_route() {
    let members =
        see_and_skip_a_poison_message(&Fleet::new(3, Behaviour::Work, Setup::COOPERATIVE));
    assert_eq!(handled(&members, 1, 3), all_but_the_poison());
    assert_eq!(handled(&members, 2, 3), Vec::from_iter(0..25));
}

#[test]
fn a_poison_message_is_seen_skipped_and_kept_on_lanes() {
    let fleet = Fleet::new(3, Behaviour::Work, Setup::CONSUMER_PROTOCOL.with_lanes(4));
    assert_eq!(handled(&see_and_skip_a_poison_message(&fleet), 1, 3), all_but_the_poison());
}

#[test]
fn a_poison_message_is_seen_skipped_and_kept_on_a_transactional_route_which_can_be_reset() {
    let fleet = Fleet::new(3, Behaviour::Copy { hold_at: -1 }, Setup::COOPERATIVE);
    let copies = Broker::shared().named_topic(&copy_topic(fleet.scene.topic.name()), 3);
    let _members = see_and_skip_a_poison_message(&fleet);
    let numbers = || {
        let texts = copies
            .read_committed(1)
            .into_iter()
            .map(|it| String::from_utf8(it.payload.unwrap()).unwrap());
        Vec::from_iter(texts.map(|text| text.split('#').next().unwrap().parse::<i64>().unwrap()))
    };
    eventually_eq("the copies", all_but_the_poison(), numbers);

    fleet.run("offsets reset --partition 1 --to 24 --yes", 0, "The group is running");
    eventually_eq("the copies", [all_but_the_poison(), vec![24, 25]].concat(), numbers);
}

#[test]
fn a_pause_holds_through_a_crash_a_rebalance_and_a_restart_of_all() {
    let fleet = Fleet::new(3, Behaviour::Work, Setup::EAGER);
    let Scene { topic, group, .. } = &fleet.scene;
    let mut members = Vec::from(fleet.three());
    fleet.run("pause --yes", 0, "Done.");
    topic.produce_to_each(10);

    members[0].end_with(libc::SIGKILL);
    group.wait_for_sharing(2, 3);
    members[1..].iter_mut().for_each(|it| assert!(it.end_with(libc::SIGTERM).success()));
    members.push(fleet.member());
    eventually_eq("the paused partitions", json!([true, true, true]), || {
        column(&fleet.status()["partitions"], "/paused")
    });
    fleet.run("resume --partition 2 --yes", 0, "Done.");
    fleet.run("status", 0, &format!("{0}, except {0}/2, is paused", topic.name()));
    fleet.scene.assert_offsets_stop_at(&[0, 0, 10]);
    assert_eq!([0, 1].map(|partition| handled(&members, partition, 3).len()), [0, 0]);

    fleet.run("pause --for 1s --yes", 0, "Done.");
    group.wait_for_no_lag(topic);
    assert_eq!(fleet.status()["pauses"], json!([]));
}

/// Partition 0 is paused, and the member cannot learn that until the trap is released.
fn start_without_orders() -> (Fleet, Trap, Member) {
    let mut fleet = Fleet::new(2, Behaviour::Work, Setup::COOPERATIVE);
    fleet.scene.topic.produce_to_each(3);
    // With commits, only the control topic needs its offsets looked up.
    (0..2).for_each(|partition| fleet.scene.group.commit(&fleet.scene.topic, partition, 0, ""));
    fleet.run("pause --partition 0 --yes", 0, "No running process holds it now.");
    let lookups = fleet.scene.start_proxy().hold(Request::EveryOffsetLookup);

    // That outlasts the try to read the topic that is running at the assignment, and the next.
    let member = fleet.scene.app().config(|it| it.stall_after(Duration::from_secs(25))).start();
    member.wait_for_stall(0, "control topic cannot be read");
    assert_eq!(fleet.scene.group.offsets(&fleet.scene.topic), [0, 0]);
    (fleet, lookups, member)
}

#[test]
fn a_new_process_that_cannot_read_the_orders_waits_and_says_so() {
    let (fleet, lookups, member) = start_without_orders();
    lookups.release();
    fleet.scene.assert_offsets_stop_at(&[0, 3]);
    member.wait_for_good_health();
}

#[test]
fn a_new_process_obeys_a_pause_though_the_controller_does_not_answer() {
    let mut fleet = Fleet::new(2, Behaviour::Work, Setup::COOPERATIVE);
    fleet.scene.topic.produce_to_each(3);
    fleet.run("pause --partition 0 --yes", 0, "No running process holds it now.");
    fleet.scene.start_proxy().hide_controller(true);

    let _member = fleet.scene.app().start();

    fleet.scene.assert_offsets_stop_at(&[0, 3]);
}

#[test]
fn deleting_a_control_topic_that_cannot_be_read_ends_the_wait() {
    let (fleet, lookups, _member) = start_without_orders();
    let name = format!("{}.control", fleet.scene.group.id());
    Topic::existing(&Broker::shared().address(), &name, 2).delete();
    lookups.release();
    fleet.scene.assert_offsets_stop_at(&[3, 3]);
}

#[test]
fn a_stopped_group_takes_a_pause_and_no_skip() {
    let fleet = Fleet::new(1, Behaviour::Work, Setup::COOPERATIVE);
    fleet.scene.topic.produce(0, 3);
    fleet.run("pause --yes", 0, "No running process holds it now.");
    fleet.run("skip --partition 0 --offset 0 --yes", 1, "no owner has answered");
    fleet.run("skip --partition 0 --offset 3 --yes", 2, "has no message at 3");
    fleet.run("pause --partition 1", 2, "has no partition 1");
    fleet.run("resume --partition 1", 2, "has no partition 1");
    fleet.run("status --control off", 2, "takes no orders");

    let member = fleet.member();
    eventually_eq("the pause", json!(true), || fleet.status()["partitions"][0]["paused"].take());
    assert_eq!(member.handled_sorted(), [0; 0]);
    // On a paused partition, a message need not have failed.
    fleet.run("skip --partition 0 --offset 1 --yes", 0, "kept in");
    fleet.run("resume --yes", 0, "Done.");
    fleet.scene.group.wait_for_no_lag(&fleet.scene.topic);
    assert_eq!(member.handled_sorted(), [0, 2]);
}

#[test]
fn a_live_reset_moves_all_owners_once_however_often_the_topic_is_read_again() {
    let fleet = Fleet::new(3, Behaviour::Work, Setup::COOPERATIVE);
    let Scene { topic, group, .. } = &fleet.scene;
    let mut members = Vec::from(fleet.three());
    topic.produce_to_each(4);
    group.wait_for_no_lag(topic);

    assert_eq!(fleet.json("offsets reset --to 2 --yes")["plan"]["live"], true);
    let all = |members: &[Process]| [0, 1, 2].map(|partition| handled(members, partition, 3));
    eventually_eq("the repeats", [(); 3].map(|()| vec![0, 1, 2, 2, 3, 3]), || all(&members));

    members.iter_mut().for_each(|it| assert!(it.end_with(libc::SIGTERM).success()));
    members.push(fleet.member());
    topic.produce_to_each(1);
    group.wait_for_no_lag(topic);
    assert_eq!(all(&members), [(); 3].map(|()| vec![0, 1, 2, 2, 3, 3, 4]));
}

/// The owner's call hangs, so it waits with the order begun.
fn kill_the_owner_midway(order: &str) -> (Fleet, Process) {
    let mut fleet = Fleet::new(1, Behaviour::HangAt(3), Setup::COOPERATIVE);
    fleet.scene.topic.produce(0, 6);
    let mut owner = fleet.member();
    fleet.scene.group.wait_for_offsets(&fleet.scene.topic, &[3]);
    fleet.status();
    let mut command = fleet.start(&format!("{order} --yes --timeout 1m"));
    fleet.wait_until_begun();
    owner.end_with(libc::SIGKILL);

    fleet.behaviour = Behaviour::Work;
    let successor = fleet.member();
    assert!(command.wait_for_end(DEADLINE).success(), "{:?}", command.log_lines(""));
    fleet.scene.group.wait_for_no_lag(&fleet.scene.topic);
    (fleet, successor)
}

#[test]
fn the_next_owner_ends_a_skip_whose_owner_died() {
    let (fleet, successor) = kill_the_owner_midway("skip --partition 0 --offset 3");
    assert_eq!((successor.handled_sorted(), fleet.kept().len()), (vec![4, 5], 1));
}

#[test]
fn the_next_owner_ends_a_reset_whose_owner_died() {
    let (_fleet, successor) = kill_the_owner_midway("offsets reset --to 1");
    assert_eq!(successor.handled(0..1), [[1, 2, 3, 4, 5]]);
}

/// These are the records that an owner leaves if it dies just before its last answer.
#[test]
fn what_a_dead_owner_had_done_is_not_done_again() {
    let fleet = Fleet::new(3, Behaviour::Work, Setup::COOPERATIVE);
    let Scene { topic, group, .. } = &fleet.scene;
    topic.produce_to_each(6);
    let id = fleet.json("skip --partition 0 --offset 0")["plan"]["topic_id"].take();
    fleet.status();
    // Partition 1 has been moved. Partition 2 has too, and has then run in a process without orders.
    [(1, 2), (2, 4)].into_iter().for_each(|(partition, at)| group.commit(topic, partition, at, ""));
    let begun = |order, results| json!({"version": 1, "type": "answer", "order": order, "process": "dead", "host": "h", "results": results});
    let name = topic.name();
    fleet.write_entries(&[
        json!({"version": 1, "type": "order", "id": "s", "by": "ada", "at": 0, "action": "skip", "topic": name, "topic_id": id, "partition": 0, "offset": 0}),
        begun("s", json!([{"topic": name, "partition": 0, "state": "begun", "kept": {"topic": "x", "partition": 0, "offset": 0}}])),
        json!({"version": 1, "type": "order", "id": "r", "by": "ada", "at": 0, "action": "reset", "topics": [{"topic": name, "topic_id": id, "offsets": [[1, 2], [2, 2]]}]}),
        begun("r", json!([1, 2].map(|it| json!({"topic": name, "partition": it, "state": "begun", "from": 6})))),
    ]);

    let member = fleet.member();
    group.wait_for_no_lag(topic);
    assert_eq!(member.handled(0..3), [vec![1, 2, 3, 4, 5], vec![2, 3, 4, 5], vec![4, 5]]);
    let orders = fleet.status()["orders"].take();
    assert_eq!(column(&orders[0]["results"], "/state"), json!(["done", "refused"]));
    assert_eq!((&orders[1]["outcome"], fleet.kept().len()), (&json!("done"), 0));
}

#[test]
fn an_order_for_a_topic_that_was_created_anew_harms_nothing() {
    let mut fleet = Fleet::new(1, Behaviour::Refuse(2), Setup::COOPERATIVE);
    fleet.scene.topic.produce(0, 3);
    let id = fleet.json("skip --partition 0 --offset 2")["plan"]["topic_id"].take();
    fleet.scene.topic = fleet.scene.topic.recreate();
    fleet.scene.topic.produce(0, 3);
    let member = fleet.member();
    eventually_eq("the failure", json!(2), || {
        fleet.status()["partitions"][0]["failing_offset"].take()
    });

    let (name, at) =
        (fleet.scene.topic.name(), std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64);
    fleet.write_entries(&[
        json!({"version": 1, "type": "order", "id": "s", "by": "ada", "at": at, "action": "skip", "topic": name, "topic_id": id, "partition": 0, "offset": 2}),
        json!({"version": 1, "type": "order", "id": "r", "by": "ada", "at": at, "action": "reset", "topics": [{"topic": name, "topic_id": id, "offsets": [[0, 0]]}]}),
    ]);
    eventually_eq("the outcomes", json!(["refused", "refused"]), || {
        column(&fleet.status()["orders"], "/outcome")
    });
    fleet.scene.assert_offsets_stay(&[2]);
    assert_eq!((member.handled_sorted(), fleet.kept().len()), (vec![0, 1], 0));
}

/// A process of a release without orders is as silent as one that has them turned off.
#[test]
fn a_member_that_does_not_answer_is_named_and_runs_as_before() {
    let fleet = Fleet::new(2, Behaviour::Work, Setup::COOPERATIVE);
    let Scene { topic, group, address, .. } = &fleet.scene;
    fleet.status();
    let flags =
        ["--control=off", "-Xclient.id=old", "-Xheartbeat.interval.ms=100"].map(str::to_owned);
    let (new, old) = (
        fleet.member(),
        Process::start(address, &fleet.scene.script(Behaviour::Work, None), &flags),
    );
    let silent = group.wait_for_sharing(2, 2).remove(1).client_id;

    let status = fleet.status();
    assert_eq!(status["silent"], json!([{"client_id": silent, "partitions": 1}]));
    let holders = column(&status["partitions"], "/holder");
    let theirs = holders.as_array().unwrap().iter().position(|it| *it == *silent).unwrap();
    fleet.run(
        "pause --yes --timeout 10s",
        1,
        &format!("no answer came from `{silent}`; the order is in force"),
    );
    topic.produce_to_each(2);
    eventually_eq("its messages", vec![0, 1], || old.handled(0..2).remove(theirs));

    let reset = format!("offsets reset --partition {theirs} --to 0 --yes --timeout 10s");
    fleet.run(&reset, 1, &format!("`{silent}`; what had not begun is withdrawn"));
    assert_eq!(new.handled(0..2), [[0; 0]; 2]);

    // The withdrawn reset does not come back when the partition gets an owner that takes orders.
    let mut old = old;
    old.end_with(libc::SIGTERM);
    group.wait_for_sharing(1, 2);
    fleet.run("resume --yes", 0, "Done.");
    group.wait_for_no_lag(topic);
    throughout(A_WHILE, || assert_eq!(new.handled(0..2)[theirs], [0; 0]));
}

#[test]
fn an_app_without_access_runs_as_before_and_the_listed_rights_are_enough() {
    let broker = SecuredBroker::shared();
    let scene = Scene::on(broker, 1);
    let (group, topic, access) = (scene.group.id(), scene.topic.name(), Access::as_guest());
    let control = format!("{group}.control");
    broker.allow(Right::ReadGroup, group);
    broker.allow(Right::ReadTopic, topic);
    let member = access.app(&scene).start();
    scene.topic.produce(0, 3);
    scene.group.wait_for_offsets(&scene.topic, &[3]);
    member.wait_for_good_health();

    let error =
        block_on(member.handle().order(group, ControlOrder::pause(topic))).unwrap_err().to_string();
    assert!(error.contains(&control) && error.contains("ACL"), "{error}");
    assert_eq!(member.client_errors(), [""; 0]);

    Topic::create_with(&broker.address(), &control, 2, &[("cleanup.policy", "compact")]);
    [Right::ReadTopic, Right::WriteTopic]
        .into_iter()
        .for_each(|right| broker.allow(right, &control));
    eventually("a pause", || block_on(member.handle().order(group, ControlOrder::pause(topic))));
    scene.topic.produce(0, 1);
    scene.assert_offsets_stay(&[3]);
}

#[test]
fn a_handle_ends_a_backoff_and_skips_into_the_dead_letter_topic() {
    let (scene, letters) = (Scene::new(1), Broker::shared().topic(1));
    let (group, topic, hour) = (scene.group.id(), scene.topic.name(), Duration::from_secs(3600));
    let options = |it: RouteOptions| {
        it.retry_backoff(hour).retry_max_backoff(hour).dead_letter_queue(letters.name())
    };
    let app = scene.app().route(options).batches_of(1);
    let member =
        app.consume(|_, _| Box::pin(async { Err(Error::transient("it is down")) })).start();
    scene.topic.produce(0, 2);
    member.wait_for_failures(1);
    let order =
        |order| block_on(member.handle().order(group, order)).map_err(|error| error.to_string());

    order(ControlOrder::retry(topic)).unwrap();
    member.wait_for_failures(2);
    assert!(order(ControlOrder::skip(topic, 0, 1)).unwrap_err().contains("has not failed"));
    assert!(order(ControlOrder::skip(topic, 1, 0)).unwrap_err().contains("no partition 1"));
    assert!(order(ControlOrder::pause("elsewhere")).unwrap_err().contains("no route"));
    order(ControlOrder::skip(topic, 0, 0).by("ada")).unwrap();

    assert_eq!(scene.group.offsets(&scene.topic), [1]);
    let [letter] = &letters.read(0)[..] else { panic!("{:?}", letters.read(0)) };
    let why = ("karafka-error".into(), Some("skipped by ada, after: it is down".into()));
    assert!(letter.headers.contains(&why) && letter.key == Some("k0".into()), "{letter:?}");
}

#[test]
fn another_topic_with_the_control_topics_name_is_left_alone() {
    let fleet = Fleet::new(1, Behaviour::Work, Setup::COOPERATIVE);
    let foreign = Broker::shared().named_topic(&format!("{}.control", fleet.scene.group.id()), 1);
    fleet.run("pause --yes", 1, "a control topic needs `compact`");
    assert_eq!(foreign.end_offsets(), [0]);
}

#[karafka::routes]
#[consumer_group("billing")]
mod billing {
    use karafka::prelude::*;

    #[topic(pattern = "[a-z.]+")]
    #[karafka::consumer(payload = u64)]
    struct Forward;

    impl Consumer for Forward {
        async fn consume(&mut self, batch: &Batch<u64>, ctx: &Ctx) -> karafka::Result {
            for message in batch {
                ctx.producer()
                    .send(Record::new("OUT").payload(message.payload()?.to_string()))
                    .await?;
                ctx.mark(message);
            }
            Ok(())
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_test_kit_takes_the_same_orders() {
    let app = testing::TestApp::new(billing::routes()).await;
    let out = || app.records("OUT").len();
    app.order("billing", ControlOrder::pause_for("amounts", Duration::from_secs(3600)))
        .await
        .unwrap();
    ["1", "two", "3"].into_iter().for_each(|it| _ = app.send(Record::new("amounts").payload(it)));
    app.crash().await;
    app.rebalance().await;
    app.settle().await;
    assert_eq!(out(), 0);

    app.advance(Duration::from_secs(3601)).await;
    assert_eq!(out(), 1);
    app.order("billing", ControlOrder::skip("amounts", 0, 1)).await.unwrap();
    app.settle().await;
    assert_eq!((out(), app.committed("billing", "amounts", 0)), (2, Some(3)));

    app.order("billing", ControlOrder::reset("amounts", 0, 2)).await.unwrap();
    app.settle().await;
    app.crash().await;
    app.settle().await;
    assert_eq!(out(), 3);
    assert!(app.order("biling", ControlOrder::resume("amounts")).await.is_err());
}
