//! Tries a `prost` type on a message of a `.proto` file, one field at a time.

use std::sync::Arc;

use prost::Message;
use prost::encoding::{WireType, encode_key};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use protox::prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value,
};

use super::{Attempt, DEEPEST, Finding};
use crate::contract::{PartSpec, Sample};
use crate::schema::frame::PREFIX;
use crate::schema::{ParsedSchema, SchemaSource, protobuf};

const OWN_NAME: &str = "the schema.proto";

impl FileResolver for SchemaSource {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let reference = self.references.iter().find(|(known, _)| known == name).map(|it| &it.1);
        let text = if name == OWN_NAME { Some(&self.text) } else { reference };
        let mut file =
            protobuf::file(name, text.ok_or_else(|| protox::Error::file_not_found(name))?)?;
        if file.name() != name {
            let mut descriptor = file.file_descriptor_proto().clone();
            descriptor.name = Some(name.into());
            file = File::from_file_descriptor_proto(descriptor);
        }
        Ok(file)
    }
}

pub(super) fn check(
    part: &PartSpec,
    writer: &Arc<ParsedSchema>,
    attempt: Attempt<'_>,
) -> Result<Vec<Finding>, String> {
    let is_in_file = |name: &&str| writer.messages.iter().any(|it| it.full_name == *name);
    if let Some(name) = part.schema.map(|schema| schema.name).filter(|it| !is_in_file(it)) {
        return Ok(vec![Finding::Misfit(format!("it has no message `{name}`"))]);
    }
    let references = writer.source.references.iter().map(|(_, text)| text);
    if references.chain([&writer.source.text]).any(|text| protobuf::has_edition(text)) {
        return Err("the fields of a Protobuf edition are not compared with the type".into());
    }
    let message = message(part, writer)?;
    let mut types = writer.messages.iter();
    let path =
        &types.find(|it| it.full_name == message.full_name()).ok_or("it has no messages")?.path;
    let written_path = part.schema.map_or(0, |schema| schema.message_path.len());
    let rewrite = |body: &[u8]| -> crate::Result<_> {
        let written = attempt(&Sample { bytes: &[path, body].concat(), writer })?;
        Ok(written.map(|bytes| bytes[PREFIX + written_path..].to_vec()))
    };
    let mut findings = Vec::new();
    for field in message.fields() {
        let mut sample = DynamicMessage::new(message.clone());
        sample.set_field(&field, value(&field, 0));
        let name = field.name();
        findings.extend(match rewrite(&sample.encode_to_vec()) {
            Err(error) => Some(Finding::Misfit(format!("at `{name}`: {error}"))),
            Ok(Some(bytes)) if bytes.is_empty() => Some(Finding::Doubt(format!(
                "`{}` never writes the field `{name}`",
                part.type_name
            ))),
            Ok(_) => None,
        });
    }
    // A type keeps or refuses a number only if it has a field with that tag.
    let last = message.fields().map(|field| field.number()).max().unwrap_or(0).min(10_000);
    let is_written = matches!(rewrite(&[]), Ok(Some(_)));
    let unchanged = rewrite(&[]).ok().flatten();
    for tag in (1..=last + 100).filter(|&tag| is_written && message.get_field(tag).is_none()) {
        let mut sample = Vec::new();
        encode_key(tag, WireType::Varint, &mut sample);
        sample.push(1);
        if rewrite(&sample).ok().flatten() != unchanged {
            findings.push(Finding::Misfit(format!(
                "it has a field with the tag {tag}, and the schema has none"
            )));
        }
    }
    Ok(findings)
}

pub fn descriptors(source: &SchemaSource) -> Result<DescriptorPool, String> {
    let mut files = ChainFileResolver::new();
    files.add(source.clone());
    files.add(GoogleFileResolver::new());
    let mut compiler = protox::Compiler::with_file_resolver(files);
    compiler.open_file(OWN_NAME).map_err(|error| format!("{error:?}"))?;
    Ok(compiler.descriptor_pool())
}

/// Those of the schema itself, without those of its references.
pub fn own_messages(pool: &DescriptorPool) -> impl Iterator<Item = MessageDescriptor> {
    pool.all_messages().filter(|it| it.parent_file().name() == OWN_NAME)
}

/// The one that the contract's schema names, or else the Rust type, or else the file's first.
fn message(part: &PartSpec, writer: &ParsedSchema) -> Result<MessageDescriptor, String> {
    let pool = descriptors(&writer.source)?;
    let rust = part.type_name.trim_end_matches('>').rsplit([':', '<']).next();
    let is_wanted = |it: &MessageDescriptor| match part.schema {
        Some(schema) => it.full_name() == schema.name,
        None => Some(it.name()) == rust,
    };
    let own = || own_messages(&pool);
    own().find(is_wanted).or_else(|| own().next()).ok_or("it has no messages".into())
}

/// A value that is not the field's default, which would not be written.
fn value(field: &FieldDescriptor, depth: usize) -> Value {
    let one = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            let key = value(&entry.map_entry_key_field(), depth).into_map_key();
            let entry = key.map(|key| (key, value(&entry.map_entry_value_field(), depth)));
            return Value::Map(entry.into_iter().collect());
        }
        Kind::Message(kind) => {
            let mut message = DynamicMessage::new(kind.clone());
            let is_wanted =
                |it: &FieldDescriptor| depth < DEEPEST / 2 || it.kind().as_message().is_none();
            kind.fields()
                .filter(is_wanted)
                .for_each(|it| message.set_field(&it, value(&it, depth + 1)));
            Value::Message(message)
        }
        Kind::Enum(kind) => {
            Value::EnumNumber(kind.values().last().map_or(0, |it| it.number()).max(1))
        }
        Kind::Double => Value::F64(1.0),
        Kind::Float => Value::F32(1.0),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(1),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(1),
        Kind::Uint32 | Kind::Fixed32 => Value::U32(1),
        Kind::Uint64 | Kind::Fixed64 => Value::U64(1),
        Kind::Bool => Value::Bool(true),
        Kind::String => Value::String("1".into()),
        Kind::Bytes => Value::Bytes(bytes::Bytes::from_static(b"1")),
    };
    if field.is_list() { Value::List(vec![one]) } else { one }
}
