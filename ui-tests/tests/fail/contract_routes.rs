// Routes and consumers that do not fit their contracts.

use karafka::prelude::*;

#[derive(serde::Deserialize, serde::Serialize)]
pub struct Order;

#[karafka::contract("orders", payload = Order, key = String)]
pub struct Orders;

#[karafka::contract("foreign", payload = Order, format = Avro)]
pub struct Foreign;

macro_rules! consumers {
    ($($name:ident: $payload:ty, $key:ty;)*) => {$(
        impl Consumer for $name {
            async fn consume(&mut self, _: &Batch<$payload, $key>, _: &Ctx) -> karafka::Result {
                Ok(())
            }
        }
    )*};
}

#[karafka::consumer]
pub struct Raw;

#[karafka::consumer(payload = u64)]
pub struct OtherPayload;

#[karafka::consumer(payload = Order)]
pub struct OtherFormat;

#[karafka::consumer(payload = Order, key = u64)]
pub struct OtherKey;

#[karafka::consumer(contract = Orders, payload = Order)]
pub struct Both;

consumers! {
    Raw: (), ();
    OtherPayload: u64, ();
    OtherFormat: Order, ();
    OtherKey: Order, u64;
    Both: Order, String;
}

#[karafka::routes]
mod table {
    #[consumer_group("a")]
    mod a {
        #[topic(contract = crate::Orders)]
        type Payload = crate::OtherPayload;

        #[topic(contract = crate::Foreign)]
        type Format = crate::OtherFormat;
    }

    #[consumer_group("b")]
    mod b {
        use crate::*;

        #[topic(contract = Orders)]
        type Key = OtherKey;

        #[topic(contract = Order)]
        type NoContract = Raw;

        #[topic(contract = "orders")]
        type Quoted = Raw;

        #[topic(contract = Foreign, pattern = "a.+")]
        type Pattern = Raw;

        #[topic("x")]
        #[produces(Order)]
        type NoOutput = Raw;

        #[topic("y")]
        #[produces(Orders, Foreign)]
        type NoSchema = Raw;

        #[topic("z")]
        #[produces("orders")]
        type QuotedOutput = Raw;
    }
}

fn main() {}
