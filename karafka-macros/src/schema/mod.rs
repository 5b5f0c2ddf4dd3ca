//! Reads and checks a contract's schema files at build time.

#[cfg(feature = "avro")]
mod avro;
mod json;
#[cfg(feature = "protobuf")]
mod protobuf;

use std::path::{Path, PathBuf};

use karafka_rules::{Problem, quoted};
use syn::LitStr;

pub struct Schema {
    /// Its variant of `SchemaKind`.
    pub kind: &'static str,
    /// The full name of the record or the message, or a JSON schema's title. It may be empty.
    pub name: String,
    /// What selects a Protobuf message on the wire.
    pub message_path: Vec<u8>,
    /// Each comes after those that it refers to, so the schema's own is the last.
    pub files: Vec<File>,
}

pub struct File {
    /// What other files call it.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
    /// Indexes of earlier files.
    pub references: Vec<usize>,
}

/// What the contract says beside the schema's path.
#[cfg_attr(not(all(feature = "avro", feature = "protobuf")), allow(dead_code))]
pub struct Wish<'a> {
    pub references: &'a [LitStr],
    pub message: Option<LitStr>,
    /// The Rust type, as it is written.
    pub type_name: String,
}

/// A problem, with the argument that it is about.
pub type Failure = (LitStr, Problem);

#[cfg_attr(not(any(feature = "avro", feature = "protobuf")), allow(unused_variables))]
pub fn read(written: &LitStr, wish: &Wish<'_>) -> Result<Schema, Failure> {
    let refuse = |message: String, hint: &str| Err((written.clone(), Problem::new(message, hint)));
    match written.value().rsplit_once('.').map(|(_, extension)| extension) {
        #[cfg(feature = "avro")]
        Some("avsc") => avro::read(written, wish),
        #[cfg(feature = "protobuf")]
        Some("proto") => protobuf::read(written, wish),
        Some("json") => json::read(written),
        #[allow(unreachable_patterns)]
        Some(extension @ ("avsc" | "proto")) => {
            let feature = if extension == "avsc" { "avro" } else { "protobuf" };
            let hint = format!("turn on karafka's cargo feature `{feature}`");
            refuse(format!("an `.{extension}` file needs a feature that is off"), &hint)
        }
        _ => refuse(
            "the name of a schema's file does not say what language it is in".into(),
            "end it in `.avsc` for Avro, `.proto` for Protobuf, or `.json` for JSON Schema",
        ),
    }
}

/// The folder of the crate that is being compiled.
fn crate_folder() -> PathBuf {
    std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default().into()
}

impl File {
    fn at(written: &LitStr) -> Result<Self, Failure> {
        Self::read(&crate_folder().join(written.value()), &written.value())
            .map_err(|it| (written.clone(), it))
    }

    fn read(path: &Path, name: &str) -> Result<Self, Problem> {
        let text = std::fs::read_to_string(path).map_err(|error| {
            let hint = match error.kind() {
                std::io::ErrorKind::InvalidData => "save it as UTF-8",
                _ => "write its path from the folder that has the crate's Cargo.toml",
            };
            Problem::new(format!("cannot read {}: {error}", quoted(name)), hint)
        })?;
        // A checkout on Windows must not make another schema of it.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Ok(Self { name: name.into(), path: path.into(), text, references: Vec::new() })
    }

    fn invalid(&self, language: &str, error: impl std::fmt::Display) -> Problem {
        let message = format!("{} is not valid {language}: {error}", quoted(&self.name));
        Problem::new(message, "correct the file")
    }
}
