//! What the app has told a listener to do, and by when.

use std::time::{Duration, Instant};

use crate::time::after;

/// The two deadlines of a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deadlines {
    /// Calls that still run then are cancelled.
    pub cancel: Instant,
    /// The partitions are given up then, committed or not.
    pub commit: Instant,
}

impl Deadlines {
    pub fn within(total: Duration, now: Instant) -> Self {
        let for_commit = (total / 5).min(Duration::from_secs(2));
        Self { cancel: after(now, total - for_commit), commit: after(now, total) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Goal {
    #[default]
    Run,
    /// End the calls and commit, but keep the partitions.
    Quiet(Deadlines),
    /// Leave the group too: for good, or to connect again.
    Stop { drain: Deadlines, leave_by: Instant },
}

impl Goal {
    /// A stop that is over within `total`, of which calls get at most `for_calls`.
    pub fn stop(for_calls: Duration, total: Duration, now: Instant) -> Self {
        // One margin is for leaving the group, and one for reporting the result.
        let margin = (total / 10).min(Duration::from_millis(250));
        let mut drain = Deadlines::within(total - 2 * margin, now);
        drain.cancel = drain.cancel.min(after(now, for_calls));
        Self::Stop { drain, leave_by: after(now, total - margin) }
    }

    pub fn is_stop(self) -> bool {
        matches!(self, Self::Stop { .. })
    }

    /// Both goals at once. A second stop can only bring the deadlines forward.
    pub fn and(self, later: Self) -> Self {
        match (self, later) {
            (Self::Stop { drain: a, leave_by }, Self::Stop { drain: b, leave_by: other }) => {
                let drain =
                    Deadlines { cancel: a.cancel.min(b.cancel), commit: a.commit.min(b.commit) };
                Self::Stop { drain, leave_by: leave_by.min(other) }
            }
            (Self::Run, _) | (Self::Quiet(_), Self::Stop { .. }) => later,
            _ => self,
        }
    }
}

/// The rest of the app, as far as it concerns one listener.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AppState {
    /// The app's, together with this listener's own.
    pub goal: Goal,
    /// The whole app stops, and not this listener alone.
    pub is_stopping: bool,
    /// While the app stops: another listener of this consumer group is not yet quiet, and would be
    /// assigned this one's partitions if this one left now.
    pub group_is_working: bool,
}
