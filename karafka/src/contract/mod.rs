//! What a topic carries, said once for both of its ends.

mod probe;
mod sample;
mod shape;
mod spec;

pub use probe::{
    As, AsKey, Checked, Fits, FormatProbe, KeyFits, NoAbility, Pass, Schemas, Unstated, Writable,
};
pub(crate) use sample::Sample;
pub use spec::{Declare, Linked, PartSpec, Spec, SubjectStrategy};

/// A topic with the types and formats of its keys and payloads.
///
/// [`#[karafka::contract]`](macro@crate::contract) implements it, and gives the type the functions
/// `record` and `tombstone`, which make a [`TypedRecord`](crate::TypedRecord).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a contract",
    label = "not a contract",
    note = "write `#[karafka::contract(\"topic\", payload = YourType)]` on a unit struct, and name \
            that"
)]
pub trait Contract: 'static {
    /// The topic's name, before any rename in the settings.
    const TOPIC: &'static str;
    /// The type of its payloads.
    type Payload: 'static;
    /// The type of its keys, or `()` if the contract states none.
    type Key: 'static;
    /// The format of its payloads.
    type Format: 'static;
    /// The format of its keys.
    type KeyFormat: 'static;

    /// Says whether each format that needs a schema to write has one.
    #[doc(hidden)]
    type Schemas;

    #[doc(hidden)]
    fn spec() -> &'static Spec;
}
