//! Reads the topics and the groups' commits, with plain clients.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::evidence::{Dispatch, Input, Parking, Snapshot, Topics};
use super::journal::now;
use super::stored_commit;
use super::workload::{DISPATCHES, OUTPUTS, Place, Route};
use crate::client::{bystander, bystander_config};
use crate::{DEADLINE, RawRecord, eventually_within};

const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Observer {
    address: String,
    /// One in each route's group. They read uncommitted, and so see a log's true end.
    bystanders: BTreeMap<&'static str, BaseConsumer>,
}

impl Observer {
    pub fn new(address: &str) -> Self {
        let groups = BTreeMap::from(Route::ALL.map(|route| (route.group(), ())));
        let bystanders = groups.into_keys().map(|id| (id, bystander(address, id))).collect();
        Self { address: address.to_owned(), bystanders }
    }

    pub fn reconnect(&mut self) {
        let old = std::mem::replace(self, Self::new(&self.address));
        // Closing a client that is stranded may take long.
        std::thread::spawn(move || drop(old));
    }

    /// Where the partitions of all routes end now.
    pub fn input_ends(&self) -> Result<BTreeMap<Place, i64>> {
        let mut ends = BTreeMap::new();
        for route in Route::ALL {
            let of_route = ends_of(&self.bystanders[route.group()], route.topic())?;
            ends.extend((0..).map(|partition| Place(route, partition)).zip(of_route));
        }
        Ok(ends)
    }

    /// Names the partitions whose commit is wrong for their end, if there are any.
    pub fn astray(
        &self,
        ends: &BTreeMap<Place, i64>,
        is_wrong: fn(&i64, &i64) -> bool,
    ) -> Result<Option<String>> {
        let mut lagging = Vec::new();
        for (&group, bystander) in &self.bystanders {
            let (mut list, mut wanted) = (TopicPartitionList::new(), Vec::new());
            for (place, &end) in ends.iter().filter(|(place, _)| place.0.group() == group) {
                list.add_partition(place.0.topic(), place.1);
                wanted.push((place, end));
            }
            let stored = bystander.committed_offsets(list, TIMEOUT);
            let stored = stored.with_context(|| format!("cannot read the offsets of {group}"))?;
            for (place, end) in wanted {
                let found = stored.find_partition(place.0.topic(), place.1);
                let offset = found.and_then(|it| it.offset().to_raw()).unwrap_or(0).max(0);
                lagging.extend(
                    is_wrong(&offset, &end).then(|| format!("{place} is at {offset} of {end}")),
                );
            }
        }
        Ok((!lagging.is_empty()).then(|| lagging.join(", ")))
    }

    pub fn dispatches(&self) -> Result<Vec<Dispatch>> {
        let dispatch = |(_, record): (_, RawRecord)| {
            Ok(Dispatch { number: number(&record)?, at: record.timestamp.context("no timestamp")? })
        };
        self.read(DISPATCHES)?.into_iter().map(dispatch).collect()
    }

    /// The keys of the records are as `docs/retry-later.md` has them.
    pub fn parkings(&self) -> Result<BTreeMap<Place, Vec<Parking>>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for route in Route::PARKING {
            for (_, record) in self.read(&format!("{}.{}.parked", route.topic(), route.group()))? {
                let key = String::from_utf8(record.key.unwrap_or_default())?;
                all.entry(Place(route, record.partition)).or_default().push(Parking {
                    at: record.timestamp.context("no timestamp")?,
                    offset: key.split(':').next().unwrap_or_default().parse()?,
                    is_parked: record.payload.is_some(),
                });
            }
        }
        Ok(all)
    }

    /// What each partition of a route holds now.
    pub fn snapshots(&self, route: Route) -> Result<BTreeMap<Place, Snapshot>> {
        let (at, mut all) = (now(), BTreeMap::new());
        let empty = || Snapshot { at, log: Vec::new() };
        if route.is_fragile() {
            all.extend((0..route.first_partitions()).map(|it| (Place(route, it), empty())));
        }
        for (offset, record) in self.read(route.topic())? {
            let place = Place(route, record.partition);
            let log = &mut all.entry(place).or_insert_with(empty).log;
            ensure!(offset == log.len() as i64, "{place} has a gap before offset {offset}");
            let key = String::from_utf8(record.key.clone().unwrap_or_default())?;
            log.push(Input { key, number: number(&record)? });
        }
        Ok(all)
    }

    /// For when the apps and the feeder have ended. It adds the last snapshots to these.
    pub fn read_all(&self, snapshots: BTreeMap<Place, Vec<Snapshot>>) -> Result<Topics> {
        let read = |topic| eventually_within(DEADLINE * 2, topic, || self.read(topic));
        let dispatches = eventually_within(DEADLINE * 2, DISPATCHES, || self.dispatches());
        let parkings = eventually_within(DEADLINE * 2, "parked messages", || self.parkings());
        let mut topics = Topics { dispatches, snapshots, parkings, ..Topics::default() };
        for route in Route::NUMBERED.into_iter().chain(Route::FRAGILE) {
            for (place, last) in
                eventually_within(DEADLINE * 2, route.topic(), || self.snapshots(route))
            {
                match route.is_fragile() {
                    true => topics.snapshots.entry(place).or_default().push(last),
                    false => _ = topics.inputs.insert(place, last.log),
                }
            }
        }
        for (_, record) in read(OUTPUTS) {
            topics.outputs.push(serde_json::from_slice(&record.payload.unwrap_or_default())?);
        }
        for (_, record) in read("__consumer_offsets") {
            if let Some((place, commit)) = stored_commit::parse(&record)? {
                topics.commits.entry(place).or_default().push(commit);
            }
        }
        Ok(topics)
    }

    /// All that is committed, with offsets. It waits for transactions that are open now.
    fn read(&self, topic: &str) -> Result<Vec<(i64, RawRecord)>> {
        let ends = ends_of(&self.bystanders[Route::Plain.group()], topic)?;
        let reader: BaseConsumer = bystander_config(&self.address, "reader")
            .set("isolation.level", "read_committed")
            .set("enable.partition.eof", "true")
            .create()?;
        let stable = ends_of(&reader, topic)?;
        let is_settled = stable.iter().zip(&ends).all(|(stable, end)| stable >= end);
        ensure!(is_settled, "{topic} has an open transaction");

        let mut unread = vec![true; ends.len()];
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, ends.len() as i32 - 1);
        list.set_all_offsets(Offset::Beginning)?;
        reader.assign(&list)?;
        let (mut records, mut last_news) = (Vec::new(), Instant::now());
        while unread.contains(&true) {
            ensure!(last_news.elapsed() < TIMEOUT * 5, "cannot read {topic} to its end");
            match reader.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => records.push((message.offset(), RawRecord::copy_of(&message))),
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    unread[partition as usize] = false
                }
                _ => continue,
            }
            last_news = Instant::now();
        }
        Ok(records)
    }
}

/// The end of each partition, at the client's level of isolation.
fn ends_of(client: &BaseConsumer, topic: &str) -> Result<Vec<i64>> {
    // Errors of brokers that are gone would pile up.
    while client.poll(Duration::ZERO).is_some() {}
    let metadata = client.fetch_metadata(Some(topic), TIMEOUT)?;
    let count = metadata.topics().first().map_or(0, |topic| topic.partitions().len());
    ensure!(count > 0, "the brokers know no partitions of {topic}");
    let end = |partition| Ok(client.fetch_watermarks(topic, partition, TIMEOUT)?.1);
    (0..count as i32).map(end).collect()
}

fn number(record: &RawRecord) -> Result<u64> {
    Ok(str::from_utf8(record.payload.as_deref().unwrap_or_default())?.parse()?)
}
