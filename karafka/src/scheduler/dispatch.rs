//! Sends due schedules to their targets, and postpones those that a target refuses.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::HEARTBEAT;
use super::refusal::{AbortCause, Search, envelope};
use super::run::{SchedulerRun, TargetTopic};
use super::store::Position;
use crate::error::Result;
use crate::event::{Event, SchedulerProblemKind};
use crate::machine::timetable::{Change, Schedule};
use crate::producer::Scope;
use crate::schedule::Envelope;
use crate::text::excerpt;
use crate::time::{LATEST, wall_millis};

/// How long a target topic's metadata is cached.
const KNOWN_FOR: Duration = Duration::from_secs(1);
/// How long a target topic is skipped after it has failed a transaction, which is slow to detect.
const SHUNNED_FOR: Duration = Duration::from_secs(10);
/// How long a target may take to acknowledge.
const ACK_TIMEOUT: Duration = Duration::from_secs(5);

impl SchedulerRun {
    pub async fn dispatch(&mut self, due: Vec<Schedule>) -> Result {
        let began = Instant::now();
        self.targets.retain(|_, target| target.until > began);
        let (mut fresh, mut retried, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for schedule in due {
            match self.check_target(&schedule).await {
                Ok(()) if schedule.refusals == 0 => fresh.push(schedule),
                Ok(()) => retried.push(schedule),
                Err(reason) => refused.push(self.refuse(schedule, &reason)),
            }
        }
        // One refused record aborts its whole transaction, so failed groups are split.
        let mut groups = VecDeque::from([fresh, retried]);
        let mut search = None;
        while let Some(group) = groups.pop_front() {
            if group.is_empty() {
                continue;
            }
            let mut refusal = self.send(&group).await?;
            if refusal.as_ref().is_some_and(AbortCause::follows_from_an_earlier_one) {
                refusal = self.send(&group).await?;
            }
            if let Some(refusal) = refusal {
                let search = search.get_or_insert_with(Search::begin);
                refused.extend(self.split(group, &refusal, search, &mut groups));
            }
        }
        self.postpone(&refused).await
    }

    /// Checks the metadata first, since a record for a missing topic would take seconds to fail.
    async fn check_target(&mut self, schedule: &Schedule) -> Result<(), String> {
        let Envelope { topic, partition, .. } = envelope(schedule);
        if !self.targets.contains_key(topic) {
            let partitions = match self.context.storage().describe(topic).await {
                Ok(Some(shape)) if shape.is_online => Ok(shape.partitions),
                Ok(Some(_)) => Err(format!("a partition of `{topic}` has no leader")),
                Ok(None) => Err(format!(
                    "the topic `{topic}` does not exist; create it, or cancel the schedule"
                )),
                Err(error) => Err(format!("cannot describe `{topic}`: {error}")),
            };
            self.targets.insert(
                topic.to_owned(),
                TargetTopic { until: Instant::now() + KNOWN_FOR, partitions },
            );
        }
        match (self.targets[topic].partitions.clone()?, partition) {
            (count, Some(partition)) if partition >= count => Err(format!(
                "`{topic}` has no partition {partition}; add it, or cancel the schedule"
            )),
            _ => Ok(()),
        }
    }

    /// Sends the records of `group` and their tombstones in the store, all in one transaction.
    async fn send(&mut self, group: &[Schedule]) -> Result<Option<AbortCause>> {
        let scope = Scope::of(&self.txn_producer);
        scope.begin().await?;
        let floor = self.timetable.due_index().floor(group);
        let position = Position { inbox: self.layout.inbox, offset: self.position, floor };
        let position = self.store().position(position);
        let records: Vec<_> = group.iter().map(|schedule| envelope(schedule).record()).collect();
        let new_targets = records.iter().filter(|record| !self.proven.contains(&record.topic));
        let new_targets: HashSet<_> = new_targets.map(|record| record.topic.clone()).collect();
        // Writes to the store first: an unauthorized target would keep the transaction from
        // beginning on the broker, and aborting it then is fatal to the producer.
        if !new_targets.is_empty() {
            self.context
                .unless_changed(self.layout, scope.producer().send(position.clone()))
                .await?;
        }
        let tombstones = group.iter().map(|schedule| self.store().record(&schedule.id, None));
        let records = records.into_iter().chain(tombstones).chain([position]).collect();
        let results = scope.producer().send_each(records, Instant::now() + ACK_TIMEOUT).await;
        if !results.iter().all(|result| matches!(result, Some(Ok(_)))) {
            let cause = scope.abort().await;
            if !self.is_current() {
                let cause = cause.map_or("it did not end".into(), |error| error.with_fix());
                return Err(format!("its transaction failed: {cause}").into());
            }
            // If the store did not respond either, it is an outage, and no target is to blame.
            if results.iter().skip(group.len()).all(Option::is_none)
                && !results.iter().any(|result| matches!(result, Some(Err(_))))
            {
                let store = &self.context.topics.store;
                return Err(format!("a dispatch got no answer from the broker of `{store}`").into());
            }
            let errors =
                results.into_iter().take(group.len()).map(|result| result.map(Result::err));
            return Ok(Some(AbortCause::new(&errors.collect::<Vec<_>>(), cause)));
        }
        // A slow write may have reached a recreated store, where its position would hide the loss.
        self.check_layout(HEARTBEAT).await?;
        let committed = scope.commit(None).await;
        self.is_in_doubt |= committed.as_ref().is_err_and(|error| error.may_have_committed());
        committed?;
        if let Some(Some(Ok(last))) = results.last() {
            self.written_to = last.offset() + 1;
        }
        self.proven.extend(new_targets);
        group.iter().for_each(|schedule| self.timetable.apply(&schedule.id, Change::Remove));
        self.dispatched += group.len() as u64;
        let lateness =
            Duration::from_millis((wall_millis() - envelope(&group[0]).due).max(0) as u64);
        self.context.partition.meter.dispatched(group.len(), lateness);
        self.context.tell(Event::Dispatched {
            partition: self.context.id().clone(),
            count: group.len(),
            lateness,
        });
        Ok(None)
    }

    /// Queues the parts of a failed group that are worth another try now, and returns the rest.
    fn split(
        &mut self,
        group: Vec<Schedule>,
        refusal: &AbortCause,
        search: &mut Search,
        groups: &mut VecDeque<Vec<Schedule>>,
    ) -> Vec<Schedule> {
        // A topic's schedules stay together, and so in order.
        let suspects = group.iter().zip(&refusal.suspects).filter(|(_, is_suspect)| **is_suspect);
        let mut by_topic: BTreeMap<_, _> = suspects
            .map(|(schedule, _)| (envelope(schedule).topic.to_owned(), Vec::new()))
            .collect();
        let mut others = Vec::new();
        for schedule in group {
            by_topic.get_mut(envelope(&schedule).topic).unwrap_or(&mut others).push(schedule);
        }
        let later = std::mem::take(groups);
        let refused = self.split_topics(by_topic, refusal, search, groups);
        groups.extend(later);
        groups.push_front(others);
        refused
    }

    fn split_topics(
        &mut self,
        mut by_topic: BTreeMap<String, Vec<Schedule>>,
        refusal: &AbortCause,
        search: &mut Search,
        groups: &mut VecDeque<Vec<Schedule>>,
    ) -> Vec<Schedule> {
        // Splitting by topic has no time limit: topics are few, and a bad one is then skipped.
        let Some(only) = (by_topic.len() == 1).then(|| by_topic.first_entry()).flatten() else {
            groups.extend(by_topic.into_values());
            return Vec::new();
        };
        if !refusal.blames_records {
            let target = TargetTopic {
                until: Instant::now() + SHUNNED_FOR,
                partitions: Err(refusal.reason.clone()),
            };
            self.targets.insert(only.key().clone(), target);
            self.proven.remove(only.key());
        } else if only.get().len() > 1 && search.may_divide(only.key()) {
            groups.extend(refusal.divide(only.remove()));
            return Vec::new();
        }
        only.remove().into_iter().map(|schedule| self.refuse(schedule, &refusal.reason)).collect()
    }

    /// Records a refusal, and returns the schedule with its due time moved to the next try.
    fn refuse(&mut self, schedule: Schedule, reason: &str) -> Schedule {
        let refusals = schedule.refusals.saturating_add(1);
        let wait = self.backoff.after_attempt(refusals);
        self.context.partition.meter.schedules().refuse(reason, wait);
        if self.complaints.admits(envelope(&schedule).topic.to_owned(), Instant::now().into_std()) {
            let (id, seconds) = (excerpt(&schedule.id), wait.as_secs_f32());
            let message = format!("the schedule `{id}` is tried again in {seconds:.1}s: {reason}");
            self.context.complain(SchedulerProblemKind::Refused, message);
        }
        Schedule {
            due: (wall_millis() + wait.as_millis() as i64).min(LATEST),
            refusals,
            ..schedule
        }
    }

    /// Writes the retry times to the store, so that refused schedules can leave memory to others.
    async fn postpone(&mut self, refused: &[Schedule]) -> Result {
        if refused.is_empty() {
            return Ok(());
        }
        let scope = Scope::of(&self.txn_producer);
        let records = refused.iter().map(|schedule| self.store().postponed(schedule));
        let written = scope.producer().send_all(records);
        let written = self.context.unless_changed(self.layout, written).await?;
        scope.commit(None).await?;
        self.written_to = written.last().map_or(0, |last| last.offset() + 1);
        for Schedule { id, due, refusals, envelope } in refused {
            self.timetable.apply(id, Change::Set { due: *due, refusals: *refusals, envelope });
        }
        Ok(())
    }
}
