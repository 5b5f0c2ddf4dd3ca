// The rules for dead-letter topics hold for constants too.

#[path = "../support/sink.rs"]
mod sink;

const SPACED: &str = "dead letters";
const ORDERS: &str = "orders";
const UNDERSCORED: &str = "b_eu";

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    use crate::sink::Sink;

    #[topic("a")]
    #[dead_letter_queue(crate::SPACED)]
    type Illegal = Sink;

    #[topic(crate::ORDERS)]
    #[dead_letter_queue("orders.retry")]
    type Orders = Sink;

    #[topic("b.eu")]
    #[dead_letter_queue(crate::UNDERSCORED)]
    type Collides = Sink;

    const OWN: &str = "c";

    #[topic("c")]
    #[dead_letter_queue(OWN)]
    type Own = Sink;

    #[dead_letter_queue(super::ORDERS)]
    mod rescue {
        #[topic("orders.retry")]
        type Retries = crate::sink::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
