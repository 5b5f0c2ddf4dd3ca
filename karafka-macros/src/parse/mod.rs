//! Reads the macros' input, and checks each value on its own.
//!
//! After a mistake it reads on as the author most likely meant, so that no other error follows.

mod arguments;
mod attributes;
mod consumer;
mod contract;
mod declare;
mod fields;
mod options;
#[cfg(test)]
mod promised;
mod recurring;
mod routes;
mod scheduler;
mod values;
mod vocabulary;

pub use consumer::{component, consumer_arguments, require_struct};
pub use contract::contract;
pub use fields::{LOOKUP, STATE, fields, state_parts};
pub use routes::{routes, routes_arguments};
pub use vocabulary::{stray_attributes, stray_item};
