//! How checkpoints are written beside a committed offset.

use std::any::Any;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Finite;
use crate::error::Result;
use crate::state::FromState;

/// Turns a checkpoint into the text that is committed, and back.
///
/// One is built for each route from the app's state, through [`FromState`].
#[diagnostic::on_unimplemented(
    message = "the format `{Self}` cannot store `{M}` as offset metadata",
    label = "cannot be stored",
    note = "the default format stores any type that derives serde's `Serialize` and `Deserialize`",
    note = "for a format of your own, write `impl karafka::MetadataFormat<{M}> for YourFormat`"
)]
pub trait MetadataFormat<M>: Send + Sync + 'static {
    /// The text for `value`. Kafka cannot tell an empty one from none.
    fn encode(&self, value: &M) -> Result<String>;

    /// Reads a stored text, which an older version or another program may have written.
    fn decode(&self, text: &str) -> Result<M>;
}

/// Stores a `String` as it is, and any other type as JSON.
#[derive(Debug, Default)]
pub struct DefaultMetadata;

#[diagnostic::do_not_recommend]
impl<M: Serialize + DeserializeOwned + 'static> MetadataFormat<M> for DefaultMetadata {
    fn encode(&self, value: &M) -> Result<String> {
        match (value as &dyn Any).downcast_ref::<String>() {
            Some(text) => Ok(text.clone()),
            None => Ok(serde_json::to_string(&Finite(value))?),
        }
    }

    fn decode(&self, text: &str) -> Result<M> {
        match (Box::new(text.to_owned()) as Box<dyn Any>).downcast::<M>() {
            Ok(text) => Ok(*text),
            Err(_) => Ok(serde_json::from_str(text)?),
        }
    }
}

impl<S> FromState<S> for DefaultMetadata {
    fn from_state(_: &S) -> Self {
        Self
    }
}
