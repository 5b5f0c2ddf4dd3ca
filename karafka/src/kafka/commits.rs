//! A member's commit in flight.
//!
//! Kafka takes commits by a topic's name, so it would store an old topic's offset for a new one of
//! that name. Each commit therefore waits for a check of the topics' ids.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pacing::Pacing;
use super::sent_commits::SentCommits;
use super::setup::MemberSetup;
use crate::client::{ClientError, Code, Entry};
use crate::event::PartitionId;
use crate::fetch::{self, TopicState};
use crate::machine::listener::protocol::{
    CommitFailure, CommitFailureKind, CommitResult, GroupResponse,
};
use crate::machine::{Commit, envelope};

/// A check this recent will do, so that commits in quick succession share one.
const CHECK_HOLDS_FOR: Duration = Duration::from_millis(25);
/// Without an answer by then the commit goes out, since the group's coordinator may still be well.
const LONGEST_CHECK: Duration = Duration::from_secs(1);
/// librdkafka retries silently, so a commit this slow may have been sent twice.
const SUSPICIOUSLY_SLOW: Duration = Duration::from_secs(1);

pub(super) struct Commits {
    fetcher: Arc<fetch::Shared>,
    sent: Arc<SentCommits>,
    pacing: Pacing,
    /// Each with the offset that it is to have.
    partitions: Vec<(PartitionId, i64)>,
    /// The offsets, while they wait for the check.
    unsent: Option<Vec<Entry>>,
    /// Those that the check has refused, each with its reason. The other topics go on without them.
    withheld: Vec<Entry>,
    /// When the commit was begun, and later when it was sent.
    since: Instant,
}

impl Commits {
    pub fn new(setup: &MemberSetup, fetcher: &Arc<fetch::Shared>, now: Instant) -> Self {
        let (fetcher, sent) = (fetcher.clone(), setup.sent_commits.clone());
        let pacing = Pacing::new(&setup.consumer);
        let (partitions, unsent, withheld) = Default::default();
        Self { fetcher, sent, pacing, partitions, unsent, withheld, since: now }
    }

    pub fn reset_backoff(&mut self) {
        self.pacing.reset();
    }

    pub fn begin(&mut self, commits: Vec<(PartitionId, Commit)>, now: Instant) {
        let entry = |(partition, Commit { offset, metadata })| {
            let mut entry = Entry { metadata, ..Entry::at(&partition, offset) };
            entry.leader_epoch = self.fetcher.leader_epoch(&partition, finished_end(&entry));
            #[cfg(feature = "fault-injection")]
            if super::faults::commits_early() {
                entry.offset += i64::from(self.fetcher.has_delivered(&partition, offset));
            }
            (entry, (partition, offset))
        };
        let (entries, partitions) = commits.into_iter().map(entry).unzip();
        (self.unsent, self.partitions, self.since) = (Some(entries), partitions, now);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.unsent.as_ref().map(|_| self.since + LONGEST_CHECK)
    }

    /// Drops the commit if it is unsent and has any of these partitions. Returns whether it did.
    pub fn withdraw(&mut self, partitions: &[PartitionId]) -> bool {
        let has_any = |_: &mut _| self.partitions.iter().any(|(it, _)| partitions.contains(it));
        self.unsent.take_if(has_any).is_some()
    }

    /// Once the check is over, gives the offsets that may be sent, which can be none.
    pub fn take_checked(&mut self, now: Instant) -> Option<Vec<Entry>> {
        let is_over = |_: &mut _| {
            self.fetcher.poll_topics(recently_before(self.since))
                || now >= self.since + LONGEST_CHECK
        };
        let mut entries = self.unsent.take_if(is_over)?;
        self.since = now;
        for (entry, (partition, _)) in entries.iter_mut().zip(&self.partitions) {
            let checked = check_topic(&self.fetcher, &self.sent, partition, entry, now);
            entry.code = checked.err().map_or(Code::OK, |error| error.code);
        }
        self.withheld = entries.extract_if(.., |entry| entry.code != Code::OK).collect();
        Some(entries)
    }

    /// `code` is the result of the whole request, and `results` has those of its partitions.
    pub fn ended(&mut self, code: Code, results: &[Entry], now: Instant) -> GroupResponse {
        let withheld = std::mem::take(&mut self.withheld);
        let refused = results.iter().chain(&withheld).filter(|result| result.code != Code::OK);
        let refused =
            HashMap::<_, _>::from_iter(refused.map(|it| ((&*it.topic, it.partition), it.code)));
        let was_slow = now - self.since >= SUSPICIOUSLY_SLOW;
        let failed = self.partitions.drain(..).filter_map(|(partition, offset)| {
            let code = *refused.get(&(partition.topic(), partition.partition())).unwrap_or(&code);
            if code == Code::OK && !was_slow {
                self.sent.stored(&partition, offset, now);
            }
            (code != Code::OK).then_some((partition, code))
        });
        let (partitions, codes): (Vec<_>, Vec<_>) = failed.unzip();
        GroupResponse::CommitEnded(CommitResult {
            retry_after: self.pacing.wait_after(&codes),
            may_arrive_late: was_slow
                || codes.iter().any(|code| matches!(*code, Code::TIMED_OUT | Code::TRANSPORT)),
            failures: partitions.into_iter().zip(codes.into_iter().map(commit_failure)).collect(),
        })
    }
}

/// Does the same for a transaction's offset: adds its leader epoch, and checks its topic. It blocks.
pub(super) fn prepare(
    fetcher: &fetch::Shared,
    sent: &SentCommits,
    partition: &PartitionId,
    entry: &mut Entry,
) -> Result<(), ClientError> {
    if entry.offset > 0 {
        entry.leader_epoch = fetcher.leader_epoch(partition, finished_end(entry));
        fetcher.check_topics(recently_before(Instant::now()), LONGEST_CHECK);
    }
    check_topic(fetcher, sent, partition, entry, Instant::now())
}

/// The offset after the highest one that a commit says is finished. The commit has the leader epoch
/// of that one, so that a cut in the finished ranges is found too.
pub(super) fn finished_end(commit: &Entry) -> i64 {
    envelope::open(commit.offset, &commit.metadata)
        .finished
        .last()
        .map_or(commit.offset, |it| it.end)
}

fn recently_before(time: Instant) -> Instant {
    time.checked_sub(CHECK_HOLDS_FOR).unwrap_or(time)
}

/// Refuses a commit whose topic is gone, and notes for which topic any other is meant.
pub(super) fn check_topic(
    fetcher: &fetch::Shared,
    sent: &SentCommits,
    partition: &PartitionId,
    commit: &Entry,
    now: Instant,
) -> Result<(), ClientError> {
    let offsets = commit.offset..finished_end(commit);
    match fetcher.topic_state(&commit.topic) {
        // The start of the log is right for any topic, and is how the listener starts over.
        _ if offsets.end == 0 => Ok(()),
        Some(TopicState::Deleted) => Err(Code::UNKNOWN_TOPIC_OR_PARTITION.into()),
        Some(TopicState::Disputed | TopicState::Recreated(_)) => Err(Code::UNKNOWN_TOPIC_ID.into()),
        Some(TopicState::Same(id)) if !id.is_nil() => {
            sent.add(partition, offsets, id, now);
            Ok(())
        }
        Some(TopicState::Same(_)) | None => Ok(()),
    }
}

fn commit_failure(code: Code) -> CommitFailure {
    let kind = match code {
        Code::METADATA_TOO_LARGE => CommitFailureKind::MetadataTooLarge,
        Code::UNKNOWN_MEMBER_ID => CommitFailureKind::UnknownMember,
        Code::TOPIC_AUTHORIZATION_FAILED => CommitFailureKind::TopicDenied,
        // The id is soon confirmed, or the listener hears of a new topic and commits its start.
        Code::UNKNOWN_TOPIC_ID => CommitFailureKind::Rebalancing,
        _ if code.is_unknown_topic() => CommitFailureKind::TopicMissing,
        _ if code.is_routine_for_commits() => CommitFailureKind::Rebalancing,
        _ => CommitFailureKind::Other,
    };
    CommitFailure { kind, cause: ClientError::from(code).with_fix() }
}
