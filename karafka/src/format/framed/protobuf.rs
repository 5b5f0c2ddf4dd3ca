//! The `Protobuf` format.

use prost::Message;

use super::{fetches_schemas, frame, framed, prefix};
use crate::error::Result;
use crate::format::{BorrowedRaw, Deserializer, IS_NULL, Raw, Serializer, Target};
use crate::schema::protobuf::MessageType;
use crate::schema::{ParsedSchema, SchemaKind, WriterSchemas};

/// Protocol Buffers in Schema Registry framing, for `prost` types. It needs the cargo feature
/// `protobuf`.
///
/// A payload or a key that is declared as `Option<T>`, in those words, takes a tombstone.
#[derive(Default)]
pub struct Protobuf(WriterSchemas);

/// What the macros put in place of `Protobuf` for an `Option`. One format cannot have both, since
/// prost could one day implement `Message` for it.
#[derive(Default)]
pub struct OptionalProtobuf(WriterSchemas);

/// Leads from the format that is written to the one for an `Option`.
pub trait Optional {
    /// That format.
    type Format;
}

impl Optional for Protobuf {
    type Format = OptionalProtobuf;
}

framed!(Protobuf, Protobuf);
framed!(OptionalProtobuf, Protobuf);

impl<T: Message + Default> Deserializer<T> for Protobuf {
    fetches_schemas!(T);

    #[inline]
    fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<T> {
        decode(&self.0, raw)?.ok_or_else(|| IS_NULL.into())
    }
}

impl<T: Message + Default> Deserializer<Option<T>> for OptionalProtobuf {
    fetches_schemas!(Option<T>);

    fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<Option<T>> {
        decode(&self.0, raw)
    }
}

#[inline]
fn decode<T: Message + Default>(
    schemas: &WriterSchemas,
    raw: BorrowedRaw<'_>,
) -> Result<Option<T>> {
    let Some(mut frame) = frame(raw)? else { return Ok(None) };
    let writer = schemas.get(frame.id, SchemaKind::Protobuf)?;
    if writer.source.kind.is_some() {
        let path =
            frame.take_message_path().ok_or("the indexes of its message type are damaged")?;
        check_type(&writer, path, schemas.message.get().copied(), std::any::type_name::<T>())?;
    }
    Ok(Some(T::decode(frame.body)?))
}

/// Protobuf has no names on the wire, so one type of message often decodes as another, to nonsense.
/// A contract's schema says which to expect. Without one, the Rust type's name is the only clue.
#[inline]
fn check_type(writer: &ParsedSchema, path: &[u8], named: Option<&str>, rust: &str) -> Result {
    let expected = named.unwrap_or(rust);
    let is_expected = |it: &MessageType| match named {
        Some(full_name) => it.full_name == full_name,
        None => {
            (rust.strip_suffix(&it.name)).is_some_and(|rest| rest.is_empty() || rest.ends_with(':'))
        }
    };
    let selected = || writer.messages.iter().filter(|it| it.path == path);
    if selected().any(is_expected) {
        return Ok(());
    }
    let other =
        &selected().next().ok_or("its schema has no message type at its indexes")?.full_name;
    match named.is_some() || writer.messages.iter().any(is_expected) {
        true => Err(format!("it is a message of the type `{other}`, and not `{expected}`").into()),
        false => Ok(()),
    }
}

impl<T: Message> Serializer<T> for Protobuf {
    fn encode(&self, value: &T, target: &Target) -> Result<Option<Vec<u8>>> {
        let mut bytes = prefix(target, SchemaKind::Protobuf)?;
        value.encode(&mut bytes)?;
        Ok(Some(bytes))
    }
}

impl<T: Message> Serializer<Option<T>> for OptionalProtobuf {
    fn encode(&self, value: &Option<T>, target: &Target) -> Result<Option<Vec<u8>>> {
        value.as_ref().map_or(Ok(None), |value| Protobuf::default().encode(value, target))
    }
}
