//! The producer, judged by what a plain consumer reads.

use std::time::UNIX_EPOCH;

use karafka::{Config, Producer, Record};
use karafka_tests::{Broker, HeldPort, RawRecord, Topic, block_on, fresh_name};

use crate::lost_output::send_and_forget;
use crate::support::{Scene, millis};

fn config() -> Config {
    Config::new().brokers(Broker::shared().address())
}

fn producer_and_topic(partitions: i32) -> (Producer, Topic) {
    (Producer::new(&config()).unwrap(), Broker::shared().topic(partitions))
}

fn payloads(topic: &Topic) -> Vec<String> {
    let payloads = topic.read(0).into_iter().map(|record| record.payload.unwrap());
    payloads.map(|bytes| String::from_utf8(bytes).unwrap()).collect()
}

fn refusal(producer: &Producer, record: Record) -> String {
    block_on(producer.send(record)).unwrap_err().to_string()
}

#[test]
fn a_record_is_written_with_all_its_parts_where_its_delivery_says() {
    let (producer, topic) = producer_and_topic(3);
    topic.produce(2, 4);
    let record = Record::new(topic.name())
        .key("c-1")
        .payload([0xff, 0])
        .header("trace", [0xfe])
        .header("trace", "")
        .partition(2)
        .timestamp(UNIX_EPOCH + millis(1_700_000_000_123));

    let delivery = block_on(producer.send(record)).unwrap();

    assert_eq!((delivery.partition(), delivery.offset()), (2, 4));
    let expected = RawRecord {
        headers: vec![(b"trace".to_vec(), Some(vec![0xfe])), (b"trace".to_vec(), Some(Vec::new()))],
        timestamp: Some(1_700_000_000_123),
        ..RawRecord::new(2, [0xff, 0]).with_key("c-1")
    };
    assert_eq!(topic.read(2)[4], expected);
}

#[test]
fn a_missing_key_or_payload_is_null_and_an_empty_one_is_not() {
    let (producer, topic) = producer_and_topic(1);
    let bare = || Record::new(topic.name());

    block_on(producer.send_all([bare(), bare().key("").payload("")])).unwrap();

    let parts: Vec<_> =
        topic.read(0).into_iter().map(|record| (record.key, record.payload)).collect();
    assert_eq!(parts, [(None, None), (Some(Vec::new()), Some(Vec::new()))]);
}

#[test]
fn keys_go_to_the_partitions_that_the_java_client_chooses() {
    // `Utils.toPositive(Utils.murmur2(key)) % 12`, computed with kafka-clients 4.4.0.
    let expected = [
        ("a", 4),
        ("ab", 2),
        ("abc", 3),
        ("abcd", 8),
        ("order-1", 10),
        ("order-2", 3),
        ("customer-42", 9),
        ("zürich", 8),
        ("注文", 3),
        ("a-key-that-is-longer-than-sixteen-bytes", 7),
    ];
    let (producer, topic) = producer_and_topic(12);

    let chosen = expected.map(|(key, _)| {
        (key, block_on(producer.send(Record::new(topic.name()).key(key))).unwrap().partition())
    });

    assert_eq!(chosen, expected);
}

#[test]
fn send_all_keeps_the_order_through_a_full_queue() {
    let topic = Broker::shared().topic(1);
    let producer = Producer::new(&config().kafka("queue.buffering.max.messages", 50)).unwrap();
    let numbers: Vec<String> = (0..2000).map(|number| number.to_string()).collect();

    let records = numbers.iter().map(|number| Record::new(topic.name()).payload(number));
    let deliveries = block_on(producer.send_all(records)).unwrap();

    assert!(deliveries.iter().map(|delivery| delivery.offset()).eq(0..2000));
    assert_eq!(payloads(&topic), numbers);
}

#[test]
fn flush_does_not_linger_and_waits_for_what_a_clone_has_queued() {
    let topic = Broker::shared().topic(1);
    let producer = Producer::new(&config().kafka("linger.ms", 200_000)).unwrap();
    send_and_forget(&producer.clone(), Record::new(topic.name()).payload("queued"));

    block_on(producer.flush()).unwrap();

    assert_eq!(payloads(&topic), ["queued"]);
}

#[test]
fn flush_reports_a_failure_that_nobody_was_waiting_for() {
    let (producer, topic) = producer_and_topic(1);
    send_and_forget(&producer, Record::new(topic.name()).partition(7));

    let error = block_on(producer.flush()).unwrap_err();

    assert_eq!(error.topic(), topic.name());
    block_on(producer.flush()).unwrap();
}

#[test]
fn what_a_consumer_has_queued_is_written_before_a_clean_stop_ends() {
    let scene = Scene::new(1);
    let output = Broker::shared().topic(1);
    let name = output.name().to_owned();
    let member = scene
        .app()
        .kafka("linger.ms", 200_000)
        .closed(move |call| {
            send_and_forget(call.ctx.producer(), Record::new(&name).payload("goodbye"));
            Box::pin(async { Ok(()) })
        })
        .start();
    scene.journal.wait_for_calls(karafka::Hook::Eofed, 1);

    member.stop();

    assert_eq!(payloads(&output), ["goodbye"]);
}

#[test]
fn a_refused_record_gives_the_topic_and_the_fix_and_the_producer_goes_on() {
    let (producer, topic) = producer_and_topic(1);
    let record = || Record::new(topic.name());
    let refused = [
        (record().payload(vec![0; 2_000_000]), "message.max.bytes"),
        (record().partition(1), "choose a partition"),
        (record().partition(-1), "negative"),
        (record().timestamp(UNIX_EPOCH - millis(1)), "timestamp"),
    ];

    for (record, fix) in refused {
        let error = refusal(&producer, record);
        assert!(error.contains(topic.name()) && error.contains(fix), "{error}");
    }

    block_on(producer.send(record().payload("fine"))).unwrap();
    assert_eq!(payloads(&topic), ["fine"]);
}

#[test]
fn a_topic_name_that_kafka_forbids_is_refused() {
    let producer = Producer::new(&config()).unwrap();
    for name in ["", "with space", "with\0nul", &"x".repeat(600)] {
        let error = refusal(&producer, Record::new(name));
        assert!(error.contains("topic"), "{error}");
    }
}

#[test]
fn a_send_to_a_missing_topic_fails_and_says_to_create_it() {
    let name = fresh_name();

    let error = refusal(&Producer::new(&config()).unwrap(), Record::new(&name));

    assert!(error.contains(&name) && error.contains("create the topic"), "{error}");
}

#[test]
fn a_send_to_an_unreachable_broker_fails_at_its_timeout() {
    let port = HeldPort::new().unwrap();
    let config = Config::new().brokers(port.address().to_string()).kafka("message.timeout.ms", 500);

    let error = refusal(&Producer::new(&config).unwrap(), Record::new("orders"));

    assert!(error.contains("brokers can be reached"), "{error}");
}
