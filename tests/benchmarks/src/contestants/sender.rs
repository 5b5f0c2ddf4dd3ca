//! A producer that sends orders, with a contract or without one.

use std::time::Instant;

use anyhow::Result;
use karafka::prelude::*;
use karafka::{Config, Contract, Producer};

use super::Contestant;
use crate::job::{Job, Outcome};
use crate::order::{Order, Orders, PARTITIONS};
use crate::tally::{Tally, outcome};

/// The records of one `send_all`.
const AT_ONCE: u64 = 20_000;

#[karafka::contract("orders", payload = Order, key = String)]
struct JsonOrders;

#[karafka::contract("orders", payload = Order, key = String, format = Avro, schema = "schemas/order.avsc")]
struct AvroOrders;

#[karafka::contract("orders", payload = Order, key = String, format = Protobuf, schema = "schemas/order.proto")]
struct ProtobufOrders;

/// Sends the job's orders as this contestant writes or reads them, on top of `config`.
pub async fn run(contestant: Contestant, config: Config, job: &Job) -> Result<Outcome> {
    let config = config.brokers(&job.brokers).rename_contract(JsonOrders::TOPIC, &job.topic);
    let config = job.registry.iter().fold(config, Config::schema_registry);
    let producer = Producer::new(&config.schema_registry_option("auto_register", true))?;
    let record = |order: &Order| -> Result<Record> {
        Ok(match contestant {
            Contestant::UntypedSend => Record::new(&job.topic).key(&order.customer).json(order)?,
            Contestant::AvroSend | Contestant::Avro => {
                AvroOrders::record(order).key(&order.customer).into()
            }
            Contestant::ProtobufSend | Contestant::Protobuf => {
                ProtobufOrders::record(order).key(&order.customer).into()
            }
            _ => JsonOrders::record(order).key(&order.customer).into(),
        })
    };
    let (mut orders, mut tally) = (Orders::over(PARTITIONS), Tally::default());
    // The first goes alone, so that connecting and the schema's lookup are not timed.
    let (partition, first) = orders.next_order();
    producer.send(record(&first)?.partition(partition)).await?;
    tally.record(&first, None);
    while orders.count < job.messages {
        let records = (0..AT_ONCE.min(job.messages - orders.count)).map(|_| {
            let (partition, order) = orders.next_order();
            tally.record(&order, None);
            Ok(record(&order)?.partition(partition))
        });
        producer.send_all(records.collect::<Result<Vec<_>>>()?).await?;
    }
    Ok(outcome(&[tally], Instant::now()))
}
