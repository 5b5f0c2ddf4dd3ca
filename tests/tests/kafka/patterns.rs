//! Routes whose topic is a pattern.

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, InitialOffset, Route, RouteOptions, SubscriptionGroup};
use karafka::{Config, Event, Routes};
use karafka_tests::{
    Broker, Group, Topic, block_on, eventually, eventually_eq, fresh_name, throughout,
};

use crate::support::{A_WHILE, Member, Notes, Setup, quick_config, under_each_setup};

under_each_setup![
    a_topic_goes_to_the_route_that_names_it_or_else_to_the_first_pattern,
    topics_are_picked_up_when_created_and_given_up_when_deleted,
    a_pattern_leaves_out_dead_letters_and_a_route_that_names_them_reads_them,
    latest_skips_the_topics_that_match_at_first_and_none_that_come_later,
    a_static_member_keeps_its_id_and_reads_a_topic_that_was_created_while_it_was_away,
];

/// Notes each message as `route topic offset`, with the topic's name after the test's prefix.
#[karafka::consumer]
struct Note {
    route: &'static str,
    #[state]
    notes: Notes,
}

impl Consumer for Note {
    async fn consume(&mut self, batch: &Batch, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            assert_eq!(message.topic(), ctx.topic());
            let (_, topic) = message.topic().split_once('.').unwrap();
            self.notes.add(format!("{} {topic} {}", self.route, message.offset()));
            if self.route == "stuck" {
                ctx.stopping().await;
            }
        }
        Ok(())
    }
}

/// Topics with a prefix of their own, and a group.
struct Family {
    prefix: String,
    group: Group,
    notes: Notes,
    config: Config,
}

impl Family {
    fn new(setup: Setup) -> Self {
        let broker = Broker::shared();
        let mut config = quick_config(&broker.address());
        if setup.is_classic() {
            config = config.kafka("topic.metadata.refresh.interval.ms", 500);
        }
        let config = setup.configure(config);
        Self { prefix: fresh_name(), group: broker.group(), notes: Notes::default(), config }
    }

    fn topic(&self, name: &str, records: i64) -> Topic {
        let topic = Broker::shared().named_topic(&format!("{}.{name}", self.prefix), 1);
        topic.produce(0, records);
        topic
    }

    fn literal(&self, route: &'static str, name: &str) -> Route<Notes> {
        let init = move |notes: &Notes| Note { route, notes: notes.clone() };
        Route::with_init(format!("{}.{name}", self.prefix), init)
    }

    fn pattern(&self, route: &'static str, rest: &str) -> Route<Notes> {
        let init = move |notes: &Notes| Note { route, notes: notes.clone() };
        Route::with_init(format!("{}\\.{rest}", self.prefix), init).pattern()
    }

    fn start(&self, fill: impl FnOnce(ConsumerGroup<Notes>) -> ConsumerGroup<Notes>) -> Member {
        let routes = Routes::new().consumer_group(fill(ConsumerGroup::new(self.group.id())));
        Member::start(App::with_state(routes, self.notes.clone()).config(self.config.clone()))
    }

    fn start_plain(&self) -> Member {
        self.start(|group| group.route(self.pattern("any", ".+")))
    }
}

fn a_topic_goes_to_the_route_that_names_it_or_else_to_the_first_pattern(setup: Setup) {
    let family = Family::new(setup);
    let topics = ["eu", "es", "us"].map(|name| family.topic(name, 1));
    let _too_long = family.topic("usa", 1);

    let member = family.start(|group| {
        let patterns = [family.pattern("first", "e."), family.pattern("second", "..")];
        patterns.into_iter().fold(group, ConsumerGroup::route).route(family.literal("named", "eu"))
    });

    topics.iter().for_each(|topic| family.group.wait_for_no_lag(topic));
    member.stop();
    family.notes.wait_for(["named eu 0", "first es 0", "second us 0"]);
}

#[test]
fn a_route_that_names_a_topic_wins_on_the_connection_of_another_subscription_group() {
    let family = Family::new(Setup::COOPERATIVE);
    let topic = Broker::shared().named_topic(&format!("{}.eu", family.prefix), 2);

    let member = family.start(|group| {
        let own = SubscriptionGroup::new("own").route(family.literal("named", "eu"));
        group.route(family.pattern("any", ".+")).subscription_group(own)
    });
    member.wait_for_shares(&[1, 1]);
    topic.produce_to_each(1);

    family.notes.wait_for(["named eu 0"; 2]);
}

fn topics_are_picked_up_when_created_and_given_up_when_deleted(setup: Setup) {
    let family = Family::new(setup);
    let member = family.start_plain();
    member.wait_for_state(karafka::ListenerState::Running);
    throughout(A_WHILE, || assert_eq!(member.client_errors(), [""; 0]));

    let (kept, doomed) = (family.topic("kept", 1), family.topic("doomed", 2));
    family.group.wait_for_no_lag(&kept);
    family.group.wait_for_no_lag(&doomed);
    let name = doomed.name().to_owned();
    doomed.delete();
    member.wait_for_events("the revocation", 1, |event| match event {
        Event::Revoked { partition, .. } if partition.topic() == name => Some(()),
        _ => None,
    });
    kept.produce(0, 1);
    family.group.wait_for_no_lag(&kept);

    member.stop();
    family.notes.wait_for(["any kept 0", "any kept 1", "any doomed 0", "any doomed 1"]);
    assert_eq!(member.events(|it| matches!(it, Event::TopicMissing { .. }).then_some(())), []);
}

#[test]
fn a_matching_topic_that_is_created_again_is_reported_and_read_from_its_start() {
    std::thread::scope(|scope| {
        for family in [Setup::COOPERATIVE, Setup::CONSUMER_PROTOCOL].map(Family::new) {
            scope.spawn(move || {
                let old = family.topic("eu", 3);
                let member = family.start_plain();
                family.group.wait_for_no_lag(&old);

                old.delete();
                let new = family.topic("eu", 5);

                let reported = member.wait_for_events("the report", 1, |event| match event {
                    Event::TopicRecreated { topic, .. } => Some(topic.clone()),
                    _ => None,
                });
                assert_eq!(reported[0], new.name());
                eventually("every new record", || {
                    let notes = family.notes.all().split_off(3);
                    let is_whole = (0..5).all(|offset| notes.contains(&format!("any eu {offset}")));
                    if is_whole { Ok(()) } else { Err(notes) }
                });
            });
        }
    });
}

fn a_static_member_keeps_its_id_and_reads_a_topic_that_was_created_while_it_was_away(setup: Setup) {
    let mut family = Family::new(setup);
    family.config = family.config.kafka("group.instance.id", "pod-7");
    if setup.is_classic() {
        family.config = family.config.kafka("session.timeout.ms", 120_000);
    }
    let old = family.topic("old", 0);
    let ids = [(); 2].map(|()| {
        let member = family.start_plain();
        old.produce(0, 1);
        family.group.wait_for_no_lag(&old);
        let id = family.group.wait_for_sharing(1, 1).remove(0).static_id;
        member.stop();
        id
    });
    assert_eq!(ids[0], ids[1]);

    let new = family.topic("new", 1);
    let _member = family.start_plain();

    family.group.wait_for_no_lag(&new);
}

fn a_pattern_leaves_out_dead_letters_and_a_route_that_names_them_reads_them(setup: Setup) {
    let family = Family::new(setup);
    let names = ["orders", "refunds", "unread-dlq", "named-dlq"];
    let [orders, refunds, unread, named] = names.map(|it| family.topic(it, 1));
    let dead_letters_to = |topic: &Topic| RouteOptions::new().dead_letter_queue(topic.name());

    let member = family.start(|group| {
        group
            .route(family.pattern("any", ".+"))
            .route(family.literal("named", "orders").options(dead_letters_to(&named)))
            .route(family.literal("named", "refunds").options(dead_letters_to(&unread)))
            .route(family.literal("letters", "named-dlq"))
    });

    [orders, refunds, named].iter().for_each(|topic| family.group.wait_for_no_lag(topic));
    let read = ["named orders 0", "named refunds 0", "letters named-dlq 0"];
    throughout(A_WHILE, || family.notes.wait_for(read));
    member.stop();
    assert_eq!((family.group.commits(&unread), member.client_errors()), (vec![None], vec![]));
}

#[test]
fn a_pattern_leaves_out_the_topics_of_kafka_and_of_a_scheduler() {
    let family = Family::new(Setup::COOPERATIVE);
    let (inbox, orders) = (family.topic("timers", 0), family.topic("orders", 1));
    let text = format!("__consumer_offsets|{}\\..+", family.prefix);
    let any = |notes: &Notes| Note { route: "any", notes: notes.clone() };

    let member = family.start(|group| {
        let scheduler =
            SubscriptionGroup::new("timers").route(Route::scheduled_messages(inbox.name()));
        group.route(Route::with_init(text, any).pattern()).subscription_group(scheduler)
    });

    family.group.wait_for_no_lag(&orders);
    // The scheduler's three topics, beside its inbox, the orders and the offsets.
    family.group.wait_for_sharing(2, 6);
    eventually("the partitions that are read", || {
        let status = member.handle().status();
        let held = status.listeners().iter().flat_map(|listener| listener.partitions());
        let mut held = Vec::from_iter(held.map(|partition| partition.topic().to_owned()));
        held.sort();
        if held == [orders.name(), inbox.name()] { Ok(()) } else { Err(held) }
    });
    member.assert_no_failures();
}

fn latest_skips_the_topics_that_match_at_first_and_none_that_come_later(setup: Setup) {
    let family = Family::new(setup);
    let start = || {
        let latest = RouteOptions::new().initial_offset(InitialOffset::Latest);
        family.start(|group| group.route(family.pattern("any", ".+").options(latest)))
    };
    let old = family.topic("old", 2);
    let member = start();
    family.group.wait_for_no_lag(&old);

    family.group.wait_for_no_lag(&family.topic("while-up", 1));
    member.stop();
    let while_down = family.topic("while-down", 1);
    let _member = start();

    family.group.wait_for_no_lag(&while_down);
    family.notes.wait_for(["any while-up 0", "any while-down 0"]);
}

#[test]
fn max_in_flight_counts_the_calls_of_all_matching_topics() {
    let family = Family::new(Setup::COOPERATIVE);
    let _topics = ["a", "b", "c"].map(|name| family.topic(name, 1));

    let route = family.pattern("stuck", ".").options(RouteOptions::new().max_in_flight(2));
    let _member = family.start(|group| group.route(route));

    eventually_eq("the calls", 2, || family.notes.all().len());
    throughout(A_WHILE, || assert_eq!(family.notes.all().len(), 2));
}

#[test]
fn an_app_whose_pattern_matches_nothing_stops_cleanly() {
    let member = Family::new(Setup::COOPERATIVE).start_plain();
    member.wait_for_state(karafka::ListenerState::Running);
    member.stop();
}

#[test]
fn on_the_embedded_broker_a_topic_is_picked_up_once_it_is_written_to() {
    for protocol in ["classic", "consumer"] {
        let mut family = Family::new(Setup::COOPERATIVE);
        family.config = Config::new().embedded().kafka("group.protocol", protocol);
        let member = family.start_plain();
        member.wait_for_state(karafka::ListenerState::Running);
        throughout(A_WHILE, || assert_eq!(member.client_errors(), [""; 0]));

        let record = Record::new(format!("{}.eu", family.prefix));
        block_on(member.handle().producer().send(record)).unwrap();

        family.notes.wait_for(["any eu 0"]);
    }
}
