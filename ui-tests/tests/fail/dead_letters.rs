// Dead-letter topics that Kafka refuses, or that lead back to their route.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    mod billing {
        use crate::sink::Sink;

        #[topic("a")]
        #[dead_letter_queue("dead letters", max_retries = 3)]
        type Illegal = Sink;

        #[topic("b")]
        #[dead_letter_queue("b")]
        type Own = Sink;

        #[topic("c.dlq")]
        #[dead_letter_queue("c_dlq")]
        type Collides = Sink;

        #[topic("d")]
        #[dead_letter_queue(max_retries = 3)]
        type WithoutTopic = Sink;

        #[topic("e")]
        #[dead_letter_queue(7, retries = 3)]
        type Number = Sink;

        #[topic("f")]
        #[dead_letter_queue]
        type Bare = Sink;

        #[topic("orders")]
        #[dead_letter_queue("orders.retry", max_retries = -1)]
        type Orders = Sink;

        #[topic("orders.retry")]
        #[dead_letter_queue("orders.last")]
        type Retries = Sink;
    }

    #[consumer_group("rescue")]
    #[dead_letter_queue("orders")]
    mod rescue {
        #[topic("orders.last")]
        type Last = crate::sink::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
