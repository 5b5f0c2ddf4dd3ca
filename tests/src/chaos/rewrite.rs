//! The faults that take messages out of a log. Each has many steps, so it runs on its own thread.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, sleep};
use std::time::Duration;

use super::evidence::{Snapshot, Strike};
use super::journal::now;
use super::observer::Observer;
use super::plan::Fault;
use super::workload::{Place, Route, fragile_key};
use crate::{Cluster, Election, RawRecord, Topic, eventually};

/// What each partition gets that only the old leader has.
const DOOMED: usize = 20;
/// How long the apps have to read those.
const READING: Duration = Duration::from_secs(3);
/// What the apps can handle in a few seconds.
const LARGEST_REFILL: usize = 400;

/// The fault's times, and the logs as it found them.
pub(super) type Rewritten = (Strike, BTreeMap<Place, Snapshot>);

/// All brokers must be up, and no other fault may hit one until the thread has ended.
pub(super) fn start(fault: Fault, cluster: Arc<Mutex<Cluster>>) -> JoinHandle<Rewritten> {
    thread::spawn(move || {
        let address = cluster.lock().unwrap().node(Election::WITNESS).address();
        Cluster::wait_until_in_sync(&address);
        let began = now();
        let old = match fault {
            Fault::Recreate(route) => recreate(route, &address),
            _ => cut(&cluster, &address),
        };
        (Strike { fault, began, healed: now() }, old)
    })
}

fn cut(cluster: &Mutex<Cluster>, address: &str) -> BTreeMap<Place, Snapshot> {
    let election = Election::begin(cluster, &Route::FRAGILE.map(Route::topic));
    let topic = |route: Route| Topic::existing(address, route.topic(), route.first_partitions());
    for topic in Route::FRAGILE.map(topic) {
        topic.partitions().for_each(|partition| append(&topic, partition, DOOMED));
    }
    sleep(READING);
    let old = snapshots(&Route::FRAGILE, address);
    election.depose();
    Route::FRAGILE.into_iter().for_each(|route| refill(route, &topic(route), &old));
    election.end();
    old
}

fn recreate(route: Route, address: &str) -> BTreeMap<Place, Snapshot> {
    let (name, partitions) = (route.topic(), route.first_partitions());
    let topic = Topic::existing(address, name, partitions);
    let old = snapshots(&[route], address);
    topic.delete();
    refill(route, &Election::topic(address, name, partitions), &old);
    old
}

fn snapshots(routes: &[Route], address: &str) -> BTreeMap<Place, Snapshot> {
    let of = |&route| eventually("a snapshot", || Observer::new(address).snapshots(route));
    routes.iter().flat_map(of).collect()
}

/// In a log that is longer than it was, the old offsets are valid, and only a skip shows.
fn refill(route: Route, topic: &Topic, old: &BTreeMap<Place, Snapshot>) {
    for partition in topic.partitions() {
        let wanted = old[&Place(route, partition)].log.len() + DOOMED;
        let missing = wanted.saturating_sub(topic.end_offset(partition) as usize);
        append(topic, partition, missing.min(LARGEST_REFILL));
    }
}

/// The numbers come from the clock, and so are far above the feeder's.
fn append(topic: &Topic, partition: i32, count: usize) {
    let numbers = (now() as u64 * 1000..).take(count);
    topic.write(
        numbers.map(|it| RawRecord::new(partition, it.to_string()).with_key(fragile_key(it))),
    );
}
