//! Logs that an unclean election cuts.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use karafka::routing::RouteOptions;
use karafka::{Event, Record};
use karafka_tests::{
    Cluster, Election, Group, Proxy, RawRecord, Topic, eventually, eventually_eq, fresh_name,
};

use crate::replicas;
use crate::support::{Gate, Journal, Member, Scene, TestApp};

/// Both replicas have the records below the cut, and only the old leader those up to the old end.
const CUT: i64 = 100;
const OLD_END: i64 = 200;
const NEW_END: i64 = 300;

/// One test, since a cluster and an election are too dear to have one for each scenario.
#[test]
fn no_change_of_leader_or_follower_skips_a_message() {
    let cluster = Mutex::new(Cluster::start().unwrap());
    an_unclean_election_skips_nothing_and_is_reported(&cluster);
    replicas::serve_each_message_once(cluster.into_inner().unwrap());
}

/// What the app does while its log is cut and grows back.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Doing {
    Down,
    CaughtUp,
    /// A call waits at this offset, and the old records after it are buffered.
    Behind(i64),
    /// Down, after all lanes but one have finished. That one's offset is below the cut.
    DownWithRanges,
    DownTransactional,
    /// For these the heir led first, and so has never had the epoch of the lost records.
    DownAfterFailover,
    CaughtUpAfterFailover,
    DownTransactionalAfterFailover,
}

impl Doing {
    fn has_failover(self) -> bool {
        use Doing::*;
        matches!(self, DownAfterFailover | CaughtUpAfterFailover | DownTransactionalAfterFailover)
    }
}

fn an_unclean_election_skips_nothing_and_is_reported(cluster: &Mutex<Cluster>) {
    use Doing::*;
    let all = [
        Down,
        CaughtUp,
        Behind(50),
        Behind(150),
        DownWithRanges,
        DownTransactional,
        DownAfterFailover,
        CaughtUpAfterFailover,
        DownTransactionalAfterFailover,
    ];
    let addresses = cluster.lock().unwrap().addresses();
    let witness = addresses[Election::WITNESS].to_string();
    let links = Proxy::start_for_each(&addresses).unwrap();
    let names = all.map(|_| fresh_name());
    for (doing, name) in all.iter().zip(&names) {
        let topic = match doing.has_failover() {
            true => Cluster::topic_on([Election::HEIR, Election::LEADER], &witness, name, 1),
            false => Election::topic(&witness, name, 1),
        };
        topic.write(records("kept", 0..CUT));
    }

    // A frozen controller would hold up the creation of this topic, and of that for transactions.
    let copies = [(); 2].map(|()| Topic::create(&witness, &fresh_name(), 1));
    copies[0].produce_aborted(0, 1);

    let decoy = Election::topic(&witness, &fresh_name(), 1);
    let topics = Vec::from_iter(names.iter().map(String::as_str).chain([decoy.name()]));
    let election = Election::begin(cluster, &topics);
    // The leader may still hold a fetch that the heir sent before it froze. This answers it, or the
    // records that are to be lost would wait for the heir in its socket.
    Topic::existing(&witness, decoy.name(), 1).produce(0, 1);
    // No app sees the new log while it is shorter than the old one.
    links[Election::HEIR].stall(true);
    let cases = each(all.iter().zip(&names), |(&doing, name)| {
        let scene = scene(Topic::existing(&witness, name, 1), &witness, &links[Election::WITNESS]);
        scene.topic.write(records("lost", CUT..OLD_END));
        Case::reach(doing, scene, &copies[usize::from(doing.has_failover())])
    });

    election.depose();
    let cases = each(cases, |mut case| {
        reconnect(&mut case.scene, &witness);
        assert_eq!(case.scene.topic.end_offset(0), CUT, "the log should be cut");
        case.scene.topic.write(records("new", CUT..NEW_END));
        case
    });
    links[Election::HEIR].stall(false);
    election.end();

    each(cases, Case::check);
}

/// Does `step` for all at once, so that one failure hides no other.
pub fn each<T: Send, U: Send>(
    all: impl IntoIterator<Item = T>,
    step: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(all.into_iter().map(|it| scope.spawn(|| step(it))));
        threads.into_iter().map(|it| it.join().expect("a scenario failed")).collect()
    })
}

/// Numbered records, whose keys tell apart those that come to have the same offset.
pub fn records(kind: &str, offsets: Range<i64>) -> impl Iterator<Item = RawRecord> {
    offsets.map(move |it| RawRecord::new(0, it.to_string()).with_key(format!("{kind}-{it}")))
}

/// The test's own clients would go on asking the former leader.
pub fn reconnect(scene: &mut Scene, address: &str) {
    scene.topic = Topic::existing(address, scene.topic.name(), 1);
}

/// The test goes to `address`, and the apps through `link`.
pub fn scene(topic: Topic, address: &str, link: &Proxy) -> Scene {
    let group = Group::new(address, &fresh_name());
    Scene { address: link.address(), topic, group, journal: Journal::new() }
}

pub fn handled_keys(scene: &Scene) -> Vec<String> {
    scene.journal.all_handled().into_iter().map(|it| text(it.key)).collect()
}

fn text(key: Option<Vec<u8>>) -> String {
    String::from_utf8(key.unwrap()).unwrap()
}

pub fn reset(event: &Event) -> Option<(i64, i64)> {
    match event {
        Event::OffsetReset { from, to, .. } => Some((*from, *to)),
        _ => None,
    }
}

struct Case<'a> {
    doing: Doing,
    scene: Scene,
    app: TestApp,
    running: Option<Member>,
    gate: Gate,
    /// Where a transactional route writes each key.
    copies: Option<&'a Topic>,
}

impl<'a> Case<'a> {
    /// Brings the app to where the election is to find it.
    fn reach(doing: Doing, scene: Scene, copies: &'a Topic) -> Self {
        let gate = Gate::new();
        // The session outlasts the election, whichever node coordinates the group.
        let app = scene.app().kafka("session.timeout.ms", 240_000);
        let (app, committed) = match doing {
            Doing::Down | Doing::DownAfterFailover => (app, OLD_END),
            Doing::CaughtUp | Doing::CaughtUpAfterFailover => (app, OLD_END),
            Doing::Behind(at) => {
                let is_held: fn(i64) -> bool =
                    if at < CUT { |it| it == 50 } else { |it| it == 150 };
                (app.batches_of(10).holding(gate, is_held), at)
            }
            Doing::DownWithRanges => (app.lanes(4).holding(gate, |it| it == 50), 50),
            Doing::DownTransactional | Doing::DownTransactionalAfterFailover => {
                (copying(app, copies.name().to_owned()), OLD_END)
            }
        };
        let member = app.start();
        scene.group.wait_for_offsets(&scene.topic, &[committed]);
        if doing == Doing::DownWithRanges {
            scene.wait_for_ranges(committed, &format!("r1.{}", OLD_END - committed - 1));
        }
        let stays =
            matches!(doing, Doing::CaughtUp | Doing::CaughtUpAfterFailover | Doing::Behind(_));
        if !stays {
            member.stop();
        }
        let copies =
            matches!(doing, Doing::DownTransactional | Doing::DownTransactionalAfterFailover)
                .then_some(copies);
        Self { doing, scene, app, running: stays.then_some(member), gate, copies }
    }

    fn check(mut self) {
        let doing = self.doing;
        self.gate.open();
        let member = self.running.take().unwrap_or_else(|| self.app.start());
        eventually_eq(&format!("the commit, {doing:?},"), NEW_END, || self.scene.commit().0);

        let log = records("kept", 0..CUT).chain(records("new", CUT..NEW_END));
        let log = Vec::from_iter(log.map(|record| text(record.key)));
        let counts = eventually(&format!("the whole log, {doing:?}"), || {
            let counts = self.counts();
            let skipped = Vec::from_iter(log.iter().filter(|key| !counts.contains_key(*key)));
            if skipped.is_empty() { Ok(counts) } else { Err(skipped) }
        });
        let resets = member.wait_for_events(&format!("the reset, {doing:?}"), 1, reset);
        let [(from, to)] = resets[..] else { panic!("{doing:?} reported {resets:?}") };
        // Reading continues at the cut, or at an unfinished message below it.
        match doing {
            Doing::Behind(held) => assert!((held.min(CUT)..=CUT).contains(&to), "{doing:?}: {to}"),
            Doing::DownWithRanges => assert_eq!(to, 50),
            // The commit cannot show that the heir has no records of its own below the cut.
            Doing::DownAfterFailover => assert_eq!((from, to), (OLD_END, 0)),
            _ => assert_eq!((from, to), (OLD_END, CUT), "{doing:?}"),
        }
        let may_repeat = &log[to as usize..CUT as usize];
        let repeated =
            counts.iter().filter(|(key, count)| **count > 1 && !may_repeat.contains(key));
        assert_eq!(Vec::from_iter(repeated), [], "the repeats, {doing:?}");
    }

    /// How often the work of each key took effect.
    fn counts(&self) -> BTreeMap<String, usize> {
        let keys = match &self.copies {
            Some(copies) => copies.read_committed(0).into_iter().map(|it| text(it.key)).collect(),
            None => handled_keys(&self.scene),
        };
        let mut counts = BTreeMap::new();
        keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
        counts
    }
}

fn copying(app: TestApp, topic: String) -> TestApp {
    app.route(RouteOptions::transactional).consume(move |call, batch| {
        let copies = batch.iter().map(|it| Record::new(&topic).key(it.raw_key().unwrap()));
        let copies = Vec::from_iter(copies);
        Box::pin(async move {
            call.ctx.producer().send_all(copies).await?;
            Ok(())
        })
    })
}
