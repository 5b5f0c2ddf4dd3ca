//! Gives a contract's records their topic's name and their schemas' ids.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use super::SendError;
use crate::client::{ClientError, Code};
use crate::contract::{PartSpec, Spec};
use crate::record::{Record, Unbound};
use crate::schema::frame::{self, SchemaId};
use crate::schema::{Memo, Registered, Registry, RegistryError};
use crate::sync::lock;

/// What the producers of one cluster know of contracts.
#[derive(Default)]
pub(crate) struct Contracts {
    /// The names on the broker of the topics that the settings rename.
    names: BTreeMap<String, String>,
    pub registry: Option<Arc<Registry>>,
    /// By the address of the contract's spec.
    bindings: Mutex<HashMap<usize, Arc<Binding>>>,
    /// The sends to a contract that their route does not list, which fail a test of the kit.
    #[cfg(feature = "testing")]
    pub unlisted: Option<Mutex<Vec<String>>>,
}

struct Binding {
    topic: String,
    /// The payload's, and then the key's.
    schemas: [Memo<Registered>; 2],
}

impl Contracts {
    pub fn new(names: BTreeMap<String, String>, registry: Option<Arc<Registry>>) -> Self {
        Self { names, registry, ..Self::default() }
    }

    /// The name on the broker.
    pub fn topic<'a>(&'a self, spec: &Spec) -> &'a str {
        self.names.get(spec.topic).map_or(spec.topic, String::as_str)
    }

    /// Looks a contract's schemas up ahead of its first record.
    pub async fn prepare(&self, spec: &'static Spec) -> Result<(), SendError> {
        let binding = self.binding(spec);
        for part in spec.parts().filter(|part| part.framing.is_some()) {
            let schema = self.schema(&binding, spec, part).await;
            schema.map_err(|error| SendError::new(&binding.topic, error))?;
        }
        Ok(())
    }

    /// Makes a plain record of a contract's. With `may_stand_in`, which only the test kit sets, the
    /// contract need not have schemas.
    pub async fn bind(&self, record: &mut Record, may_stand_in: bool) -> Result<(), ClientError> {
        let Some(Unbound { spec, has_typed_key, has_typed_payload, refusal }) =
            record.unbound.take()
        else {
            return Ok(());
        };
        if let Some(name) = self.names.get(spec.topic) {
            record.topic.clone_from(name);
        }
        refusal.map_or(Ok(()), |why| Err(ClientError::invalid(why)))?;
        for part in
            spec.parts().filter(|it| if it.is_key { has_typed_key } else { has_typed_payload })
        {
            // One that was copied from another message would name the wrong schema.
            let header = frame::header_name(part.is_key).as_bytes();
            record.headers.retain(|(name, _)| name != header);
            let bytes = if part.is_key { &mut record.key } else { &mut record.payload };
            let (Some(bytes), Some(_)) = (bytes, part.framing) else { continue };
            let binding = self.binding(spec);
            let stand_in = self.stand_in(part, may_stand_in).await;
            let schema = match (&stand_in, binding.schemas[usize::from(part.is_key)].value()) {
                (Some(schema), _) | (_, Some(schema)) => schema,
                _ => &Box::pin(self.schema(&binding, spec, part)).await?,
            };
            if self.registry.as_ref().is_some_and(|registry| registry.writing.id_in_header) {
                let path = part.schema.map_or(&[][..], |schema| schema.message_path);
                bytes.drain(..frame::PREFIX + path.len());
                record
                    .headers
                    .push((header.into(), Some([&header_id(schema).to_bytes(), path].concat())));
            } else {
                bytes[1..frame::PREFIX].copy_from_slice(&schema.id.to_be_bytes());
            }
        }
        Ok(())
    }

    #[cfg_attr(not(feature = "testing"), allow(unused_variables))]
    async fn stand_in(&self, part: &PartSpec, is_allowed: bool) -> Option<Registered> {
        #[cfg(feature = "testing")]
        if is_allowed && part.schema.is_none() {
            return Box::pin(self.registry.as_ref()?.stand_in()).await.ok();
        }
        None
    }

    fn binding(&self, spec: &'static Spec) -> Arc<Binding> {
        let new =
            || Arc::new(Binding { topic: self.topic(spec).into(), schemas: Default::default() });
        lock(&self.bindings).entry(std::ptr::from_ref(spec).addr()).or_insert_with(new).clone()
    }

    /// No failure here is the record's own, so a consumer that meets one tries again.
    async fn schema(
        &self,
        binding: &Arc<Binding>,
        spec: &Spec,
        part: &PartSpec,
    ) -> Result<Registered, ClientError> {
        let index = usize::from(part.is_key);
        if let Some(known) = binding.schemas[index].value() {
            return Ok(known.clone());
        }
        let failed = |text: String| ClientError::new(Code::FAILED, text);
        let (name, role) = (spec.name, part.role());
        let (schema, subject) = part.schema.zip(part.subject(&binding.topic)).ok_or_else(|| {
            let option = if part.is_key { "key_schema" } else { "schema" };
            failed(format!("the contract `{name}` has no schema to write with; give it `{option}`"))
        })?;
        let registry = self.registry.as_ref().ok_or_else(|| {
            failed(format!(
                "the contract `{name}` needs a schema registry; set `schema_registry.url`"
            ))
        })?;
        let lookup = {
            let (registry, binding, subject) = (registry.clone(), binding.clone(), subject.clone());
            async move {
                let located = registry.locate(&subject, schema, registry.writing.auto_register);
                binding.schemas[index].get(located).await.cloned()
            }
        };
        registry.detached(lookup).await.map_err(|error| {
            failed(match error {
                RegistryError::Missing => format!(
                    "the subject `{subject}` lacks the {role} schema of the contract `{name}`; run \
                     `schemas apply --yes`, or turn on `schema_registry.auto_register`"
                ),
                RegistryError::Refused(_) => format!("the {role} schema of `{name}`: {error}"),
                RegistryError::Outage { text, .. } => text,
            })
        })
    }
}

/// Readers take either form in a header, so a registry without GUIDs does as well.
fn header_id(schema: &Registered) -> SchemaId {
    let guid = schema.guid.as_deref().and_then(|guid| uuid::Uuid::try_parse(guid).ok());
    guid.map_or(SchemaId::Number(schema.id), |guid| SchemaId::Guid(guid.into_bytes()))
}
