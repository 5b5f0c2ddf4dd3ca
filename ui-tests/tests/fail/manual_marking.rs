// Manual marking with a dead-letter topic or transactions, the route's own or a module's.

use karafka::prelude::*;

#[karafka::consumer(marking = manual)]
struct Buffer;

impl Consumer for Buffer {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    #[topic("orders")]
    #[dead_letter_queue("orders.dlq")]
    type Own = crate::Buffer;

    #[dead_letter_queue("dead")]
    mod guarded {
        #[topic("refunds")]
        type Inherited = crate::Buffer;
    }

    #[topic("payments")]
    #[transactional]
    type OwnTransactions = crate::Buffer;

    #[transactional]
    mod atomic {
        #[topic("payouts")]
        type Inherited = crate::Buffer;
    }
}

fn main() {
    let _ = app::routes();
}
