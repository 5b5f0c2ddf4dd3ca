//! Three owners of one partition in turn: the first parks, the second only starts, and the third
//! finds the failing keys mended.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use karafka::prelude::*;
use karafka::{AppHandle, Config};
use tokio::sync::watch;

use crate::job::{Job, Outcome};
use crate::order::Order;
use crate::tally::outcome;

/// Every other message has one of these keys.
pub const FAILING: &str = "failing-";
const MAX_BUFFERED: usize = 96 << 20;

#[derive(Default)]
struct World {
    is_mended: watch::Sender<bool>,
    handled: watch::Sender<u64>,
    last_ids: Mutex<HashMap<String, u64>>,
}

#[karafka::routes(state = Arc<World>)]
#[consumer_group("benchmark")]
mod table {
    use super::*;

    #[topic("orders")]
    #[retry_later("1h")]
    #[dead_letter_queue("dead-letters")]
    #[karafka::consumer(payload = Order, key = String)]
    struct Pay {
        #[state]
        world: Arc<World>,
    }

    impl Consumer for Pay {
        async fn consume(&mut self, batch: &Batch<Order, String>, ctx: &Ctx) -> karafka::Result {
            for message in batch {
                let (key, id) = (message.key()?, message.payload()?.id);
                if key.starts_with(FAILING) && !*self.world.is_mended.borrow() {
                    return Err(Error::transient("the account is locked"));
                }
                let last =
                    self.world.last_ids.lock().expect("no panic under the lock").insert(key, id);
                if last >= Some(id) {
                    eprintln!("the order {id} came after {last:?}");
                    std::process::exit(1);
                }
                self.world.handled.send_modify(|count| *count += 1);
                ctx.mark(message);
            }
            Ok(())
        }
    }
}

/// The outcome's latencies are how long each owner took to do its part, from its start.
pub async fn run(job: &Job) -> anyhow::Result<Outcome> {
    let (world, half) = (Arc::<World>::default(), job.messages / 2);
    let own =
        async |wait: &str, handled: u64, first: &dyn Fn(&AppHandle)| -> anyhow::Result<Duration> {
            let config = Config::new().brokers(&job.brokers).max_buffered(MAX_BUFFERED);
            let config = (config.rename_group("benchmark", &job.group))
                .rename_topic("benchmark", "orders", &job.topic)
                .route_option("benchmark", "orders", "retry_later", wait);
            let began = Instant::now();
            let app =
                App::with_state(table::routes(), world.clone()).config(config).start().await?;
            first(&app);
            world.handled.subscribe().wait_for(|count| *count >= handled).await?;
            let took = began.elapsed();
            app.stop();
            app.wait().await?;
            Ok(took)
        };
    let parking = own("1h", half, &|_| ()).await?;
    let send_one = |app: &AppHandle| {
        let order = Order { id: u64::MAX, ..Order::default() };
        let record =
            Record::new(&job.topic).key("new").json(&order).expect("an order is plain data");
        let producer = app.producer().clone();
        tokio::spawn(async move { producer.send(record).await });
    };
    let start = own("1h", half + 1, &send_one).await?;
    world.is_mended.send_replace(true);
    let release = own("1ms", job.messages + 1, &|_| ()).await?;
    let latencies_micros = [parking, start, release].map(|time| time.as_micros() as u64).into();
    Ok(Outcome { count: job.messages, latencies_micros, ..outcome(&[], Instant::now()) })
}
