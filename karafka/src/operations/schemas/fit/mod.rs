//! Tries a contract's Rust type on a schema, with messages that are made up from that schema.
//!
//! They go through the contract's own format, so serde's defaults, aliases and renames all count.

#![cfg_attr(not(feature = "schema-registry"), allow(dead_code))]

#[cfg(feature = "avro")]
mod avro;
mod json;
#[cfg(feature = "protobuf")]
pub(super) mod protobuf;

use std::collections::HashMap;
use std::sync::Arc;

use crate::contract::{PartSpec, Sample};
use crate::error::Error;
use crate::format::Target;
use crate::schema::frame::PREFIX;
use crate::schema::{ParsedSchema, Schema, SchemaKind, SchemaSource};

pub enum Finding {
    Misfit(String),
    /// Why something could not be checked.
    Doubt(String),
}

/// What a made-up string is, in the order of trying. Types such as ids and dates refuse most.
const TEXTS: [&str; 8] = [
    "1",
    "00000000-0000-4000-8000-000000000001",
    "2000-01-01T00:00:00Z",
    "2000-01-01",
    "2000-01-01T00:00:00",
    "00:00:00",
    "https://example.com/",
    "127.0.0.1",
];

/// A message of a recursive schema ends about here.
const DEEPEST: usize = 6;
/// The most messages that are made up for one schema.
const MOST_ROUNDS: usize = 512;

/// What a made-up message is like.
#[derive(Default)]
struct Choices {
    /// Selects a branch of each union and a symbol of each enum.
    round: usize,
    /// An index into `TEXTS` for the strings of the fields of a name.
    texts: HashMap<String, usize>,
    /// How many rounds it takes to cover the choices that were met so far.
    rounds: usize,
    /// The values in the message so far. It bounds one of a wide, recursive schema.
    values: usize,
}

impl Choices {
    /// One of `count`. `within` is the number of combinations that lead to this choice.
    fn pick(&mut self, count: usize, within: usize) -> usize {
        self.rounds = self.rounds.max(within.saturating_mul(count)).min(MOST_ROUNDS);
        self.round / within % count.max(1)
    }

    fn text(&self, field: &str) -> &'static str {
        TEXTS[self.texts.get(field).copied().unwrap_or(0)]
    }

    /// Whether a value at this depth should be the smallest that there is.
    fn must_end(&mut self, depth: usize) -> bool {
        self.values += 1;
        depth > DEEPEST || self.values > 10_000
    }
}

/// Where in a schema a value is made up.
#[derive(Clone, Copy)]
struct Place<'a> {
    field: &'a str,
    depth: usize,
    /// For [`Choices::pick`].
    within: usize,
}

impl<'a> Place<'a> {
    const ROOT: Self = Self { field: "", depth: 0, within: 1 };

    fn in_field(self, field: &'a str) -> Self {
        Self { field, depth: self.depth + 1, ..self }
    }

    fn in_branch(self, of: usize) -> Self {
        Self { within: self.within.saturating_mul(of.max(1)), ..self }
    }
}

/// Whether the type can read what was written with `writer`.
pub fn reading(part: &PartSpec, writer: SchemaSource) -> Vec<Finding> {
    if let Some(other) = writer.kind.filter(|&kind| Some(kind) != part.framing) {
        return vec![Finding::Misfit(format!("that is {other}"))];
    }
    let Some(read) = part.read else { return Vec::new() };
    try_samples(part, writer, &|sample| read(sample).map(|()| None))
}

/// Whether the type can read the contract's own schema, and write it if `is_written`.
pub fn own(part: &PartSpec, target: &Target, schema: &Schema, is_written: bool) -> Vec<Finding> {
    match part.rewrite.filter(|_| is_written) {
        Some(rewrite) => try_samples(part, schema.source(), &|sample| rewrite(sample, target)),
        None if is_written => vec![Finding::Doubt(format!(
            "`{}` is not checked against its schema, which needs `#[derive(Deserialize)]` too",
            part.type_name
        ))],
        None => reading(part, schema.source()),
    }
}

/// Decodes a sample, and gives what the type writes for it, if it is to write.
type Attempt<'a> = &'a dyn Fn(&Sample<'_>) -> crate::Result<Option<Vec<u8>>>;

fn try_samples(part: &PartSpec, writer: SchemaSource, attempt: Attempt<'_>) -> Vec<Finding> {
    let writer = match writer.parse() {
        Ok(writer) => Arc::new(writer),
        // A partition would wait at the first message that was written with it.
        Err(why) => return vec![Finding::Misfit(format!("it does not parse: {why}"))],
    };
    let checked = match writer.source.kind {
        #[cfg(feature = "avro")]
        _ if let Some(schema) = &writer.avro => {
            Ok(in_rounds(part, &writer, attempt, |it| avro::sample(&schema.tree, it), |_| None))
        }
        #[cfg(feature = "protobuf")]
        Some(SchemaKind::Protobuf) => protobuf::check(part, &writer, attempt),
        Some(SchemaKind::Json) => json::JsonSchema::of(&writer.source).map(|schema| {
            in_rounds(part, &writer, attempt, |it| schema.sample(it), |it| schema.misfit(it))
        }),
        _ => Ok(Vec::new()),
    };
    checked.unwrap_or_else(|why| vec![Finding::Doubt(format!("a schema is not checked: {why}"))])
}

/// `misfit` looks at what the type has written.
fn in_rounds(
    part: &PartSpec,
    writer: &Arc<ParsedSchema>,
    attempt: Attempt<'_>,
    make_up: impl Fn(&mut Choices) -> Vec<u8>,
    misfit: impl Fn(&[u8]) -> Option<String>,
) -> Vec<Finding> {
    let (mut choices, mut findings) = (Choices::default(), Vec::new());
    while choices.round < choices.rounds.max(1) {
        choices.values = 0;
        match attempt(&Sample { bytes: &make_up(&mut choices), writer }) {
            Ok(written) => {
                findings.extend(written.and_then(|it| misfit(&it[PREFIX..])).map(Finding::Misfit));
            }
            Err(error) if is_structural(&error) => {
                findings.push(Finding::Misfit(error.to_string()))
            }
            Err(error) => {
                let text = choices.texts.entry(field_of(&error)).or_default();
                if *text + 1 < TEXTS.len() {
                    *text += 1;
                    continue;
                }
                findings.push(Finding::Doubt(format!(
                    "`{}` refuses the values that were made up, so it is checked only in part: {error}",
                    part.type_name
                )));
            }
        }
        choices.round += 1;
    }
    findings
}

/// Whether the error is about the form of a message, and would come with any values in it.
fn is_structural(error: &Error) -> bool {
    const WORDS: [&str; 8] = [
        "missing field",
        "invalid type",
        "unknown variant",
        "unknown field",
        "did not match any variant",
        // The Avro library's words for what a type writes.
        "doesn't exist in record",
        "could not serialize",
        "failed to find",
    ];
    let text = error.to_string().to_lowercase();
    WORDS.iter().any(|word| text.contains(word))
}

#[cfg_attr(not(feature = "schema-registry"), allow(unused_variables))]
fn field_of(error: &Error) -> String {
    #[cfg(feature = "schema-registry")]
    if let Some(at) = error.downcast_ref::<crate::format::framed::FieldError>() {
        return at.path.rsplit('.').next().unwrap_or_default().into();
    }
    String::new()
}
