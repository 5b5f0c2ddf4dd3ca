//! Steady input: numbers for the consumers, and orders for the scheduler.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use rdkafka::producer::{
    BaseRecord, DefaultProducerContext, DeliveryResult, Producer, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message};

use super::RECOVERY_DEADLINE;
use super::evidence::{Fed, Order};
use super::journal::{Time, now};
use super::workload::{DISPATCHES, Place, Route, fragile_key};
use crate::client::client_config;

const TICK: Duration = Duration::from_millis(400);
const PER_TICK: [(Route, usize); 6] = [
    (Route::Plain, 15),
    (Route::Laned, 25),
    (Route::Checkpointing, 10),
    (Route::Transactional, 10),
    (Route::Parking, 8),
    (Route::ParkingLaned, 8),
];
const FRAGILE_PER_TICK: usize = 4;
const KEYS: i32 = 32;
/// The key chooses its partition.
const INBOX: Place = Place(Route::Scheduled, -1);

pub(super) struct Feeder {
    /// Dropping it ends the input.
    running: mpsc::Sender<()>,
    thread: JoinHandle<Result<Fed>>,
}

impl Feeder {
    pub fn start(address: &str, seed: u64) -> Result<Self> {
        let producer = client_config(address)
            .set("enable.idempotence", "true")
            .set("partitioner", "murmur2_random")
            .set("message.timeout.ms", "0")
            .set("socket.timeout.ms", "5000")
            .set("topic.metadata.refresh.interval.ms", "2000")
            .create_with_context(Receipts::default())?;
        // An idempotent producer can fail for good when its log is cut.
        let careless = client_config(address)
            .set("message.timeout.ms", "3000")
            .set("socket.timeout.ms", "3000")
            .set("topic.metadata.refresh.interval.ms", "2000")
            .create()?;
        let partitions = Route::NUMBERED.map(|route| (route, route.first_partitions())).into();
        let source = Source {
            producer,
            careless,
            random: Rng::with_seed(seed),
            partitions,
            last: 0,
            later: Vec::new(),
        };
        let (running, is_running) = mpsc::channel();
        Ok(Self { running, thread: thread::spawn(move || source.feed(&is_running)) })
    }

    /// Ends the input, and waits for the brokers' answers.
    pub fn finish(self) -> Result<Fed> {
        drop(self.running);
        self.thread.join().expect("the feeder does not panic")
    }
}

#[derive(Default)]
struct Receipts {
    unanswered: Mutex<BTreeMap<u64, Place>>,
    numbers: Mutex<Vec<(Place, i64, u64)>>,
    orders: Mutex<BTreeMap<u64, Order>>,
}

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        let number = number as u64;
        let place = self.unanswered.lock().unwrap().remove(&number);
        let (Ok(message), Some(place)) = (result, place) else { return };
        if let Some(order) = self.orders.lock().unwrap().get_mut(&number) {
            order.acknowledged = Some(now());
        } else {
            self.numbers.lock().unwrap().push((place, message.offset(), number));
        }
    }
}

struct Source {
    producer: ThreadedProducer<Receipts>,
    /// For the fragile routes, which are judged by what their logs hold.
    careless: ThreadedProducer<DefaultProducerContext>,
    random: Rng,
    partitions: BTreeMap<Route, i32>,
    /// The last number given to a message or an order.
    last: u64,
    /// When to cancel or reschedule which id.
    later: Vec<(Time, u64)>,
}

impl Source {
    fn feed(mut self, is_running: &mpsc::Receiver<()>) -> Result<Fed> {
        while is_running.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            self.count_partitions();
            // librdkafka spins while a partition has messages both in flight and waiting. So one
            // that has not answered is left out, which also spares a busy machine.
            let unanswered = self.producer.context().unanswered.lock().unwrap().clone();
            let backlog = |place| unanswered.values().filter(|&&other| other == place).count();
            for route in PER_TICK.into_iter().flat_map(|(route, count)| vec![route; count]) {
                let key = self.random.i32(0..KEYS);
                let place = Place(route, key % self.partitions[&route]);
                if backlog(place) == 0 {
                    self.last += 1;
                    self.send(place, &format!("k{key}"), Some(self.last.to_string().as_bytes()))?;
                }
            }
            Route::FRAGILE
                .repeat(FRAGILE_PER_TICK)
                .into_iter()
                .for_each(|it| self.send_fragile(it));
            if backlog(INBOX) < 3 {
                self.order(self.last + 1, true)?;
                let due: Vec<_> = self.later.extract_if(.., |(at, _)| *at <= now()).collect();
                for (_, id) in due {
                    let reschedules = self.random.bool();
                    self.order(id, reschedules)?;
                }
            }
        }
        self.producer.flush(RECOVERY_DEADLINE).context("the brokers do not take the input")?;
        self.careless.flush(RECOVERY_DEADLINE).context("the fragile input is still on its way")?;
        let Receipts { numbers, orders, .. } = &**self.producer.context();
        let orders = orders.lock().unwrap().values().cloned().collect();
        Ok(Fed { receipts: numbers.lock().unwrap().clone(), orders })
    }

    /// Schedules an id, or cancels it. Half of the schedules are changed later: in time, at about
    /// their due time, or too late.
    fn order(&mut self, id: u64, schedules: bool) -> Result<()> {
        self.last += 1;
        let (number, wait) = (self.last, self.random.i64(0..6000));
        let due = schedules.then(|| now() + wait);
        if schedules && self.random.bool() {
            self.later.push((now() + self.random.i64(0..wait + 1000), id));
        }
        let order = Order { number, id, due, acknowledged: None };
        self.producer.context().orders.lock().unwrap().insert(number, order);
        let envelope = due.map(|due| envelope(due, &number.to_string()));
        self.send(INBOX, &id.to_string(), envelope.as_deref())
    }

    /// Now and then. A new partition moves keys, so order is judged within each partition.
    fn count_partitions(&mut self) {
        if self.random.u8(..10) == 0
            && let Ok(metadata) = self.producer.client().fetch_metadata(None, TICK)
        {
            for topic in metadata.topics() {
                let known = Route::of(topic.name()).and_then(|it| self.partitions.get_mut(&it));
                known.into_iter().for_each(|it| *it = (*it).max(topic.partitions().len() as i32));
            }
        }
    }

    fn send_fragile(&mut self, route: Route) {
        self.last += 1;
        let (payload, partition) =
            (self.last.to_string(), self.random.i32(0..route.first_partitions()));
        let record = BaseRecord::to(route.topic()).key(fragile_key(self.last)).payload(&payload);
        // The topic may be gone just now.
        let _ = self.careless.send(record.partition(partition));
    }

    fn send(&self, place: Place, key: &str, payload: Option<&[u8]>) -> Result<()> {
        self.producer.context().unanswered.lock().unwrap().insert(self.last, place);
        let mut record = BaseRecord::with_opaque_to(place.0.topic(), self.last as usize).key(key);
        (record.partition, record.payload) = (Some(place.1), payload);
        self.producer.send(record).map_err(|(error, _)| error).context("cannot feed")
    }
}

/// A schedule as `docs/scheduled-messages.md` has it, with the text as its key and its payload.
fn envelope(due: Time, text: &str) -> Vec<u8> {
    let (any_partition, no_timestamp) = ((-1_i32).to_be_bytes(), (-1_i64).to_be_bytes());
    let mut bytes = [b"KSCH\x01", &due.to_be_bytes()[..], &any_partition, &no_timestamp].concat();
    for field in [DISPATCHES, text, text] {
        bytes.extend((field.len() as i32).to_be_bytes());
        bytes.extend(field.as_bytes());
    }
    bytes
}
