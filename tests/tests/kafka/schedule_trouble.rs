//! Schedules that cannot be dispatched are reported, are not lost, and hold up no others.

use std::collections::BTreeSet;
use std::time::Duration;

use karafka::HealthProblemKind::SchedulerBlocked;
use karafka::SchedulerProblemKind::{Invalid, PartitionsChanged, Refused, UnknownVersion};
use karafka_tests::{Broker, Follower, RawRecord, fresh_name};

use crate::support::scheduling::{
    HOUR, Scheduling, cancellation, envelope, id_of, now, schedule_to,
};
use crate::support::{millis, probed};

/// Bytes that do not compress.
fn noise(count: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(count).collect()
}

/// The ids that were ever postponed, sorted.
fn postponed(stage: &Scheduling) -> Vec<String> {
    let store = stage.own_topic("store").read_committed(0);
    let postponed = store.iter().filter(|record| record.header("karafka-retry").is_some());
    Vec::from_iter(BTreeSet::from_iter(postponed.map(id_of)))
}

#[test]
fn what_is_no_envelope_is_set_aside_and_leaves_its_id_as_it_was() {
    let mut stage = Scheduling::new(1);
    let invalid = [
        RawRecord::new(0, "{}").with_key("a"),
        RawRecord::new(0, "KSCH\x01\0").with_key("a"),
        RawRecord::new(0, "").with_key("a"),
        RawRecord { key: None, ..stage.schedule("keyless", 1) },
        cancellation(""),
        schedule_to(&format!("{}.store", stage.inbox()), "a", 1),
        RawRecord::new(0, noise(1_048_400)).with_key("as large as the inbox takes"),
    ];
    stage.write([stage.schedule("a", 1)]);
    let writer = stage.scene.topic.writer(&[("message.max.bytes", "2000000")]);
    invalid.iter().for_each(|record| writer.write(record));
    writer.flush();
    stage.write([stage.schedule("b", 2)]);

    let member = stage.start();
    stage.assert_sent(&["a", "b"]);
    member.wait_for_problem(Invalid, "`a` at offset 1");
    let mut set_aside = stage.follow("invalid");
    for (offset, (letter, record)) in
        (1..).zip(set_aside.wait_for(invalid.len()).iter().zip(&invalid))
    {
        assert!((&letter.key, &letter.payload) == (&record.key, &record.payload), "at {offset}");
        assert_eq!(letter.header("karafka-source-offset"), Some(&*format!("{offset}")));
    }
    member.assert_no_failures();
}

#[test]
fn records_that_fit_only_compressed_are_stored_set_aside_and_dispatched() {
    let mut stage = Scheduling::new(1);
    let large = RawRecord::new(0, vec![b'x'; 5_000_000]).with_key("large");
    let schedule = RawRecord::new(0, envelope(1, stage.target.name(), &large)).with_key("large");
    let compressing = [("compression.type", "zstd"), ("message.max.bytes", "9000000")];
    let writer = stage.scene.topic.writer(&compressing);
    [schedule, large.with_key("no envelope")].iter().for_each(|record| writer.write(record));
    writer.flush();

    let member = stage.start();

    assert_eq!(stage.sent.wait_for(1)[0].payload.as_ref().map(Vec::len), Some(5_000_000));
    stage.follow("invalid").wait_for(1);
    member.assert_no_failures();
}

#[test]
fn an_unknown_version_holds_its_id_back_across_a_restart() {
    let mut stage = Scheduling::new(1);
    let newer = RawRecord::new(0, "KSCH\x02 of a later release").with_key("held");
    stage.write([stage.schedule("held", 1), newer.clone(), stage.schedule("a", 2)]);
    let first = stage.start();
    first.wait_for_problem(UnknownVersion, "`held` at offset 1");
    stage.sent.wait_for(1);
    first.stop();
    assert_eq!(stage.follow("store").wait_for(2)[1].payload, newer.payload);

    let second = stage.start_with(stage.scene.group.id(), probed);
    stage.write([stage.schedule("b", 3)]);
    stage.assert_sent(&["a", "b"]);
    stage.wait_for_report(|report| report["state"] == "loaded" && report["held"] == 1);
    second.wait_for_ill_health(SchedulerBlocked, "a newer release");
    stage.write([stage.schedule("held", 4)]);
    stage.assert_sent(&["a", "b", "held"]);
    second.wait_for_good_health();
    assert_eq!(stage.last_report(&second)["held"], 0);
}

#[test]
fn a_schedule_for_a_missing_target_is_sent_once_that_is_created() {
    let (mut stage, missing) = (Scheduling::new(1), fresh_name());
    let beyond = envelope(1, stage.target.name(), &RawRecord::new(3, "").with_key("beyond"));
    stage.write(["waits", "cancelled"].map(|id| schedule_to(&missing, id, 1)));
    stage.write([RawRecord::new(0, beyond).with_key("beyond"), stage.schedule("other", 2)]);
    let first = stage.start();
    first.wait_for_problem(Refused, &format!("`{missing}` does not exist"));
    first.wait_for_problem(Refused, "has no partition 3");
    stage.assert_sent(&["other"]);
    first.stop();

    stage.write([cancellation("cancelled")]);
    let second = stage.start();
    second.wait_for_problem(Refused, &format!("`{missing}` does not exist"));
    stage.target.grow_to(4);
    let grown = Follower::new(&stage.scene.address, &stage.target);
    stage.sent = Follower::new(&stage.scene.address, &Broker::shared().named_topic(&missing, 1));
    stage.assert_sent(&["waits"]);
    assert!({ grown }.wait_for(2).iter().any(|record| id_of(record) == "beyond"));
}

#[test]
fn a_record_that_its_target_refuses_holds_up_no_other_and_is_sent_when_it_fits() {
    let mut stage = Scheduling::new(1);
    stage.target.configure(&[("max.message.bytes", "20000")]);
    let large = RawRecord::new(0, noise(50_000)).with_key("large");
    let large = RawRecord::new(0, envelope(100, stage.target.name(), &large)).with_key("large");
    stage.write((0..200).map(|due| stage.schedule(&due.to_string(), due)).chain([large]));

    let member = stage.start();
    stage.assert_sent_on_time((0..200).map(|due| (due.to_string(), due)).collect());
    member.wait_for_problem(Refused, "`large`");
    assert!(postponed(&stage).iter().all(|id| id == "large"));
    stage.target.configure(&[("max.message.bytes", "100000")]);
    assert_eq!(id_of(&stage.sent.wait_for(201)[200]), "large");
    assert_eq!(stage.last_report(&member)["pending"], 0);
}

/// Two targets refuse a record each, and one of them has a sound record too.
fn refuse_at_two_targets(round_trip: Duration) {
    let (mut stage, compacted) = (Scheduling::new(1), Broker::shared().topic(1));
    let proxy = stage.scene.start_proxy();
    compacted.configure(&[("cleanup.policy", "compact")]);
    let keyless = envelope(1, compacted.name(), &RawRecord::new(0, "no key"));
    let future = RawRecord { timestamp: Some(now() + 48 * HOUR), ..RawRecord::new(0, "") };
    let member = stage.start();
    member.wait_until_loaded();
    proxy.delay(round_trip);
    stage.write([
        RawRecord::new(0, keyless).with_key("keyless"),
        RawRecord::new(0, envelope(1, stage.target.name(), &future)).with_key("future"),
        stage.schedule("a", 2),
    ]);
    member.wait_for_problem(Refused, "`keyless`");
    member.wait_for_problem(Refused, "`future`");
    proxy.delay(Duration::ZERO);
    stage.write([stage.schedule("b", 3)]);
    stage.assert_sent(&["a", "b"]);
    assert_eq!(stage.last_report(&member)["pending"], 2);
    assert_eq!(postponed(&stage), ["future", "keyless"]);
}

#[test]
fn targets_that_refuse_for_other_reasons_hold_up_no_other_either() {
    refuse_at_two_targets(Duration::ZERO);
}

#[test]
fn the_time_spent_on_one_target_does_not_postpone_the_sound_records_of_another() {
    // Each try takes several round trips, and so all the time that a search has.
    refuse_at_two_targets(millis(200));
}

#[test]
fn a_target_that_is_deleted_while_in_use_holds_up_no_other() {
    let (mut stage, doomed) = (Scheduling::new(1), Broker::shared().topic(1));
    let (member, name) = (stage.start(), doomed.name().to_owned());
    stage.write([schedule_to(&name, "first", 1)]);
    Follower::new(&stage.scene.address, &doomed).wait_for(1);
    doomed.delete();
    stage.write([schedule_to(&name, "second", 1), stage.schedule("other", 2)]);
    stage.assert_sent(&["other"]);
    member.wait_for_problem(Refused, "`second`");

    stage.sent = Follower::new(&stage.scene.address, &Broker::shared().named_topic(&name, 1));
    stage.assert_sent(&["second"]);
}

#[test]
fn added_partitions_stop_the_dispatching_until_the_store_has_as_many() {
    let mut stage = Scheduling::new(1);
    let member = stage.start_with(stage.scene.group.id(), probed);
    member.wait_until_loaded();
    let mut store = stage.own_topic("store");
    stage.scene.topic.grow_to(2);
    // It may take a second to notice.
    stage.write([stage.schedule("a", now() + 1500)]);
    member.wait_for_problem(PartitionsChanged, "has 2 partitions");
    member.wait_for_ill_health(SchedulerBlocked, "has 2 partitions");
    stage.assert_sent(&[]);
    stage.wait_for_report(|report| report["state"] == "loading");

    store.grow_to(2);
    stage.assert_sent(&["a"]);
}

#[test]
fn refused_schedules_that_outgrow_the_budget_leave_room_for_others() {
    let (mut stage, missing) = (Scheduling::new(1), fresh_name());
    stage.write((0..3000).map(|id| schedule_to(&missing, &id.to_string(), 1)));
    stage.write([stage.schedule("other", now() + 1000)]);
    let _member = stage.start_with(stage.scene.group.id(), |config| config.max_buffered(1 << 20));
    stage.sent.wait_for(1);

    stage.sent = Follower::new(&stage.scene.address, &Broker::shared().named_topic(&missing, 1));
    stage.assert_sent_on_time((0..3000).map(|id| (id.to_string(), 1)).collect());
}

#[test]
fn a_record_that_does_not_fit_in_the_store_waits_until_it_does() {
    let mut stage = Scheduling::new(1);
    let store = Broker::shared().named_topic(&format!("{}.store", stage.inbox()), 1);
    store.configure(&[("cleanup.policy", "compact"), ("max.message.bytes", "20000")]);
    let member = stage.start();
    stage.write([stage.schedule("a", 1)]);
    stage.sent.wait_for(1);
    let large = RawRecord::new(0, noise(50_000)).with_key("large");
    stage.write([RawRecord::new(0, envelope(1, stage.target.name(), &large)).with_key("large")]);
    member.wait_for_failure_with("max.message.bytes");

    store.configure(&[("cleanup.policy", "compact")]);
    stage.assert_sent(&["a", "large"]);
}

#[test]
fn the_schedules_around_a_refused_one_keep_their_order() {
    let mut stage = Scheduling::new(1);
    stage.target.configure(&[("max.message.bytes", "5000")]);
    let sized = |(due, size): (i64, usize)| {
        let record = RawRecord::new(0, noise(size)).with_key(due.to_string());
        RawRecord::new(0, envelope(due, stage.target.name(), &record)).with_key(due.to_string())
    };
    stage.write((0..).zip([3000, 10, 6000, 10, 10]).map(sized));
    let _member = stage.start();
    stage.assert_sent(&["0", "1", "3", "4"]);
}

#[test]
fn a_target_that_may_not_be_written_costs_no_load_and_holds_up_no_other() {
    let mut stage = Scheduling::new(1);
    stage.write([schedule_to("__consumer_offsets", "denied", 1), stage.schedule("other", 2)]);
    let member = stage.start();
    member.wait_for_problem(Refused, "`denied`");
    stage.assert_sent(&["other"]);
    member.assert_no_failures();
}

#[test]
fn the_topic_for_invalid_records_is_created_again_after_it_was_deleted() {
    let mut stage = Scheduling::new(1);
    let member = stage.start();
    member.wait_until_loaded();
    stage.own_topic("invalid").delete();
    stage.write([RawRecord::new(0, "junk").with_key("junk"), stage.schedule("a", 1)]);
    stage.assert_sent(&["a"]);
}

#[test]
fn a_producer_with_another_partitioner_may_not_schedule() {
    let stage = Scheduling::new(1);
    let config = stage.scene.config().kafka("partitioner", "consistent_random");
    let producer = karafka::Producer::new(&config).unwrap();
    let refusal =
        karafka_tests::block_on(producer.cancel_schedule(stage.inbox(), "a")).unwrap_err();
    assert!(refusal.to_string().contains("`partitioner`"), "{refusal}");
}

#[test]
fn retired_schedules_that_are_not_yet_compacted_cost_a_restart_one_reload() {
    let mut stage = Scheduling::new(1);
    let small = |config: karafka::Config| config.max_buffered(1 << 20);
    let burst = (0..5000).map(|id| stage.schedule(&id.to_string(), 1));
    stage.write(burst.chain([stage.schedule("later", now() + HOUR)]));
    let first = stage.start_with(stage.scene.group.id(), small);
    stage.sent.wait_for(5000);
    first.stop();

    stage.write([stage.schedule("live", 2)]);
    let second = stage.start_with(stage.scene.group.id(), small);
    assert_eq!(id_of(&stage.sent.wait_for(5001)[5000]), "live");
    let report = stage.last_report(&second);
    assert!(report["reloads"].as_u64() <= Some(1) && report["pending"] == 1, "{report}");
}
