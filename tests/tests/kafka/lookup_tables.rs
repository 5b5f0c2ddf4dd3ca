//! Lookup tables on a real broker.

use std::sync::{Arc, Mutex};

use karafka::HealthProblemKind::{Stalled, TableLoading, TableStale, TableTooLarge};
use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route};
use karafka::{Config, Event, ListenerState, Producer, Routes};
use karafka_tests::{
    Broker, DEADLINE, Gateway, RawRecord, Registry, Reply, Right, SecuredBroker, Topic, block_on,
    eventually, eventually_eq, eventually_within, fresh_name, throughout,
};

use crate::support::contracts::{Refunds, refund};
use crate::support::{A_WHILE, Access, Member, Operator, Scene, column, probed, quick_config};

#[karafka::contract("stock", payload = u64, key = String)]
struct Stock;

/// For each message, the table's number of rows and the row `k0`.
type Seen = Arc<Mutex<Vec<(usize, Option<u64>)>>>;

#[karafka::consumer]
struct Look {
    #[lookup]
    stock: Table<Stock>,
    #[state]
    seen: Seen,
}

impl Consumer for Look {
    async fn consume(&mut self, batch: &Batch, _: &Ctx) -> karafka::Result {
        let seen = (self.stock.len(), self.stock.get("k0").map(|row| *row));
        self.seen.lock().unwrap().extend(batch.iter().map(|_| seen));
        Ok(())
    }
}

#[karafka::consumer]
struct Idle;

impl Consumer for Idle {
    async fn consume(&mut self, _: &Batch, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

/// The scene's topic has one message for `Look`.
struct Shop {
    scene: Scene,
    seen: Seen,
}

impl Shop {
    fn new() -> Self {
        let scene = Scene::new(1);
        scene.topic.produce(0, 1);
        Self { scene, seen: Seen::default() }
    }

    fn stock(&self, partitions: i32) -> Topic {
        let compacted = [("cleanup.policy", "compact")];
        Topic::create_with(&Broker::shared().address(), &fresh_name(), partitions, &compacted)
    }

    fn start(&self, stock: &str) -> Member {
        self.start_with(stock, None, |config| config)
    }

    fn start_with(
        &self,
        stock: &str,
        other: Option<&Topic>,
        change: fn(Config) -> Config,
    ) -> Member {
        let routes = other.map(|topic| Route::new::<Idle>(topic.name())).into_iter();
        let routes = routes.chain([Route::new::<Look>(self.scene.topic.name())]);
        let group = routes.fold(ConsumerGroup::new(self.scene.group.id()), ConsumerGroup::route);
        let config = probed(quick_config(&self.scene.address)).rename_contract("stock", stock);
        let app = App::with_state(Routes::new().consumer_group(group), self.seen.clone());
        Member::start(app.config(change(config)))
    }

    fn seen(&self) -> Vec<(usize, Option<u64>)> {
        self.seen.lock().unwrap().clone()
    }
}

fn row(partition: i32, key: u64, payload: &str) -> RawRecord {
    RawRecord::new(partition, payload).with_key(format!("k{key}"))
}

#[track_caller]
fn wait_for_row(table: &Table<Stock>, key: &str, expected: Option<u64>) {
    eventually_eq(key, expected, || table.get(key).map(|row| *row));
}

fn problems(member: &Member) -> Vec<String> {
    member.events(|event| match event {
        Event::TableProblem { cause, .. } => Some(cause.clone()),
        _ => None,
    })
}

#[test]
fn a_million_rows_that_end_in_markers_are_whole_before_the_first_message() {
    let shop = Shop::new();
    let stock = shop.stock(4);
    let writer = stock.writer(&[("linger.ms", "100"), ("compression.type", "lz4")]);
    (0..1_000_000).for_each(|key| writer.write(&row(key as i32 % 4, key, "1")));
    writer.flush();
    let transactions = stock.writer(&[("transactional.id", &fresh_name())]);
    for (record, commits) in [(row(0, 0, "2"), true), (row(1, 1_000_001, "3"), false)] {
        transactions.begin();
        transactions.write(&record);
        transactions.end(commits);
    }

    let member = shop.start_with(stock.name(), None, |it| it.max_buffered(1 << 20));

    eventually_within(4 * DEADLINE, "the message", || {
        shop.seen().pop().ok_or(member.handle().health())
    });
    assert_eq!(shop.seen(), [(1_000_000, Some(2))]);
    member.wait_for_good_health();
    member.wait_for_metric("karafka_table_rows", &[1_000_000]);
    assert_eq!(problems(&member), [""; 0]);
    member.stop();
}

#[test]
fn an_open_transaction_holds_the_load_and_the_app_stays_out_of_its_group() {
    let shop = Shop::new();
    let stock = shop.stock(1);
    stock.write([row(0, 0, "1")]);
    let open = stock.writer(&[("transactional.id", &fresh_name())]);
    open.begin();
    open.write(&row(0, 1, "1"));
    open.flush();
    // It is committed, and yet a `read_committed` reader does not get it.
    stock.write([row(0, 0, "2")]);

    let member = shop.start(stock.name());

    let problem = member
        .wait_for_ill_health(TableLoading, "1 rows from 1 of 3 offsets; it waits for an open");
    assert_eq!((problem.group(), problem.topic()), (shop.scene.group.id(), Some(stock.name())));
    assert_eq!((member.get("/live").status, member.get("/health").status), (200, 503));
    let table = member.handle().table::<Stock>();
    throughout(A_WHILE, || {
        assert_eq!(member.handle().status().listeners()[0].state(), ListenerState::Pending);
        assert!(shop.seen().is_empty() && table.is_empty() && !table.is_loaded());
    });

    open.end(true);
    eventually_eq("the message", vec![(2, Some(2))], || shop.seen());
    member.wait_for_good_health();
    member.stop();
    assert!(block_on(table.loaded()).is_err() && table.len() == 2);
}

#[test]
fn it_follows_changes_added_partitions_and_a_topic_that_is_created_anew() {
    let shop = Shop::new();
    let mut stock = Broker::shared().topic(1);
    stock.write((0..3).map(|key| row(0, key, "1")));
    let member = shop.start(stock.name());
    let table = member.handle().table::<Stock>();
    block_on(table.loaded()).unwrap();

    let tombstone = RawRecord::default().with_key("k1");
    stock.write([RawRecord::new(0, "1"), tombstone, row(0, 2, "\"4111\""), row(0, 0, "2")]);
    wait_for_row(&table, "k0", Some(2));
    assert_eq!((table.get("k1"), table.get("k2"), table.len()), (None, None, 1));
    member.wait_for_metric("karafka_table_undecodable_total", &[2]);
    eventually_eq("the reports", 3, || problems(&member).len());
    let reports = problems(&member);
    assert!(reports[0].contains("`cleanup.policy=delete`") && reports[1].contains("it is null"));
    assert!(reports[2].contains("offset 5 does not decode") && !reports[2].contains("string \""));

    stock.grow_to(3);
    stock.write([row(2, 0, "3")]);
    wait_for_row(&table, "k0", Some(3));
    member.wait_for_metric("karafka_table_lag", &[0]);

    let stock = stock.recreate();
    stock.write([row(1, 9, "9")]);
    wait_for_row(&table, "k9", Some(9));
    eventually_eq("the rows", 1, || table.len());
    member.wait_for_good_health();

    stock.delete();
    member.wait_for_ill_health(TableStale, "does not follow its topic");
    assert_eq!(table.len(), 1);
}

#[test]
fn a_missing_topic_is_named_and_holds_up_only_the_routes_that_need_it() {
    let (shop, other, name) = (Shop::new(), Broker::shared().topic(1), fresh_name());
    other.produce(0, 3);
    let member = shop.start_with(&name, Some(&other), |config| config);

    member.wait_for_ill_health(TableLoading, "its topic does not exist");
    shop.scene.group.wait_for_no_lag(&other);
    assert_eq!(shop.seen(), []);

    let _stock = Broker::shared().named_topic(&name, 2);
    eventually_eq("the message", vec![(0, None)], || shop.seen());
    member.wait_for_good_health();
}

fn start_secured(access: Access, scene: &Scene, stock: &str) -> Member {
    let route = Route::new::<Idle>(scene.topic.name()).lookup::<Stock>();
    let routes = Routes::new().consumer_group(ConsumerGroup::new(scene.group.id()).route(route));
    Member::start(App::new(routes).config(probed(access.config()).rename_contract("stock", stock)))
}

#[test]
fn a_table_needs_only_the_right_to_read_and_names_its_lack() {
    let broker = SecuredBroker::shared();
    let scene = Scene::on(broker, 1);
    // Rights go by prefix, and one fresh name can begin with another.
    let stock = broker.named_topic(&format!("denied.{}.topic", fresh_name()), 1);
    stock.write([row(0, 0, "1")]);
    broker.allow(Right::ReadGroup, scene.group.id());
    broker.allow(Right::ReadTopic, scene.topic.name());
    let member = start_secured(Access::as_guest(), &scene, stock.name());

    member.wait_for_ill_health(TableLoading, "its topic cannot be described");
    broker.allow(Right::DescribeTopic, stock.name());
    member.wait_for_ill_health(TableLoading, "fetching fails");
    assert_eq!(member.states(), []);
    broker.allow(Right::ReadTopic, stock.name());
    member.wait_for_good_health();

    broker.deny(Right::ReadTopic, stock.name());
    member.wait_for_ill_health(TableStale, "fetching fails");
    assert_eq!(member.handle().table::<Stock>().len(), 1);
}

#[test]
fn a_wrong_password_stops_an_app_that_waits_for_a_table() {
    let scene = Scene::on(SecuredBroker::shared(), 1);
    let access = Access::with_password("PLAIN").with("sasl.password", "wrong");
    let error = start_secured(access, &scene, scene.topic.name()).wait().unwrap_err();
    assert!(error.to_string().to_lowercase().contains("authentication"), "{error}");
}

#[test]
fn a_table_is_stale_while_its_broker_is_away_and_then_goes_on() {
    let mut shop = Shop::new();
    let (stock, proxy) = (shop.stock(2), shop.scene.start_proxy());
    let member = shop.start(stock.name());
    eventually_eq("the message", 1, || shop.seen().len());

    proxy.stall(true);
    proxy.cut();
    stock.write([row(0, 0, "1")]);
    member.wait_for_ill_health(TableStale, "does not follow its topic");
    proxy.stall(false);

    wait_for_row(&member.handle().table(), "k0", Some(1));
    member.wait_for_good_health();
}

#[test]
fn an_app_stops_cleanly_while_it_waits_for_a_table() {
    let member = Shop::new().start(&fresh_name());
    member.wait_for_ill_health(TableLoading, "its topic does not exist");
    member.stop();
    assert_eq!(member.states(), [ListenerState::Stopped]);
}

#[test]
fn a_table_that_outgrows_its_size_is_a_problem_and_holds_its_routes() {
    let shop = Shop::new();
    let stock = shop.stock(1);
    let small = |config: Config| config.contract_option("stock", "max_size", "1MiB");
    let member = shop.start_with(stock.name(), None, small);
    eventually_eq("the message", 1, || shop.seen().len());

    stock.write((0..20_000).map(|key| row(0, key, "1")));

    member.wait_for_ill_health(TableTooLarge, "raise `max_size` under `[topics.\"stock\"]`");
    shop.scene.topic.produce(0, 1);
    member.wait_for_ill_health(Stalled, "it waits for the table `Stock`");
    assert_eq!(shop.seen().len(), 1);
    assert!(block_on(member.handle().table::<Stock>().loaded()).is_err());
    member.stop();
    let _with_room = shop.start(stock.name());
    eventually_eq("the message", Some((20_000, Some(1))), || shop.seen().get(1).copied());
}

#[test]
fn an_outage_of_the_registry_holds_the_load_and_loses_no_row() {
    Registry::shared();
    let (scene, refunds, gateway) = (Scene::new(1), Broker::shared().topic(1), Gateway::start());
    let config = probed(quick_config(&scene.address)).schema_registry(gateway.url());
    let config = config.rename_contract("refunds", refunds.name());
    let producer = Producer::new(&config.clone().schema_registry_option("auto_register", true));
    let (key, payload) = refund();
    block_on(producer.unwrap().send(Refunds::record(&payload).key(&key))).unwrap();
    gateway.set_rule(|_, _| Reply::With(503, String::new()));

    let route = Route::new::<Idle>(scene.topic.name()).lookup::<Refunds>();
    let routes = Routes::new().consumer_group(ConsumerGroup::new(scene.group.id()).route(route));
    let member = Member::start(App::new(routes).config(config));

    member.wait_for_ill_health(TableLoading, "its format keeps failing");
    gateway.set_rule(|_, _| Reply::Forward);
    let table = member.handle().table::<Refunds>();
    block_on(table.loaded()).unwrap();
    assert_eq!(table.get(&key).as_deref(), Some(&payload));
    member.wait_for_metric("karafka_table_undecodable_total", &[0]);
}

#[test]
fn the_handle_loads_a_table_that_no_route_uses() {
    let shop = Shop::new();
    let stock = shop.stock(1);
    stock.write([row(0, 0, "7")]);
    let member = shop.scene.app().config(|it| it.rename_contract("stock", stock.name())).start();
    let table = member.handle().table::<Stock>();
    eventually("the load", || table.is_loaded().then_some(()).ok_or(member.handle().health()));
    assert_eq!(member.handle().table::<Stock>().get("k0").as_deref(), Some(&7));
}

#[test]
fn the_commands_know_tables_and_tasks() {
    let operator = Operator::of_jobs(&Broker::shared().address());
    let (rates, group) = (operator.name("rates"), operator.name("reports"));
    let task = format!("{group}.task.nightly");

    (operator.run(&["routes"]))
        .assert_prints("task nightly -> operated_app::jobs::Nightly\n")
        .assert_prints(&format!("topic: {task}\n"))
        .assert_prints(&format!(
            "looks up {rates}: Rates (f64 as Json, key String as Text), max_size=64MiB\n"
        ))
        .assert_prints("recurring: cron=15 4 * * *, zone=Europe/Warsaw\n");
    operator.run(&["routes", "--mermaid"]).assert_prints("-.->|lookup|");
    let routes = operator.json(&["routes"]);
    let route = &routes["clusters"][0]["groups"][0]["subscription_groups"][0]["routes"][0];
    assert_eq!(
        (&route["task"], &route["lookups"][0]["max_size"]),
        (&"nightly".into(), &(64 << 20).into())
    );

    let applied = operator.json(&["topics", "apply", "--yes"]);
    let topics = serde_json::json!([rates, operator.name("reports.control"), task]);
    assert_eq!(column(&applied["plan"]["topics"], "/topic"), topics);
    let created = Topic::existing(&Broker::shared().address(), &task, 1);
    assert_eq!(created.setting("cleanup.policy").as_deref(), Some("compact"));
    operator.run(&["lag"]).assert_prints(&format!("{task} 0 none 0 0"));
}
