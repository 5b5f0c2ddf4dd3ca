//! A record, as its contract reads it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use crate::chunk::Chunk;
use crate::contract::Contract;
use crate::format::{BorrowedRaw, Deserializer, Part};
use crate::memory::Written;
use crate::schema::Registry;
use crate::state::FromState;
use crate::sync::at_once;

/// A record of the contract `C`. It has the methods of [`Written`] too.
pub struct Typed<C> {
    record: Written,
    registry: Option<Arc<Registry>>,
    contract: PhantomData<fn() -> C>,
}

impl<C: Contract> Typed<C> {
    pub(super) fn new(record: Written, registry: Option<Arc<Registry>>) -> Self {
        Self { record, registry, contract: PhantomData }
    }

    /// The payload. It panics if that does not decode.
    #[track_caller]
    pub fn payload(&self) -> C::Payload
    where
        C::Format: Deserializer<C::Payload> + FromState<()>,
    {
        self.decode::<C::Format, _>(Part::Payload)
    }

    /// The key. It panics if that does not decode.
    #[track_caller]
    pub fn key(&self) -> C::Key
    where
        C::KeyFormat: Deserializer<C::Key> + FromState<()>,
    {
        self.decode::<C::KeyFormat, _>(Part::Key)
    }

    #[track_caller]
    fn decode<F: Deserializer<T> + FromState<()>, T>(&self, part: Part) -> T {
        let run = Chunk::of_one(self.topic(), self.partition(), self.record.parts());
        let raw = BorrowedRaw { chunk: &run.chunk, index: 0, part };
        let (format, raw) = (F::from_state(&()), raw.for_prepare(self.registry.as_ref()));
        let prepared = at_once(format.prepare(&raw)).unwrap_or(Err("its `prepare` waits".into()));
        match prepared.and_then(|()| format.decode(&raw)) {
            Ok(value) => value,
            Err(error) => panic!("{:?} does not decode: {error}", self.record),
        }
    }
}

impl<C> Deref for Typed<C> {
    type Target = Written;

    fn deref(&self) -> &Written {
        &self.record
    }
}

impl<C> fmt::Debug for Typed<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.record.fmt(f)
    }
}
