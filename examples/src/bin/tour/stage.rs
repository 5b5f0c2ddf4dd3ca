//! What every stop of the tour needs: a broker, some input, and an end.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use karafka::{App, AppHandle, Config, Event, Record, Routes};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(60);

static LINES: Semaphore = Semaphore::const_new(0);

fn app(routes: Routes) -> App {
    App::new(routes).config(Config::new().embedded()).on_event(|event| {
        if let Event::Failed { failure, .. } = event {
            println!("failed: {failure}");
        }
    })
}

pub async fn start(routes: Routes) -> anyhow::Result<AppHandle> {
    Ok(app(routes).start().await?)
}

pub async fn stop(app: AppHandle) -> anyhow::Result<()> {
    app.stop();
    Ok(app.wait().await?)
}

/// Prints a line that [`await_lines`] counts. Transactions take up offsets, so with them the
/// commits do not tell the number of messages.
pub fn show(line: String) {
    println!("{line}");
    LINES.add_permits(1);
}

pub async fn await_lines(count: u32) -> anyhow::Result<()> {
    let lines = timeout(PATIENCE, LINES.acquire_many(count)).await;
    lines.context("not everything was handled")??.forget();
    Ok(())
}

/// Runs `routes` on `records`, until `messages` have been committed over all topics.
pub async fn play(routes: Routes, records: Vec<Record>, messages: i64) -> anyhow::Result<()> {
    let (reporter, mut committed) = watch::channel(BTreeMap::new());
    let app = app(routes).on_event(move |event| {
        if let Event::Committed { partition, offset, .. } = event {
            reporter.send_modify(|offsets| _ = offsets.insert(partition.clone(), *offset));
        }
    });
    let app = app.start().await?;
    app.producer().send_all(records.into_iter().map(|record| record.partition(0))).await?;

    // The topics start empty, so an offset is also a number of messages.
    let done = committed.wait_for(|offsets| offsets.values().sum::<i64>() >= messages);
    timeout(PATIENCE, done).await.context("not everything was handled")??;
    stop(app).await?;
    println!("{messages} messages committed");
    Ok(())
}
