//! The `Avro` format.

mod exact;
mod lenient;
mod wrapped;

use std::io::BufRead;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::Schema;
use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};
use serde_avro_fast::ser::{SerializerConfig, SerializerState};

use self::exact::Exact;
use self::lenient::Lenient;
use super::{at_field, fetches_schemas, frame, framed, null, prefix};
use crate::error::Result;
use crate::format::serializer::append_json;
use crate::format::{BorrowedRaw, Deserializer, Finite, Raw, Serializer, Target, from_json};
use crate::schema::avro::AvroSchema;
use crate::schema::frame::Frame;
use crate::schema::{SchemaKind, SchemaSource, WriterSchemas};

/// Of records, unions, arrays and maps together. Each recursion takes two at least, so the stack
/// gets no deeper than with JSON.
const DEEPEST: usize = 256;

/// Avro in Schema Registry framing, for any serde type. It needs the cargo feature `avro`.
///
/// A message is read by the schema that it was written with, and its fields go into the type by
/// name. So a field that the type lacks is passed over, and one that the message lacks needs an
/// `Option` or `#[serde(default)]`. An `Option` takes a tombstone.
#[derive(Default)]
pub struct Avro(WriterSchemas);

framed!(Avro, Avro);

impl<T: DeserializeOwned> Deserializer<T> for Avro {
    fetches_schemas!(T);

    #[inline]
    fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<T> {
        let Some(frame) = frame(raw)? else { return null() };
        let writer = self.0.get(frame.id, SchemaKind::Avro)?;
        let Some(schema) = &writer.avro else { return from_json(frame.body) };
        let mut state = reader(frame.body, &schema.plain);
        match T::deserialize(Lenient::<_, false>(state.deserializer())) {
            Ok(value) if state.fill_buf().is_ok_and(<[u8]>::is_empty) => Ok(value),
            _ => decode_slowly(&frame, schema, &writer.source),
        }
    }
}

/// It reads the decimals that are too large for the library, and else finds the field at fault.
#[cold]
fn decode_slowly<T: DeserializeOwned>(
    frame: &Frame<'_>,
    schema: &AvroSchema,
    source: &SchemaSource,
) -> Result<T> {
    let mut state = reader(frame.body, schema.wrapped().unwrap_or(&schema.plain));
    let value = serde_path_to_error::deserialize(Lenient::<_, true>(state.deserializer()))
        .map_err(|error| at_field(error, source))?;
    match state.fill_buf().is_ok_and(<[u8]>::is_empty) {
        true => Ok(value),
        false => Err(format!("it is longer than a value of its schema {}", frame.id).into()),
    }
}

#[inline]
fn reader<'a, 's>(body: &'a [u8], schema: &'s Schema) -> DeserializerState<'s, SliceRead<'a>> {
    let mut config = DeserializerConfig::new(schema);
    // Only nulls and empty records take no bytes, so a few bytes could claim a billion of those.
    config.max_seq_size = body.len().max(1000);
    config.allowed_depth = DEEPEST;
    DeserializerState::with_config(SliceRead::new(body), config)
}

impl<T: Serialize> Serializer<T> for Avro {
    fn encode(&self, value: &T, target: &Target) -> Result<Option<Vec<u8>>> {
        let bytes = prefix(target, SchemaKind::Avro)?;
        let parsed = target.schema.map(|schema| schema.parsed()).transpose()?;
        let Some((schema, parsed)) = parsed.and_then(|it| Some((it.avro.as_ref()?, it))) else {
            return append_json(value, bytes);
        };
        match schema.wrapped() {
            Some(wrapped) => append(&Exact::root(value, schema), bytes, wrapped, &parsed.source),
            None => append(value, bytes, &schema.plain, &parsed.source),
        }
        .map(Some)
        .or_else(|error| match serde_json::to_value(Finite(value)) {
            Ok(serde_json::Value::Null) => Ok(None),
            _ => Err(error),
        })
    }
}

fn append(
    value: &impl Serialize,
    mut bytes: Vec<u8>,
    schema: &Schema,
    source: &SchemaSource,
) -> Result<Vec<u8>> {
    let mut config = SerializerConfig::new(schema);
    config.allow_slow_sequence_to_bytes();
    if serde_avro_fast::to_datum(value, &mut bytes, &mut config).is_ok() {
        return Ok(bytes);
    }
    let mut state = SerializerState::from_writer(std::io::sink(), &mut config);
    let again = serde_path_to_error::serialize(value, state.serializer());
    Err(again.map_or_else(|it| at_field(it, source), |()| "it does not fit".into()))
}

#[cfg(test)]
mod tests;
