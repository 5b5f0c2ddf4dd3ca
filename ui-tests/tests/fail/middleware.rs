// What `#[middleware]` names is a middleware that the state can build.

#[path = "../support/sink.rs"]
mod sink;

use karafka::{Batch, Ctx, Middleware, Next};

#[karafka::component]
struct Plain;

struct Unbuilt;

impl Middleware for Unbuilt {
    async fn call(&mut self, _: &Batch, _: &Ctx, next: Next<'_>) -> karafka::Result {
        next.run().await
    }
}

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    use crate::sink::Sink;

    #[middleware(crate::Plain)]
    mod both {
        #[topic("a")]
        type A = crate::sink::Sink;

        #[topic("b")]
        type B = crate::sink::Sink;
    }

    #[topic("c")]
    #[middleware(crate::Unbuilt)]
    type C = Sink;

    #[topic("d")]
    #[middleware("Plain")]
    type D = Sink;

    #[scheduled_messages("schedules")]
    #[middleware(crate::Unbuilt)]
    struct Schedules;
}

fn main() {
    let _ = app::routes();
}
