//! Generated code relies on no name of the user's, and can itself be generated.

use karafka::prelude::*;

#[karafka::consumer(tick = "1s")]
struct Sink;

impl Consumer for Sink {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

#[karafka::routes]
#[consumer_group("bare")]
mod bare {
    #![no_implicit_prelude]

    const ORDERS: &str = "orders";

    #[topic(ORDERS)]
    #[timeout("1s")]
    #[virtual_partitions(by = |m| ::core::result::Result::Ok(m.offset()))]
    #[dead_letter_queue("dead")]
    type Orders = super::Sink;
}

macro_rules! table {
    ($name:ident, $group:literal, $topic:expr, $max:expr, $state:ty, $by:expr, $dead:expr) => {
        #[karafka::routes(state = $state)]
        #[consumer_group($group)]
        #[kafka("fetch.min.bytes" = $max)]
        mod $name {
            #[topic($topic)]
            #[batch(max = $max)]
            #[virtual_partitions(max = $max, by = $by)]
            #[dead_letter_queue($dead, max_retries = $max)]
            type Only = super::Sink;
        }
    };
}

const REFUNDS: &str = "refunds";
const DEAD: &str = "dead";

table!(literal, "first", "invoices", 5, (), key, "dead");
table!(constant, "second", super::REFUNDS, 5, (), |m| Ok(m.offset()), super::DEAD);

#[test]
fn tables_work_without_a_prelude_and_from_macros() {
    let routes = bare::routes().merge(literal::routes()).merge(constant::routes());
    super::assert_topics(routes, &["orders", "invoices", "refunds"]);
}
