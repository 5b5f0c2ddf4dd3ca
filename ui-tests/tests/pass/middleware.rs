//! The middleware that attributes and builders name is what runs, outermost first.

use std::time::Duration;

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route, Routes, SubscriptionGroup};
use karafka::{Config, Middleware, Next};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

type Trace = UnboundedSender<char>;

#[karafka::component]
struct Named<const NAME: char>(#[state] Trace);

impl<const NAME: char> Middleware for Named<NAME> {
    async fn call(&mut self, _: &Batch, _: &Ctx, next: Next<'_>) -> karafka::Result {
        self.0.send(NAME)?;
        next.run().await
    }
}

/// Asks for the batch again.
#[karafka::component]
struct Rewind;

impl Middleware for Rewind {
    async fn call(&mut self, _: &Batch, ctx: &Ctx, next: Next<'_>) -> karafka::Result {
        ctx.seek(0);
        next.run().await
    }
}

#[karafka::consumer(offset_metadata = u64)]
struct Last(#[state] Trace);

impl Consumer for Last {
    async fn consume(&mut self, _: &Batch, _: &Ctx<u64>) -> karafka::Result {
        Ok(self.0.send('!')?)
    }
}

#[karafka::routes(state = Trace)]
#[consumer_group("billing")]
#[middleware(Named<'a'>, Named<'b'>)]
mod app {
    #[middleware(super::Named<'c'>)]
    mod inner {
        #[topic("orders")]
        #[middleware(super::super::Named<'d'>)]
        type Orders = super::super::Last;
    }

    #[scheduled_messages("schedules")]
    struct Schedules;
}

async fn assert_trace(routes: Routes<Trace>, expected: &str) {
    let (trace, mut steps) = unbounded_channel();
    let app = App::with_state(routes, trace).config(Config::new().embedded());
    let app = app.start().await.unwrap();
    app.producer().send(Record::new("orders").payload("1")).await.unwrap();
    let mut seen = String::new();
    while seen.len() < expected.len() {
        let step = tokio::time::timeout(Duration::from_secs(30), steps.recv()).await;
        seen.extend(step.unwrap_or_else(|_| panic!("stuck after {seen:?}")));
    }
    app.stop();
    app.wait().await.unwrap();
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn that_of_enclosing_modules_comes_first() {
    assert_trace(app::routes(), "abcd!").await;
}

#[tokio::test]
async fn that_of_groups_comes_first_whenever_it_is_added_and_shares_the_context() {
    let route = Route::typed::<Last>("orders").middleware::<Named<'d'>>().build();
    let inner = SubscriptionGroup::new("inner").route(route).middleware::<Named<'c'>>();
    let group = (ConsumerGroup::new("billing").middleware::<Named<'a'>>())
        .subscription_group(inner)
        .middleware::<Named<'b'>>()
        .middleware::<Rewind>();
    assert_trace(Routes::new().consumer_group(group), "abcd!abcd!").await;
}
