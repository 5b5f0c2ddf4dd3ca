// The checks of a `const` topic hold for a contract's.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::contract("big.orders", payload = u64)]
pub struct Orders;

#[karafka::contract("big_orders", payload = u64)]
pub struct Lookalike;

#[karafka::routes]
#[consumer_group("billing")]
mod table {
    use crate::sink::Sink;
    use crate::{Lookalike, Orders};

    #[topic("big.orders")]
    type First = Sink;

    #[topic(contract = Orders)]
    type Twice = Sink;

    #[topic("other")]
    #[produces(Lookalike)]
    type Output = Sink;
}

#[karafka::routes]
#[consumer_group("billing")]
mod circle {
    #[topic(contract = crate::Orders)]
    #[dead_letter_queue("big.orders")]
    type Own = crate::sink::Sink;
}

fn main() {}
