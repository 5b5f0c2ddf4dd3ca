//! Commits that may still be on their way, although their connection was given up.
//!
//! Kafka stores commits in the order of their arrival, so such a one can undo a later one. All that
//! helps is to commit again, even if nothing has changed, for as long as it may arrive.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::inbox::SlotId;
use super::session::Session;
use crate::client::Code;
use crate::time::after;

/// librdkafka sends a request again without saying so, which shows only in the time that it takes.
const SUSPICIOUSLY_SLOW: Duration = Duration::from_secs(1);
/// About as long as TCP tries to deliver what was written to a socket that is closed.
const LONGEST_DETOUR: Duration = Duration::from_secs(120);

/// Until when each partition's commit may be undone.
#[derive(Default)]
pub(super) struct Strays(HashMap<SlotId, Instant>);

impl Strays {
    pub fn note_commit(&mut self, slot: SlotId, code: Code, sent_at: Instant, now: Instant) {
        let is_slow = now.saturating_duration_since(sent_at) >= SUSPICIOUSLY_SLOW;
        if is_slow || matches!(code, Code::TIMED_OUT | Code::TRANSPORT) {
            self.0.insert(slot, after(now, LONGEST_DETOUR));
        }
    }
}

impl Session {
    /// Has the next commit of each chosen partition sent in any case, if a stray may undo its last.
    pub fn distrust_commits(&mut self, is_chosen: impl Fn(&SlotId) -> bool, now: Instant) {
        self.commits.strays.0.retain(|id, until| {
            let Some(slot) = self.slots.get(id) else { return false };
            if is_chosen(id) {
                slot.partition.update(|coordinator, _| coordinator.forget_stored());
            }
            now < *until
        });
    }
}
