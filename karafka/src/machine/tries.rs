//! What is known against each message that was unfinished when its call failed.

use std::collections::BTreeMap;

use karafka_rules::DeadLetterQueue;

use crate::chunk::Run;
use crate::error::Blame;
use crate::event::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Fresh,
    /// It was in a call that failed.
    Tried,
    /// It goes in a call of its own: to find out whether it is at fault, or to be dead-lettered.
    Alone,
}

#[derive(Debug, Default)]
struct Record {
    tries: u32,
    is_suspect: bool,
    /// The failures that were certainly its own.
    own_failures: u32,
    /// Why it is to be dead-lettered, and how often that has failed.
    sentence: Option<(Failure, u32)>,
}

/// Empty while all is well.
#[derive(Debug, Default)]
pub(super) struct Tries(BTreeMap<i64, Record>);

impl Tries {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records the failure of a call of `call_len` messages, of which these are unfinished.
    /// Returns whether it showed that one of them is to be dead-lettered.
    pub fn record(
        &mut self,
        unfinished: &[Run],
        call_len: usize,
        failure: &Failure,
        dead_letters: Option<&DeadLetterQueue>,
    ) -> bool {
        let retries = dead_letters.and_then(|queue| match failure.error().blame() {
            Blame::Message => Some(0),
            Blame::Unknown => queue.max_retries,
            Blame::World { .. } => None,
        });
        let offsets = || unfinished.iter().flat_map(Run::offset_ranges).flatten();
        let is_named = |offset| failure.names_message && failure.offset == Some(offset);
        let culprit = offsets().find(|&offset| call_len == 1 || is_named(offset));
        let mut is_sentenced = false;
        for offset in offsets() {
            let record = self.0.entry(offset).or_default();
            record.tries = record.tries.saturating_add(1);
            let Some(retries) = retries.filter(|_| culprit.is_none_or(|c| c == offset)) else {
                continue;
            };
            record.is_suspect = true;
            record.own_failures = record.own_failures.saturating_add(culprit.is_some().into());
            if culprit.is_some() && record.own_failures > retries {
                let mut failure = failure.clone().naming(offset);
                failure.attempt = record.tries;
                (record.sentence, is_sentenced) = (Some((failure, 0)), true);
            }
        }
        is_sentenced
    }

    /// Why this message is to be dead-lettered, if it is, and which try at writing it comes next.
    pub fn sentence(&self, offset: i64) -> Option<(&Failure, u32)> {
        let (failure, failed_writes) = self.0.get(&offset)?.sentence.as_ref()?;
        Some((failure, failed_writes.saturating_add(1)))
    }

    pub fn record_failed_write(&mut self, offset: i64) {
        if let Some((_, failed)) = self.0.get_mut(&offset).and_then(|r| r.sentence.as_mut()) {
            *failed = failed.saturating_add(1);
        }
    }

    /// Which try a call with these messages is.
    pub fn attempt(&self, runs: &[Run]) -> u32 {
        let runs = if self.is_empty() { &[] } else { runs };
        let records =
            runs.iter().flat_map(|run| self.0.range(run.first_offset()..=run.last_offset()));
        records.map(|(_, record)| record.tries).max().unwrap_or(0).saturating_add(1)
    }

    pub fn standing(&self, offset: i64) -> Standing {
        match self.0.get(&offset) {
            None => Standing::Fresh,
            Some(record) if record.is_suspect => Standing::Alone,
            Some(_) => Standing::Tried,
        }
    }

    /// The offset below which a call that starts at `first` must stay, so that each suspect goes
    /// alone.
    pub fn end_before_suspects(&self, first: i64) -> i64 {
        let suspect = self.0.range(first..).find(|(_, record)| record.is_suspect);
        suspect.map_or(i64::MAX, |(&offset, _)| offset.max(first + 1))
    }

    /// The same, so that a retry has the failed call's messages and no others.
    pub fn end_of_retry(&self, first: i64) -> i64 {
        match self.0.last_key_value() {
            Some((last, _)) if self.0.contains_key(&first) => last + 1,
            _ => i64::MAX,
        }
    }

    pub fn forget(&mut self, runs: &[Run]) {
        if !self.is_empty() {
            runs.iter()
                .flat_map(Run::offset_ranges)
                .flatten()
                .for_each(|offset| _ = self.0.remove(&offset));
        }
    }

    pub fn forget_below(&mut self, offset: i64) {
        while let Some(first) = self.0.first_entry().filter(|first| *first.key() < offset) {
            first.remove();
        }
    }
}
