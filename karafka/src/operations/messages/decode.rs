//! Turns a key or a payload into text, without the types of the route's consumer.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::IgnoredAny;

use super::source::Source;
use crate::operations::Context;
use crate::schema::frame::{Frame, SchemaId};
use crate::schema::{ParsedSchema, Registry, SchemaKind};

/// Each costs requests to the registry, and any bytes can look like an id.
const MOST_SCHEMAS: usize = 100;
/// A message is shown undecoded rather than not at all.
const PATIENCE: Duration = Duration::from_secs(5);

/// A key, a payload or a header's value.
#[derive(Debug, PartialEq, Serialize)]
pub struct Shown {
    pub format: ShownAs,
    /// Always a string, so that no reader of JSON rounds a number. It is not escaped.
    pub text: String,
    /// The size in Kafka.
    pub bytes: usize,
    /// `text` is only the start.
    pub cut: bool,
    pub schema_id: Option<String>,
    /// Why the route's format could not decode it.
    pub problem: Option<String>,
}

/// The text of the three formats with a schema is JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ShownAs {
    Json,
    Text,
    Hex,
    BigEndian,
    #[cfg(feature = "avro")]
    Avro,
    #[cfg(feature = "protobuf")]
    Protobuf,
    JsonSchema,
}

pub struct Decoder {
    registry: Option<Result<Arc<Registry>, String>>,
    /// The type of the payload and of the key, if its format is `BigEndian`.
    numbers: [Option<&'static str>; 2],
    schemas: HashMap<SchemaId, Result<Writer, String>>,
}

/// The schema that a message was written with.
struct Writer {
    schema: ParsedSchema,
    #[cfg(feature = "protobuf")]
    descriptors: Option<protox::prost_reflect::DescriptorPool>,
}

impl Shown {
    fn new(format: ShownAs, text: String, bytes: &[u8]) -> Self {
        Self { format, text, bytes: bytes.len(), cut: false, schema_id: None, problem: None }
    }

    /// As JSON or text if it is that, and else as hex.
    pub(super) fn plain(bytes: &[u8]) -> Self {
        let is_binary = |c: char| c.is_control() && !c.is_whitespace();
        match str::from_utf8(bytes) {
            Ok(text) if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
                Self::new(ShownAs::Json, text.into(), bytes)
            }
            Ok(text) if !text.contains(is_binary) => Self::new(ShownAs::Text, text.into(), bytes),
            _ => Self::new(ShownAs::Hex, hex(bytes), bytes),
        }
    }

    pub fn is_hex(&self) -> bool {
        self.format == ShownAs::Hex
    }

    pub(super) fn cut_at(mut self, limit: usize) -> Self {
        self.cut = self.text.len() > limit;
        self.text.truncate(self.text.floor_char_boundary(limit));
        self.text.shrink_to_fit();
        self
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(2 * bytes.len());
    bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
    text
}

impl Decoder {
    pub fn new(context: &Context<'_>, source: &Source<'_>) -> Self {
        let plan = &context.plan.clusters[&source.subscription.cluster].registry;
        Self {
            registry: source
                .may_be_framed
                .then(|| crate::registry::connect(plan).transpose())
                .flatten(),
            numbers: source.route.map_or([None; 2], |route| route.handler.big_endian_types()),
            schemas: HashMap::new(),
        }
    }

    pub async fn show(
        &mut self,
        bytes: Option<&[u8]>,
        headers: &[u8],
        is_key: bool,
    ) -> Option<Shown> {
        let bytes = bytes?;
        if let Some(text) = self.numbers[usize::from(is_key)].and_then(|kind| number(kind, bytes)) {
            return Some(Shown::new(ShownAs::BigEndian, text, bytes));
        }
        let (Some(registry), Ok(frame)) = (&self.registry, Frame::of(bytes, headers, is_key))
        else {
            return Some(Shown::plain(bytes));
        };
        let id = frame.id;
        if !self.schemas.contains_key(&id) && self.schemas.len() < MOST_SCHEMAS {
            self.schemas.insert(id, Writer::fetch(registry, id).await);
        }
        let decoded = match self.schemas.get(&id) {
            Some(Ok(writer)) => writer.decode(frame),
            Some(Err(why)) => Err(why.clone()),
            None => Err(format!("these messages name more than {MOST_SCHEMAS} schemas")),
        };
        let shown = match decoded {
            Ok((format, text)) => Shown::new(format, text, bytes),
            Err(why) => Shown { problem: Some(why), ..Shown::plain(bytes) },
        };
        Some(Shown { schema_id: Some(id.to_string()), ..shown })
    }
}

impl Writer {
    async fn fetch(registry: &Result<Arc<Registry>, String>, id: SchemaId) -> Result<Self, String> {
        let source = tokio::time::timeout(PATIENCE, registry.as_ref()?.whole_source(id)).await;
        let source = source.map_err(|_| "the schema registry does not answer")?;
        let source = source.map_err(|error| error.to_string())?;
        Ok(Self {
            #[cfg(feature = "protobuf")]
            descriptors: (source.kind == Some(SchemaKind::Protobuf))
                .then(|| crate::operations::schemas::descriptors(&source))
                .transpose()?,
            schema: source.parse()?,
        })
    }

    fn decode(&self, frame: Frame<'_>) -> Result<(ShownAs, String), String> {
        #[cfg(feature = "avro")]
        if let Some(schema) = &self.schema.avro {
            return Ok((ShownAs::Avro, super::avro::to_json(&schema.plain, frame.body)?));
        }
        #[cfg(feature = "protobuf")]
        if let Some(pool) = &self.descriptors {
            return Ok((ShownAs::Protobuf, super::protobuf::to_json(pool, &self.schema, frame)?));
        }
        match (self.schema.source.kind, Shown::plain(frame.body)) {
            (Some(kind @ (SchemaKind::Avro | SchemaKind::Protobuf)), _) => {
                Err(format!("it is {kind}, and the app was built without that cargo feature"))
            }
            (_, Shown { format: ShownAs::Json, text, .. }) => Ok((ShownAs::JsonSchema, text)),
            _ => Err("it is not JSON".into()),
        }
    }
}

/// `type_name` is that of a number, or of an `Option` of one.
fn number(type_name: &str, bytes: &[u8]) -> Option<String> {
    macro_rules! first_of {
        ($($number:ident)*) => {
            match type_name.trim_end_matches('>').rsplit('<').next()? {
                $(stringify!($number) => $number::from_be_bytes(bytes.try_into().ok()?).to_string(),)*
                _ => return None,
            }
        };
    }
    Some(first_of!(i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_stay_exact_and_binary_is_hex_and_a_cut_keeps_the_size() {
        let json = r#"{"id": 123456789012345678901234567890, "price": 1.10}"#;
        let shown = Shown::plain(json.as_bytes());
        assert_eq!((shown.format, &*shown.text), (ShownAs::Json, json));
        assert_eq!(Shown::plain(b"\0\xffa").text, "00ff61");
        let cut = Shown::plain("żółw".as_bytes()).cut_at(3);
        assert_eq!((cut.format, &*cut.text, cut.bytes, cut.cut), (ShownAs::Text, "ż", 7, true));
        let name = std::any::type_name::<Option<i64>>();
        assert_eq!(number(name, &(i64::MIN + 1).to_be_bytes()).unwrap(), "-9223372036854775807");
        assert_eq!(number(name, b"short"), None);
    }
}
