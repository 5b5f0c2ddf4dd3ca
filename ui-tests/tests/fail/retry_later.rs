// What `#[retry_later]` needs, and what it cannot go with.

use karafka::prelude::*;

#[path = "../support/sink.rs"]
mod sink;

#[karafka::consumer(offset_metadata = u64)]
struct Adder;

impl Consumer for Adder {
    async fn consume(&mut self, _: &Batch, _: &Ctx<u64>) -> karafka::Result {
        Ok(())
    }
}

#[karafka::consumer(marking = manual)]
struct Buffer;

impl Consumer for Buffer {
    async fn consume(&mut self, _: &Batch, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

#[karafka::routes]
#[consumer_group("billing")]
mod written {
    use crate::sink::Sink;

    #[topic("a")]
    #[retry_later("10s")]
    type WithoutDeadLetters = Sink;

    #[topic("b")]
    #[retry_later("10s")]
    #[dead_letter_queue("dead", max_retries = 3)]
    type WithMaxRetries = Sink;

    #[topic("c")]
    #[retry_later("10s")]
    #[dead_letter_queue("dead")]
    #[transactional]
    type Transactional = Sink;

    #[topic(pattern = "d-.+")]
    #[retry_later("10s")]
    #[dead_letter_queue("dead")]
    type Pattern = Sink;

    #[topic("e")]
    #[retry_later("10s", 60, "0s")]
    #[dead_letter_queue("dead")]
    type Number = Sink;

    #[topic("f")]
    #[retry_later]
    #[dead_letter_queue("dead")]
    type NoWaits = Sink;

    #[retry_later("10s")]
    mod all {}
}

#[karafka::routes]
#[consumer_group("billing")]
mod typed {
    #[topic("a")]
    #[retry_later("10s", "1m")]
    #[dead_letter_queue("dead")]
    type Checkpoints = crate::Adder;

    #[topic("b")]
    #[retry_later("10s", "1m")]
    #[dead_letter_queue("dead")]
    type Manual = crate::Buffer;
}

fn main() {}
