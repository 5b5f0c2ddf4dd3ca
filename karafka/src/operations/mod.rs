//! What an operator can ask of an app's clusters, for the command line or any other front end.
//!
//! Each operation takes a typed request and returns a value that serializes to the JSON in
//! `docs/commands.md`. One that changes something returns a plan, whose `apply` carries it out.
//! Nothing here prints, reads arguments, handles signals or joins a consumer group.

pub mod asyncapi;
mod context;
pub mod dead_letters;
mod deadline;
mod error;
mod group_offsets;
pub mod lag;
pub mod messages;
pub mod offsets;
pub mod orders;
mod position;
mod retry;
pub mod routes;
pub mod schedules;
pub mod schemas;
mod selection;
pub mod status;
#[cfg(feature = "dashboard")]
pub mod tasks;
pub mod topics;

pub use context::Context;
pub use deadline::Deadline;
pub use error::{OperationError, Result};
pub use position::Position;
pub use selection::{RouteIndex, Selection};
