// Payloads and keys that their formats cannot decode.

use karafka::prelude::*;

struct Order;

#[karafka::component]
struct Avro;

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    use crate::*;

    #[topic("orders")]
    #[karafka::consumer(payload = Order)]
    struct WithoutSerde;

    impl Consumer for WithoutSerde {
        async fn consume(&mut self, _: &Batch<Order>, _: &Ctx) -> karafka::Result {
            Ok(())
        }
    }

    #[karafka::consumer(key = String, key_format = Avro)]
    struct WithoutDeserializer;
}

fn main() {
    let _ = app::routes();
}
