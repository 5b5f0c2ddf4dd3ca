//! A schema as a registry holds it, and as a format needs it.

use super::SchemaKind;

#[derive(Clone, Debug)]
pub(crate) struct SchemaSource {
    /// `None` for the test kit's stand-in, with which it writes a contract that has no schema.
    pub kind: Option<SchemaKind>,
    pub text: String,
    /// The name and the text of each schema that it needs, directly or not.
    pub references: Vec<(String, String)>,
}

pub(crate) struct ParsedSchema {
    pub source: SchemaSource,
    #[cfg(feature = "avro")]
    pub avro: Option<super::avro::AvroSchema>,
    #[cfg(feature = "protobuf")]
    pub messages: Vec<super::protobuf::MessageType>,
}

impl SchemaSource {
    /// A kind whose feature is off stays unparsed, since no format can read it anyway.
    pub fn parse(self) -> Result<ParsedSchema, String> {
        Ok(ParsedSchema {
            #[cfg(feature = "avro")]
            avro: (self.kind == Some(SchemaKind::Avro))
                .then(|| super::avro::AvroSchema::parse(&self))
                .transpose()?,
            #[cfg(feature = "protobuf")]
            messages: match self.kind {
                Some(SchemaKind::Protobuf) => super::protobuf::message_types(&self.text)?,
                _ => Vec::new(),
            },
            source: self,
        })
    }

    /// Whether the schema has this word in quotes, as it has the names of its fields.
    pub fn names(&self, word: &str) -> bool {
        let quoted = format!("\"{word}\"");
        self.texts().any(|text| text.contains(&quoted))
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        self.references.iter().map(|(_, text)| text).chain([&self.text])
    }
}

impl ParsedSchema {
    pub fn size(&self) -> usize {
        self.source.texts().map(String::len).sum()
    }
}
