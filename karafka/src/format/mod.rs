//! How keys and payloads are decoded and encoded.

mod big_endian;
mod finite;
mod foreign;
#[cfg(feature = "schema-registry")]
pub(crate) mod framed;
mod metadata;
mod serializer;
mod text;

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

pub use big_endian::BigEndian;
pub(crate) use finite::Finite;
pub use metadata::{DefaultMetadata, MetadataFormat};
pub use serializer::{Serializer, Target};
pub use text::Text;

use crate::chunk::Chunk;
use crate::error::{Blame, BoxError, Error, Result};
use crate::event::PartitionId;
use crate::header::Headers;
use crate::schema::{Registry, SchemaKind, WriterSchemas};
use crate::state::FromState;

const IS_NULL: &str = "it is null; declare an `Option` to accept that";

/// Turns the bytes of a key or a payload into a `T`.
///
/// One is built for each route from the app's state, through [`FromState`], and is shared by the
/// route's partitions.
#[diagnostic::on_unimplemented(
    message = "the format `{Self}` cannot decode `{T}`",
    label = "cannot be decoded",
    note = "`Json` and `Text` decode any type with `#[derive(serde::Deserialize)]`",
    note = "for a format of your own, write `impl karafka::Deserializer<{T}> for YourFormat`"
)]
pub trait Deserializer<T>: Send + Sync + 'static {
    /// Lets the built-in formats skip the pass that calls `prepare`.
    #[doc(hidden)]
    const PREPARES: bool = true;

    /// The kind of schema that it needs from the registry, if it does.
    #[doc(hidden)]
    const FRAMING: Option<SchemaKind> = None;

    /// Where the runtime puts those schemas.
    #[doc(hidden)]
    fn writer_schemas(&self) -> Option<&WriterSchemas> {
        None
    }

    /// Decodes one key or payload. An error blames the message, unless it is transient.
    fn decode(&self, raw: &Raw) -> Result<T>;

    /// Lets the built-in formats do without a `Raw`, which costs two atomic operations.
    #[doc(hidden)]
    #[inline]
    fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<T> {
        self.decode(&raw.to_raw())
    }

    /// Runs for each message, in offset order, before a consumer gets it: the place to fetch a
    /// schema. A failure is retried with the route's backoff, and holds back later messages.
    fn prepare(&self, raw: &Raw) -> impl Future<Output = Result> + Send {
        let _ = raw;
        async { Ok(()) }
    }
}

/// A format that writes and reads Schema Registry framing.
pub trait Framed {
    /// The language of its schemas.
    const KIND: SchemaKind;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Key,
    Payload,
}

/// A key or a payload that has not been decoded.
pub struct Raw {
    chunk: Arc<Chunk>,
    index: usize,
    part: Part,
    /// Only `prepare` is given one.
    #[cfg_attr(not(feature = "schema-registry"), allow(dead_code))]
    pub(crate) registry: Option<Arc<Registry>>,
}

/// A [`Raw`] with a lifetime. Users cannot name it.
#[derive(Clone, Copy)]
pub struct BorrowedRaw<'a> {
    pub(crate) chunk: &'a Arc<Chunk>,
    pub(crate) index: usize,
    pub(crate) part: Part,
}

impl<'a> BorrowedRaw<'a> {
    #[inline]
    pub(crate) fn to_raw(self) -> Raw {
        Raw { chunk: self.chunk.clone(), index: self.index, part: self.part, registry: None }
    }

    pub(crate) fn for_prepare(self, registry: Option<&Arc<Registry>>) -> Raw {
        Raw { registry: registry.cloned(), ..self.to_raw() }
    }

    #[inline]
    fn bytes(self) -> Option<&'a [u8]> {
        match self.part {
            Part::Key => self.chunk.get(self.index).key,
            Part::Payload => self.chunk.get(self.index).value,
        }
    }
}

impl Raw {
    /// The bytes, or `None` for a missing key or a tombstone.
    #[inline]
    pub fn bytes(&self) -> Option<&[u8]> {
        self.borrowed().bytes()
    }

    #[inline]
    fn borrowed(&self) -> BorrowedRaw<'_> {
        BorrowedRaw { chunk: &self.chunk, index: self.index, part: self.part }
    }

    /// Whether these are the key's bytes rather than the payload's.
    #[inline]
    pub fn is_key(&self) -> bool {
        self.part == Part::Key
    }

    /// The topic that the message came from.
    pub fn topic(&self) -> &str {
        self.chunk.partition().topic()
    }

    /// The message's headers.
    pub fn headers(&self) -> Headers<'_> {
        Headers::parse(self.chunk.get(self.index).headers)
    }

    /// The value of the message's last header of this name, unless there is none or it is null.
    pub fn header(&self, name: impl AsRef<str>) -> Option<&[u8]> {
        self.headers().last_value(name.as_ref())
    }
}

/// Leaves out the bytes, which may be confidential.
impl fmt::Debug for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Raw")
            .field("topic", &self.topic())
            .field("part", &self.part)
            .finish_non_exhaustive()
    }
}

/// A key or a payload that its format could not decode.
#[derive(Debug)]
pub struct DecodeError(Box<Undecodable>);

/// The source of a [`DecodeError`]. `anyhow` and `#[error(transparent)]` hide the type of the error
/// that they wrap and pass on its source, so this is what tells which message is at fault.
#[derive(Debug, thiserror::Error)]
#[error("{source}")]
pub(crate) struct Undecodable {
    partition: PartitionId,
    pub offset: i64,
    part: Part,
    pub blame: Blame,
    source: BoxError,
}

impl DecodeError {
    #[cold]
    pub(crate) fn new(raw: BorrowedRaw<'_>, error: Error) -> Self {
        Self(Box::new(Undecodable {
            partition: raw.chunk.partition().clone(),
            offset: raw.chunk.offset(raw.index),
            part: raw.part,
            blame: if error.is_transient() { error.blame() } else { Blame::Message },
            source: error.into_inner(),
        }))
    }

    /// The offset of the message.
    pub fn offset(&self) -> i64 {
        self.0.offset
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Undecodable { partition, offset, part, source, .. } = &*self.0;
        let part = if *part == Part::Key { "key" } else { "payload" };
        write!(f, "the {part} of {partition} at offset {offset} does not decode: {source}")
    }
}

impl std::error::Error for DecodeError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0)
    }
}

/// JSON, through serde; the default format of payloads.
///
/// A tombstone reads as `null`, so an `Option<T>` takes it. A byte-order mark is passed over.
// Not `Clone`, which would make its `FromState` overlap with that of a whole state.
#[derive(Debug, Default)]
pub struct Json;

impl<T: DeserializeOwned> Deserializer<T> for Json {
    const PREPARES: bool = false;

    fn decode(&self, raw: &Raw) -> Result<T> {
        self.decode_borrowed(raw.borrowed())
    }

    #[inline]
    fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<T> {
        from_json(raw.bytes().unwrap_or(b"null"))
    }
}

#[inline]
fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let bytes = without_mark(bytes);
    // Producers in C often send a string's terminator along.
    let json = bytes.strip_suffix(b"\0").unwrap_or(bytes);
    // One pass over the whole text is quicker than serde's check of each string in it.
    match str::from_utf8(json) {
        Ok(text) => serde_json::from_str(text),
        Err(_) => serde_json::from_slice(json),
    }
    .map_err(|error| explained(foreign::json(bytes, &error), without_value(error)))
}

/// .NET and Windows programs begin UTF-8 with a byte-order mark, which is no part of the text.
#[inline]
fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// The hint comes first, since a dead letter keeps only the start of an error.
#[cold]
fn explained(hint: Option<String>, error: Error) -> Error {
    match hint {
        Some(hint) => format!("{hint} ({error})").into(),
        None => error,
    }
}

impl<S> FromState<S> for Json {
    fn from_state(_: &S) -> Self {
        Self
    }
}

/// Takes the offending value out of one of serde's messages, since errors end up in logs.
#[cold]
fn without_value(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    let text = error.to_string();
    let quotes_value = ["invalid type: ", "invalid value: ", "unknown variant "];
    match (text.find(['"', '`']), text.rfind(", expected ")) {
        (Some(start), Some(end))
            if start < end && quotes_value.iter().any(|s| text.starts_with(s)) =>
        {
            format!("{}{}", text[..start].trim_end(), &text[end..]).into()
        }
        _ => error.into(),
    }
}

/// The format of a key or payload whose type the consumer does not state.
#[derive(Debug, Default)]
pub struct NoFormat;

impl Deserializer<()> for NoFormat {
    const PREPARES: bool = false;

    fn decode(&self, _: &Raw) -> Result {
        Ok(())
    }
}

impl<S> FromState<S> for NoFormat {
    fn from_state(_: &S) -> Self {
        Self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoding_error_says_what_is_wrong_without_quoting_the_value() {
        let text = |json| without_value(serde_json::from_str::<u8>(json).unwrap_err()).to_string();
        let card = r#""4111, expected 1111""#;
        assert_eq!(text(card), "invalid type: string, expected u8 at line 1 column 21");
        assert_eq!(text("4111"), "invalid value: integer, expected u8 at line 1 column 4");
        assert_eq!(text(""), "EOF while parsing a value at line 1 column 0");
    }
}
