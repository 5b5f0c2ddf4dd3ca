//! An app as a user writes it, with several groups and connections, from end to end.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use karafka::Event;
use karafka::prelude::*;
use karafka_tests::{Broker, Group, RawRecord};
use serde::{Deserialize, Serialize};

use crate::support::{Member, quick_config};

const ORDERS: &str = "routing.orders";
const REFUNDS: &str = "routing.refunds";
const RECEIPTS: &str = "routing.receipts";

#[derive(Serialize, Deserialize)]
struct Order {
    cents: u64,
}

type Ledger = Arc<Mutex<Vec<String>>>;

#[karafka::consumer(payload = Option<Order>, key = String)]
struct Note {
    #[state]
    ledger: Ledger,
}

impl Consumer for Note {
    async fn consume(
        &mut self,
        batch: &Batch<Option<Order>, String>,
        ctx: &Ctx,
    ) -> karafka::Result {
        for message in batch {
            let cents = message.payload()?.map(|order| order.cents);
            let line = format!("{} {} {} {cents:?}", ctx.group(), message.topic(), message.key()?);
            self.ledger.lock().unwrap().push(line);
        }
        Ok(())
    }
}

#[karafka::routes(state = Ledger)]
mod shop {
    #[consumer_group("routing-billing")]
    mod billing {
        use crate::routing::*;

        #[topic(ORDERS)]
        #[karafka::consumer(payload = Order)]
        struct Charge;

        impl Consumer for Charge {
            async fn consume(&mut self, batch: &Batch<Order>, ctx: &Ctx) -> karafka::Result {
                for message in batch {
                    ctx.producer().send(Record::new(RECEIPTS).json(&message.payload()?)?).await?;
                    ctx.mark(message);
                }
                Ok(())
            }
        }

        #[subscription_group("slow")]
        mod slow {
            #[topic("routing.refunds")]
            type Refunds = crate::routing::Note;
        }
    }

    #[consumer_group("routing-reports")]
    mod reports {
        #[topic("routing.orders")]
        type Orders = crate::routing::Note;

        #[topic("routing.refunds")]
        type Refunds = crate::routing::Note;
    }
}

#[test]
fn every_route_of_a_table_gets_its_topic_on_the_declared_connection() {
    let broker = Broker::shared();
    let [orders, refunds, receipts] =
        [ORDERS, REFUNDS, RECEIPTS].map(|name| broker.named_topic(name, 1));
    orders.write([RawRecord::new(0, r#"{"cents":250}"#).with_key("c-1")]);
    refunds.write([RawRecord::default().with_key("c-2")]);
    let ledger = Ledger::default();

    let app = App::with_state(shop::routes(), ledger.clone());
    let member = Member::start(app.config(quick_config(&broker.address())));
    for id in ["routing-billing", "routing-reports"] {
        let group = Group::new(&broker.address(), id);
        group.wait_for_no_lag(&orders);
        group.wait_for_no_lag(&refunds);
    }
    member.stop();

    let mut lines = ledger.lock().unwrap().clone();
    lines.sort();
    let expected = [
        "routing-billing routing.refunds c-2 None",
        "routing-reports routing.orders c-1 Some(250)",
        "routing-reports routing.refunds c-2 None",
    ];
    assert_eq!(lines, expected);
    let written: Vec<_> =
        receipts.read(0).into_iter().filter_map(|record| record.payload).collect();
    assert_eq!(written, [br#"{"cents":250}"#]);
    let listeners = BTreeSet::from_iter(member.events(|event| match event {
        Event::ListenerChanged { listener, .. } => Some(listener.to_string()),
        _ => None,
    }));
    assert_eq!(
        Vec::from_iter(listeners),
        ["routing-billing#0", "routing-billing/slow#0", "routing-reports#0"]
    );
}
