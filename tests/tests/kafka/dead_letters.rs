//! Only a message at fault goes to the dead-letter topic, and none is passed before it is there.

use std::time::Duration;

use karafka::{Error, Event, Hook};
use karafka_tests::{Broker, RawRecord, Topic, fresh_name, throughout};

use crate::lost_output::incompressible;
use crate::support::{
    Automatic, Cast, Gate, Member, Scene, Setup, TestApp, millis, with_and_without_lanes,
};

with_and_without_lanes![
    one_failing_message_in_500_is_the_only_dead_letter,
    a_transient_outage_of_ten_seconds_dead_letters_nothing,
    a_message_that_always_panics_is_dead_lettered,
    odd_headers_and_a_bad_payload_are_dead_lettered_byte_for_byte,
    a_missing_dead_letter_topic_holds_the_partition_visibly_until_it_exists,
    a_refused_letter_holds_the_partition_visibly_until_it_is_taken,
];

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod retrying_twice {
    #[topic("orders")]
    #[retry(backoff = "20ms", max_backoff = "100ms")]
    #[dead_letter_queue("orders.dlq", max_retries = 2)]
    type Charge = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod by_payload {
    #[topic("orders")]
    #[virtual_partitions(by = |m| Ok(m.payload()?))]
    #[dead_letter_queue("orders.dlq")]
    type Charge = super::Automatic;
}

/// A scene of one partition, and a topic for its dead letters.
fn scene_and_letters() -> (Scene, Topic) {
    (Scene::new(1), Broker::shared().topic(1))
}

fn app(scene: &Scene, setup: Setup, letters: &str) -> TestApp {
    let app = scene.app().setup(setup).route(|route| route.dead_letter_queue(letters));
    app.config(|config| config.stall_after(millis(1000)))
}

fn sending_to(app: TestApp, letters: &Topic) -> TestApp {
    app.config(|config| config.rename_dead_letter_queue("billing", "orders", letters.name()))
}

/// Fails every call that has `offset`, without a mark that would give the culprit away.
fn failing_at(app: TestApp, offset: i64, error: fn() -> Error) -> TestApp {
    app.consume(move |call, batch| {
        let fails = batch.iter().any(|message| message.offset() == offset);
        Box::pin(async move { if fails { Err(error()) } else { call.handle_all(batch) } })
    })
}

fn source_offsets(letters: &Topic) -> Vec<i64> {
    let offset = |letter: &RawRecord| letter.header("karafka-source-offset")?.parse().ok();
    letters.read(0).iter().map(|letter| offset(letter).expect("a source offset")).collect()
}

/// Asserts that the partition ends with `offset` as its one dead letter, and all others handled once.
#[track_caller]
fn assert_only_dead_letter(scene: &Scene, letters: &Topic, offset: i64) {
    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(source_offsets(letters), [offset]);
    let others = (0..scene.topic.end_offset(0)).filter(|other| *other != offset);
    assert_eq!(scene.journal.handled_sorted(0), Vec::from_iter(others));
}

fn one_failing_message_in_500_is_the_only_dead_letter(setup: Setup) {
    let (scene, letters) = scene_and_letters();
    scene.topic.produce(0, 500);
    let app = app(&scene, setup, letters.name()).batches_of(500);
    let app = app.route(|route| route.batch_wait(millis(500)));

    let member = failing_at(app, 317, || Error::permanent("declined")).start();

    assert_only_dead_letter(&scene, &letters, 317);
    let reported = member.wait_for_events("the dead letter's event", 1, |event| match event {
        Event::DeadLettered { offset, failure, .. } => Some((*offset, failure.to_string())),
        _ => None,
    });
    assert_eq!(reported, [(317, "declined".to_owned())]);
}

fn a_transient_outage_of_ten_seconds_dead_letters_nothing(setup: Setup) {
    let ((scene, letters), restored) = (scene_and_letters(), Gate::new());
    scene.topic.produce(0, 100);
    // The one try that an unclassified error would get is long used up.
    let app = app(&scene, setup, letters.name())
        .route(|route| route.dead_letter_queue_max_retries(0).batch_max(1));
    let member = app
        .each(move |call, message| {
            restored.check().map_err(Error::transient)?;
            call.handle(message)
        })
        .start();
    member.wait_for_failures(1);

    throughout(Duration::from_secs(10), || assert_eq!(scene.commit().0, 0));
    member.wait_for_failures(10);
    restored.open();

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(letters.end_offset(0), 0);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn an_unclassified_error_dead_letters_after_max_retries_with_headers_that_say_whence_and_why() {
    let (scene, letters) = (Scene::new(2), Broker::shared().topic(1));
    scene.topic.produce(1, 4);
    scene.group.commit(&scene.topic, 1, 3, "");
    let app = sending_to(scene.declared(retrying_twice::routes), &letters);

    let _member = failing_at(app, 3, || "no such card".into()).start();

    scene.wait_for_no_lag_on(1);
    assert_eq!(scene.journal.batches(), [[3], [3], [3]]);
    let [letter] = &letters.read(0)[..] else { panic!("not one letter") };
    let expected = [
        ("karafka-source-topic", scene.topic.name()),
        ("karafka-source-partition", "1"),
        ("karafka-source-offset", "3"),
        ("karafka-source-group", scene.group.id()),
        ("karafka-error", "no such card"),
        ("karafka-attempts", "3"),
    ];
    assert_eq!(letter.headers, expected.map(|(name, value)| (name.into(), Some(value.into()))));
}

#[test]
fn without_max_retries_an_unclassified_error_is_never_dead_lettered() {
    let (scene, letters) = scene_and_letters();
    scene.topic.produce(0, 1);
    let app = app(&scene, Setup::COOPERATIVE, letters.name());
    let member = failing_at(app, 0, || "who knows".into()).start();

    member.wait_for_failures(10);

    assert_eq!((letters.end_offset(0), scene.commit().0), (0, 0));
}

#[test]
fn a_batch_that_fails_only_as_a_whole_has_no_dead_letter() {
    let (scene, letters) = scene_and_letters();
    scene.topic.produce(0, 10);
    let member = app(&scene, Setup::COOPERATIVE, letters.name())
        .batches_of(10)
        .consume(|call, batch| {
            Box::pin(async move {
                if batch.len() > 1 {
                    Err(Error::permanent("too many"))
                } else {
                    call.handle_all(batch)
                }
            })
        })
        .start();

    scene.group.wait_for_no_lag(&scene.topic);

    member.stop();
    assert_eq!((member.failures().len(), letters.end_offset(0)), (9, 0));
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

fn a_message_that_always_panics_is_dead_lettered(setup: Setup) {
    let (scene, letters) = scene_and_letters();
    scene.topic.produce(0, 40);
    let app =
        app(&scene, setup, letters.name()).route(|route| route.dead_letter_queue_max_retries(1));

    let _member = failing_at(app, 21, || panic!("out of cheese")).start();

    assert_only_dead_letter(&scene, &letters, 21);
    let letter = letters.read(0).remove(0);
    assert!(letter.header("karafka-error").unwrap().contains("out of cheese"), "{letter:?}");
}

fn odd_headers_and_a_bad_payload_are_dead_lettered_byte_for_byte(setup: Setup) {
    let (scene, letters) = scene_and_letters();
    let headers = vec![
        (b"binary".to_vec(), Some(vec![0xff, 0, 0xfe])),
        (vec![0xc3, 0x28], Some(b"odd name".to_vec())),
        (b"null".to_vec(), None),
        (b"twice".to_vec(), Some(Vec::new())),
        (b"twice".to_vec(), Some(b"2".to_vec())),
    ];
    let bad = [
        RawRecord { headers, ..RawRecord::new(0, [0xff, 0, b'{']) },
        RawRecord::default().with_key([0x80, 0]),
        RawRecord::new(0, "").with_key(""),
    ];
    scene.topic.write(bad.clone());
    scene.topic.produce(0, 1);

    let app = app(&scene, setup, letters.name());
    let member = app.each(|call, message| call.finish(message)).start();

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled(0), [3]);
    let mut found = letters.read(0);
    found.sort_by_key(|letter| letter.header("karafka-source-offset").map(str::to_owned));
    for letter in &mut found {
        letter.headers.retain(|(name, _)| !name.starts_with(b"karafka-"));
        letter.timestamp = None;
    }
    assert_eq!(found, bad);
    member.stop();
    assert_eq!(member.failures().len(), bad.len(), "what does not decode needs no second try");
}

#[test]
fn a_message_that_by_cannot_decode_is_dead_lettered_without_a_call() {
    let (scene, letters) = scene_and_letters();
    scene.topic.produce(0, 3);
    scene.topic.write([RawRecord::new(0, "oops")]);
    scene.topic.produce(0, 3);

    let _member = sending_to(scene.declared(by_payload::routes), &letters).start();

    assert_only_dead_letter(&scene, &letters, 3);
    assert!(!scene.journal.batches().concat().contains(&3));
}

#[test]
fn a_letter_with_a_huge_error_does_not_grow_when_it_is_replayed() {
    let (scene, letters) = scene_and_letters();
    letters.configure(&[("max.message.bytes", "10000")]);
    let app = app(&scene, Setup::COOPERATIVE, letters.name());
    let _member = app.each(|_, _| Err(Error::permanent("é".repeat(25_000)))).start();

    let mut record = RawRecord::new(0, incompressible(9000));
    for replay in 1..=20 {
        scene.topic.write([record]);
        scene.group.wait_for_offsets(&scene.topic, &[replay]);
        record = letters.read(0).pop().unwrap();
    }

    assert_eq!((letters.end_offset(0), record.headers.len()), (20, 6));
    assert_eq!(record.payload, Some(incompressible(9000)));
}

/// Starts a member on five messages, and asserts that it is seen to be stuck at the bad one,
/// offset 2, since `letters` does not take it.
fn stuck_at_a_letter(scene: &Scene, setup: Setup, letters: &str) -> Member {
    scene.topic.produce(0, 2);
    scene.topic.write([RawRecord::new(0, incompressible(20_000))]);
    scene.topic.produce(0, 2);
    let member = app(scene, setup, letters).each(|call, message| call.finish(message)).start();

    let failures = member.wait_for_events("a failed write", 1, |event| match event {
        Event::Failed { failure, .. } if failure.hook() == Hook::DeadLetter => {
            Some(failure.clone())
        }
        _ => None,
    });
    assert!(failures[0].to_string().contains(letters), "{}", failures[0]);
    member.wait_for_stall(2, letters);
    scene.assert_offsets_stop_at(&[2]);
    member
}

fn a_missing_dead_letter_topic_holds_the_partition_visibly_until_it_exists(setup: Setup) {
    let (scene, name) = (Scene::new(1), fresh_name());
    let _member = stuck_at_a_letter(&scene, setup, &name);

    let letters = Broker::shared().named_topic(&name, 1);

    assert_only_dead_letter(&scene, &letters, 2);
}

fn a_refused_letter_holds_the_partition_visibly_until_it_is_taken(setup: Setup) {
    let (scene, letters) = scene_and_letters();
    letters.configure(&[("max.message.bytes", "10000")]);
    let _member = stuck_at_a_letter(&scene, setup, letters.name());

    letters.configure(&[("max.message.bytes", "100000")]);

    assert_only_dead_letter(&scene, &letters, 2);
}
