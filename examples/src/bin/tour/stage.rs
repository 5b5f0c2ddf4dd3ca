//! What every stop of the tour needs: a broker, some input, and an end.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use karafka::{App, Config, Event, Record, Routes};
use tokio::sync::watch;
use tokio::time::timeout;

/// Runs `routes` on `records`, until `messages` have been committed over all topics.
pub async fn play(routes: Routes, records: Vec<Record>, messages: i64) -> anyhow::Result<()> {
    let (reporter, mut committed) = watch::channel(BTreeMap::new());
    let app =
        App::new(routes).config(Config::new().embedded()).on_event(move |event| match event {
            Event::Committed { partition, offset, .. } => {
                reporter.send_modify(|offsets| _ = offsets.insert(partition.clone(), *offset));
            }
            Event::Failed { failure, .. } => println!("failed: {failure}"),
            _ => {}
        });
    let app = app.start().await?;
    app.producer().send_all(records.into_iter().map(|record| record.partition(0))).await?;

    // The topics start empty, so an offset is also a number of messages.
    let done = committed.wait_for(|offsets| offsets.values().sum::<i64>() >= messages);
    timeout(Duration::from_secs(60), done).await.context("not everything was handled")??;
    app.stop();
    app.wait().await?;
    println!("{messages} messages committed");
    Ok(())
}
