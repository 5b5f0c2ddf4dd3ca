//! The calls of the Schema Registry's REST API.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::cache::{Cache, Entry};
use super::frame::SchemaId;
use super::memory::MemoryRegistry;
use super::{ParsedSchema, RegistryError, Schema, SchemaKind, SchemaSource};
use crate::sync::{BoxFuture, lock};
use crate::time::now;

type Result<T> = std::result::Result<T, RegistryError>;

/// The most schemas that one may refer to, directly or not.
const MOST_REFERENCES: usize = 200;
/// An outage that no request has met for this long is not reported any more.
const OUTAGE_SHOWS: Duration = Duration::from_secs(60);

/// Takes requests to a registry.
pub(crate) trait Transport: Send + Sync {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Value>>;
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// Its segments, not yet percent-encoded.
    pub path: &'a [&'a str],
    /// Empty, or with its question mark.
    pub query: &'a str,
    /// With one the request is a POST, and without one a GET.
    pub body: Option<&'a Value>,
}

/// What producers do with their schemas.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Writing {
    pub auto_register: bool,
    pub id_in_header: bool,
}

/// One cluster's registry, with the schemas that were fetched from it.
pub(crate) struct Registry {
    transport: Box<dyn Transport>,
    pub writing: Writing,
    /// It neither lags nor is the wrong one, so what it does not have does not exist.
    pub is_in_memory: bool,
    cache: Mutex<Cache>,
    /// When it began, when it was last met, and its cause.
    outage: Mutex<Option<(Instant, Instant, String)>>,
}

/// `Raw` holds one, and is promised to be unwind safe. All that changes in it is behind locks.
impl std::panic::RefUnwindSafe for Registry {}

/// A schema under a subject.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Registered {
    pub id: u32,
    /// Only registries from 8.0 on give one.
    pub guid: Option<String>,
    pub version: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

impl Registry {
    pub fn new(transport: impl Transport + 'static, writing: Writing) -> Self {
        let (cache, outage) = Default::default();
        Self { transport: Box::new(transport), writing, is_in_memory: false, cache, outage }
    }

    /// It registers whatever is written.
    pub fn in_memory(writing: Writing) -> Self {
        let writing = Writing { auto_register: true, ..writing };
        Self { is_in_memory: true, ..Self::new(MemoryRegistry::default(), writing) }
    }

    /// The duration and the cause, if the latest request met an outage.
    pub fn outage(&self) -> Option<(Duration, String)> {
        let (since, last, cause) = lock(&self.outage).clone()?;
        (now() < last + OUTAGE_SHOWS).then(|| (now() - since, cause))
    }

    pub(super) fn cached(&self, id: SchemaId) -> Option<Entry> {
        lock(&self.cache).get(id)
    }

    /// Makes sure that the cache has the schema, or knows that the registry lacks it.
    pub(super) async fn fetch(self: &Arc<Self>, id: SchemaId) -> Result<Entry> {
        let entry = lock(&self.cache).get_or_add(id);
        if entry.value().is_some() {
            return Ok(entry);
        }
        let this = self.clone();
        self.detached(async move {
            match entry.get(async { this.note(this.fetch_and_parse(id).await) }).await {
                Ok(_) | Err(RegistryError::Missing) => Ok(entry),
                Err(error) => Err(error),
            }
        })
        .await
    }

    /// The schema with all of its references, past the cache.
    pub async fn whole_source(&self, id: SchemaId) -> Result<SchemaSource> {
        let by = if matches!(id, SchemaId::Guid(_)) { "guids" } else { "ids" };
        self.source(self.get(&["schemas", by, &id.to_string()]).await?, |_| true).await
    }

    async fn fetch_and_parse(&self, id: SchemaId) -> Result<Arc<ParsedSchema>> {
        let by = if matches!(id, SchemaId::Guid(_)) { "guids" } else { "ids" };
        let stored = match self.get(&["schemas", by, &id.to_string()]).await {
            // A registry without GUIDs lacks the whole path, just as a wrong base path does.
            Err(RegistryError::Outage { status: Some(404), .. }) if by == "guids" => {
                self.get::<Value>(&["config"]).await.and(Err(RegistryError::Missing))?
            }
            other => other?,
        };
        // Only Avro needs its references to read a message.
        let source = self.source(stored, |kind| kind == Some(SchemaKind::Avro)).await?;
        source.parse().map(Arc::new).map_err(|why| {
            RegistryError::outage(format!("the registry's schema {id} does not parse: {why}"))
        })
    }

    /// The numbers of a subject's versions; none if it does not exist.
    pub async fn versions(&self, subject: &str) -> Result<Vec<u32>> {
        Ok(found(self.get(&["subjects", subject, "versions"]).await)?.unwrap_or_default())
    }

    pub async fn version(&self, subject: &str, version: u32) -> Result<SchemaSource> {
        let stored = self.get(&["subjects", subject, "versions", &version.to_string()]).await?;
        self.source(stored, |_| true).await
    }

    async fn source(
        &self,
        stored: Stored,
        needs_references: fn(Option<SchemaKind>) -> bool,
    ) -> Result<SchemaSource> {
        let kinds = [SchemaKind::Avro, SchemaKind::Protobuf, SchemaKind::Json];
        let named = stored.schema_type.as_deref().unwrap_or(SchemaKind::Avro.name());
        let kind = kinds.into_iter().find(|kind| kind.name() == named);
        if kind.is_none() && !self.is_in_memory {
            let named = karafka_rules::quoted(named);
            return Err(RegistryError::outage(format!("a schema is of the unknown type {named}")));
        }
        let mut source = SchemaSource { kind, text: stored.schema, references: Vec::new() };
        let mut wanted = stored.references.filter(|_| needs_references(kind)).unwrap_or_default();
        while let Some(Reference { name, subject, version }) = wanted.pop() {
            if source.references.iter().any(|(known, _)| *known == name) {
                continue;
            }
            let fails = |why: &str| {
                let subject = karafka_rules::quoted(&subject);
                RegistryError::outage(format!("a schema refers to the subject {subject}, {why}"))
            };
            if source.references.len() == MOST_REFERENCES {
                return Err(fails(&format!("and to more than {MOST_REFERENCES} in all")));
            }
            let stored = self.get(&["subjects", &subject, "versions", &version.to_string()]).await;
            let stored: Stored =
                found(stored)?.ok_or_else(|| fails(&format!("which has no version {version}")))?;
            wanted.extend(stored.references.into_iter().flatten());
            source.references.push((name, stored.schema));
        }
        Ok(source)
    }

    /// Finds `schema` under `subject`, and its references under their names. With `registers`, it
    /// adds what is not there.
    pub async fn locate(
        &self,
        subject: &str,
        schema: &Schema,
        registers: bool,
    ) -> Result<Registered> {
        let mut files = Vec::<Registered>::new();
        for (index, file) in schema.files.iter().enumerate() {
            let subject = if index + 1 == schema.files.len() { subject } else { file.name };
            let body = schema.request_body(index, |reference| files[reference].version);
            let located = match self.look_up(subject, &body).await {
                Ok(None) if registers => self.register(subject, &body).await,
                other => other.and_then(|it| it.ok_or(RegistryError::Missing)),
            };
            files.push(self.note(located)?);
        }
        Ok(files.pop().expect("a schema has a file"))
    }

    /// The id with which the test kit writes a contract that has no schema.
    #[cfg(feature = "testing")]
    pub async fn stand_in(&self) -> Result<Registered> {
        self.register("stand-in", &json!({ "schema": "", "schemaType": "STAND-IN" })).await
    }

    pub async fn look_up(&self, subject: &str, body: &Value) -> Result<Option<Registered>> {
        // Another client may have registered the same schema in another layout.
        for query in ["", "?normalize=true"] {
            let request = Request { path: &["subjects", subject], query, body: Some(body) };
            if let Some(registered) = found(self.call(request).await)? {
                return Ok(Some(registered));
            }
        }
        Ok(None)
    }

    pub async fn register(&self, subject: &str, body: &Value) -> Result<Registered> {
        let path = &["subjects", subject, "versions"];
        self.call::<Value>(Request { path, query: "", body: Some(body) }).await?;
        // The answer lacks the version, which a reference to this schema needs.
        self.look_up(subject, body).await?.ok_or_else(|| {
            RegistryError::outage(
                "the schema registry has taken a schema, and does not show it yet",
            )
        })
    }

    /// The rule that a subject's new versions must keep, such as `BACKWARD`.
    pub async fn compatibility(&self, subject: &str) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Config {
            compatibility_level: Option<String>,
        }
        let level = |config: Config| config.compatibility_level;
        Ok(match found(self.get(&["config", subject]).await)?.and_then(level) {
            Some(level) => level,
            None => level(self.get(&["config"]).await?).unwrap_or_else(|| "NONE".into()),
        })
    }

    /// Why the schema in `body` cannot follow this version of the subject, if it cannot.
    pub async fn incompatibility(
        &self,
        subject: &str,
        version: u32,
        body: &Value,
    ) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Verdict {
            is_compatible: bool,
            /// Confluent gives these, and Apicurio a `reason`.
            messages: Option<Vec<String>>,
            reason: Option<String>,
        }
        let path = &["compatibility", "subjects", subject, "versions", &version.to_string()];
        let verdict: Verdict =
            self.call(Request { path, query: "?verbose=true", body: Some(body) }).await?;
        let reasons = Vec::from_iter(verdict.messages.into_iter().flatten().chain(verdict.reason));
        Ok((!verdict.is_compatible).then(|| crate::text::shortened(reasons.join("; "), 2000)))
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.call(Request { path, query: "", body: None }).await
    }

    async fn call<T: DeserializeOwned>(&self, request: Request<'_>) -> Result<T> {
        serde_json::from_value(self.transport.send(request).await?).map_err(|_| {
            RegistryError::outage(
                "the schema registry's answer lacks the fields of one; check `schema_registry.url`",
            )
        })
    }

    /// Keeps the state that health reports.
    pub(super) fn note<T>(&self, result: Result<T>) -> Result<T> {
        let since = self.outage().map_or_else(now, |(duration, _)| now() - duration);
        let outage = result.as_ref().err().filter(|error| error.is_outage());
        *lock(&self.outage) = outage.map(|error| (since, now(), error.to_string()));
        result
    }
}

impl Schema {
    /// What the registry is sent for one of its files, given the versions of the earlier ones.
    pub(crate) fn request_body(&self, file: usize, version_of: impl Fn(usize) -> u32) -> Value {
        let references = self.files[file].references.iter().map(|&index| {
            let name = self.files[index].name;
            json!({ "name": name, "subject": name, "version": version_of(index) })
        });
        json!({
            "schema": self.files[file].text,
            "schemaType": self.kind.name(),
            "references": Vec::from_iter(references),
        })
    }
}

fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(RegistryError::Missing) => Ok(None),
        other => other.map(Some),
    }
}
