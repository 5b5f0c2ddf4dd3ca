//! What a listener is to do, and by when.

use std::time::{Duration, Instant};

use crate::time::after;

/// The two deadlines of a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Deadlines {
    /// For the calls.
    pub cancel: Instant,
    /// For the commit of what they finished.
    pub commit: Instant,
}

impl Deadlines {
    pub fn within(total: Duration, now: Instant) -> Self {
        let for_commit = (total / 5).min(Duration::from_secs(2));
        Self { cancel: after(now, total - for_commit), commit: after(now, total) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Order {
    #[default]
    Run,
    Quiet(Deadlines),
    /// Close the client: for good, or to build another.
    Stop {
        drain: Deadlines,
        leave_by: Instant,
    },
}

impl Order {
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

    /// Both orders at once. A second stop can only bring the deadlines forward.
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
