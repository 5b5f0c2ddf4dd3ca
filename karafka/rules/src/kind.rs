//! The kinds of route.

use crate::{SchedulerTopics, Setting, recurring, scheduler};

/// What handles a route's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RouteKind {
    /// A consumer of the user's.
    #[default]
    Consumer,
    /// The built-in scheduler, of `#[scheduled_messages]`.
    Scheduler,
    /// A task of the user's, with `#[recurring]`. The route's topic is the task's name.
    Recurring,
}

impl RouteKind {
    /// Whether it commits in transactions, whatever its options say.
    pub fn is_always_transactional(self) -> bool {
        match self {
            Self::Consumer | Self::Recurring => false,
            Self::Scheduler => true,
        }
    }

    /// Whether a route of this kind has the option.
    pub fn takes(self, setting: Setting) -> bool {
        match self {
            Self::Consumer => !setting.recurs(),
            Self::Scheduler => scheduler::takes(setting),
            Self::Recurring => recurring::takes(setting),
        }
    }

    /// The topics that the runtime creates and keeps for a route of `topic`.
    pub fn kept_topics(self, topic: &str) -> Vec<String> {
        match self {
            Self::Consumer | Self::Recurring => Vec::new(),
            Self::Scheduler => {
                let SchedulerTopics { store, states, invalid } = SchedulerTopics::of(topic);
                vec![store, states, invalid]
            }
        }
    }
}
