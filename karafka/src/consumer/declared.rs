//! The traits that `#[karafka::consumer]` implements.

use std::time::Duration;

use crate::format::{Deserializer, MetadataFormat};
use crate::state::Dependencies;

/// What a consumer's code relies on, as its attribute states it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not declared as a consumer",
    label = "not a consumer",
    note = "write `#[karafka::consumer]` on its struct"
)]
pub trait Declared: Sized + Send + 'static {
    /// What `message.payload()` gives.
    type Payload: 'static;
    /// What `message.key()` gives.
    type Key: 'static;
    /// Decodes payloads.
    type Format: Deserializer<Self::Payload>;
    /// Decodes keys.
    type KeyFormat: Deserializer<Self::Key>;
    /// The payload's type and format as a contract is compared with them.
    type StatedPayload;
    /// The same for the key.
    type StatedKey;
    /// What `ctx.checkpoint` takes.
    type Metadata: 'static;
    /// Stores checkpoints.
    type MetadataFormat: MetadataFormat<Self::Metadata>;

    /// Whether returning `Ok` finishes nothing.
    const MANUAL_MARKING: bool;
    /// Whether it names the type of its checkpoints.
    const CHECKPOINTS: bool;
    /// How often `tick` is called.
    const TICK: Option<Duration>;

    /// Lists the tables of its `#[lookup]` fields.
    fn own_dependencies(found: &mut Dependencies);
}

/// Builds a consumer from the app's state `S`.
pub trait Construct<S> {
    /// Builds one instance.
    fn construct(state: &S) -> Self;

    /// Lists the tables of its fields, and of theirs.
    fn dependencies(_: &mut Dependencies) {}
}
