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

/// Takes the place of `table` where the folder has a file named `patterns`.
#[karafka::routes]
#[consumer_group("audit")]
mod patterns {
    #[topic(pattern = "audited\\..+")]
    #[dead_letter_queue("audit.dlq")]
    type Any = crate::Charge;

    #[topic("audited.logins")]
    #[dead_letter_queue("audit.dlq")]
    type Logins = crate::Charge;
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
    match std::path::Path::new("patterns").exists() {
        true => App::new(patterns::routes()).cli().await,
        false => App::new(table::routes()).cli().await,
    }
}
