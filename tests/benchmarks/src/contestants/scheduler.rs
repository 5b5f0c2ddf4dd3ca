//! The built-in scheduler, with default settings.

use std::collections::HashSet;
use std::time::Instant;

use karafka::routing::{ConsumerGroup, Route, Routes};
use karafka::{App, Config, Event};
use tokio::sync::watch;

use crate::job::{Job, Outcome};
use crate::tally::outcome;

#[derive(Default)]
struct Progress {
    assigned_at: Option<Instant>,
    /// When the last partition began to dispatch.
    loaded_at: Option<Instant>,
    dispatching: HashSet<i32>,
    dispatched: u64,
}

/// Ends once every partition dispatches, and the job's number is reached. Its `seconds` are those
/// from the assignment until the first of these.
pub async fn run(job: &Job, partitions: i32) -> anyhow::Result<Outcome> {
    let group = ConsumerGroup::new(&job.group).route(Route::scheduled_messages(&job.topic));
    let (reporter, mut progress) = watch::channel(Progress::default());
    let app =
        App::new(Routes::new().consumer_group(group)).config(Config::new().brokers(&job.brokers));
    let app = app.on_event(move |event| match event {
        Event::Assigned { .. } => {
            reporter.send_modify(|it| _ = it.assigned_at.get_or_insert_with(Instant::now));
        }
        Event::Dispatched { partition, count, .. } => reporter.send_modify(|it| {
            it.dispatched += *count as u64;
            it.dispatching.insert(partition.partition());
            if it.dispatching.len() == partitions as usize {
                it.loaded_at.get_or_insert_with(Instant::now);
            }
        }),
        Event::Failed { failure, .. } => eprintln!("{failure}"),
        _ => {}
    });
    let app = app.start().await?;
    progress.wait_for(|it| it.loaded_at.is_some() && it.dispatched >= job.messages).await?;
    app.stop();
    app.wait().await?;

    let Progress { assigned_at, loaded_at, dispatched, .. } = *progress.borrow();
    let seconds =
        loaded_at.zip(assigned_at).map_or(0.0, |(end, start)| (end - start).as_secs_f64());
    Ok(Outcome { count: dispatched, seconds, ..outcome(&[], Instant::now()) })
}
