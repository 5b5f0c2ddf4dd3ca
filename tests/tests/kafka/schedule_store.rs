//! The topics that a scheduler keeps, and what it loads from them.

use std::collections::BTreeMap;

use karafka::SchedulerProblemKind::StoreLost;
use karafka_tests::{Broker, Follower, RawRecord, Topic, eventually, eventually_eq, fresh_name};

use crate::support::compact_until;
use crate::support::scheduling::{HOUR, Scheduling, cancellation, id_of, now, schedule_to};

#[test]
fn the_scheduler_creates_its_topics_with_their_settings() {
    let stage = Scheduling::new(2);
    stage.scene.topic.configure(&[
        ("max.message.bytes", "3000000"),
        ("retention.ms", "600000"),
        ("unclean.leader.election.enable", "true"),
    ]);
    let member = stage.start();
    for (suffix, name, value) in [
        ("store", "cleanup.policy", "compact"),
        ("store", "unclean.leader.election.enable", "false"),
        ("store", "max.message.bytes", "6000000"),
        ("states", "cleanup.policy", "compact"),
        ("invalid", "cleanup.policy", "delete"),
        ("invalid", "retention.ms", "-1"),
    ] {
        assert_eq!(stage.own_topic(suffix).setting(name).unwrap(), value, "{name} of {suffix}");
    }
    member.wait_until_loaded();
    member.assert_no_failures();
}

#[test]
fn an_unsafe_store_is_refused_until_it_is_mended() {
    const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
    let mut stage = Scheduling::new(1);
    let store = Broker::shared().named_topic(&format!("{}.store", stage.inbox()), 1);
    stage.write([stage.schedule("a", 1)]);
    let member = stage.start();
    member.wait_for_failure_with("cleanup.policy=delete");
    for (name, value) in [
        ("cleanup.policy", "compact,delete"),
        ("unclean.leader.election.enable", "true"),
        ("delete.retention.ms", "100"),
    ] {
        store.configure(&Vec::from_iter(BTreeMap::from([COMPACT, (name, value)])));
        member.wait_for_failure_with(&format!("{name}={value}"));
    }
    assert_eq!(store.end_offsets(), [0]);

    store.configure(&[COMPACT]);
    stage.assert_sent(&["a"]);
}

/// The ids of the records with a value, in order. The position has the empty id.
fn values_in(stage: &Scheduling, store: &Topic, position: i64) -> Vec<String> {
    let (mut reader, position) = (Follower::new(&stage.scene.address, store), position.to_string());
    let is_last = |record: &RawRecord| {
        let mut fields = record.payload.as_deref().unwrap_or_default().split(|&byte| byte == b':');
        fields.next() == Some(b"karafka-store") && fields.nth(2) == Some(position.as_bytes())
    };
    eventually_eq("the last position", true, || reader.records().iter().any(is_last));
    let mut ids =
        Vec::from_iter(reader.records().iter().filter(|it| it.payload.is_some()).map(id_of));
    ids.sort();
    ids
}

#[test]
fn reschedules_that_race_with_their_dispatch_survive_compaction_and_a_restart() {
    let mut stage = Scheduling::new(1);
    let first = stage.start();
    first.wait_until_loaded();
    let store = stage.own_topic("store");

    // Each reschedule is written as its id comes due: before, while or after that is dispatched.
    let (ids, later) = (Vec::from_iter((100..200).map(|id| id.to_string())), now() + HOUR);
    stage.write([stage.schedule("retired", 1), stage.schedule("cancelled", later)]);
    stage.sent.wait_for(1);
    for id in &ids {
        stage.write([stage.schedule(id, 1)]);
        stage.write([stage.schedule(id, later)]);
    }
    stage.write([cancellation("cancelled")]);
    let live = Vec::from_iter([String::new()].into_iter().chain(ids.clone()));
    compact_until(
        &store,
        || stage.write([cancellation("unknown")]),
        || {
            let mut left = values_in(&stage, &store, stage.scene.topic.end_offset(0));
            left.dedup_by(|next, first| next.is_empty() && first.is_empty());
            if left == live { Ok(()) } else { Err(left) }
        },
    );
    first.stop();

    let dispatched = Vec::from_iter(stage.target.read_committed(0).iter().map(id_of));
    assert!(dispatched[1..].is_sorted_by(|one, next| one < next), "{dispatched:?}");
    let second = stage.start();
    stage.write([stage.schedule("last", 1)]);
    stage.assert_sent(&Vec::from_iter(dispatched.iter().map(|id| &**id).chain(["last"])));
    assert_eq!(stage.last_report(&second)["pending"], ids.len());
}

#[test]
fn a_scheduler_loads_and_goes_on_when_compaction_has_removed_the_offsets_that_it_wants() {
    let mut stage = Scheduling::new(1);
    let pending = |id: i32| stage.schedule(&id.to_string(), now() + HOUR);
    let first = stage.start();
    // The store loses its first records, which the later ones replace.
    for _ in 0..2 {
        stage.write((0..5).map(pending));
        stage.wait_until_copied();
    }
    let (inbox, store) = (&stage.scene.topic, stage.own_topic("store"));
    let write = || stage.write([cancellation("unknown")]);
    let is_down_to_one = |records: Vec<RawRecord>, id: &str| {
        let count = records.iter().filter(|record| id_of(record) == id).count();
        if count == 1 { Ok(()) } else { Err(count) }
    };
    compact_until(&store, write, || is_down_to_one(store.read_committed(0), "0"));
    first.stop();
    // The inbox loses the records at and behind the scheduler's position.
    stage.write((5..21).map(pending));
    stage.write((5..21).map(|id| stage.schedule(&id.to_string(), 1)));
    compact_until(inbox, write, || is_down_to_one(inbox.read(0), "5"));

    let second = stage.start();

    stage.assert_sent_on_time((5..21).map(|id| (id.to_string(), 1)).collect());
    stage.wait_until_copied();
    assert_eq!(stage.last_report(&second)["pending"], 5);
}

#[test]
fn a_small_budget_brings_the_horizon_near_and_loses_or_repeats_nothing() {
    let mut stage = Scheduling::new(1);
    let start = now() + 1000;
    // Half are due at one time, which is many times what fits in memory.
    let due = |id: i64| if id % 2 == 0 { start } else { start + id / 2 };
    let mut expected = BTreeMap::from_iter((0..6000).map(|id| (id.to_string(), due(id))));
    stage.write(expected.iter().map(|(id, due)| stage.schedule(id, *due)));
    stage.write((0..2000).map(|id| stage.schedule(&format!("moved {id}"), start + HOUR + id)));
    let member = stage.start_with(stage.scene.group.id(), |config| config.max_buffered(1 << 20));

    // These cross the horizon while it moves.
    for id in 0..100 {
        stage.sent.wait_for(id * 50);
        let (moved, due) = (format!("moved {id}"), now() + 100);
        stage.write([stage.schedule(&moved, due), cancellation(&format!("moved {}", id + 100))]);
        expected.insert(moved, due);
    }
    stage.assert_sent_on_time(expected.into_iter().collect());
    let report = stage.last_report(&member);
    assert!(report["reloads"].as_u64() >= Some(5), "{report}");
    assert_eq!(report["pending"], 1800);
    member.assert_no_failures();
}

#[test]
fn a_renamed_or_reset_group_repeats_and_skips_nothing() {
    let mut stage = Scheduling::new(1);
    stage.write([stage.schedule("a", 1)]);
    let first = stage.start();
    stage.sent.wait_for(1);
    first.stop();

    let renamed = Broker::shared().group();
    let second = stage.start_with(renamed.id(), |config| config);
    renamed.wait_for_no_lag(&stage.scene.topic);
    stage.assert_sent(&["a"]);
    second.stop();

    stage.write([stage.schedule("b", 1)]);
    renamed.commit(&stage.scene.topic, 0, 2, "");
    let _third = stage.start_with(renamed.id(), |config| config);
    stage.assert_sent(&["a", "b"]);
}

#[test]
fn an_inbox_whose_copied_records_have_expired_goes_on() {
    let mut stage = Scheduling::new(1);
    stage.write(["gone", "too"].map(|id| stage.schedule(id, 1)));
    stage.scene.topic.delete_records_before(0, 2);
    let first = stage.start();
    stage.write([stage.schedule("a", 1)]);
    stage.sent.wait_for(1);
    stage.write([stage.schedule("b", now() + 1500)]);
    stage.wait_until_copied();
    first.stop();

    stage.scene.topic.delete_records_before(0, 4);
    let _member = stage.start();
    stage.assert_sent(&["a", "b"]);
}

#[test]
fn an_inbox_that_is_created_anew_is_read_from_its_start() {
    let mut stage = Scheduling::new(1);
    stage.write(["a", "b"].map(|id| stage.schedule(id, 1)));
    let _member = stage.start();
    stage.sent.wait_for(2);

    let inbox = stage.inbox().to_owned();
    Topic::existing(&stage.scene.address, &inbox, 1).delete();
    stage.scene.topic = Broker::shared().named_topic(&inbox, 1);
    stage.write(["c", "d", "e"].map(|id| stage.schedule(id, 1)));
    stage.assert_sent(&["a", "b", "c", "d", "e"]);
}

#[test]
fn a_store_that_is_deleted_while_in_use_is_filled_again_from_the_inbox() {
    let mut stage = Scheduling::new(2);
    let pending = |partition| RawRecord { partition, ..stage.schedule("pending", now() + HOUR) };
    stage.write([0, 1].map(pending));
    let _member = stage.start();
    stage.wait_until_copied();

    stage.own_topic("store").delete();
    stage.write([stage.schedule("a", 1)]);
    stage.assert_sent(&["a"]);
    let mut store = stage.follow("store");
    eventually_eq("the pending schedules in the store", 2, || {
        store.records().iter().filter(|record| id_of(record) == "pending").count()
    });
}

#[test]
fn a_store_that_is_deleted_while_in_use_repeats_nothing() {
    let (mut stage, missing) = (Scheduling::new(1), fresh_name());
    stage.write([schedule_to(&missing, "refused", 1), stage.schedule("sent", 1)]);
    stage.write([stage.schedule("pending", now() + HOUR)]);
    let member = stage.start();
    stage.sent.wait_for(1);

    stage.own_topic("store").delete();
    member.wait_for_problem(StoreLost, "set aside");
    stage.write([stage.schedule("new", 2)]);
    stage.assert_sent(&["sent", "new"]);
    assert_eq!(id_of(&stage.follow("invalid").wait_for(1)[0]), "sent");
    assert_eq!(stage.last_report(&member)["pending"], 2);
}

#[test]
fn either_the_commit_or_the_reports_show_that_a_store_is_lost() {
    for has_commit in [true, false] {
        let (mut stage, later) = (Scheduling::new(1), now() + HOUR);
        let sent = Vec::from_iter((0..1200).map(|id| id.to_string()));
        stage.write(["pending", "cancelled", "0"].map(|id| stage.schedule(id, later)));
        stage.write([cancellation("cancelled")]);
        stage.write((1..).zip(&sent).map(|(due, id)| stage.schedule(id, due)));
        let first = stage.start();
        stage.sent.wait_for(sent.len());
        stage.last_report(&first);

        stage.own_topic("store").delete();
        let mut group = Broker::shared().group().id().to_owned();
        if has_commit {
            stage.own_topic("states").delete();
            group = stage.scene.group.id().to_owned();
        }
        stage.write([stage.schedule("new", 1)]);
        let second = stage.start_with(&group, |config| config);
        stage.assert_sent(&Vec::from_iter(sent.iter().map(|id| &**id).chain(["new"])));
        assert_eq!(stage.last_report(&second)["pending"], 1);
    }
}

#[test]
fn the_reports_of_an_earlier_inbox_hold_back_nothing_of_a_new_one() {
    let mut stage = Scheduling::new(1);
    stage.write([stage.schedule("a", 1)]);
    let first = stage.start();
    stage.sent.wait_for(1);
    stage.last_report(&first);

    let inbox = stage.inbox().to_owned();
    stage.own_topic("store").delete();
    Topic::existing(&stage.scene.address, &inbox, 1).delete();
    stage.scene.topic = Broker::shared().named_topic(&inbox, 1);
    stage.write(["b", "c"].map(|id| stage.schedule(id, 1)));
    let _second = stage.start();
    stage.assert_sent(&["a", "b", "c"]);
}

/// Lets a scheduler send the schedule `a`, and gives the inbox's topic id that it has stored.
fn send_one_and_stop(stage: &mut Scheduling) -> u128 {
    stage.write([stage.schedule("a", 1)]);
    let member = stage.start();
    stage.sent.wait_for(1);
    member.stop();
    let position = stage.own_topic("store").read_committed(0).pop().unwrap().payload.unwrap();
    u128::from_str_radix(String::from_utf8_lossy(&position).split(':').nth(2).unwrap(), 16).unwrap()
}

fn store_position(stage: &Scheduling, inbox_id: u128) {
    let position = format!("karafka-store:1:{inbox_id:032x}:1:0:");
    stage.own_topic("store").write([RawRecord::new(0, position).with_key("")]);
}

#[test]
fn an_inbox_that_gets_its_first_topic_id_repeats_nothing() {
    let mut stage = Scheduling::new(1);
    send_one_and_stop(&mut stage);
    store_position(&stage, 0);

    stage.write([stage.schedule("b", 2)]);
    let _member = stage.start_with(Broker::shared().group().id(), |config| config);
    stage.assert_sent(&["a", "b"]);
}

#[test]
fn an_inbox_whose_topic_id_goes_and_comes_repeats_nothing() {
    let mut stage = Scheduling::new(1);
    let id = send_one_and_stop(&mut stage);
    let proxy = stage.scene.start_proxy();
    proxy.rewrite(&[(&id.to_be_bytes(), &[0; 16])]);
    stage.write([stage.schedule("b", 2)]);
    let member = stage.start_with(Broker::shared().group().id(), |config| config);
    stage.assert_sent(&["a", "b"]);

    proxy.rewrite(&[]);
    stage.write([stage.schedule("c", 3)]);
    stage.assert_sent(&["a", "b", "c"]);
    member.assert_no_failures();
}

#[test]
fn an_inbox_that_is_mirrored_with_its_store_and_commit_repeats_nothing() {
    let mut stage = Scheduling::new(1);
    let id = send_one_and_stop(&mut stage);
    // On another cluster, the inbox has another id than the store knows.
    store_position(&stage, !id);

    stage.write([stage.schedule("b", 2)]);
    let _member = stage.start();
    stage.assert_sent(&["a", "b"]);
}

#[test]
fn a_broker_that_refuses_some_settings_gets_the_topics_without_them() {
    let mut stage = Scheduling::new(1);
    stage.scene.topic.configure(&[("max.message.bytes", "3000001")]);
    // The broker refuses the names that it does not know, and a size that is no number.
    stage.scene.start_proxy().rewrite(&[
        (b"segment.ms", b"segment.xx"),
        (b"segment.bytes", b"segment.xxxxx"),
        (b"6000002", b"toolong"),
    ]);
    stage.write([stage.schedule("a", 1)]);
    let member = stage.start();
    stage.assert_sent(&["a"]);
    member.assert_no_failures();
    assert_eq!(stage.own_topic("store").setting("max.message.bytes").unwrap(), "3000001");
}

#[test]
fn a_store_that_keeps_its_tombstones_for_ever_is_loaded() {
    let mut stage = Scheduling::new(1);
    let store = Broker::shared().named_topic(&format!("{}.store", stage.inbox()), 1);
    store.configure(&[("cleanup.policy", "compact"), ("delete.retention.ms", "77")]);
    eventually("the setting", || {
        store.setting("delete.retention.ms").filter(|it| it == "77").ok_or(())
    });
    // Apache Kafka itself takes no -1.
    let reported = |value: &[u8]| [b"delete.retention.ms\0\x02", value].concat();
    stage.scene.start_proxy().rewrite(&[(&reported(b"77"), &reported(b"-1"))]);
    stage.write([stage.schedule("a", 1)]);
    let _member = stage.start();
    stage.assert_sent(&["a"]);
}
