//! OpenTelemetry spans by the messaging conventions. `docs/tracing.md` describes them.
//!
//! Spans get no key, payload, header or error text, as any of those may be confidential.

#[cfg(not(feature = "opentelemetry"))]
mod absent;
#[cfg(feature = "opentelemetry")]
mod call;
#[cfg(feature = "opentelemetry")]
mod layer;
#[cfg(feature = "opentelemetry")]
mod sending;
#[cfg(feature = "opentelemetry")]
mod w3c;

#[cfg(not(feature = "opentelemetry"))]
pub(crate) use absent::{CallSpan, SendSpan};
#[cfg(all(feature = "cli", feature = "opentelemetry"))]
pub(crate) use layer::expect_no_layer;
#[cfg(feature = "opentelemetry")]
pub(crate) use {call::CallSpan, sending::SendSpan};
