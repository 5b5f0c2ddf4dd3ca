//! Sends records.

/// Sends records.
#[derive(Clone, Debug)]
pub struct Producer {}
