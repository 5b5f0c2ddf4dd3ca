// Mistakes in `#[karafka::consumer]`. None of them spoils the `impl` that follows.

use karafka::prelude::*;

#[karafka::consumer(paylod = u32, marking = manuel, tick = "0s")]
struct Misspelt;

impl Consumer for Misspelt {
    async fn consume(&mut self, _: &Batch<u32>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

#[karafka::consumer(value = String)]
struct Unknown;

impl Consumer for Unknown {
    async fn consume(&mut self, _: &Batch<String>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

#[karafka::consumer(payload = "u32", key = String, key = u8, tick = 5)]
struct Quoted;

#[karafka::consumer(format = karafka::Text)]
struct NothingToDecode;

#[karafka::consumer]
struct Field(#[state(pool)] u32);

#[karafka::consumer]
enum NoStruct {}

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    #[topic("orders")]
    type Orders = crate::Misspelt;

    #[topic("refunds")]
    type Refunds = crate::Unknown;
}

fn main() {
    let _ = app::routes();
}
