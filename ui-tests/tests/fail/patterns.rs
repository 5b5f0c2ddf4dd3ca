// Patterns, and the dead letters that would come back through one.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    use crate::sink::Sink;

    #[topic(pattern = r"v\d+")]
    type Unshared = Sink;

    #[topic(pattern = "*.orders")]
    type Glob = Sink;

    #[topic(patern = "a.+")]
    type Misspelt = Sink;

    #[topic(pattern = "a.+")]
    type Twice = Sink;

    #[topic(pattern = 7)]
    type Number = Sink;

    #[topic(pattern = r"orders\..+")]
    #[dead_letter_queue("orders.dlq")]
    type Own = Sink;

    #[topic(pattern = r"refunds\..+")]
    #[dead_letter_queue("failed")]
    type Refunds = Sink;

    #[topic("failed")]
    #[dead_letter_queue("refunds.retry")]
    type Failed = Sink;

    #[topic(pattern = "b.+")]
    #[declare(partitions = 3)]
    type Declared = Sink;

    #[scheduled_messages(pattern = "schedules.*")]
    struct Schedules;
}

fn main() {
    let _ = app::routes();
}
