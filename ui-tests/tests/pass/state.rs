//! Where the state's type is looked up, and how consumers are built from it.

use std::sync::Arc;
use std::time::Instant;

use karafka::FromState;
use karafka::prelude::*;

#[derive(Clone)]
struct Pool(u32);

#[derive(FromState)]
struct Shop<T> {
    pool: Pool,
    extra: Arc<T>,
}

/// Neither field is `Default` or part of a state.
#[karafka::consumer]
struct Timed {
    since: Instant,
    connections: u32,
}

impl Timed {
    fn new(pool: &Pool) -> Self {
        Self { since: Instant::now(), connections: pool.0 }
    }
}

impl Consumer for Timed {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        println!("{} connections for {:?}", self.connections, self.since.elapsed());
        Ok(())
    }
}

#[karafka::routes(state = Arc<Shop<self::Pool>>)]
mod shadowed {
    #[expect(dead_code)]
    struct Shop;

    #[consumer_group("shop")]
    mod group {
        use crate::pass::state::Timed;

        #[topic("orders")]
        #[init(|shop| Timed::new(&shop.extra))]
        type Orders = Timed;
    }
}

mod nested {
    #[karafka::routes(state = super::Pool)]
    #[consumer_group("shop")]
    pub(super) mod relative {
        #[topic("refunds")]
        #[init(Refunds::new)]
        type Refunds = crate::pass::state::Timed;
    }
}

#[test]
fn the_state_is_named_from_outside_the_table() {
    #[karafka::routes(state = Pool)]
    #[consumer_group("shop")]
    mod in_a_function {
        #[topic("invoices")]
        #[init(Invoices::new)]
        type Invoices = crate::pass::state::Timed;
    }

    let shop = Shop { pool: Pool(1), extra: Arc::new(Pool(2)) };
    let pool = Pool::from_state(&shop);
    let routes = nested::relative::routes()
        .merge(in_a_function::routes())
        .merge(shadowed::routes().with_state(Arc::new(shop)))
        .with_state::<()>(pool);
    super::assert_topics(routes, &["refunds", "invoices", "orders"]);
}
