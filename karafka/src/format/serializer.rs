//! How keys and payloads are encoded.

use serde::Serialize;
use serde_json::Value;

use super::{Finite, Json, NoFormat, Text};
use crate::error::Result;
use crate::schema::{Schema, SchemaKind};

/// Turns a `T` into the bytes of a key or a payload, for a [contract](crate::Contract).
///
/// It is built for each record, through `FromState<()>`: write `#[karafka::component]` on its struct.
#[diagnostic::on_unimplemented(
    message = "the format `{Self}` cannot encode `{T}`",
    label = "cannot be encoded",
    note = "`Json`, `Text`, `Avro` and `JsonSchema` encode any type with \
            `#[derive(serde::Serialize)]`",
    note = "for a format of your own, write `impl karafka::Serializer<{T}> for YourFormat`"
)]
pub trait Serializer<T>: Send + Sync + 'static {
    /// Encodes one key or payload. `None` is a missing key, or a tombstone. An error is returned by
    /// the call that sends the record.
    fn encode(&self, value: &T, target: &Target) -> Result<Option<Vec<u8>>>;
}

/// What a [`Serializer`] writes for.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "schema-registry"), allow(dead_code))]
pub struct Target {
    pub(crate) topic: &'static str,
    pub(crate) is_key: bool,
    /// `None` unless the producer is going to fill in a schema's id.
    pub(crate) framing: Option<SchemaKind>,
    pub(crate) schema: Option<&'static Schema>,
}

impl Target {
    /// The topic, as its contract names it.
    pub fn topic(&self) -> &str {
        self.topic
    }

    /// Whether the value is the key rather than the payload.
    pub fn is_key(&self) -> bool {
        self.is_key
    }
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { topic, is_key, .. } = self;
        f.debug_struct("Target").field("topic", topic).field("is_key", is_key).finish()
    }
}

impl<T: Serialize> Serializer<T> for Json {
    fn encode(&self, value: &T, _: &Target) -> Result<Option<Vec<u8>>> {
        append_json(value, Vec::with_capacity(128))
    }
}

/// `null` is written as a tombstone, which is also how one reads.
pub(super) fn append_json(value: &impl Serialize, mut to: Vec<u8>) -> Result<Option<Vec<u8>>> {
    let start = to.len();
    serde_json::to_writer(&mut to, &Finite(value))?;
    Ok((to[start..] != *b"null").then_some(to))
}

impl<T: Serialize> Serializer<T> for Text {
    fn encode(&self, value: &T, _: &Target) -> Result<Option<Vec<u8>>> {
        match serde_json::to_value(Finite(value)) {
            Ok(Value::String(text)) => Ok(Some(text.into_bytes())),
            Ok(Value::Array(_) | Value::Object(_)) => {
                Err("`Text` writes a string, a number, a `bool` or a unit variant; use `Json`"
                    .into())
            }
            // A `Value` would round a number, or fail to hold it.
            _ => append_json(value, Vec::new()),
        }
    }
}

impl Serializer<()> for NoFormat {
    fn encode(&self, _: &(), _: &Target) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }
}
