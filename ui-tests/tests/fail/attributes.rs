// Unknown, repeated and malformed attributes and options.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes(stat = ())]
mod app {
    #[consumer_grop("billing")]
    mod billing {
        use crate::sink::Sink;

        #[topik("orders")]
        type Misspelt = Sink;

        #[topic("a")]
        #[compression("zstd")]
        type Unknown = Sink;

        #[topic("b")]
        #[batch(size = 1000, min = 600)]
        type UnknownOption = Sink;

        #[topic("c")]
        #[topic("d")]
        #[batch(max = 1, max = 2)]
        #[batch(min = 1)]
        type Repeated = Sink;

        #[topic]
        #[batch(100)]
        #[timeout = "5s"]
        #[max_in_flight(1, 2)]
        type Malformed = Sink;

        #[topic(name = "orders")]
        type Keyed = Sink;

        #[topic(7)]
        #[cfg_attr(test, batch(max = 1))]
        type Conditional = Sink;
    }
}

fn main() {
    let _ = app::routes();
}
