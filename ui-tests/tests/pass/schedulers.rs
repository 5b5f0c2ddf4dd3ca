//! Schedulers and transactional routes next to what they might be taken to clash with.

use karafka::prelude::*;

#[karafka::consumer]
struct Sink;

impl Consumer for Sink {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

#[karafka::routes]
mod app {
    #[consumer_group("timers")]
    #[virtual_partitions(by = |m| Ok(m.offset()))]
    #[dead_letter_queue("schedules.dlq")]
    mod timers {
        const SCHEDULES: &str = "schedules";

        #[scheduled_messages(SCHEDULES)]
        struct Schedules;

        #[topic("schedules.states")]
        type States = super::super::Sink;
    }

    #[consumer_group("audit")]
    #[kafka("isolation.level" = "read_uncommitted")]
    mod audit {
        #[topic("schedules")]
        type Inbox = super::super::Sink;

        #[cfg(false)]
        #[scheduled_messages("schedules")]
        struct Absent;

        #[subscription_group("clean")]
        #[kafka("isolation.level" = "read_committed")]
        #[transactional]
        mod clean {
            #[topic("orders")]
            type Orders = super::super::super::Sink;
        }
    }
}

#[test]
fn a_marker_is_a_route_and_no_dead_code() {
    super::assert_topics(app::routes(), &["schedules", "schedules.states", "schedules", "orders"]);
}
