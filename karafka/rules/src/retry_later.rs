//! What a route with `#[retry_later]` needs, and what it cannot go with. Manual marking is ruled
//! out by the dead-letter topic that it needs.

use crate::Problem;

/// Why a consumer with checkpoints cannot park messages.
pub fn with_checkpoints() -> Problem {
    Problem::new(
        "a consumer with `offset_metadata` cannot have `#[retry_later]`, since a checkpoint stands \
         for all earlier messages, and a parked one is handled after later ones",
        "remove `offset_metadata` or `#[retry_later]`",
    )
}

pub(crate) fn without_dead_letters() -> Problem {
    Problem::new(
        "`#[retry_later]` needs a dead-letter topic, for a message that fails after its last wait",
        "add one, as in `#[dead_letter_queue(\"orders.dlq\")]`",
    )
}

pub(crate) fn with_max_retries() -> Problem {
    Problem::new(
        "`retry_later` and `dead_letter_queue.max_retries` both say how often a message is retried",
        "remove `max_retries`, and write one wait for each retry",
    )
}

pub(crate) fn with_transactions() -> Problem {
    Problem::new(
        "a transactional route cannot have `#[retry_later]`, since a parked message finishes out \
         of order and a transaction commits one offset",
        "keep either `#[retry_later]` or `#[transactional]` off this route and its modules",
    )
}

pub(crate) fn with_pattern() -> Problem {
    Problem::new(
        "a pattern cannot have `#[retry_later]`, since it could match the topics in which messages \
         are parked, and nothing would read those of a topic that is deleted",
        "give each topic that needs it a route of its own",
    )
}
