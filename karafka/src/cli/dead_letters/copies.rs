//! Tells a second letter for one message from a new failure.
//!
//! A crash between a letter and its commit writes the letter twice, and so do two groups that both
//! fail on a message. Sending each copy back would have the message handled once for each.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use super::letter::{self, Letter, Verdict};
use super::queue::Queue;
use crate::cli::error::Result;

/// The messages whose letters were seen, each as its source offset and a hash of the rest.
#[derive(Default)]
pub struct Messages(HashSet<(i64, u64)>);

impl Messages {
    /// Adds those of the route's letters at `offsets` in one partition of its dead-letter topic.
    pub async fn read(&mut self, queue: &Queue<'_>, partition: i32, offsets: Range<i64>) -> Result {
        let mut visit = |letter: Letter<'_>, verdict: Verdict<'_>| {
            if matches!(verdict, Verdict::Own { .. }) {
                self.0.extend(identity(queue, letter));
            }
        };
        let mut scan = queue.scan(partition, offsets)?;
        while scan.step(&mut visit).await? {}
        Ok(())
    }

    /// Adds the letter's message, and tells whether it was neither here nor in `earlier`.
    pub fn is_first(&mut self, queue: &Queue<'_>, letter: Letter<'_>, earlier: &[&Self]) -> bool {
        identity(queue, letter)
            .is_none_or(|id| !earlier.iter().any(|it| it.0.contains(&id)) && self.0.insert(id))
    }
}

/// Key and payload count too, since a recreated topic has other messages at the same offsets.
fn identity(queue: &Queue<'_>, letter: Letter<'_>) -> Option<(i64, u64)> {
    let source = [letter::TOPIC, letter::PARTITION].map(|name| letter.header(name));
    let rest = (&queue.route.subscription.cluster, source, letter.0.key, letter.0.value);
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(rest);
    Some((letter.number(letter::OFFSET)?, hash))
}
