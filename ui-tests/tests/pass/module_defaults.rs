//! Code in a module's attributes reaches routes of any type, at any depth.

use karafka::prelude::*;
use karafka::{Decision, Filter, MetadataFormat};

#[karafka::component]
struct Hex;

impl MetadataFormat<u64> for Hex {
    fn encode(&self, value: &u64) -> karafka::Result<String> {
        Ok(format!("{value:x}"))
    }

    fn decode(&self, text: &str) -> karafka::Result<u64> {
        Ok(u64::from_str_radix(text, 16)?)
    }
}

#[karafka::consumer(payload = T, offset_metadata = u64, metadata_format = Hex)]
struct Sink<T>(std::marker::PhantomData<T>);

impl<T: serde::de::DeserializeOwned + Send + 'static> Consumer for Sink<T> {
    async fn consume(&mut self, _: &Batch<T>, _: &Ctx<u64>) -> karafka::Result {
        Ok(())
    }
}

#[karafka::component]
struct Any;

impl<T, K> Filter<T, K> for Any {
    fn decide(&mut self, _: Message<'_, T, K>) -> karafka::Result<Decision> {
        Ok(Decision::Pass)
    }
}

fn by_payload<T>(message: Message<'_, T>) -> karafka::Result<T> {
    Ok(message.payload()?)
}

const DEAD: &str = "dead";

#[karafka::routes]
#[consumer_group("billing")]
#[virtual_partitions(by = by_payload)]
#[dead_letter_queue(DEAD)]
#[filter(Any, self::Any)]
mod app {
    #[topic("numbers")]
    type Numbers = super::Sink<u64>;

    #[virtual_partitions(by = |m| Ok((m.payload()?, super::DEAD)))]
    #[filter(Inside)]
    mod outer {
        use super::super::Any as Inside;

        mod inner {
            use super::super::super::Sink;

            #[topic("words")]
            #[init(|()| Sink(std::marker::PhantomData))]
            type Words = Sink<String>;

            // Neither `by` above would compile for a payload that is not `Hash`.
            #[topic("prices")]
            #[virtual_partitions(by = key)]
            type Prices = Sink<f64>;
        }
    }
}

#[karafka::routes]
#[consumer_group("rescue")]
mod cycle_in_no_build {
    #[cfg(unix)]
    #[topic("a")]
    #[dead_letter_queue("b")]
    type There = super::Sink<u64>;

    #[cfg(not(unix))]
    #[topic("b")]
    #[dead_letter_queue("a")]
    type Back = super::Sink<u64>;
}

#[test]
fn all_routes_are_built() {
    super::assert_topics(app::routes(), &["numbers", "words", "prices"]);
    super::assert_topics(cycle_in_no_build::routes(), &[if cfg!(unix) { "a" } else { "b" }]);
}
