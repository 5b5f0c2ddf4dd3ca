//! The kinds of route.

use crate::SchedulerTopics;

/// What handles a route's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RouteKind {
    /// A consumer of the user's.
    #[default]
    Consumer,
    /// The built-in scheduler, of `#[scheduled_messages]`.
    Scheduler,
}

impl RouteKind {
    /// Whether it commits in transactions, whatever its options say.
    pub fn is_always_transactional(self) -> bool {
        match self {
            Self::Consumer => false,
            Self::Scheduler => true,
        }
    }

    /// The topics that the runtime creates and keeps for a route of `topic`.
    pub fn kept_topics(self, topic: &str) -> Vec<String> {
        match self {
            Self::Consumer => Vec::new(),
            Self::Scheduler => {
                let SchedulerTopics { store, states, invalid } = SchedulerTopics::of(topic);
                vec![store, states, invalid]
            }
        }
    }
}
