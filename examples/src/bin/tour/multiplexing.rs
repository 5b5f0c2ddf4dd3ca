//! Multiplexing: an app on four partitions grows from one connection to four, one at a time.

use std::time::Duration;

use anyhow::Context;
use karafka::prelude::*;
use karafka::{Config, Event, ListenerStatus};
use tokio::time::timeout;

#[karafka::routes]
#[consumer_group("billing")]
// A real app would leave `scale_delay` at its minute.
#[multiplexing(min = 1, boot = 1, max = 4, scale_delay = "500ms")]
#[kafka("group.protocol" = "consumer")]
mod billing {
    use super::*;

    #[topic("orders")]
    #[karafka::consumer]
    struct Charge;

    impl Consumer for Charge {
        async fn consume(&mut self, batch: &Batch, _: &Ctx) -> karafka::Result {
            println!("charging {} orders", batch.len());
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let app = App::new(billing::routes()).config(Config::new().embedded()).on_event(|event| {
        if let Event::Scaled { listener, reason, .. } = event {
            println!("{reason:?}: {listener}");
        }
    });
    let app = app.start().await?;

    let holds_one = |listener: &ListenerStatus| listener.partitions().len() == 1;
    let grown = async {
        while !app.status().listeners().iter().all(holds_one) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(Duration::from_secs(60), grown).await.context("it did not grow")?;
    for listener in app.status().listeners() {
        let partitions: Vec<_> = listener.partitions().iter().map(ToString::to_string).collect();
        println!("{} holds {}", listener.id(), partitions.join(", "));
    }
    app.stop();
    Ok(app.wait().await?)
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn every_partition_is_consumed() {
    let app = karafka::testing::TestApp::new(billing::routes()).await;
    app.create_topic("orders", 4);
    (0..4).for_each(|partition| _ = app.send(Record::new("orders").partition(partition)));
    app.settle().await;
    assert!((0..4).all(|partition| app.committed("billing", "orders", partition) == Some(1)));
}
