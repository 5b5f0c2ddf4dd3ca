//! The worker that reads and writes parked messages, and fails at it.

use super::assignment::{Assignment, Member};
use super::scenario::Party;
use super::store::Record;
use crate::chunk::{Chunk, Parts, Run};
use crate::error::Error;
use crate::event::{Cause, Failure};
use crate::machine::parked::{Change, MessageId, Request, Response, Stored};
use crate::machine::{Job, KeyId, Worker};
use crate::sync::lock;

/// Spread like a real hash, so that the order of ids is not that of the keys.
pub fn lane_key(key: usize) -> KeyId {
    KeyId((key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

impl Assignment {
    pub fn use_store(&mut self, job: &Job, request: &Request) {
        let Member { id, partition, cluster, .. } = &self.member;
        let is_fenced = !cluster.lock().is_owner(*id, partition) || self.is_released();
        if self.aborted.contains(&Worker::Store) {
            return;
        }
        let fails = is_fenced || self.chance(self.faults().letter_fails);
        // A write can take effect although its answer is lost.
        let response = (!is_fenced && (!fails || self.random.bool())).then(|| self.serve(request));
        let away =
            || Failure::new(job.work.hook(), job.attempt, Cause::Error, Error::transient("away"));
        let sees_stop = self.is_stopping && !matches!(request, Request::Write(_));
        let result = (!sees_stop).then(|| response.filter(|_| !fails).ok_or_else(away));
        self.soon(Party::Letters, move |this| {
            if !this.aborted.contains(&Worker::Store) {
                trace!(this, "the store answers: {:?}", result.as_ref().map(Result::is_ok));
                this.update(|coordinator, now| coordinator.store_ended(result, now));
            }
        });
    }

    fn serve(&mut self, request: &Request) -> Response {
        let (store, policy) = (self.log.store.clone(), &self.env.scenario.policy);
        let store = &mut *lock(&store);
        match request {
            Request::Load => {
                let stored = store.records.iter().map(|(&offset, record)| {
                    let run = self.message(offset);
                    let parts = run.chunk.get(0);
                    let key = match policy.options.virtual_partitions {
                        Some(_) => lane_key(self.log.at(offset).key),
                        None => policy.raw_key_id(parts),
                    };
                    let Record { stored_at, failures, due } = *record;
                    let wait_left = due.unwrap_or(self.now).saturating_duration_since(self.now);
                    Stored {
                        key,
                        id: MessageId::of(parts),
                        stored_at,
                        bytes: 8,
                        failures,
                        wait_left,
                        overdue_error: policy.is_out_of_waits(failures).then(|| "flawed".into()),
                    }
                });
                let stored = stored.collect();
                self.checker.parked_loaded(&self.log, store);
                Response::Loaded(stored, self.member.budget.reserve_index())
            }
            Request::Read(wanted) => {
                let read = |&(stored_at, id): &(i64, MessageId)| {
                    let found = store.records.get(&id.offset).map(|record| record.stored_at);
                    assert!(found == Some(stored_at), "loss: {id:?} is at {found:?}");
                    (id, self.message(id.offset))
                };
                Response::Read(wanted.iter().map(read).collect())
            }
            Request::Write(changes) => {
                let write = |change: &Change| {
                    let stored_at = store.end;
                    store.end += 1;
                    match change {
                        Change::Put(id, _, failures) => {
                            let wait = |count, last: &Failure| {
                                policy.parked_wait(count, last.retry_after())
                            };
                            let due =
                                failures.as_ref().map(|it| it.last_at + wait(it.count, &it.last));
                            let failures = failures.as_ref().map_or(0, |it| it.count);
                            trace!(self, "  parks {} after {failures} failures", id.offset);
                            let record = Record { stored_at, failures, due };
                            self.checker.parked_put(&self.log, id.offset, record);
                            store.records.insert(id.offset, record);
                        }
                        Change::Delete(id) => {
                            trace!(self, "  deletes {}", id.offset);
                            self.checker.parked_deleted(&self.log, id.offset);
                            store.records.remove(&id.offset);
                        }
                    }
                    stored_at
                };
                Response::Written(changes.iter().map(write).collect())
            }
        }
    }

    /// As the world has written it.
    fn message(&self, offset: i64) -> Run {
        let key = self.log.at(offset).key.to_be_bytes();
        let parts = Parts { offset, timestamp: offset, key: Some(&key), ..Parts::default() };
        Chunk::copy(&[parts], self.now, self.reservation.source())
    }
}
