//! What a transactional route cannot go with.

use crate::Problem;

/// Why a consumer with manual marking cannot be transactional.
pub fn with_manual_marking() -> Problem {
    Problem::new(
        "a consumer with `marking = manual` cannot be transactional, since a transaction ends with \
         its call, and such a consumer keeps messages beyond it",
        "remove `marking = manual`, or keep `#[transactional]` off this route and its modules",
    )
}

pub(crate) fn with_lanes() -> Problem {
    Problem::new(
        "a route with virtual partitions cannot be transactional, since lanes finish out of order \
         and a transaction commits one offset",
        "keep either `#[virtual_partitions]` or `#[transactional]` off this route and its modules",
    )
}

/// `route` is where such a route is, if the property's own place does not tell.
pub(crate) fn with_uncommitted_reads(route: Option<String>) -> Problem {
    let route = route.map(|place| format!(" ({place})")).unwrap_or_default();
    Problem::new(
        format!(
            "`isolation.level` cannot be `read_uncommitted` for a transactional route or a \
             scheduler{route}, which would act on aborted messages"
        ),
        "remove it, or set it only on a subscription group without such routes",
    )
}
