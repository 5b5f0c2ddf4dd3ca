// Records that do not fit their contract.

use karafka::prelude::*;

#[derive(serde::Deserialize, serde::Serialize)]
pub struct Order;

#[derive(serde::Deserialize)]
pub struct OnlyRead;

#[karafka::contract("orders", payload = Order, key = String)]
pub struct Orders;

#[karafka::contract("keyless", payload = Order)]
pub struct Keyless;

#[karafka::contract("reads", payload = OnlyRead)]
pub struct Reads;

#[karafka::contract("foreign", payload = Order, format = Avro)]
pub struct Foreign;

fn main() {
    let _ = Orders::record(&OnlyRead);
    let _ = Orders::record(&Order).key(&7);
    let _ = Orders::tombstone(&7);
    let _ = Keyless::record(&Order).key("c-7");
    let _ = Reads::record(&OnlyRead);
    let _ = Foreign::record(&Order);
}
