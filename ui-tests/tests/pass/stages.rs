//! The filters and the `by` that the attributes name are the ones that run, in their order.

use std::time::Duration;

use karafka::prelude::*;
use karafka::{Config, Decision, Filter};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

type Trace = UnboundedSender<char>;

#[karafka::component]
struct Named<const NAME: char>(#[state] Trace);

impl<const NAME: char> Filter for Named<NAME> {
    fn decide(&mut self, _: Message<'_, ()>) -> karafka::Result<Decision> {
        self.0.send(NAME)?;
        Ok(Decision::Pass)
    }
}

#[karafka::consumer]
struct Last(#[state] Trace);

impl Consumer for Last {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        Ok(self.0.send('!')?)
    }
}

#[karafka::routes(state = Trace)]
#[consumer_group("billing")]
#[filter(Named<'a'>, Named<'b'>)]
#[virtual_partitions(by = |_| Err::<(), _>(std::io::Error::other("the outer `by` ran").into()))]
mod app {
    #[topic("orders")]
    #[filter(super::Named<'c'>)]
    #[virtual_partitions(by = |m| Ok(m.offset()))]
    type Orders = super::Last;
}

#[tokio::test]
async fn filters_add_up_from_the_outside_and_the_nearest_by_wins() {
    let (trace, mut steps) = unbounded_channel();
    let app = App::with_state(app::routes(), trace).config(Config::new().embedded());
    let app = app.start().await.unwrap();
    app.producer().send(Record::new("orders").payload("1")).await.unwrap();
    let mut seen = String::new();
    while !seen.ends_with('!') {
        let step = tokio::time::timeout(Duration::from_secs(30), steps.recv()).await;
        seen.extend(step.unwrap_or_else(|_| panic!("stuck after {seen:?}")));
    }
    app.stop();
    app.wait().await.unwrap();
    assert_eq!(seen, "abc!");
}
