//! How a table is doing.

use std::time::Instant;

use super::rows::Size;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Also after its topic was created anew, or its log was cut.
    #[default]
    Loading,
    Loaded,
    /// It has outgrown its `max_size`, and follows its topic no more.
    TooLarge,
    Stopped,
}

#[derive(Clone, Default)]
pub(crate) struct Status {
    pub phase: Phase,
    pub size: Size,
    /// The offsets that it has passed, over all partitions.
    pub read: u64,
    /// The offsets from there to the high watermarks.
    pub lag: u64,
    /// While it loads, nothing is left to read but what an open transaction holds back.
    pub awaits_transaction: bool,
    pub undecodable: u64,
    pub trouble: Option<Trouble>,
}

/// Why a table cannot read on.
#[derive(Clone)]
pub(crate) struct Trouble {
    pub since: Instant,
    pub cause: String,
    /// No broker answers or lets it in, so it is not the topic's fault.
    pub is_unreachable: bool,
}

impl Status {
    /// How far a load has come, and what holds it up.
    pub fn progress(&self) -> String {
        let (rows, read, all) = (self.size.rows, self.read, self.read.saturating_add(self.lag));
        let obstacle = match &self.trouble {
            Some(trouble) => format!("; {}", trouble.cause),
            None if self.awaits_transaction => "; it waits for an open transaction to end".into(),
            None => String::new(),
        };
        format!("the table is loading, with {rows} rows from {read} of {all} offsets{obstacle}")
    }
}
