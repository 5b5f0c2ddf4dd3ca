// Properties that do not go with multiplexing.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    #[kafka("group.instance.id" = "pod-1")]
    #[multiplexing(max = 4, min = 1)]
    mod billing {
        #[topic("orders")]
        type Orders = crate::sink::Sink;

        #[topic("refunds")]
        type Refunds = crate::sink::Sink;
    }

    #[consumer_group("reports")]
    #[multiplexing(max = 4, min = 2)]
    mod reports {
        #[subscription_group("urgent")]
        #[kafka("group.instance.id" = "pod-1")]
        mod urgent {
            #[topic("orders")]
            type Orders = crate::sink::Sink;
        }
    }

    #[consumer_group("audit")]
    #[kafka("group.instance.id" = "pod 1", "statistics.interval.ms" = 1000)]
    #[multiplexing(max = 4)]
    mod audit {
        #[topic("orders")]
        type Orders = crate::sink::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
