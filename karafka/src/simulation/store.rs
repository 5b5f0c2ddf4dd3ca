//! The topic in which one partition's messages are parked.

use std::collections::BTreeMap;
use std::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub stored_at: i64,
    pub failures: u32,
    /// When its wait is over.
    pub due: Option<Instant>,
}

#[derive(Default)]
pub struct Store {
    /// By the offsets of their messages.
    pub records: BTreeMap<i64, Record>,
    pub end: i64,
}
