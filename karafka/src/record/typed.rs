//! A record of a contract.

use std::fmt;
use std::marker::PhantomData;
use std::time::SystemTime;

use super::Record;
use crate::contract::{AsKey, Spec, Writable};
use crate::error::Result;

/// A record of the [contract](crate::Contract) `C`, from `C::record(&payload)` or
/// `C::tombstone(&key)`. Whatever takes a [`Record`] takes it.
///
/// The producer gives it the topic's name from the settings, and its schemas' ids. If its key or
/// its payload could not be encoded, sending it fails.
#[must_use = "a record does nothing until it is sent"]
pub struct TypedRecord<C> {
    record: Record,
    contract: PhantomData<fn() -> C>,
}

/// What a producer has yet to do for a contract's record.
#[derive(Clone)]
pub(crate) struct Unbound {
    pub spec: &'static Spec,
    /// Whether the contract's format wrote it, rather than a setter of `Record`.
    pub has_typed_key: bool,
    pub has_typed_payload: bool,
    /// Why it cannot be sent.
    pub refusal: Option<Box<str>>,
}

impl<C: Writable> TypedRecord<C> {
    /// What `C::record` gives, for code that is generic over contracts.
    #[inline]
    pub fn new(payload: &C::Payload) -> Self {
        Self::empty().with(false, C::encode_payload(payload))
    }

    /// What `C::tombstone` gives.
    pub fn tombstone(key: &(impl AsKey<C::Key> + ?Sized)) -> Self {
        Self::empty().key(key)
    }

    /// Sets the key, whose bytes choose the partition as they do in the Java client.
    #[inline]
    pub fn key(self, key: &(impl AsKey<C::Key> + ?Sized)) -> Self {
        self.with(true, key.with(C::encode_key))
    }

    #[inline]
    fn empty() -> Self {
        let spec = C::spec();
        let unbound = Unbound { spec, has_typed_key: true, has_typed_payload: true, refusal: None };
        let record = Record { unbound: Some(unbound), ..Record::new(C::TOPIC) };
        Self { record, contract: PhantomData }
    }

    #[inline]
    fn with(mut self, is_key: bool, encoded: Result<Option<Vec<u8>>>) -> Self {
        let Record { key, payload, unbound, .. } = &mut self.record;
        match (encoded, unbound) {
            (Ok(bytes), _) => *(if is_key { key } else { payload }) = bytes,
            (Err(error), Some(Unbound { refusal: refusal @ None, .. })) => {
                let (part, name) = (if is_key { "key" } else { "payload" }, C::spec().name);
                *refusal =
                    Some(format!("the {part} does not fit the contract `{name}`: {error}").into());
            }
            (Err(_), _) => {}
        }
        self
    }
}

impl<C> TypedRecord<C> {
    /// Adds a header. Names may repeat.
    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Self {
        Self { record: self.record.header(name, value), ..self }
    }

    /// Chooses the partition, whatever the key.
    pub fn partition(self, partition: i32) -> Self {
        Self { record: self.record.partition(partition), ..self }
    }

    /// Sets the timestamp, which is otherwise the time of sending.
    pub fn timestamp(self, timestamp: SystemTime) -> Self {
        Self { record: self.record.timestamp(timestamp), ..self }
    }
}

impl<C> From<TypedRecord<C>> for Record {
    #[inline]
    fn from(typed: TypedRecord<C>) -> Self {
        typed.record
    }
}

impl<C> Clone for TypedRecord<C> {
    fn clone(&self) -> Self {
        Self { record: self.record.clone(), contract: PhantomData }
    }
}

impl<C> fmt::Debug for TypedRecord<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.record.fmt(f)
    }
}

impl PartialEq for Unbound {
    fn eq(&self, other: &Self) -> bool {
        let rest = |it: &Self| (it.has_typed_key, it.has_typed_payload, it.refusal.clone());
        self.spec.is(other.spec) && rest(self) == rest(other)
    }
}

impl Eq for Unbound {}
