// Route attributes that no `#[karafka::routes]` reads.

use karafka::prelude::*;

#[topic("orders")]
#[batch(max = 5)]
#[karafka::consumer]
struct Above;

#[karafka::consumer]
#[retry(backoff = "5s")]
struct Below;

#[consumer_group("billing")]
#[karafka::routes]
mod app {
    #[topic("orders")]
    type Orders = crate::Above;
}

impl Consumer for Above {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

fn main() {
    let _ = app::routes();
}
