//! Clean changes of leader, reading from a follower, and brokers that disagree. The test in
//! `truncation.rs` runs these on its cluster.

use std::ops::Range;

use karafka::Event;
use karafka_tests::{Cluster, Proxy, Request, Topic, eventually_eq, fresh_name, throughout};

use crate::support::{Member, Scene, millis, quick_config};
use crate::topic_changes::beside_a_doomed_topic;
use crate::truncation::{each, handled_keys, reconnect, records, reset, scene};

pub fn serve_each_message_once(mut cluster: Cluster) {
    let scenarios = [
        a_follower_that_only_the_app_cannot_reach_is_left_for_the_leader,
        an_older_epoch_than_the_commits_is_believed_only_from_all_replicas,
        another_topic_id_is_not_believed_from_one_broker,
        nor_is_the_first_id_that_an_app_hears,
        a_disputed_id_holds_up_no_commit_of_another_topic,
        one_broker_that_lacks_a_topic_does_not_make_a_stop_skip_its_commit,
        a_broker_that_contradicts_nothing_is_left_for_another_in_time,
    ];
    each(scenarios, |scenario| scenario(&cluster));

    let (clean_change, follower) = (CleanChange::start(&cluster), FromFollower::start(&cluster));
    cluster.shut_down(LEAVER);
    let stayer = cluster.node(STAYER).address();
    let has_left = |nodes: &[i32]| !nodes.contains(&(LEAVER as i32));
    Cluster::wait_for_partitions(&stayer, Cluster::NODES - 1, |_, it| has_left(it.isr()));
    clean_change.repeats_and_reports_nothing(&stayer);
    follower.goes_on_with_the_leader(&stayer);
}

/// The node that is shut down in the end, and the one that is left with its partitions.
const LEAVER: usize = 2;
const STAYER: usize = 0;
/// It has no replica of their topics.
const BYSTANDER: usize = 1;

const UNKNOWN_TOPIC_OR_PARTITION: u8 = 3;

/// A scene whose partition the first of these nodes leads, and the apps' links to all nodes.
fn scene_on(nodes: [usize; 2], cluster: &Cluster) -> (Scene, Vec<Proxy>) {
    let address = cluster.addresses()[STAYER].to_string();
    let links = Proxy::start_for_each(&cluster.addresses()).unwrap();
    let topic = Cluster::topic_on(nodes, &address, &fresh_name(), 1);
    (scene(topic, &address, &links[STAYER]), links)
}

/// A running app, and one that is down, whose leader hands over in good order.
struct CleanChange {
    running: (Scene, Member),
    down: Scene,
}

impl CleanChange {
    fn start(cluster: &Cluster) -> Self {
        let [running, (down, stopped)] = [(); 2].map(|()| {
            let (scene, _) = scene_on([LEAVER, STAYER], cluster);
            scene.topic.produce(0, 100);
            let member = scene.app().start();
            scene.group.wait_for_no_lag(&scene.topic);
            (scene, member)
        });
        stopped.stop();
        Self { running, down }
    }

    fn repeats_and_reports_nothing(self, leader: &str) {
        let Self { mut running, mut down } = self;
        for scene in [&mut running.0, &mut down] {
            reconnect(scene, leader);
            scene.topic.produce(0, 100);
        }
        let restarted = down.app().start();
        for (scene, member) in [running, (down, restarted)] {
            scene.group.wait_for_offsets(&scene.topic, &[200]);
            member.stop();
            scene.journal.assert_handled_once_in_order(&scene.topic);
            assert_eq!(member.events(reset), []);
        }
    }
}

/// An app in the rack of its partition's follower.
struct FromFollower(Scene, Member);

impl FromFollower {
    /// Each link writes its node's number into the keys that pass it, which spoils the checksums.
    fn start(cluster: &Cluster) -> Self {
        let (scene, links) = scene_on([STAYER, LEAVER], cluster);
        for (node, link) in links.iter().enumerate() {
            link.rewrite(&[(b"through-?", format!("through-{node}").as_bytes())]);
        }
        scene.topic.write(records("through-?", 0..100));
        let app = scene.app().kafka("client.rack", Cluster::rack(LEAVER));
        let member = app.kafka("check.crcs", false).start();
        Self::assert_read_from(LEAVER, &scene, 0..100);
        scene.topic.write(records("through-?", 100..200));
        Self::assert_read_from(LEAVER, &scene, 100..200);
        Self(scene, member)
    }

    fn goes_on_with_the_leader(self, leader: &str) {
        let Self(mut scene, member) = self;
        reconnect(&mut scene, leader);
        scene.topic.write(records("through-?", 200..300));
        Self::assert_read_from(STAYER, &scene, 200..300);
        assert_eq!(member.events(reset), []);
    }

    #[track_caller]
    fn assert_read_from(node: usize, scene: &Scene, offsets: Range<i64>) {
        scene.journal.wait_for_handled(0, 0..offsets.end);
        let keys = handled_keys(scene).split_off(offsets.start as usize);
        assert_eq!(keys, Vec::from_iter(offsets.map(|it| format!("through-{node}-{it}"))));
    }
}

fn a_follower_that_only_the_app_cannot_reach_is_left_for_the_leader(cluster: &Cluster) {
    let (scene, links) = scene_on([STAYER, LEAVER], cluster);
    scene.topic.produce(0, 100);
    let fetches = links[LEAVER].hold(Request::EveryFetch);

    let _member = scene.app().kafka("client.rack", Cluster::rack(LEAVER)).start();

    fetches.wait_for_catch();
    eventually_eq("the handled messages", 100, || {
        fetches.cut();
        scene.journal.handled(0).len()
    });
    scene.topic.produce(0, 100);
    scene.journal.wait_for_handled(0, 0..200);
}

/// For all that the app can tell, the replica that does not answer leads in the commit's epoch.
fn an_older_epoch_than_the_commits_is_believed_only_from_all_replicas(cluster: &Cluster) {
    let (scene, links) = scene_on([STAYER, LEAVER], cluster);
    scene.topic.produce(0, 100);
    scene.group.commit_in_epoch(&scene.topic, 0, 50, 7);
    let checks = links[LEAVER].hold(Request::EveryTopicCheck);

    let member = scene.app().config(|config| config.stall_after(millis(1000))).start();

    member.wait_for_stall(50, "leader epoch 7");
    checks.wait_for_catches(2);
    throughout(millis(3000), || assert_eq!(scene.journal.handled(0), [0; 0]));
    checks.release();
    scene.journal.wait_for_handled(0, 50..100);
    assert_eq!(member.events(reset), []);
}

/// That is how a broker answers which has missed the topic's recreation.
fn name_another_id(link: &Proxy, cluster: &Cluster, topic: &Topic) {
    link.rewrite(&[(&cluster.topic_id(STAYER, topic.name()), &[7; 16])]);
}

fn recreation(event: &Event) -> Option<()> {
    matches!(event, Event::TopicRecreated { .. }).then_some(())
}

fn another_topic_id_is_not_believed_from_one_broker(cluster: &Cluster) {
    let (scene, links) = scene_on([STAYER, LEAVER], cluster);
    scene.topic.produce(0, 100);
    let member = scene.app().config(|config| config.stall_after(millis(1000))).start();
    scene.group.wait_for_no_lag(&scene.topic);

    name_another_id(&links[BYSTANDER], cluster, &scene.topic);
    let checks = [STAYER, LEAVER].map(|node| links[node].hold(Request::EveryTopicCheck));

    member.wait_for_stall(100, "another id");
    checks.iter().for_each(|it| it.release());
    scene.topic.produce(0, 100);
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
    assert_eq!(member.events(recreation), []);
}

fn nor_is_the_first_id_that_an_app_hears(cluster: &Cluster) {
    let (mut scene, links) = scene_on([STAYER, LEAVER], cluster);
    scene.topic.produce(0, 100);
    scene.group.commit(&scene.topic, 0, 50, "");
    name_another_id(&links[BYSTANDER], cluster, &scene.topic);
    scene.address = links[BYSTANDER].address();

    let member = scene.app().start();

    scene.journal.wait_for_handled(0, 50..100);
    assert_eq!(member.events(recreation), []);
}

fn a_disputed_id_holds_up_no_commit_of_another_topic(cluster: &Cluster) {
    let (scene, links) = scene_on([STAYER, LEAVER], cluster);
    let address = cluster.addresses()[STAYER].to_string();
    let disputed = Cluster::topic_on([STAYER, LEAVER], &address, &fresh_name(), 1);

    beside_a_doomed_topic(&scene, disputed, quick_config(&scene.address), |disputed, _| {
        name_another_id(&links[BYSTANDER], cluster, &disputed);
        let checks = [STAYER, LEAVER].map(|node| links[node].hold(Request::EveryTopicCheck));
        // The brokers take turns, so the bystander has answered in between.
        checks[0].wait_for_catches(2);
    });
}

fn one_broker_that_lacks_a_topic_does_not_make_a_stop_skip_its_commit(cluster: &Cluster) {
    let (scene, links) = scene_on([STAYER, LEAVER], cluster);
    scene.topic.produce(0, 100);
    let app = scene.app().config(|config| {
        let config = config.commit_interval(millis(600_000)).stall_after(millis(1000));
        config.drain_timeout(millis(4000)).shutdown_timeout(millis(5000))
    });
    let member = app.start();
    scene.journal.wait_for_handled(0, 0..100);
    let (name, id) = (scene.topic.name(), cluster.topic_id(STAYER, scene.topic.name()));
    let with_error = |code| [&[0, code, name.len() as u8 + 1], name.as_bytes(), &id].concat();
    links[BYSTANDER].rewrite(&[(&with_error(0), &with_error(UNKNOWN_TOPIC_OR_PARTITION))]);
    let _checks = [STAYER, LEAVER].map(|node| links[node].hold(Request::EveryTopicCheck));
    member.wait_for_stall(100, "");

    member.handle().stop();

    assert!(member.wait().is_err(), "the stop was clean without a commit");
}

/// It may be a leader that has not heard of its successor, and whose log seems to have ended.
fn a_broker_that_contradicts_nothing_is_left_for_another_in_time(cluster: &Cluster) {
    let (scene, links) = scene_on([STAYER, LEAVER], cluster);
    scene.topic.produce(0, 100);
    let hold_others = || [BYSTANDER, LEAVER].map(|node| links[node].hold(Request::EveryTopicCheck));
    let checks = hold_others();
    let _member = scene.app().start();
    scene.group.wait_for_no_lag(&scene.topic);
    checks.iter().for_each(|it| it.release());

    // Whichever of them is asked first does not answer, so the other is asked too.
    hold_others()[0].wait_for_catch();
}
