// `#[scheduled_messages]` stands on a unit struct, with no option but `#[retry]`.

use karafka::prelude::*;

#[scheduled_messages("outside")]
struct Outside;

#[karafka::routes]
#[consumer_group("timers")]
mod app {
    #[scheduled_messages("a")]
    struct Fields {
        count: usize,
    }

    #[scheduled_messages("b")]
    struct Generic<const N: usize>;

    #[scheduled_messages("c")]
    #[karafka::consumer]
    struct Consuming;

    #[scheduled_messages("d")]
    type Alias = crate::Outside;

    #[scheduled_messages("e")]
    mod module {}

    #[scheduled_messages]
    struct Nameless;

    #[scheduled_messages("f")]
    #[topic("f")]
    struct Both;

    #[scheduled_messages("g")]
    #[batch(min = 600)]
    #[dead_letter_queue("g")]
    #[filter(Missing)]
    #[init(|_| Options)]
    #[transactional]
    #[virtual_partitions]
    #[retry(backoff = "1m")]
    struct Options;

    #[subscription_group("dirty")]
    #[kafka("isolation.level" = "read_uncommitted")]
    mod dirty {
        #[scheduled_messages("h")]
        struct Schedules;
    }
}

fn main() {
    let _ = app::routes();
}
