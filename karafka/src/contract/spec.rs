//! A contract as plain data, which the macro writes into a `static`.

use karafka_rules::{Options, Setting, Value};

use super::Sample;
use crate::error::Result;
use crate::format::Target;
use crate::schema::{Schema, SchemaKind};

#[allow(missing_docs)]
pub struct Spec {
    /// The name of its struct.
    pub name: &'static str,
    pub topic: &'static str,
    /// Its struct's rustdoc.
    pub description: &'static str,
    pub declare: Option<Declare>,
    pub key: Option<PartSpec>,
    pub payload: PartSpec,
}

/// Lists a contract among those of the program.
pub struct Linked(pub &'static Spec);

inventory::collect!(Linked);

/// A `#[declare]`.
#[allow(missing_docs)]
pub struct Declare {
    pub partitions: Option<u64>,
    pub replication: Option<u64>,
    pub config: &'static [(&'static str, &'static str)],
}

/// A contract's keys, or its payloads.
#[allow(missing_docs)]
pub struct PartSpec {
    pub is_key: bool,
    /// The Rust type and the format, as they are written.
    pub type_name: &'static str,
    pub format_name: &'static str,
    pub framing: Option<SchemaKind>,
    pub schema: Option<&'static Schema>,
    pub strategy: SubjectStrategy,
    /// Decodes a sample, if the format can decode the type.
    pub read: Option<fn(&Sample<'_>) -> Result>,
    /// Decodes a sample and encodes it again, if the format can do both.
    pub rewrite: Option<Rewrite>,
    /// The type as a JSON Schema, if it is `Deserialize`.
    pub shape: Option<fn() -> serde_json::Value>,
}

pub(super) type Rewrite = fn(&Sample<'_>, &Target) -> Result<Option<Vec<u8>>>;

/// How a schema's subject is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubjectStrategy {
    /// `<topic>-value` or `<topic>-key`.
    Topic,
    /// The record's full name.
    Record,
    /// `<topic>-<the record's full name>`.
    TopicRecord,
}

impl Spec {
    /// Every contract that is linked into the program.
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Linked>.into_iter().map(|linked| linked.0)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// The payload, and then the key if there is one.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &PartSpec> {
        [&self.payload].into_iter().chain(&self.key)
    }

    /// Its `#[declare]`, as a route's options.
    pub(crate) fn options(&self) -> Options {
        let mut options = Options::default();
        let Some(Declare { partitions, replication, config }) = self.declare else {
            return options;
        };
        options.declare();
        for (setting, count) in
            [(Setting::Partitions, partitions), (Setting::Replication, replication)]
        {
            count.into_iter().for_each(|count| options.set(setting, Value::Count(count)));
        }
        config.iter().for_each(|(name, value)| options.set_topic_config(name, value));
        options
    }

    #[inline]
    pub(crate) fn target(&self, is_key: bool) -> Target {
        let part = if is_key { self.key.as_ref() } else { Some(&self.payload) };
        let (framing, schema) = part.map_or((None, None), |part| (part.framing, part.schema));
        Target { topic: self.topic, is_key, framing, schema }
    }
}

impl std::fmt::Debug for Spec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl PartSpec {
    pub(crate) fn role(&self) -> &'static str {
        if self.is_key { "key" } else { "payload" }
    }

    /// `topic` is the name on the broker. `None` if it takes the name of a schema, and there is none.
    pub(crate) fn subject(&self, topic: &str) -> Option<String> {
        Some(match self.strategy {
            SubjectStrategy::Topic if self.is_key => format!("{topic}-key"),
            SubjectStrategy::Topic => format!("{topic}-value"),
            SubjectStrategy::Record => self.schema?.name.to_owned(),
            SubjectStrategy::TopicRecord => format!("{topic}-{}", self.schema?.name),
        })
    }
}
