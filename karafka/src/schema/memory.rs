//! The registry of the embedded broker and of the test kit. It checks no compatibility.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::{RegistryError, Request, Transport};
use crate::sync::{BoxFuture, lock};

#[derive(Default)]
pub(super) struct MemoryRegistry(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// The one at index 0 has the id 1.
    schemas: Vec<Value>,
    /// The indexes of each subject's versions.
    subjects: HashMap<String, Vec<usize>>,
}

impl Transport for MemoryRegistry {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Value, RegistryError>> {
        Box::pin(async move { lock(&self.0).answer(request).ok_or(RegistryError::Missing) })
    }
}

impl Contents {
    fn answer(&mut self, request: Request<'_>) -> Option<Value> {
        let index = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
        match (request.path, request.body) {
            (["schemas", "ids", id], None) => self.schemas.get(index(id)?).cloned(),
            (["subjects", subject, "versions", version], None) => {
                Some(self.schemas[*self.subjects.get(*subject)?.get(index(version)?)?].clone())
            }
            (["subjects", subject], Some(schema)) => self.look_up(subject, schema),
            (["subjects", subject, "versions"], Some(schema)) => {
                if self.look_up(subject, schema).is_none() {
                    self.subjects.entry((*subject).into()).or_default().push(self.schemas.len());
                    self.schemas.push(schema.clone());
                }
                self.look_up(subject, schema)
            }
            _ => None,
        }
    }

    fn look_up(&self, subject: &str, schema: &Value) -> Option<Value> {
        let mut versions = (1..).zip(self.subjects.get(subject)?);
        let (version, index) = versions.find(|(_, index)| self.schemas[**index] == *schema)?;
        Some(json!({ "id": index + 1, "version": version }))
    }
}
