//! The rules for the routes of the built-in scheduler.

use crate::Setting;

const STORE: &str = ".store";
const STATES: &str = ".states";
const INVALID: &str = ".invalid";

/// The topics that a scheduler keeps for itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchedulerTopics {
    /// Holds the pending schedules.
    pub store: String,
    /// Takes the scheduler's reports.
    pub states: String,
    /// Takes the envelopes that cannot be read.
    pub invalid: String,
}

impl SchedulerTopics {
    /// Those of the scheduler that reads `topic`.
    pub fn of(topic: &str) -> Self {
        let named = |suffix| format!("{topic}{suffix}");
        Self { store: named(STORE), states: named(STATES), invalid: named(INVALID) }
    }
}

/// Whether a scheduler has this option.
pub fn takes(setting: Setting) -> bool {
    matches!(setting, Setting::Backoff | Setting::MaxBackoff)
}
