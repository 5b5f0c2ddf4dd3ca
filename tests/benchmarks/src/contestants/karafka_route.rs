//! Typed routes, as a user writes them.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Instant;

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Multiplexing, Route, RouteOptions};
use karafka::{Config, Deserializer, FromState, Routes};
use tokio::sync::SetOnce;

use super::viewer;
use crate::job::{Job, Outcome, Work};
use crate::order::{Order, now_micros};
use crate::tally::{Tally, idle_cores, outcome, sleep};

pub struct Progress {
    work: Work,
    remaining: AtomicU64,
    last_finished: SetOnce<Instant>,
    /// All instances check the order of a key together.
    first_tally: Tally,
    tallies: Mutex<Vec<Tally>>,
}

#[karafka::consumer(payload = Order, format = F)]
struct CountIn<F> {
    progress: Arc<Progress>,
    tally: Tally,
    format: PhantomData<F>,
}

type Count = CountIn<Json>;

impl<F> CountIn<F> {
    fn new(progress: &Arc<Progress>) -> Self {
        Self {
            progress: progress.clone(),
            tally: progress.first_tally.sibling(),
            format: PhantomData,
        }
    }
}

impl<F: Deserializer<Order>> Consumer for CountIn<F> {
    async fn consume(&mut self, batch: &Batch<Order>, ctx: &Ctx) -> karafka::Result {
        if self.progress.work == Work::Sleep {
            for message in batch {
                self.tally.record_slept(&message.payload()?, sleep().await);
                ctx.mark(message);
            }
        } else if self.progress.work == Work::Raw {
            for message in batch {
                let payload = message.raw_payload().unwrap_or_default();
                self.tally.record_raw(message.partition(), message.offset(), payload);
            }
        } else {
            let called = (self.progress.work == Work::Time).then(now_micros);
            for message in batch {
                self.tally.record(&message.payload()?, called);
            }
        }
        if let Work::Dawdle(each) = self.progress.work {
            tokio::time::sleep(each * batch.len() as u32).await;
        }
        if let Work::CopyTo(topic) = &self.progress.work {
            let copy = |message: Message<'_, Order>| {
                let record = Record::new(topic).partition(message.partition());
                let record = record.key(message.raw_key().unwrap_or_default());
                record.payload(message.raw_payload().unwrap_or_default())
            };
            ctx.producer().send_all(batch.iter().map(copy)).await?;
        }
        let count = batch.len() as u64;
        if self.progress.remaining.fetch_sub(count, Ordering::Relaxed) <= count {
            self.progress.last_finished.set(Instant::now())?;
        }
        Ok(())
    }

    async fn closed(&mut self, _: &Ctx, _: Closed) -> karafka::Result {
        let fresh = self.tally.sibling();
        let tally = std::mem::replace(&mut self.tally, fresh);
        self.progress.tallies.lock().expect("no panic under the lock").push(tally);
        Ok(())
    }
}

#[karafka::routes(state = Arc<Progress>)]
#[consumer_group("benchmark")]
pub mod plain {
    #[topic("orders")]
    #[init(super::Count::new)]
    type Orders = super::Count;
}

#[karafka::routes(state = Arc<Progress>)]
#[consumer_group("benchmark")]
pub mod lanes {
    #[topic("orders")]
    #[virtual_partitions(max = 100)]
    #[init(super::Count::new)]
    type Orders = super::Count;
}

#[karafka::routes(state = Arc<Progress>)]
#[consumer_group("benchmark")]
pub mod bulk_lanes {
    #[topic("orders")]
    #[virtual_partitions(keys_per_call = 500)]
    #[init(super::Count::new)]
    type Orders = super::Count;
}

#[karafka::routes(state = Arc<Progress>)]
#[consumer_group("benchmark")]
pub mod parking {
    #[topic("orders")]
    #[retry_later("10s", "1m", "10m")]
    #[dead_letter_queue("dead-letters")]
    #[init(super::Count::new)]
    type Orders = super::Count;
}

fn route() -> Route<Arc<Progress>> {
    Route::with_init("orders", Count::new)
}

pub fn in_format<F: Deserializer<Order> + FromState<Arc<Progress>>>() -> Routes<Arc<Progress>> {
    let route = Route::with_init("orders", CountIn::<F>::new);
    Routes::new().consumer_group(ConsumerGroup::new("benchmark").route(route))
}

pub fn multiplexed(connections: usize) -> Routes<Arc<Progress>> {
    let group = ConsumerGroup::new("benchmark").multiplexing(Multiplexing::new(connections));
    Routes::new().consumer_group(group.route(route()))
}

pub fn transactional(options: RouteOptions) -> Routes<Arc<Progress>> {
    let route = route().options(options.transactional());
    Routes::new().consumer_group(ConsumerGroup::new("benchmark").route(route))
}

pub async fn run(routes: Routes<Arc<Progress>>, job: &Job) -> anyhow::Result<Outcome> {
    run_with(Config::new(), routes, job).await
}

pub async fn run_scraped(routes: Routes<Arc<Progress>>, job: &Job) -> anyhow::Result<Outcome> {
    run_with(Config::new().http("127.0.0.1:0"), routes, job).await
}

pub async fn run_watched(routes: Routes<Arc<Progress>>, job: &Job) -> anyhow::Result<Outcome> {
    let config = Config::new().dashboard("127.0.0.1:0").dashboard_option("token", viewer::TOKEN);
    run_with(config, routes, job).await
}

async fn run_with(
    config: Config,
    routes: Routes<Arc<Progress>>,
    job: &Job,
) -> anyhow::Result<Outcome> {
    let progress = Arc::new(Progress {
        work: job.work.clone(),
        remaining: AtomicU64::new(job.messages),
        last_finished: SetOnce::new(),
        first_tally: Tally::default(),
        tallies: Mutex::default(),
    });
    let config = config.brokers(&job.brokers).rename_group("benchmark", &job.group).rename_topic(
        "benchmark",
        "orders",
        &job.topic,
    );
    let config = match &job.certificate {
        Some(pem) => config.kafka("security.protocol", "ssl").kafka("ssl.ca.pem", pem),
        None => config,
    };
    let config = job.registry.iter().fold(config, Config::schema_registry);
    let app = App::with_state(routes, progress.clone()).config(config).start().await?;
    let (scraping, done) = mpsc::channel();
    let metrics = app.http_address().map(|server| (server, vec!["/metrics".into()]));
    let browsed = app.dashboard_address().filter(|_| job.work == Work::ThenBrowse);
    let watched = app.dashboard_address().filter(|_| browsed.is_none());
    let scraped = metrics.or(watched.map(|server| (server, viewer::route_page(job))));
    let scraper =
        scraped.map(|(server, paths)| thread::spawn(move || viewer::scrape(server, &paths, &done)));

    let last_finished = *progress.last_finished.wait().await;
    let idle_cores = idle_cores(job).await;
    let page_times = browsed.map(|server| viewer::browse(server, job)).transpose()?;
    drop(scraping);
    scraper.map_or(Ok(()), |scraper| scraper.join().expect("scraping does not panic"))?;
    app.stop();
    app.wait().await?;

    let tallies = progress.tallies.lock().expect("no panic under the lock");
    let outcome = outcome(&tallies, last_finished);
    let latencies_micros = page_times.unwrap_or(outcome.latencies_micros);
    Ok(Outcome { idle_cores, latencies_micros, ..outcome })
}
