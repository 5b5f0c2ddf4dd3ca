//! The `JsonSchema` format.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{at_field, fetches_schemas, frame, framed, null, prefix};
use crate::error::Result;
use crate::format::serializer::append_json;
use crate::format::{BorrowedRaw, Deserializer, Raw, Serializer, Target, from_json};
use crate::schema::{SchemaKind, WriterSchemas};

/// JSON in Schema Registry framing, for any serde type. It needs the cargo feature
/// `schema-registry`.
///
/// The type is what a message is checked against, and not the schema. An `Option` takes a tombstone.
#[derive(Default)]
pub struct JsonSchema(WriterSchemas);

framed!(JsonSchema, Json);

impl<T: DeserializeOwned> Deserializer<T> for JsonSchema {
    fetches_schemas!(T);

    #[inline]
    fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<T> {
        let Some(frame) = frame(raw)? else { return null() };
        let writer = self.0.get(frame.id, SchemaKind::Json)?;
        from_json(frame.body).map_err(|error| {
            let mut json = serde_json::Deserializer::from_slice(frame.body);
            match serde_path_to_error::deserialize::<_, T>(&mut json) {
                Err(located) if located.inner().is_data() => at_field(located, &writer.source),
                _ => error,
            }
        })
    }
}

impl<T: Serialize> Serializer<T> for JsonSchema {
    fn encode(&self, value: &T, target: &Target) -> Result<Option<Vec<u8>>> {
        append_json(value, prefix(target, SchemaKind::Json)?)
    }
}
