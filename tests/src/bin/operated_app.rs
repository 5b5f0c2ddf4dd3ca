//! An app with a route of each kind, for the tests of the commands.

use std::process::ExitCode;

use karafka::prelude::*;

#[karafka::routes]
mod table {
    #[consumer_group("billing")]
    mod billing {
        #[topic("orders")]
        #[dead_letter_queue("orders.dlq")]
        type Orders = crate::Charge;
    }

    #[consumer_group("timers")]
    mod timers {
        #[scheduled_messages("reminders")]
        struct Reminders;

        #[scheduled_messages("expiries")]
        struct Expiries;
    }
}

/// Fails at a payload that is no number.
#[karafka::consumer(payload = u64)]
struct Charge;

impl Consumer for Charge {
    async fn consume(&mut self, batch: &Batch<u64>, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            message.payload()?;
            ctx.mark(message);
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    App::new(table::routes()).cli().await
}
