//! Writes any Protobuf message as JSON.

use protox::prost_reflect::{DescriptorPool, DynamicMessage, Kind, Value};
use serde_json::{Value as Json, json};

use super::decode::hex;
use crate::operations::schemas::own_messages;
use crate::schema::ParsedSchema;
use crate::schema::frame::Frame;

pub(super) fn to_json(
    pool: &DescriptorPool,
    schema: &ParsedSchema,
    mut frame: Frame<'_>,
) -> Result<String, String> {
    let path = frame.take_message_path().ok_or("it does not say which message it is")?;
    let named = schema.messages.iter().find(|it| it.path == path);
    let descriptor = named.and_then(|named| own_messages(pool).find(|it| it.name() == named.name));
    let descriptor = descriptor.ok_or("its schema has no such message")?;
    let message = DynamicMessage::decode(descriptor, frame.body).map_err(|it| it.to_string())?;
    Ok(fields(&message).to_string())
}

/// Fields with their default value are not on the wire, and are left out.
fn fields(message: &DynamicMessage) -> Json {
    message
        .fields()
        .map(|(field, it)| (field.name().to_owned(), value(it, &field.kind())))
        .collect()
}

fn value(it: &Value, kind: &Kind) -> Json {
    match it {
        Value::Bool(it) => json!(it),
        Value::I32(it) => json!(it),
        Value::I64(it) => json!(it),
        Value::U32(it) => json!(it),
        Value::U64(it) => json!(it),
        Value::F32(it) => json!(it),
        Value::F64(it) => json!(it),
        Value::String(it) => json!(it),
        Value::Bytes(bytes) => json!(hex(bytes)),
        Value::EnumNumber(number) => (kind.as_enum().and_then(|it| it.get_value(*number)))
            .map_or(json!(number), |it| json!(it.name())),
        Value::Message(message) => fields(message),
        Value::List(items) => items.iter().map(|item| value(item, kind)).collect(),
        Value::Map(entries) => {
            let of_values = kind.as_message().map(|entry| entry.map_entry_value_field().kind());
            let entries = entries.iter().map(|(key, it)| {
                let key = match Value::from(key.clone()) {
                    Value::String(key) => key,
                    other => value(&other, kind).to_string(),
                };
                (key, value(it, of_values.as_ref().unwrap_or(kind)))
            });
            entries.collect()
        }
    }
}
