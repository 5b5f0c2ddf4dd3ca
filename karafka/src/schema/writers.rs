//! The schemas that a route's messages were written with.
//!
//! They are fetched before a batch reaches its consumer, so that decoding never waits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::frame::{Frame, SchemaId};
use super::{ParsedSchema, Registry, RegistryError, SchemaKind};
use crate::chunk::Run;
use crate::error::{Error, Result};
use crate::sync::lock;

/// How long a registry must lack an id before the message is blamed. One of its replicas may lag.
const PATIENCE: Duration = Duration::from_secs(10);
/// Registries count their ids up from 1 or from 100,001, so other numbers suggest a damaged message.
const LIKELY_IDS: std::ops::Range<u32> = 1..1 << 24;
/// How many unusable ids a route remembers.
const MOST_BLAMED: usize = 10_000;

/// What a format that reads Schema Registry framing knows, for the keys or payloads of one route.
#[derive(Default)]
pub struct WriterSchemas {
    registry: OnceLock<Arc<Registry>>,
    /// The first ones, which are read without a lock. Any others are in the registry's cache.
    pinned: [OnceLock<(SchemaId, Arc<ParsedSchema>)>; 8],
    /// For each unusable id, the topic, the partition and the offset of the first message with it.
    blamed: Mutex<HashMap<SchemaId, (String, i32, i64)>>,
    /// The Protobuf message that the route's contract names.
    pub(crate) message: OnceLock<&'static str>,
}

/// The keys or the payloads of some messages.
#[derive(Clone, Copy)]
struct Side<'a> {
    runs: &'a [Run],
    is_key: bool,
}

impl Side<'_> {
    /// The offset and the id of each. A message without one is left for decoding to report.
    fn ids(self) -> impl Iterator<Item = (i64, SchemaId)> {
        let messages =
            self.runs.iter().flat_map(|run| run.indices.clone().map(|i| run.chunk.get(i)));
        messages.filter_map(move |message| {
            let bytes = if self.is_key { message.key } else { message.value }?;
            Some((message.offset, Frame::of(bytes, message.headers, self.is_key).ok()?.id))
        })
    }
}

impl WriterSchemas {
    #[inline]
    fn pinned(&self, id: SchemaId) -> Option<&Arc<ParsedSchema>> {
        let mut pinned = self.pinned.iter().map_while(OnceLock::get);
        pinned.find_map(|(known, schema)| (*known == id).then_some(schema))
    }

    pub(crate) fn pin(&self, id: SchemaId, schema: &Arc<ParsedSchema>) {
        self.pinned.iter().find(|slot| slot.get_or_init(|| (id, schema.clone())).0 == id);
    }

    /// The schema with this id, which [`resolve`](Self::resolve) has looked for.
    #[inline]
    pub(crate) fn get(&self, id: SchemaId, kind: SchemaKind) -> Result<Cow<'_, Arc<ParsedSchema>>> {
        match self.pinned(id) {
            Some(schema) => Ok(Cow::Borrowed(schema)),
            None => self.cached(id, kind).map(Cow::Owned),
        }
    }

    fn cached(&self, id: SchemaId, kind: SchemaKind) -> Result<Arc<ParsedSchema>> {
        let entry = self.registry.get().and_then(|registry| registry.cached(id));
        match entry.as_ref().map(|entry| (entry.value(), entry.missing_for())) {
            Some((Some(schema), _)) => match schema.source.kind.filter(|&other| other != kind) {
                Some(other) => Err(format!("its schema {id} is {other}, and not {kind}").into()),
                None => Ok(schema.clone()),
            },
            Some((None, Some(_))) => Err(format!("the schema registry has no schema {id}").into()),
            _ => Err(Error::transient(format!("the schema {id} has to be fetched again"))),
        }
    }

    /// Fetches the schemas of these messages of one partition. An error is transient, and means that
    /// none of them may be handed out. A bad message passes here, and fails when it is decoded.
    pub(crate) async fn resolve(
        &self,
        registry: &Arc<Registry>,
        kind: SchemaKind,
        runs: &[Run],
        is_key: bool,
    ) -> Result {
        let side = Side { runs, is_key };
        if side.ids().all(|(_, id)| self.pinned(id).is_some()) {
            return Ok(());
        }
        self.registry.get_or_init(|| registry.clone());
        Box::pin(self.fetch(registry, kind, side)).await
    }

    async fn fetch(&self, registry: &Arc<Registry>, kind: SchemaKind, side: Side<'_>) -> Result {
        let partition = side.runs[0].chunk.partition();
        let (topic, number) = (partition.topic(), partition.partition());
        let suspect = |offset: i64, why: &Error, more: &str| {
            let text = format!(
                "offset {offset} of {topic}/{number} cannot be read: {why}{more}; check that \
                 `schema_registry.url` is the producers' registry, that it has lost no schemas, \
                 and that the route has their format"
            );
            registry.note(Err(RegistryError::outage(text))).map_err(Error::transient)
        };
        let (mut bad, mut is_early) = (None, false);
        for (offset, id) in Vec::from_iter(side.ids().filter(|it| self.pinned(it.1).is_none())) {
            let missing_for = registry.fetch(id).await.map_err(Error::transient)?.missing_for();
            match self.get(id, kind) {
                Ok(schema) => self.pin(id, &schema),
                Err(_) if registry.is_in_memory => {}
                Err(why) if why.is_transient() => return Err(why),
                Err(why) if missing_for.is_some() && is_likely(id) => {
                    return suspect(offset, &why, "");
                }
                Err(why) if !self.is_only_one(id, (topic.into(), number, offset)) => {
                    return suspect(offset, &why, ", and several messages have that id");
                }
                Err(why) => {
                    is_early |= missing_for.is_some_and(|duration| duration < PATIENCE);
                    bad = Some((offset, why));
                }
            }
        }
        let Some((offset, why)) = bad else { return Ok(()) };
        let subject = format!("{topic}-{}", if side.is_key { "key" } else { "value" });
        let has_worked = self.pinned[0].get().is_some();
        if !has_worked && registry.versions(&subject).await.map_err(Error::transient)?.is_empty() {
            return suspect(offset, &why, ", and the topic has no subject");
        }
        if is_early {
            let text = format!("{why}; it is asked again, since it may lag");
            return Err(Error::retry_after(PATIENCE / 4, text));
        }
        Ok(())
    }

    /// Whether no other message is known to have this unusable id.
    fn is_only_one(&self, id: SchemaId, message: (String, i32, i64)) -> bool {
        let mut blamed = lock(&self.blamed);
        if blamed.len() >= MOST_BLAMED {
            blamed.clear();
        }
        *blamed.entry(id).or_insert_with(|| message.clone()) == message
    }
}

/// Whether some registry may well have given it out.
fn is_likely(id: SchemaId) -> bool {
    match id {
        SchemaId::Number(number) => LIKELY_IDS.contains(&number),
        SchemaId::Guid(_) => true,
    }
}
