// Names that a broker would refuse.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    mod billing {
        use crate::sink::Sink;

        #[topic("")]
        type Empty = Sink;

        #[topic(".")]
        type Dot = Sink;

        #[topic("..")]
        type Dots = Sink;

        #[topic("new orders")]
        type Space = Sink;

        #[topic("orders\n")]
        type Control = Sink;

        #[topic("xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx")]
        type Long = Sink;

        #[topic("orders.eu")]
        type Dotted = Sink;
    }

    #[consumer_group("reports")]
    mod reports {
        #[topic("orders_eu")]
        type Underscored = crate::sink::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
