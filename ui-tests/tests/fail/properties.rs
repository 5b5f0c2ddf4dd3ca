// librdkafka properties that are unknown, of the wrong kind, or not the user's to set.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    #[kafka(
        "sesion.timeout.ms" = 10000,
        "fetch.min.bytes" = "plenty",
        "heartbeat.interval.ms" = 0,
        "isolation.level" = "read_commited",
        "client.rack" = RACK,
        check.crcs = true,
        "group.id" = "other",
        "enable.auto.commit" = false,
        "enable.auto.offset.store" = false,
        "auto.offset.reset" = "latest",
        "bootstrap.servers" = "localhost:9092",
        "linger.ms" = 5,
        "fetch.message.max.bytes" = 1000,
        "max.partition.fetch.bytes" = 2000,
    )]
    mod billing {
        #[topic("orders")]
        type Orders = crate::sink::Sink;
    }

    #[consumer_group("reports")]
    #[kafka("group.protocol" = "consumer")]
    mod reports {
        #[subscription_group("urgent")]
        #[kafka("session.timeout.ms" = 10000)]
        mod urgent {
            #[topic("orders")]
            type Orders = crate::sink::Sink;
        }
    }

    #[consumer_group("audit")]
    #[kafka("session.timeout.ms" = 60000, "max.poll.interval.ms" = 30000)]
    mod audit {
        #[topic("orders")]
        type Orders = crate::sink::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
