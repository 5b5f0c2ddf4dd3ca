//! The messages of one call.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;
use std::sync::Arc;

use super::Message;
use super::codec::{Codec, Origin};
use crate::chunk::Run;
use crate::format::NoFormat;
use crate::machine::Epoch;

/// Messages of one partition, in offset order. Never empty.
///
/// `T` is the consumer's `payload` type and `K` its `key` type.
pub struct Batch<T = (), K = ()> {
    runs: Arc<[Run]>,
    len: usize,
    origin: Origin<T, K>,
}

impl<T, K> Batch<T, K> {
    pub(crate) fn new(runs: Arc<[Run]>, epoch: Epoch, codec: Arc<dyn Codec<T, K>>) -> Self {
        let len = runs.iter().map(Run::len).sum();
        Self { runs, len, origin: Origin { epoch, codec } }
    }

    /// The same messages, without their formats.
    pub(crate) fn undecoded(&self) -> Batch {
        Batch::new(self.runs.clone(), self.origin.epoch, Arc::new(NoFormat))
    }

    /// The number of messages, at least 1.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The messages, in offset order.
    pub fn iter(&self) -> Messages<'_, T, K> {
        let (run, rest) = (&self.runs[0], self.runs[1..].iter());
        Messages { batch: self, run, indices: run.indices.clone(), rest, remaining: self.len }
    }

    /// The message with the lowest offset.
    pub fn first(&self) -> Message<'_, T, K> {
        let run = &self.runs[0];
        Message::new(&self.origin, run, run.indices.start)
    }

    /// The message with the highest offset.
    pub fn last(&self) -> Message<'_, T, K> {
        let run = &self.runs[self.runs.len() - 1];
        Message::new(&self.origin, run, run.indices.end - 1)
    }
}

impl<T, K> fmt::Debug for Batch<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("first", &self.first())
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}

impl<'a, T, K> IntoIterator for &'a Batch<T, K> {
    type Item = Message<'a, T, K>;
    type IntoIter = Messages<'a, T, K>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Iterates over a [`Batch`].
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Messages<'a, T = (), K = ()> {
    batch: &'a Batch<T, K>,
    run: &'a Run,
    indices: Range<usize>,
    rest: std::slice::Iter<'a, Run>,
    remaining: usize,
}

impl<'a, T, K> Iterator for Messages<'a, T, K> {
    type Item = Message<'a, T, K>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.indices.is_empty() {
            self.run = self.rest.next()?;
            self.indices = self.run.indices.clone();
        }
        self.remaining -= 1;
        Some(Message::new(&self.batch.origin, self.run, self.indices.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl<T, K> ExactSizeIterator for Messages<'_, T, K> {}

impl<T, K> FusedIterator for Messages<'_, T, K> {}

impl<T, K> Clone for Messages<'_, T, K> {
    fn clone(&self) -> Self {
        Self { indices: self.indices.clone(), rest: self.rest.clone(), ..*self }
    }
}

impl<T, K> fmt::Debug for Messages<'_, T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages").field("remaining", &self.remaining).finish_non_exhaustive()
    }
}
