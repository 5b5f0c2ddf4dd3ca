// Consumers that cannot be built from the table's state.

use karafka::prelude::*;

#[derive(Clone)]
struct Pool;

#[derive(Clone)]
struct Mailer;

#[derive(karafka::FromState)]
struct Shop {
    pool: Pool,
}

#[karafka::consumer]
struct With<T>(#[state] T);

impl<T: Send + 'static> Consumer for With<T> {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

#[karafka::component]
struct Avro(#[state] Mailer);

impl karafka::Deserializer<u8> for Avro {
    fn decode(&self, _: &karafka::Raw) -> karafka::Result<u8> {
        Ok(0)
    }
}

#[karafka::routes(state = Shop)]
#[consumer_group("billing")]
mod app {
    use crate::*;

    #[topic("orders")]
    type Fine = With<Pool>;

    #[topic("receipts")]
    type Receipts = With<Mailer>;

    #[topic("refunds")]
    #[karafka::consumer]
    struct Forgotten(Pool);

    impl Consumer for Forgotten {
        async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
            Ok(())
        }
    }

    #[topic("invoices")]
    #[karafka::consumer(payload = u8, format = Avro)]
    struct ThroughItsFormat;

    impl Consumer for ThroughItsFormat {
        async fn consume(&mut self, _: &Batch<u8>, _: &Ctx) -> karafka::Result {
            Ok(())
        }
    }

    #[topic("disputes")]
    #[init(|shop| shop.pool.clone())]
    type WrongInit = With<Pool>;
}

fn main() {
    let _ = app::routes();
}
