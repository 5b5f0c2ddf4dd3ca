//! A route's consumer with everything that depends on its types.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use crate::chunk::Run;
use crate::consumer::{Codec, Consumer, Filter, Layer, Message};
use crate::contract::Spec;
use crate::error::Result;
use crate::format::{BorrowedRaw, Deserializer, MetadataFormat, Part};
use crate::machine::KeyId;
use crate::producer::Producer;
use crate::schema::SchemaKind;

type By<T, K> = Box<dyn Fn(Message<'_, T, K>) -> Result<KeyId> + Send + Sync>;
pub(super) type BoxFilter<T, K> = Box<dyn Filter<T, K>>;
type BuildFilter<T, K> = Box<dyn Fn() -> BoxFilter<T, K> + Send + Sync>;
type NewLayer = Box<dyn Fn() -> Box<dyn Layer> + Send + Sync>;

pub(crate) struct ConsumerParts<C: Consumer> {
    pub(super) build: Box<dyn Fn() -> C + Send + Sync>,
    pub(super) format: C::Format,
    pub(super) key_format: C::KeyFormat,
    pub(super) metadata_format: Arc<dyn MetadataFormat<C::Metadata>>,
    pub(super) by: By<C::Payload, C::Key>,
    pub(super) filters: Vec<BuildFilter<C::Payload, C::Key>>,
    /// Outermost first.
    pub(super) middleware: Vec<NewLayer>,
}

impl<C: Consumer> ConsumerParts<C> {
    /// The kind of schema that one of the formats needs from the registry.
    pub(super) const FRAMING: Option<SchemaKind> = match C::Format::FRAMING {
        None => C::KeyFormat::FRAMING,
        some => some,
    };

    /// Whether one of the formats has a `prepare`.
    pub(super) const PREPARES: bool = C::Format::PREPARES || C::KeyFormat::PREPARES;

    /// Lanes, if the route has any, go by the raw key.
    pub fn new(
        build: impl Fn() -> C + Send + Sync + 'static,
        format: C::Format,
        key_format: C::KeyFormat,
        metadata_format: C::MetadataFormat,
    ) -> Self {
        let hasher = RandomState::new();
        // A message without a key needs no ordering, so its offset serves as its key.
        let by = move |message: Message<'_, _, _>| {
            Ok(KeyId(hasher.hash_one(message.raw_key().ok_or(message.offset()))))
        };
        let (build, by, metadata_format) =
            (Box::new(build), Box::new(by), Arc::new(metadata_format));
        let (filters, middleware) = Default::default();
        Self { build, format, key_format, metadata_format, by, filters, middleware }
    }

    /// Tells the formats which Protobuf messages to expect.
    pub fn of_contract(self, spec: &'static Spec) -> Self {
        let formats = [self.format.writer_schemas(), self.key_format.writer_schemas()];
        for (schemas, part) in formats.into_iter().zip(spec.parts()) {
            if let Some((schemas, schema)) = schemas.zip(part.schema) {
                schemas.message.get_or_init(|| schema.name);
            }
        }
        self
    }

    /// Fetches the schemas that these messages were written with, if the formats need any.
    pub(super) async fn resolve_schemas(&self, producer: &Producer, runs: &[Run]) -> Result {
        let Some(registry) = &producer.contracts().registry else { return Ok(()) };
        let key = C::KeyFormat::FRAMING.zip(self.key_format.writer_schemas());
        let payload = C::Format::FRAMING.zip(self.format.writer_schemas());
        for (format, is_key) in [(key, true), (payload, false)] {
            if let Some((kind, schemas)) = format {
                schemas.resolve(registry, kind, runs, is_key).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn prepare_formats(
        &self,
        producer: &Producer,
        message: Message<'_, C::Payload, C::Key>,
    ) -> Result {
        let registry = producer.contracts().registry.as_ref();
        self.key_format.prepare(&message.raw(Part::Key).for_prepare(registry)).await?;
        self.format.prepare(&message.raw(Part::Payload).for_prepare(registry)).await
    }

    pub fn by<H: Hash + Eq>(
        self,
        by: impl Fn(Message<'_, C::Payload, C::Key>) -> Result<H> + Send + Sync + 'static,
    ) -> Self {
        let hasher = RandomState::new();
        Self { by: Box::new(move |message| Ok(KeyId(hasher.hash_one(by(message)?)))), ..self }
    }

    pub fn filter<F: Filter<C::Payload, C::Key>>(
        mut self,
        build: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        self.filters.push(Box::new(move || Box::new(build())));
        self
    }

    /// Adds a middleware inside those added so far.
    pub fn middleware(
        mut self,
        build: impl Fn() -> Box<dyn Layer> + Send + Sync + 'static,
    ) -> Self {
        self.middleware.push(Box::new(build));
        self
    }
}

impl<C: Consumer> Codec<C::Payload, C::Key> for ConsumerParts<C> {
    fn payload(&self, raw: BorrowedRaw<'_>) -> Result<C::Payload> {
        self.format.decode_borrowed(raw)
    }

    fn key(&self, raw: BorrowedRaw<'_>) -> Result<C::Key> {
        self.key_format.decode_borrowed(raw)
    }
}
