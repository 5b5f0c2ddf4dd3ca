// Mistakes in schema files. The paths start from the crate that trybuild makes, into which
// `tests/ui.rs` links the folder.

use karafka::prelude::*;

#[derive(serde::Serialize)]
pub struct Order;

#[karafka::contract("a", payload = Order, format = Avro, schema = "schemas/broken.avsc")]
pub struct Syntax;

#[karafka::contract("b", payload = Order, format = Avro, schema = "schemas/order.avsc")]
pub struct Reference;

#[karafka::contract("c", payload = Order, schema = "schemas/money.avsc")]
pub struct OtherFormat;

#[karafka::contract("d", payload = Order, format = Protobuf, schema = "schemas/broken.proto")]
pub struct Import;

#[karafka::contract("e", payload = Order, format = Protobuf, schema = "schemas/shipping.proto")]
pub struct WhichMessage;

#[karafka::contract("f", payload = Order, format = Protobuf, schema = "schemas/shipping.proto", message = "shop.Lable")]
pub struct NoSuchMessage;

#[karafka::contract("g", payload = Order, format = JsonSchema, schema = "schemas/money.json", subject = record)]
pub struct Untitled;

fn main() {}
