//! Records that a call sends are never lost, or blamed on another.

use std::pin::pin;
use std::task::{Context, Waker};

use karafka::{Config, Producer, Record};
use karafka_tests::{Broker, Cluster, RawRecord, Topic, block_on, eventually, fresh_name};

use crate::support::{Gate, Notes, Operator, Scene, TestApp, millis};

/// Queues a record, and drops the future that would hear of its fate.
pub fn send_and_forget(producer: &Producer, record: Record) {
    let _ = pin!(producer.send(record)).poll(&mut Context::from_waker(Waker::noop()));
}

pub fn incompressible(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn producer(brokers: &str) -> Producer {
    Producer::new(&Config::new().brokers(brokers).kafka("linger.ms", 100)).unwrap()
}

#[test]
fn a_flush_answers_for_the_records_of_its_own_call_through_any_producer() {
    for own_producer in [None, Some(producer(&Broker::shared().address()))] {
        let (scene, output) = (Scene::new(2), Broker::shared().topic(1));
        let (name, notes) = (output.name().to_owned(), Notes::default());
        let (queued, flushed, noted) = (Gate::new(), Gate::new(), notes.clone());
        scene.topic.produce_to_each(1);

        let app = scene.app().consume(move |call, batch| {
            let notes = noted.clone();
            let refused = Record::new(&name).partition(7);
            let producer = own_producer.as_ref().unwrap_or(call.ctx.producer()).clone();
            Box::pin(async move {
                let partition = call.ctx.partition();
                if partition == 0 {
                    send_and_forget(&producer, refused);
                    queued.open();
                    flushed.pass().await;
                } else {
                    queued.pass().await;
                }
                notes.add(format!("{partition} {}", producer.flush().await.is_ok()));
                flushed.open();
                call.handle_all(batch)
            })
        });
        let _member = app.start();

        notes.wait_for(["0 false", "1 true"]);
    }
}

#[test]
fn no_message_is_finished_before_a_record_whose_send_was_dropped_is_written() {
    for (is_manual, marks) in [(false, false), (false, true), (true, true)] {
        let (scene, output) = (Scene::new(1), Broker::shared().topic(1));
        output.configure(&[("max.message.bytes", "1000")]);
        let name = output.name().to_owned();
        scene.topic.produce(0, 1);
        let app = scene.app().consume(move |call, batch| {
            send_and_forget(call.ctx.producer(), Record::new(&name).payload(incompressible(5000)));
            batch.iter().filter(|_| marks).for_each(|message| call.ctx.mark(message));
            Box::pin(async { Ok(()) })
        });

        let member = if is_manual { app.manual_marking() } else { app }.start();

        assert!(member.wait_for_failures(2)[1].to_string().contains("too large"));
        assert!(scene.group.offsets(&scene.topic)[0] <= 0);
        output.configure(&[("max.message.bytes", "100000")]);
        scene.group.wait_for_no_lag(&scene.topic);
        assert!(output.end_offset(0) > 0);
    }
}

/// The usual route and the transactional one, both with this dead-letter topic.
fn on_each_kind_of_route(test: impl Fn(&dyn Fn(&Scene, &str) -> TestApp)) {
    for is_transactional in [false, true] {
        test(&|scene, letters| {
            let app = scene.app().route(|route| route.dead_letter_queue(letters));
            let app = if is_transactional { app.route(|route| route.transactional()) } else { app };
            app.config(|config| config.stall_after(millis(500)))
                .each(|call, message| call.finish(message))
        });
    }
}

#[test]
fn a_broker_that_creates_topics_on_demand_creates_no_dead_letter_topic() {
    let broker = Broker::private_with(&["auto.create.topics.enable=true"]);
    on_each_kind_of_route(|app| {
        let (scene, name) = (Scene::on(&broker, 1), fresh_name());
        scene.topic.write([RawRecord::new(0, "bad")]);

        let member = app(&scene, &name).start();

        member.wait_for_stall(0, "create the topic");
        let letters = broker.named_topic(&name, 1);
        scene.group.wait_for_no_lag(&scene.topic);
        assert_eq!(letters.read_committed(0).len(), 1);
    });
}

/// Gives the topic payloads that only just fit it, or only fit compressed.
fn fill_to_its_limits(topic: &Topic) -> Vec<Vec<u8>> {
    let payloads = [incompressible(999_900), incompressible(1_048_400), vec![b'x'; 20_000_000]];
    let writer = topic.writer(&[("message.max.bytes", "90000000"), ("compression.codec", "zstd")]);
    for payload in &payloads {
        writer.write(&RawRecord::new(0, payload.clone()));
        writer.flush();
    }
    payloads.into()
}

fn has_payloads(topic: &Topic, expected: &[Vec<u8>]) -> Result<(), usize> {
    let records = topic.read_committed(0);
    let payloads = records.iter().filter_map(|record| record.payload.as_ref());
    if payloads.eq(expected) { Ok(()) } else { Err(records.len()) }
}

#[test]
fn whatever_the_source_took_is_dead_lettered() {
    on_each_kind_of_route(|app| {
        let (scene, letters) = (Scene::new(1), Broker::shared().topic(1));
        letters.configure(&[("max.message.bytes", "1052684")]);
        let payloads = fill_to_its_limits(&scene.topic);

        let _member = app(&scene, letters.name()).start();

        scene.group.wait_for_no_lag(&scene.topic);
        eventually("the letters", || has_payloads(&letters, &payloads));
    });
}

#[test]
fn whatever_the_source_took_is_replayed() {
    let small = |topic: &Topic| {
        topic.configure(&[("max.message.bytes", "2000")]);
        let payloads = Vec::from_iter((0..40).map(|n| incompressible(1000 + n)));
        payloads.iter().for_each(|payload| topic.write([RawRecord::new(0, payload.clone())]));
        payloads
    };
    for fill in [fill_to_its_limits, small] {
        let (broker, operator) = (Broker::shared(), Operator::new(&Broker::shared().address()));
        let [orders, letters] =
            ["orders", "orders.dlq"].map(|name| broker.named_topic(&operator.name(name), 1));
        letters.configure(&[("max.message.bytes", "1052684")]);
        let payloads = fill(&orders);
        let mut server = operator.serve();
        eventually("the letters", || has_payloads(&letters, &payloads));
        server.kill().and_then(|()| server.wait()).unwrap();

        let replay = ["dead-letters", "replay", "--topic", orders.name(), "--yes"];
        operator.run(&replay).assert_prints("");

        let twice = [payloads.clone(), payloads].concat();
        eventually("the replayed messages", || has_payloads(&orders, &twice));
    }
}

#[test]
fn send_all_blames_the_record_that_the_broker_refused() {
    let (scene, broker) = (Scene::new(1), Broker::shared());
    let (compacted, letters) = (broker.topic(1), broker.topic(1));
    compacted.configure(&[("cleanup.policy", "compact")]);
    let name = compacted.name().to_owned();
    scene.topic.produce(0, 1);

    let app = scene.app().kafka("linger.ms", 100).consume(move |call, _| {
        let records = [Record::new(&name).key("good"), Record::new(&name).payload("no key")];
        Box::pin(async move { Ok(call.ctx.producer().send_all(records).await.map(drop)?) })
    });
    let route = |route: karafka::routing::RouteOptions| {
        route.dead_letter_queue(letters.name()).dead_letter_queue_max_retries(1)
    };
    let _member = app.route(route).start();

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(letters.read(0).len(), 1);
}

#[test]
fn a_record_is_not_blamed_for_another_in_its_batch() {
    let (producer, topic) = (producer(&Broker::shared().address()), Broker::shared().topic(1));
    topic.configure(&[("max.message.bytes", "2000"), ("cleanup.policy", "compact")]);
    let record = |len| Record::new(topic.name()).payload(incompressible(len));

    for bad in [record(5000).key("large"), record(10)] {
        let good = producer.send(record(10).key("good"));
        let (good, bad) = block_on(async { tokio::join!(good, producer.send_all([bad])) });

        let bad = bad.unwrap_err().to_string();
        assert!(!bad.contains("batch"), "{bad}");
        let good = good.map_or_else(|error| error.to_string(), |_| "no batch was shared".into());
        assert!(good.contains("batch"), "{good}");
    }
}

#[test]
fn records_that_each_fit_are_written_though_their_batch_does_not() {
    let (producer, topic) = (producer(&Broker::shared().address()), Broker::shared().topic(1));
    topic.configure(&[("max.message.bytes", "10000")]);
    let payloads = Vec::from_iter((0..10).map(|n| incompressible(3000 + n)));

    let records = payloads.iter().map(|payload| Record::new(topic.name()).payload(payload));
    block_on(producer.send_all(records)).unwrap();

    assert_eq!(has_payloads(&topic, &payloads), Ok(()));
}

#[test]
fn a_producer_goes_on_after_its_topic_is_recreated_with_other_leaders() {
    let mut cluster = Cluster::start().unwrap();
    let (address, name) = (cluster.address(), fresh_name());
    let (producer, topic) = (producer(&address), Topic::create(&address, &name, 12));
    let send_to_each = || {
        let records = (0..12).map(|partition| Record::new(&name).partition(partition));
        let sent = async { tokio::time::timeout(millis(10_000), producer.send_all(records)).await };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        runtime.unwrap().block_on(sent).map_err(|it| it.to_string())?.map_err(|it| it.to_string())
    };
    eventually("the first records", send_to_each);
    // The partitions that this node led get new leaders, and so higher epochs.
    cluster.shut_down(0);
    eventually("the node's end", || if cluster.is_listening(0) { Err(()) } else { Ok(()) });
    eventually("records for the new leaders", send_to_each);
    cluster.revive(0).unwrap();

    topic.delete();
    let _topic = Topic::create(&address, &name, 12);

    eventually("records for the new topic", send_to_each);
}
