//! The contracts of the tests, one for each format. The schemas lie beside this file.

#![allow(dead_code)]

use karafka::prelude::*;
use serde::{Deserialize, Serialize};

/// What a customer has bought.
#[karafka::contract(
    "orders",
    payload = Option<Order>,
    format = Avro,
    schema = "schemas/order.avsc",
    references = ["schemas/money.avsc"],
    key = Customer,
    key_format = Avro,
    key_schema = "schemas/customer.avsc"
)]
#[declare(partitions = 3, config("retention.ms" = 86400000))]
pub struct Orders;

#[karafka::contract(
    "parcels",
    payload = Option<Parcel>,
    format = Protobuf,
    schema = "schemas/shipping.proto",
    key = Label,
    key_format = Protobuf,
    key_schema = "schemas/shipping.proto"
)]
pub struct Parcels;

#[karafka::contract(
    "refunds",
    payload = Option<Refund>,
    format = JsonSchema,
    schema = "schemas/refund.json",
    key = i64,
    key_format = BigEndian
)]
pub struct Refunds;

#[karafka::contract("customers", payload = Customer, format = Avro, schema = "schemas/customer.avsc")]
#[declare(partitions = 2)]
pub struct Customers;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Order {
    pub id: OrderId,
    pub total: Money,
    pub tags: Vec<String>,
    pub signature: Vec<u8>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct OrderId(pub u64);

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Money {
    pub cents: i64,
    pub currency: Currency,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Currency {
    Eur,
    Pln,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Customer {
    pub name: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Label {
    #[prost(string, tag = "1")]
    pub code: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Parcel {
    #[prost(uint32, tag = "1")]
    pub grams: u32,
    #[prost(message, optional, tag = "2")]
    pub postage: Option<Postage>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Postage {
    #[prost(int64, tag = "1")]
    pub cents: i64,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Refund {
    pub order: u64,
    pub amount: Amount,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Amount {
    pub cents: i64,
}

// The values of the golden samples.

pub fn order() -> (Customer, Option<Order>) {
    let total = Money { cents: 1250, currency: Currency::Pln };
    let (tags, signature, note) = (vec!["tea".into()], vec![0, 255], Some("zażółć".into()));
    (customer("ada lovelace"), Some(Order { id: OrderId(7), total, tags, signature, note }))
}

pub fn parcel() -> (Label, Option<Parcel>) {
    let parcel = Parcel { grams: 900, postage: Some(Postage { cents: 499 }) };
    (Label { code: "PL-0001".into() }, Some(parcel))
}

pub fn refund() -> (i64, Option<Refund>) {
    (-7, Some(Refund { order: 7, amount: Amount { cents: 450 } }))
}

pub fn customer(name: &str) -> Customer {
    Customer { name: name.into() }
}
