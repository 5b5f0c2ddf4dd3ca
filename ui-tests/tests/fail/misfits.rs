// A `by`, a filter and offset metadata whose types do not fit.

use karafka::prelude::*;
use karafka::{Decision, Filter};

#[derive(serde::Deserialize)]
struct Order {
    customer: String,
    amount: f64,
}

#[karafka::consumer(payload = Order)]
struct Charge;

impl Consumer for Charge {
    async fn consume(&mut self, _: &Batch<Order>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

fn by_number(message: Message<'_, u64>) -> karafka::Result<u64> {
    Ok(message.payload()?)
}

#[karafka::component]
struct OnlyNumbers;

impl Filter<u64> for OnlyNumbers {
    fn decide(&mut self, _: Message<'_, u64>) -> karafka::Result<Decision> {
        Ok(Decision::Pass)
    }
}

struct NoComponent;

impl Filter<Order> for NoComponent {
    fn decide(&mut self, _: Message<'_, Order>) -> karafka::Result<Decision> {
        Ok(Decision::Pass)
    }
}

struct Total;

#[karafka::consumer(offset_metadata = Total)]
struct NotSerde;

#[karafka::consumer(offset_metadata = u64, metadata_format = Total)]
struct NoFormat;

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    use crate::*;

    #[topic("a")]
    #[virtual_partitions(by = |m| Ok(m.payload()?.amount))]
    type NotHash = Charge;

    #[topic("b")]
    #[virtual_partitions(by = |m| m.payload()?.customer)]
    type NoResult = Charge;

    #[topic("c")]
    #[virtual_partitions(by = by_number)]
    type OtherPayload = Charge;

    #[topic("d")]
    #[filter(OnlyNumbers, NoComponent)]
    type Filtered = Charge;

    #[topic("e")]
    #[virtual_partitions(by = |m| Ok(m.offset()))]
    #[dead_letter_queue("dead")]
    type NoConsumer = Total;

    #[topic("f")]
    #[filter(OnlyNumbers)]
    #[karafka::consumer(payload = u64)]
    struct WithoutImpl;
}

fn main() {
    let _ = app::routes();
}
