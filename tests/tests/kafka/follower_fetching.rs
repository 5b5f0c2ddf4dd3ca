//! A consumer with a `client.rack` reads from the replica in its rack.

use karafka_tests::{Cluster, Group, Proxy, Topic, eventually, fresh_name};

use crate::support::{Journal, Scene, padded};

const NEAR: usize = 1;

#[test]
fn records_come_from_the_replica_in_the_rack_and_from_the_leaders_once_it_is_gone() {
    let mut cluster = Cluster::start().unwrap();
    let proxies = Proxy::start_for_each(&cluster.addresses()).unwrap();
    // Each node leads one partition.
    let scene = Scene {
        address: proxies[0].address(),
        topic: Topic::create(&cluster.address(), &fresh_name(), Cluster::NODES as i32),
        group: Group::new(&cluster.address(), &fresh_name()),
        journal: Journal::new(),
    };
    let _member = scene.app().kafka("client.rack", Cluster::rack(NEAR)).start();
    // A repeated write would put a payload at another offset than its own.
    let writer = scene.topic.writer(&[("enable.idempotence", "true")]);
    let mut end = 0;
    let mut pass_on_a_round = || {
        for partition in scene.topic.partitions() {
            (end..end + 20).for_each(|offset| writer.write(&padded(partition, offset, 10_000)));
        }
        writer.flush();
        end += 20;
        let ends = [end; Cluster::NODES];
        eventually("the round to be handled", || scene.journal.check_handled_below(&ends));
    };

    // The leader serves while its follower is out of sync, as it may be on a busy machine.
    eventually("a round that comes from the near node alone", || {
        let before = Vec::from_iter(proxies.iter().map(|proxy| proxy.fetches().bytes));
        pass_on_a_round();
        let bytes =
            proxies.iter().zip(before).map(|(proxy, before)| proxy.fetches().bytes - before);
        let bytes = Vec::from_iter(bytes);
        if bytes[NEAR] * 10 > bytes.iter().sum::<usize>() * 9 { Ok(()) } else { Err(bytes) }
    });

    cluster.node(NEAR).stop();
    pass_on_a_round();
}
