// The options of `#[declare]`, and two that disagree.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    mod billing {
        use crate::sink::Sink;

        #[topic("a")]
        #[declare(partitions = 0, replication = 40000)]
        type Ranges = Sink;

        #[topic("b")]
        #[declare(partition = 3, configs("retention.ms" = 1))]
        type Misspelt = Sink;

        #[topic("c")]
        #[declare(config("retention.ms" = 1, "retention.ms" = 2, "Segment ms" = 3))]
        type Names = Sink;

        #[topic("d")]
        #[declare(config(retention.ms = 1))]
        type Unquoted = Sink;

        #[topic("e")]
        #[declare(config = "retention.ms")]
        type NoList = Sink;

        #[topic("orders")]
        #[declare(partitions = 12)]
        type Orders = Sink;

        #[scheduled_messages("schedules")]
        struct Schedules;
    }

    #[consumer_group("reports")]
    #[declare(partitions = 6)]
    mod reports {
        #[topic("orders")]
        type Orders = crate::sink::Sink;

        #[topic("schedules.states")]
        type States = crate::sink::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
