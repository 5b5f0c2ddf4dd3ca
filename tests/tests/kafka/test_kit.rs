//! The same scenarios on the test kit and on Kafka, with the same outcome.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use karafka::__private::Fault;
use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::{Config, Routes, Text, testing};
use karafka_tests::{Broker, RawRecord, Topic, eventually_eq};
use tokio::runtime::Runtime;

use crate::support::{Member, NEVER, Scene, millis};

/// Does what each payload says, notes it, and passes it on.
#[karafka::consumer(payload = String, format = Text)]
struct Obey {
    #[state]
    world: Arc<World>,
}

#[derive(Default)]
struct World {
    /// What all topics' names begin with.
    prefix: String,
    seen: Mutex<HashSet<i64>>,
    journal: Mutex<Vec<String>>,
}

impl World {
    fn topic(&self, name: &str) -> String {
        format!("{}.{name}", self.prefix)
    }

    fn note(&self, line: String) {
        self.journal.lock().unwrap().push(line);
    }

    fn has_noted(&self, line: &str) -> bool {
        self.journal.lock().unwrap().iter().any(|it| it == line)
    }
}

impl Consumer for Obey {
    async fn consume(&mut self, batch: &Batch<String>, ctx: &Ctx) -> karafka::Result {
        let world = &self.world;
        for message in batch {
            let (order, offset) = (message.payload()?, message.offset());
            let is_new = world.seen.lock().unwrap().insert(offset);
            let output = Record::new(world.topic("out")).payload(offset.to_string());
            match &*order {
                "fail once" if is_new => Err("not this time")?,
                "fail once" => {
                    world.note(format!("try {}, collapsed: {}", ctx.attempt(), ctx.collapsed()));
                }
                "refuse" => Err(Error::permanent("never"))?,
                "hang once" if is_new => {
                    world.note("hangs".into());
                    ctx.stopping().await;
                    return Ok(());
                }
                _ => {}
            }
            if order == "later" {
                let at = ctx.now() + millis(1500);
                ctx.producer().schedule(world.topic("schedules"), "id", at, output).await?;
            } else {
                ctx.producer().send(output).await?;
            }
            world.note(offset.to_string());
            ctx.mark(message);
        }
        Ok(())
    }
}

/// What a scenario does to an app, whose group is named as its input topic is.
trait Rig {
    fn wait_until(&self, condition: &dyn Fn(&dyn Rig) -> bool);
    fn rebalance(&mut self);
    fn crash(&self);
    /// Gives the committed offset.
    fn stop(&self) -> i64;
    fn payloads(&self, topic: &str) -> Vec<String>;
}

struct Kit {
    app: testing::TestApp,
    runtime: Runtime,
    world: Arc<World>,
}

impl Rig for Kit {
    fn wait_until(&self, condition: &dyn Fn(&dyn Rig) -> bool) {
        let is_met = (0..1000).any(|_| {
            self.runtime.block_on(self.app.advance(millis(10)));
            condition(self)
        });
        assert!(is_met, "{:?}", self.world.journal);
    }

    fn rebalance(&mut self) {
        self.runtime.block_on(self.app.rebalance());
    }

    fn crash(&self) {
        self.runtime.block_on(self.app.crash());
    }

    fn stop(&self) -> i64 {
        self.runtime.block_on(self.app.stop());
        self.app.committed(&self.world.prefix, &self.world.prefix, 0).unwrap()
    }

    fn payloads(&self, topic: &str) -> Vec<String> {
        self.app.records(self.world.topic(topic)).iter().map(|it| it.text().to_owned()).collect()
    }
}

struct Kafka<'a> {
    members: Vec<Member>,
    app: &'a dyn Fn() -> App<Arc<World>>,
    scene: &'a Scene,
    topics: [Topic; 3],
}

impl Rig for Kafka<'_> {
    fn wait_until(&self, condition: &dyn Fn(&dyn Rig) -> bool) {
        eventually_eq("the scenario's condition", true, || condition(self));
    }

    fn rebalance(&mut self) {
        self.members.push(Member::start((self.app)()));
    }

    /// A listener that panics drops its partitions without a word, as a crash does.
    fn crash(&self) {
        self.members[0].handle().inject(0, Fault::Panic);
    }

    fn stop(&self) -> i64 {
        self.members.iter().for_each(Member::stop);
        let group = karafka_tests::Group::new(&self.scene.address, self.scene.topic.name());
        group.offsets(&self.scene.topic)[0]
    }

    fn payloads(&self, topic: &str) -> Vec<String> {
        let topic = self.topics.iter().find(|it| it.name().ends_with(topic)).unwrap();
        let text = |record: RawRecord| String::from_utf8(record.payload.unwrap()).unwrap();
        topic.read_committed(0).into_iter().map(text).collect()
    }
}

struct Scenario {
    options: fn(RouteOptions, &World) -> RouteOptions,
    input: &'static [&'static str],
    /// Comes once a call hangs.
    blow: Option<fn(&mut dyn Rig)>,
    journal: &'static [&'static str],
    output: &'static [&'static str],
    dead_letters: &'static [&'static str],
}

const PLAIN: Scenario = Scenario {
    options: |options, _| options,
    input: &[],
    blow: None,
    journal: &[],
    output: &["0", "1", "2"],
    dead_letters: &[],
};

impl Scenario {
    fn holds_on_both(&self) {
        let scene = Scene::new(1);
        let new_world =
            || Arc::new(World { prefix: scene.topic.name().into(), ..World::default() });
        let config = Config::new().brokers(&scene.address).commit_interval(NEVER);
        let config = config
            .kafka("partition.assignment.strategy", "range")
            .kafka("heartbeat.interval.ms", 100);
        let app = |world: &Arc<World>| {
            App::with_state(self.routes(world), world.clone()).config(config.clone())
        };

        let world = new_world();
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let kit = runtime.block_on(testing::TestApp::start(app(&world)));
        for order in self.input {
            kit.send(Record::new(&world.prefix).key("k").payload(order));
        }
        self.play(&mut Kit { app: kit, runtime, world: world.clone() }, &world);

        let world = new_world();
        let topics =
            ["out", "dlq", "schedules"].map(|it| Broker::shared().named_topic(&world.topic(it), 1));
        let writer = scene.topic.writer(&[("linger.ms", "200")]);
        self.input.iter().for_each(|order| writer.write(&RawRecord::new(0, *order).with_key("k")));
        writer.flush();
        let members = vec![Member::start(app(&world))];
        self.play(&mut Kafka { members, app: &|| app(&world), scene: &scene, topics }, &world);
    }

    fn routes(&self, world: &World) -> Routes<Arc<World>> {
        let options = (self.options)(RouteOptions::new().retry_backoff(millis(50)), world);
        let mut group = ConsumerGroup::new(&world.prefix)
            .route(Route::new::<Obey>(&world.prefix).options(options));
        if self.input.contains(&"later") {
            group = group.route(Route::scheduled_messages(world.topic("schedules")));
        }
        Routes::new().consumer_group(group)
    }

    fn play(&self, rig: &mut dyn Rig, world: &World) {
        if let Some(blow) = self.blow {
            rig.wait_until(&|_| world.has_noted("hangs"));
            blow(rig);
        }
        rig.wait_until(&|rig| {
            world.has_noted("2") && rig.payloads("out").len() >= self.output.len()
        });
        assert_eq!(rig.stop(), 3);
        assert_eq!(*world.journal.lock().unwrap(), self.journal);
        assert_eq!(rig.payloads("out"), self.output);
        assert_eq!(rig.payloads("dlq"), self.dead_letters);
    }
}

#[test]
fn a_retry() {
    let journal = &["0", "try 2, collapsed: false", "1", "2"];
    Scenario { input: &["", "fail once", ""], journal, ..PLAIN }.holds_on_both();
}

#[test]
fn a_dead_letter() {
    Scenario {
        options: |options, world| options.dead_letter_queue(world.topic("dlq")),
        input: &["", "refuse", ""],
        journal: &["0", "2"],
        output: &["0", "2"],
        dead_letters: &["refuse"],
        ..PLAIN
    }
    .holds_on_both();
}

#[test]
fn a_collapse() {
    Scenario {
        options: |options, _| options.virtual_partitions_max(4),
        input: &["", "fail once", ""],
        journal: &["0", "try 2, collapsed: true", "1", "2"],
        ..PLAIN
    }
    .holds_on_both();
}

#[test]
fn a_rebalance() {
    Scenario {
        input: &["", "hang once", ""],
        blow: Some(|rig| rig.rebalance()),
        journal: &["0", "hangs", "1", "2"],
        ..PLAIN
    }
    .holds_on_both();
}

#[test]
fn a_crash() {
    Scenario {
        input: &["", "hang once", ""],
        blow: Some(|rig| rig.crash()),
        journal: &["0", "hangs", "0", "1", "2"],
        output: &["0", "0", "1", "2"],
        ..PLAIN
    }
    .holds_on_both();
}

#[test]
fn an_aborted_transaction() {
    Scenario {
        options: |options, _| options.transactional(),
        input: &["", "fail once", ""],
        journal: &["0", "0", "try 2, collapsed: false", "1", "2"],
        ..PLAIN
    }
    .holds_on_both();
}

#[test]
fn a_schedule() {
    let (journal, output) = (&["0", "1", "2"], &["1", "2", "0"]);
    Scenario { input: &["later", "", ""], journal, output, ..PLAIN }.holds_on_both();
}
