//! The questions about a contract's types that generated code puts to the compiler.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::spec::Rewrite;
use super::{Contract, Sample};
use crate::error::Result;
use crate::format::{Deserializer, Framed, Serializer};
use crate::schema::SchemaKind;
use crate::state::FromState;

/// What the format `F` can do with `T`. The compiler prefers these inherent items, and takes those
/// of [`NoAbility`] where their bound does not hold.
#[derive(Debug)]
pub struct FormatProbe<F, T>(PhantomData<(F, T)>);

#[allow(missing_docs)]
impl<F: Framed, T> FormatProbe<F, T> {
    pub const FRAMING: Option<SchemaKind> = Some(F::KIND);
}

#[allow(missing_docs)]
impl<F: Framed + Deserializer<T> + FromState<()>, T> FormatProbe<F, T> {
    pub const READ: Option<fn(&Sample<'_>) -> Result> =
        Some(|sample| sample.decode::<F, T>().map(drop));
}

#[allow(missing_docs)]
impl<F: Framed + Deserializer<T> + Serializer<T> + FromState<()>, T> FormatProbe<F, T> {
    pub const REWRITE: Option<Rewrite> =
        Some(|sample, target| F::from_state(&()).encode(&sample.decode::<F, T>()?, target));
}

#[allow(missing_docs)]
impl<F, T: DeserializeOwned> FormatProbe<F, T> {
    pub const SHAPE: Option<fn() -> serde_json::Value> = Some(super::shape::of::<T>);
}

/// The stand-ins for what a format cannot do.
#[allow(missing_docs)]
pub trait NoAbility {
    const FRAMING: Option<SchemaKind> = None;
    const READ: Option<fn(&Sample<'_>) -> Result> = None;
    const REWRITE: Option<Rewrite> = None;
    const SHAPE: Option<fn() -> serde_json::Value> = None;
}

impl<F, T> NoAbility for FormatProbe<F, T> {}

/// Leads back to a contract `C` through [`Pass`], once a constant has shown that it is one.
#[derive(Debug)]
pub struct Checked<const IS_CONTRACT: bool>;

/// See [`Checked`].
pub trait Pass<C> {
    /// `C` itself.
    type It: Contract;
}

impl<C: Contract> Pass<C> for Checked<true> {
    type It = C;
}

/// Whether a contract has all the schemas that writing needs.
#[derive(Debug)]
pub struct Schemas<const ARE_GIVEN: bool>;

/// Holds if the contract `C` can write.
#[diagnostic::on_unimplemented(
    message = "the contract `{C}` has no schema to write with",
    label = "needs a schema",
    note = "give it `schema = \"path/to/the/file\"`, and `key_schema` if its key's format needs one"
)]
pub trait HasSchema<C> {}

// The test kit writes what the app only reads. Every other producer refuses such a record.
#[cfg(feature = "testing")]
impl<C> HasSchema<C> for Schemas<false> {}

#[diagnostic::do_not_recommend]
impl<C> HasSchema<C> for Schemas<true> {}

/// A [`Contract`] whose formats can encode its types. The compiler implements it.
pub trait Writable: Contract {
    #[doc(hidden)]
    fn encode_payload(payload: &Self::Payload) -> Result<Option<Vec<u8>>>;

    #[doc(hidden)]
    fn encode_key(key: &Self::Key) -> Result<Option<Vec<u8>>>;
}

impl<C: Contract> Writable for C
where
    C::Format: Serializer<C::Payload> + FromState<()>,
    C::KeyFormat: Serializer<C::Key> + FromState<()>,
    C::Schemas: HasSchema<C>,
{
    #[inline]
    fn encode_payload(payload: &C::Payload) -> Result<Option<Vec<u8>>> {
        C::Format::from_state(&()).encode(payload, &C::spec().target(false))
    }

    #[inline]
    fn encode_key(key: &C::Key) -> Result<Option<Vec<u8>>> {
        C::KeyFormat::from_state(&()).encode(key, &C::spec().target(true))
    }
}

/// What may be given for a key of the type `K`: itself, or a `str` for a `String`.
#[diagnostic::on_unimplemented(
    message = "the contract's key is `{K}`, and not `{Self}`",
    label = "not the contract's key",
    note = "a contract states its key's type with `key = ..`; without that it is `()`"
)]
pub trait AsKey<K> {
    #[doc(hidden)]
    fn with<R>(&self, use_key: impl FnOnce(&K) -> R) -> R;
}

#[diagnostic::do_not_recommend]
impl<K> AsKey<K> for K {
    fn with<R>(&self, use_key: impl FnOnce(&K) -> R) -> R {
        use_key(self)
    }
}

#[diagnostic::do_not_recommend]
impl AsKey<String> for str {
    fn with<R>(&self, use_key: impl FnOnce(&String) -> R) -> R {
        use_key(&self.to_owned())
    }
}

#[diagnostic::do_not_recommend]
impl AsKey<String> for &str {
    fn with<R>(&self, use_key: impl FnOnce(&String) -> R) -> R {
        use_key(&(*self).to_owned())
    }
}

/// A consumer reads the type `T` in the format `F`.
#[derive(Debug)]
pub struct As<T, F>(PhantomData<(T, F)>);

/// A consumer reads only the raw bytes, which fits any contract.
#[derive(Debug)]
pub struct Unstated;

/// Holds if what a consumer states of its payloads is what a contract has.
#[diagnostic::on_unimplemented(
    message = "this contract's payload is `{T}` in the format `{F}`, and the consumer reads it \
               `{Self}`",
    label = "not the consumer's payload",
    note = "write `#[karafka::consumer(contract = ..)]`, or the contract's `payload` and `format`"
)]
pub trait Fits<T, F> {}

#[diagnostic::do_not_recommend]
impl<T, F> Fits<T, F> for As<T, F> {}

#[diagnostic::do_not_recommend]
impl<T, F> Fits<T, F> for Unstated {}

/// As [`Fits`], for keys.
#[diagnostic::on_unimplemented(
    message = "this contract's key is `{T}` in the format `{F}`, and the consumer reads it `{Self}`",
    label = "not the consumer's key",
    note = "write `#[karafka::consumer(contract = ..)]`, or the contract's `key` and `key_format`"
)]
pub trait KeyFits<T, F> {}

#[diagnostic::do_not_recommend]
impl<T, F, Stated: Fits<T, F>> KeyFits<T, F> for Stated {}
