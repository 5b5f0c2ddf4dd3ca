//! Finds dead letters that hold the same message, so that a replay sends it only once.
//!
//! A crash between writing a letter and committing its offset writes the letter twice. So do two
//! groups that both fail on a message.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use super::letter::{self, DeadLetter, Ownership};
use super::singles::Singles;
use super::topic::DeadLetterTopic;
use crate::operations::Result;

/// The source messages of dead letters, each as its offset and a hash that identifies it.
#[derive(Default)]
pub struct MessageSet(HashSet<(i64, u64)>);

impl MessageSet {
    /// Adds the messages of the route's letters at `offsets` in a dead-letter partition.
    pub async fn read(
        &mut self,
        dlq: &DeadLetterTopic<'_>,
        partition: i32,
        offsets: Range<i64>,
    ) -> Result {
        self.read_where(dlq, partition, offsets, |_| true).await
    }

    /// Adds those of the letters that were replayed by name.
    pub async fn read_singles(
        &mut self,
        dlq: &DeadLetterTopic<'_>,
        partition: i32,
        singles: &Singles,
    ) -> Result {
        self.read_where(dlq, partition, singles.bounds(), |offset| singles.has(offset)).await
    }

    async fn read_where(
        &mut self,
        dlq: &DeadLetterTopic<'_>,
        partition: i32,
        offsets: Range<i64>,
        is_wanted: impl Fn(i64) -> bool + Sync,
    ) -> Result {
        let mut visit = |letter: DeadLetter<'_>, ownership: Ownership<'_>| {
            if matches!(ownership, Ownership::Own { .. }) && is_wanted(letter.0.offset) {
                self.0.extend(identity(dlq, letter));
            }
        };
        let mut scan = dlq.scan(partition, offsets)?;
        while scan.step(&mut visit).await? {}
        Ok(())
    }

    /// Adds the letter's message, and tells whether it was neither here nor in `earlier`.
    pub fn is_first(
        &mut self,
        dlq: &DeadLetterTopic<'_>,
        letter: DeadLetter<'_>,
        earlier: &[&Self],
    ) -> bool {
        identity(dlq, letter)
            .is_none_or(|id| !earlier.iter().any(|it| it.0.contains(&id)) && self.0.insert(id))
    }
}

/// Key and payload count too, since a recreated topic has other messages at the same offsets.
fn identity(dlq: &DeadLetterTopic<'_>, letter: DeadLetter<'_>) -> Option<(i64, u64)> {
    let source = [letter::TOPIC, letter::PARTITION].map(|name| letter.header(name));
    let rest = (&dlq.route.subscription.cluster, source, letter.0.key, letter.0.value);
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(rest);
    Some((letter.number(letter::OFFSET)?, hash))
}
