//! Every shape of consumer and of route.

use std::collections::HashMap;
use std::marker::PhantomData;

use karafka::prelude::*;
use karafka::{Deserializer, Raw};
use serde::de::DeserializeOwned;

#[derive(serde::Deserialize)]
struct Order {
    cents: u64,
}

#[karafka::component]
struct Length;

impl Deserializer<usize> for Length {
    fn decode(&self, raw: &Raw) -> karafka::Result<usize> {
        Ok(raw.bytes().map_or(0, <[u8]>::len))
    }
}

#[karafka::consumer(payload = T)]
struct Generic<T, const LIMIT: usize = 10>(PhantomData<T>);

impl<T: DeserializeOwned + Send + 'static, const LIMIT: usize> Consumer for Generic<T, LIMIT> {
    async fn consume(&mut self, batch: &Batch<T>, _: &Ctx) -> karafka::Result {
        for message in batch.iter().take(LIMIT) {
            message.payload()?;
        }
        Ok(())
    }
}

/// Types that cannot stand bare at the start of a `where` predicate.
#[karafka::component]
#[expect(dead_code)]
struct Callbacks<T: Iterator>(#[state] for<'a> fn(&'a str) -> &'a str, <T>::Item);

const PAYMENTS: &str = "payments";

#[karafka::routes]
#[consumer_group("shop")]
mod shop {
    #![allow(clippy::wildcard_imports)]

    use super::*;

    /// Other attributes stay where they are.
    #[topic("orders")]
    #[karafka::consumer(payload = Option<Order>, key = String, marking = automatic,)]
    #[derive(Debug, serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Named {
        total_cents: u64,
    }

    impl Consumer for Named {
        async fn consume(
            &mut self,
            batch: &Batch<Option<Order>, String>,
            _: &Ctx,
        ) -> karafka::Result {
            for message in batch {
                self.total_cents += message.payload()?.map_or(0, |order| order.cents);
            }
            Ok(())
        }
    }

    #[topic(PAYMENTS)]
    type Payments = Generic<HashMap<String, u64>>;

    #[topic(concat!("order", "-copies"))]
    type Copies = Generic<Order, 3>;

    mod private {
        mod deeper {
            use karafka::prelude::*;

            const SIZES: &str = "sizes";

            #[karafka::consumer(key = usize, key_format = crate::pass::shapes::Length)]
            #[topic(SIZES)]
            struct Unit;

            impl Consumer for Unit {
                async fn consume(&mut self, _: &Batch<(), usize>, _: &Ctx) -> karafka::Result {
                    Ok(())
                }
            }
        }
    }
}

#[test]
fn every_shape_is_routed() {
    super::assert_topics(shop::routes(), &["orders", "payments", "order-copies", "sizes"]);
}
