// Attributes on the wrong kind of item.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    #[init(|_| ())]
    mod billing {
        use crate::sink::Sink;

        #[topic("orders")]
        #[kafka("check.crcs" = true)]
        type Orders = Sink;

        #[batch(max = 5)]
        pub type WithoutTopic = Sink;

        #[kafka("check.crcs" = true)]
        mod plain {
            #[topic("refunds")]
            type Refunds = super::Sink;
        }

        #[timeout("5s")]
        mod helpers {}

        #[topic("generic")]
        pub type Generic<T> = Vec<T>;
    }

    #[consumer_group("reports")]
    mod reports {
        #[topic("orders")]
        pub fn handle() {}
    }
}

#[karafka::routes]
struct NoModule;

fn main() {
    let _ = app::routes();
}
