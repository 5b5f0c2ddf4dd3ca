//! The messages of one call.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::Message;
use crate::chunk::Run;
use crate::error::{Blame, Error, Result};
use crate::format::{BorrowedRaw, DecodeError, NoFormat};
use crate::machine::Epoch;
use crate::sync::lock;

/// A route's two formats, with their own types erased.
pub(crate) trait Codec<T, K>: Send + Sync {
    fn payload(&self, raw: BorrowedRaw<'_>) -> Result<T>;
    fn key(&self, raw: BorrowedRaw<'_>) -> Result<K>;
}

impl Codec<(), ()> for NoFormat {
    fn payload(&self, _: BorrowedRaw<'_>) -> Result {
        Ok(())
    }

    fn key(&self, _: BorrowedRaw<'_>) -> Result {
        Ok(())
    }
}

/// Messages of one partition, in offset order. Never empty.
///
/// `T` is the consumer's `payload` type and `K` its `key` type.
pub struct Batch<T = (), K = ()> {
    runs: Arc<[Run]>,
    len: usize,
    pub(super) epoch: Epoch,
    pub(super) codec: Arc<dyn Codec<T, K>>,
    /// The message that was decoded last, if that failed. Users wrap and reword errors, so the
    /// error that a call returns cannot be relied on to name it.
    undecodable: Mutex<Option<(i64, Blame)>>,
    /// Spares a successful decode the lock.
    has_undecodable: AtomicBool,
}

impl<T, K> Batch<T, K> {
    pub(crate) fn new(runs: Arc<[Run]>, epoch: Epoch, codec: Arc<dyn Codec<T, K>>) -> Self {
        let len = runs.iter().map(Run::len).sum();
        let (undecodable, has_undecodable) = Default::default();
        Self { runs, len, epoch, codec, undecodable, has_undecodable }
    }

    /// The same messages, without their formats.
    pub(crate) fn undecoded(&self) -> Batch {
        Batch::new(self.runs.clone(), self.epoch, Arc::new(NoFormat))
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
        Message::new(self, run, run.indices.start)
    }

    /// The message with the highest offset.
    pub fn last(&self) -> Message<'_, T, K> {
        let run = &self.runs[self.runs.len() - 1];
        Message::new(self, run, run.indices.end - 1)
    }

    #[inline]
    pub(super) fn note_decoding<V>(
        &self,
        raw: BorrowedRaw<'_>,
        result: Result<V>,
    ) -> Result<V, DecodeError> {
        self.forget_undecodable();
        result.map_err(|error| self.note_undecodable(raw, error))
    }

    #[cold]
    fn note_undecodable(&self, raw: BorrowedRaw<'_>, error: Error) -> DecodeError {
        let error = DecodeError::new(raw, error);
        *lock(&self.undecodable) = Some((error.offset(), error.blame()));
        self.has_undecodable.store(true, Relaxed);
        error
    }

    /// A consumer that goes on to decode or to wait has dealt with the failure, so its next error
    /// is another one.
    #[inline]
    pub(crate) fn forget_undecodable(&self) {
        if self.has_undecodable.load(Relaxed) {
            *lock(&self.undecodable) = None;
            self.has_undecodable.store(false, Relaxed);
        }
    }

    pub(crate) fn undecodable(&self) -> Option<(i64, Blame)> {
        *lock(&self.undecodable)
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
        Some(Message::new(self.batch, self.run, self.indices.next()?))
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
