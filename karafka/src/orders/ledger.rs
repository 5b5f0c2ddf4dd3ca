//! What a control topic says of each order. All who have read equally far agree on it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::format::{Answer, Closed, Entry, Order, State, StatusRequest, Target};
use super::pauses::Pauses;
use super::record::OwnerResult;
use crate::chunk::Parts;

/// How many orders stay on record, beside those that are still in force.
pub(super) const ORDERS_KEPT: usize = 1000;
/// An order whose sender died before closing it may begin for this many milliseconds.
const OPEN_FOR: i64 = 10 * 60 * 1000;

#[derive(Default)]
pub(super) struct Ledger {
    /// By their offsets.
    orders: BTreeMap<i64, Recorded>,
    offsets: HashMap<String, i64>,
    /// The keys of records whose order has been removed.
    orphans: BTreeSet<Vec<u8>>,
    /// The latest, with its offset.
    status_request: Option<(i64, StatusRequest)>,
    /// Everything below it has been applied.
    position: i64,
    /// Counts the records about orders.
    changes: u64,
}

#[derive(Clone)]
pub(super) struct Recorded {
    pub order: Order,
    pub closed: Option<Closed>,
    answered: BTreeSet<String>,
    results: BTreeMap<(String, i32), OwnerResult>,
    /// Those of its answers and of its closing record.
    keys: BTreeSet<Vec<u8>>,
}

impl Ledger {
    /// A record that it cannot read is of a later release, or not ours, and is passed over.
    pub fn apply(&mut self, record: Parts<'_>) {
        self.position = record.offset + 1;
        let key = record.key.unwrap_or_default();
        let Some(value) = record.value else { return self.remove(key) };
        match Entry::decode(value) {
            None => return,
            Some(Entry::StatusRequest(it)) => {
                return self.status_request = Some((record.offset, it));
            }
            Some(Entry::Order(order)) if self.offsets.contains_key(&order.id) => return,
            Some(Entry::Order(order)) => {
                self.offsets.insert(order.id.clone(), record.offset);
                let (closed, answered, results, keys) = Default::default();
                self.orders
                    .insert(record.offset, Recorded { order, closed, answered, results, keys });
            }
            Some(Entry::Answer(answer)) => {
                self.attach(&answer.order, key).into_iter().for_each(|it| it.take(&answer));
            }
            Some(Entry::Closed(closed)) => {
                if let Some(recorded) = self.attach(&closed.order, key) {
                    recorded.closed.get_or_insert(closed);
                }
            }
        }
        self.changes += 1;
    }

    fn attach(&mut self, order: &str, key: &[u8]) -> Option<&mut Recorded> {
        let Some(recorded) = self.offsets.get(order).and_then(|at| self.orders.get_mut(at)) else {
            self.orphans.insert(key.into());
            return None;
        };
        recorded.keys.insert(key.into());
        Some(recorded)
    }

    fn remove(&mut self, key: &[u8]) {
        self.orphans.remove(key);
        let id = key.strip_prefix(b"order/").and_then(|id| str::from_utf8(id).ok());
        let offset = id.and_then(|id| self.offsets.remove(id));
        if let Some(recorded) = offset.and_then(|offset| self.orders.remove(&offset)) {
            self.orphans.extend(recorded.keys);
            self.changes += 1;
        }
    }

    pub fn position(&self) -> i64 {
        self.position
    }

    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn status_request(&self) -> Option<(i64, StatusRequest)> {
        self.status_request
    }

    pub fn get(&self, id: &str) -> Option<&Recorded> {
        self.orders.get(self.offsets.get(id)?)
    }

    /// The oldest first.
    pub fn orders(&self) -> impl DoubleEndedIterator<Item = &Recorded> {
        self.orders.values()
    }

    pub fn pauses(&self, now: i64) -> Pauses {
        Pauses::at(now, self.orders().map(|it| &it.order))
    }

    /// The orders to remove, the oldest first, so that no resume goes before its pause.
    pub fn outdated(&self, now: i64) -> impl Iterator<Item = &Recorded> {
        let (pauses, old) = (self.pauses(now), self.orders.len().saturating_sub(ORDERS_KEPT));
        self.orders()
            .take(old)
            .filter(move |it| !it.is_active(now) && !pauses.rest_on(&it.order.id))
    }

    pub fn orphans(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.orphans.iter()
    }
}

impl Recorded {
    /// The first end of a partition counts, and nothing begins once the order is closed.
    fn take(&mut self, Answer { process, host, results, .. }: &Answer) {
        self.answered.insert(process.clone());
        for result in results {
            let place = (result.topic.clone(), result.partition);
            let mut result = result.clone();
            match self.results.get(&place).map(|it| &it.result) {
                Some(earlier) if earlier.state != State::Begun => continue,
                Some(earlier) => {
                    result.from = earlier.from.or(result.from);
                    result.kept = earlier.kept.clone().or(result.kept);
                }
                None if result.state == State::Begun && self.closed.is_some() => continue,
                None => {}
            }
            self.results.insert(
                place,
                OwnerResult { process: process.clone(), host: host.clone(), result },
            );
        }
    }

    /// Whether it may still begin.
    pub fn is_open(&self, now: i64) -> bool {
        self.closed.is_none() && now < self.order.at.saturating_add(OPEN_FOR)
    }

    /// Whether a process may have something to do for it.
    pub fn is_active(&self, now: i64) -> bool {
        self.is_open(now) || self.begun().next().is_some()
    }

    pub fn is_answered_by(&self, process: &str) -> bool {
        self.answered.contains(process)
    }

    pub fn results(&self) -> impl Iterator<Item = &OwnerResult> {
        self.results.values()
    }

    pub fn result(&self, topic: &str, partition: i32) -> Option<&OwnerResult> {
        self.results.get(&(topic.to_owned(), partition))
    }

    pub fn begun(&self) -> impl Iterator<Item = &(String, i32)> {
        self.results.iter().filter(|(_, it)| it.result.state == State::Begun).map(|it| it.0)
    }

    /// The partitions of a skip or a reset that are neither done nor refused.
    pub fn unended(&self) -> Vec<Target<'_>> {
        let mut targets = self.order.action.targets();
        targets.retain(|it| {
            self.result(it.topic, it.partition).is_none_or(|it| it.result.state == State::Begun)
        });
        targets
    }

    /// All of its keys in the first partition. Its own comes first, since an order that had lost
    /// its answers could be carried out again.
    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        let own = format!("order/{}", self.order.id).into_bytes();
        [own].into_iter().chain(self.keys.iter().cloned())
    }
}
