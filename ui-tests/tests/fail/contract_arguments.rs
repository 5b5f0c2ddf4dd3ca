// Mistakes in a contract's own attribute. Its uses below draw no further error.

use karafka::prelude::*;

#[derive(serde::Deserialize, serde::Serialize)]
pub struct Order;

const SPACED: &str = "big orders";

#[karafka::contract(payload = Order)]
pub struct NoTopic;

#[karafka::contract("a/b", payload = Order)]
pub struct IllegalTopic;

#[karafka::contract(SPACED, payload = Order)]
pub struct IllegalConst;

#[karafka::contract("a")]
pub struct NoPayload;

#[karafka::contract("b", paylod = Order)]
pub struct Misspelt;

#[karafka::contract("c", payload = Order, key_format = Json)]
pub struct NoKey;

#[karafka::contract("d", payload = Order)]
pub struct HasFields {
    pub cents: u64,
}

#[karafka::contract("e", payload = Order)]
#[declare(partitions = 0)]
#[retry(backoff = "1s")]
pub struct RouteOptions;

#[karafka::contract("f", payload = Order, format = Avro, subject = records)]
pub struct Strategy;

#[karafka::contract("g", payload = Order, subject = record)]
pub struct NoSubjects;

#[karafka::contract("h", payload = Order, message = "Order", references = ["a.avsc", "b.avsc"])]
pub struct NoSchema;

#[karafka::contract("i", payload = Order, format = Avro, schema = order)]
pub struct Unquoted;

#[karafka::contract("j", payload = Order, format = Avro, schema = "schemas/absent.avsc")]
pub struct Absent;

#[karafka::contract("k", payload = Order, format = Avro, schema = "order.yaml")]
pub struct Language;

fn main() {
    let _ = (NoTopic::record(&Order), IllegalTopic::record(&Order), Misspelt::record(&Order));
    let _ = (HasFields::record(&Order), RouteOptions::record(&Order), NoKey::record(&Order));
    let _ = (Unquoted::record(&Order), Absent::record(&Order), Language::record(&Order));
}
