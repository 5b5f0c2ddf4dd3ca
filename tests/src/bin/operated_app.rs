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

#[path = "../../schemas/contracts.rs"]
mod contracts;

/// The table of `OPERATED_TABLE=contracts`.
#[karafka::routes]
#[consumer_group("sales")]
mod with_contracts {
    use karafka::prelude::*;

    use crate::contracts::*;

    #[topic(contract = Orders)]
    #[produces(Customers, Parcels, Refunds)]
    #[dead_letter_queue("orders.dlq")]
    #[karafka::consumer]
    pub struct Ship;

    impl Consumer for Ship {
        async fn consume(&mut self, _: &Batch, _: &Ctx) -> karafka::Result {
            Ok(())
        }
    }
}

/// The table of `OPERATED_TABLE=labels`.
#[karafka::routes]
#[consumer_group("sales")]
mod with_labels {
    #[topic(contract = crate::contracts::Parcels)]
    type Ship = crate::with_contracts::Ship;
}

/// An app that only produces, with a type for each format that does not fit its schema.
fn with_misfits() -> App {
    #[derive(serde::Deserialize, serde::Serialize)]
    struct Person {
        name: std::net::Ipv4Addr,
        #[serde(default)]
        order: Option<u8>,
    }

    #[derive(prost::Message)]
    struct Label {
        #[prost(uint32, tag = "1")]
        code: u32,
        #[prost(string, tag = "9")]
        extra: String,
    }

    #[karafka::contract("a", payload = Person, format = Avro, schema = "schemas/customer.avsc")]
    struct A;

    #[karafka::contract("b", payload = Label, format = Protobuf, schema = "schemas/shipping.proto")]
    struct B;

    #[karafka::contract("c", payload = Person, format = JsonSchema, schema = "schemas/refund.json")]
    struct C;

    App::new(karafka::Routes::new()).produces::<A>().produces::<B>().produces::<C>()
}

/// The table of `OPERATED_TABLE=patterns`.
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

/// The table of `OPERATED_TABLE=estate`: declarations, a pattern and a second cluster.
#[karafka::routes]
mod estate {
    #[consumer_group("sales")]
    mod sales {
        #[topic("carts")]
        #[declare(partitions = 3, replication = 1)]
        #[dead_letter_queue("carts.dlq")]
        type Carts = crate::Charge;

        #[topic("visits")]
        type Visits = crate::Charge;

        #[subscription_group("slow")]
        #[multiplexing(max = 2)]
        mod slow {
            #[topic("prices")]
            #[declare(
                partitions = 2,
                config("cleanup.policy" = "compact", "min.cleanable.dirty.ratio" = "0.250")
            )]
            type Prices = crate::Charge;
        }

        #[topic(pattern = "estate-(eu|us)\\..+")]
        type Regions = crate::Charge;
    }

    #[consumer_group("archive")]
    #[cluster("cold")]
    mod archive {
        #[topic("receipts")]
        #[declare(replication = 3, config("retention.ms" = 86400000))]
        type Receipts = crate::Charge;

        #[scheduled_messages("purges")]
        #[declare(partitions = 2)]
        struct Purges;
    }
}

#[karafka::contract("rates", payload = f64, key = String)]
#[declare(partitions = 2, config("cleanup.policy" = "compact"))]
struct Rates;

#[karafka::routes]
#[consumer_group("reports")]
mod jobs {
    use karafka::prelude::*;

    #[recurring("nightly", cron = "0 3 * * *", zone = "Europe/Warsaw")]
    #[karafka::component]
    struct Nightly {
        #[lookup]
        rates: Table<super::Rates>,
    }

    impl Task for Nightly {
        async fn run(&mut self, _: std::time::SystemTime, _: &Ctx) -> karafka::Result {
            println!("{} rates", self.rates.len());
            Ok(())
        }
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

/// Exit handlers run in reverse order, so the clients' threads go on after those of the libraries.
#[allow(unsafe_code)]
fn linger_at_exit() {
    extern "C" fn linger() {
        std::thread::sleep(std::time::Duration::from_millis(1500));
    }
    // SAFETY: the handler is a plain function that cannot unwind.
    unsafe { libc::atexit(linger) };
    // As in an app that opens its database first.
    if cfg!(target_os = "linux") {
        const ADD_ALL_CIPHERS: u64 = 4;
        unsafe extern "C" {
            fn OPENSSL_init_crypto(options: u64, settings: *const libc::c_void) -> libc::c_int;
        }
        // SAFETY: it may be called at any time; null means the default settings.
        unsafe { OPENSSL_init_crypto(ADD_ALL_CIPHERS, std::ptr::null()) };
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    if std::env::var_os("OPERATED_SLOW_EXIT").is_some() {
        linger_at_exit();
    }
    let routes = match std::env::var("OPERATED_TABLE").as_deref() {
        Ok("patterns") => patterns::routes(),
        Ok("estate") => estate::routes(),
        Ok("contracts") => with_contracts::routes(),
        Ok("labels") => with_labels::routes(),
        Ok("jobs") => jobs::routes(),
        Ok("misfits") => return with_misfits().cli().await,
        _ => table::routes(),
    };
    App::new(routes).cli().await
}
