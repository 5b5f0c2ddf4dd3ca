//! Schemas: those of contracts, those that messages were written with, and the registry of both.

#![cfg_attr(not(all(feature = "avro", feature = "protobuf", feature = "cli")), allow(dead_code))]

mod answer;
#[cfg(feature = "avro")]
pub(crate) mod avro;
mod cache;
#[cfg(feature = "avro")]
pub(crate) mod decimal;
#[cfg(feature = "protobuf")]
mod editions;
pub(crate) mod frame;
pub(crate) mod lookup;
mod memo;
mod memory;
mod parsed;
#[cfg(feature = "protobuf")]
pub(crate) mod protobuf;
mod registry;
mod writers;

use std::fmt;
use std::sync::OnceLock;

pub(crate) use answer::RegistryError;
pub(crate) use memo::Memo;
pub(crate) use parsed::{ParsedSchema, SchemaSource};
pub(crate) use registry::{Registered, Registry, Request, Transport, Writing};
pub use writers::WriterSchemas;

/// The schema languages of a registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaKind {
    /// Avro.
    Avro,
    /// Protocol Buffers.
    Protobuf,
    /// JSON Schema.
    Json,
}

impl SchemaKind {
    /// Its `schemaType` in the registry's API.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Avro => "AVRO",
            Self::Protobuf => "PROTOBUF",
            Self::Json => "JSON",
        }
    }
}

impl fmt::Display for SchemaKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avro => "Avro",
            Self::Protobuf => "Protobuf",
            Self::Json => "JSON Schema",
        })
    }
}

/// The schema that a contract writes with, as the macro has read and checked it.
pub struct Schema {
    pub(crate) kind: SchemaKind,
    /// The full name of the record or the message, or a JSON schema's title.
    pub(crate) name: &'static str,
    /// Which message of a Protobuf file is written, as it goes on the wire.
    pub(crate) message_path: &'static [u8],
    /// Each file comes after those that it refers to, so the schema's own is the last.
    pub(crate) files: &'static [SchemaFile],
    parsed: OnceLock<Result<ParsedSchema, String>>,
}

/// A schema's own text, or that of one of its references.
pub struct SchemaFile {
    /// What other files call it. For a reference, that is also its subject.
    pub name: &'static str,
    /// The file's contents.
    pub text: &'static str,
    /// The indexes of the files that it refers to.
    pub references: &'static [usize],
}

impl Schema {
    /// `files` must not be empty.
    pub const fn new(
        kind: SchemaKind,
        name: &'static str,
        message_path: &'static [u8],
        files: &'static [SchemaFile],
    ) -> Self {
        Self { kind, name, message_path, files, parsed: OnceLock::new() }
    }

    pub(crate) fn source(&self) -> SchemaSource {
        let (own, references) = self.files.split_last().expect("a schema has a file");
        let references = references.iter().map(|it| (it.name.into(), it.text.into())).collect();
        SchemaSource { kind: Some(self.kind), text: own.text.into(), references }
    }

    pub(crate) fn parsed(&self) -> Result<&ParsedSchema, &str> {
        self.parsed.get_or_init(|| self.source().parse()).as_ref().map_err(String::as_str)
    }
}
