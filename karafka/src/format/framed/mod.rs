//! The formats that name their schemas by a registry's ids.

#[cfg(feature = "avro")]
mod avro;
mod json_schema;
#[cfg(feature = "protobuf")]
mod protobuf;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

#[cfg(feature = "avro")]
pub use avro::Avro;
pub use json_schema::JsonSchema;
#[cfg(feature = "protobuf")]
pub use protobuf::{Optional, Protobuf};

use super::{BorrowedRaw, IS_NULL, Part, Raw, Target, foreign, without_value};
use crate::chunk::Run;
use crate::error::{Error, Result};
use crate::schema::frame::{self, Frame};
use crate::schema::{SchemaKind, SchemaSource, WriterSchemas};

/// What the three have in common.
macro_rules! framed {
    ($format:ident, $kind:ident) => {
        impl $crate::format::Framed for $format {
            const KIND: $crate::schema::SchemaKind = $crate::schema::SchemaKind::$kind;
        }

        impl<S> $crate::state::FromState<S> for $format {
            fn from_state(_: &S) -> Self {
                Self::default()
            }
        }

        impl std::fmt::Debug for $format {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(stringify!($format))
            }
        }
    };
}

/// The part of their `Deserializer` that does not depend on the type.
macro_rules! fetches_schemas {
    ($value:ty) => {
        const PREPARES: bool = false;
        const FRAMING: Option<SchemaKind> = Some(<Self as $crate::format::Framed>::KIND);

        fn writer_schemas(&self) -> Option<&WriterSchemas> {
            Some(&self.0)
        }

        fn decode(&self, raw: &Raw) -> Result<$value> {
            self.decode_borrowed(raw.borrowed())
        }

        /// Only a format that wraps this one calls it. The runtime fetches for a whole batch.
        async fn prepare(&self, raw: &Raw) -> Result {
            super::prepare(&self.0, <Self as $crate::format::Framed>::KIND, raw).await
        }
    };
}

use {fetches_schemas, framed};

async fn prepare(schemas: &WriterSchemas, kind: SchemaKind, raw: &Raw) -> Result {
    let registry = raw.registry.as_ref().ok_or_else(|| {
        Error::transient(format!("reading {kind} needs the setting `schema_registry.url`"))
    })?;
    let run = Run { chunk: raw.chunk.clone(), indices: raw.index..raw.index + 1 };
    schemas.resolve(registry, kind, &[run], raw.is_key()).await
}

/// `None` for a missing key or a tombstone.
#[inline]
fn frame(raw: BorrowedRaw<'_>) -> Result<Option<Frame<'_>>> {
    let (message, is_key) = (raw.chunk.get(raw.index), raw.part == Part::Key);
    let Some(bytes) = (if is_key { message.key } else { message.value }) else { return Ok(None) };
    Frame::of(bytes, message.headers, is_key).map(Some).map_err(|why| unframed(bytes, why))
}

#[cold]
fn unframed(bytes: &[u8], why: &str) -> Error {
    let hint = match bytes.trim_ascii_start() {
        [b'{' | b'[', ..] => Some("it looks like plain JSON, which the format `Json` reads".into()),
        _ => foreign::signed(bytes).map(|form| format!("it looks like {form}")),
    };
    format!("{why}{}", hint.map_or_else(String::new, |hint| format!("; {hint}"))).into()
}

fn null<T: DeserializeOwned>() -> Result<T> {
    T::deserialize(serde_json::Value::Null).map_err(|_| IS_NULL.into())
}

/// The start of a key or a payload, with room for the id that the producer fills in.
fn prefix(target: &Target, kind: SchemaKind) -> Result<Vec<u8>> {
    if target.framing != Some(kind) {
        return Err(format!("{kind} is written only as a contract's own format").into());
    }
    let mut bytes = Vec::with_capacity(128);
    bytes.resize(frame::PREFIX, 0);
    bytes.extend(target.schema.map_or(&[][..], |schema| schema.message_path));
    Ok(bytes)
}

/// What is wrong with one field of a message.
#[derive(Debug, thiserror::Error)]
#[error("at `{path}`: {why}")]
pub(crate) struct FieldError {
    pub path: String,
    pub why: String,
}

/// Only the text of the error is kept, since the end of a slice is no network's `UnexpectedEof`.
#[cold]
fn at_field<E>(error: serde_path_to_error::Error<E>, schema: &SchemaSource) -> Error
where
    E: std::error::Error + Send + Sync + 'static,
{
    // A map's keys are the user's data, which must stay out of logs.
    let fields = error.path().iter().filter_map(|segment| match segment {
        Segment::Map { key } if schema.names(key) => Some(key.as_str()),
        _ => None,
    });
    let path = Vec::from_iter(fields).join(".");
    let why = without_value(error.into_inner()).to_string();
    if path.is_empty() { why.into() } else { FieldError { path, why }.into() }
}
