//! A karafka app that the tests can kill, suspend and measure. See [`karafka_tests::app_script`].

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use karafka::prelude::*;
use karafka::routing::{
    ConsumerGroup, Multiplexing, OffsetMetadataStrategy, OnFailure, Route, RouteOptions, Routes,
};
use karafka_tests::app_script::{
    AppScript, Behaviour, JOURNAL_FILE, Note, RELEASE_FILE, SCRIPT_VARIABLE, TASK, copy_of,
    copy_topic,
};
use karafka_tests::{cpu_time, peak_resident_bytes, resident_bytes};
use tokio::sync::watch;
use tokio::time::sleep;

#[derive(Clone)]
struct Stage {
    behaviour: Behaviour,
    journal: Arc<File>,
    released: watch::Sender<bool>,
}

impl Stage {
    /// One unbuffered write, so that the line survives a SIGKILL.
    fn note(&self, note: &Note) {
        let line = serde_json::to_string(note).expect("a note is plain data") + "\n";
        (&*self.journal).write_all(line.as_bytes()).expect("a writable journal");
    }

    async fn hold(&self, partition: i32) -> karafka::Result {
        if !*self.released.borrow() {
            self.note(&Note::Held(partition));
            self.released.subscribe().wait_for(|released| *released).await?;
        }
        Ok(())
    }

    async fn note_idle_load(&self) {
        const PERIOD: Duration = Duration::from_secs(2);
        let before = cpu_time();
        sleep(PERIOD).await;
        let load = (cpu_time() - before).div_duration_f64(PERIOD);
        self.note(&Note::IdleLoad((load * 100.0) as u32));
    }

    async fn watch_memory_and_release(self) {
        loop {
            self.note(&Note::Memory { now: resident_bytes(), peak: peak_resident_bytes() });
            if Path::new(RELEASE_FILE).exists() {
                self.released.send_replace(true);
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
}

#[karafka::consumer(payload = i64)]
struct Scripted {
    #[state]
    stage: Stage,
}

impl Scripted {
    fn handled(&self, ctx: &Ctx, offsets: Range<i64>) {
        self.stage.note(&Note::Handled(ctx.partition(), offsets));
    }

    fn finish(&self, message: Message<'_, i64>, ctx: &Ctx) -> karafka::Result {
        let number = message.payload()?;
        self.handled(ctx, number..number + 1);
        ctx.mark(message);
        Ok(())
    }
}

impl Consumer for Scripted {
    async fn consume(&mut self, batch: &Batch<i64>, ctx: &Ctx) -> karafka::Result {
        match self.stage.behaviour {
            Behaviour::Work | Behaviour::WorkThenIdle => {
                for message in batch {
                    ctx.check_stop()?;
                    sleep(Duration::from_millis(1)).await;
                    self.finish(message, ctx)?;
                }
            }
            Behaviour::Refuse(offset) => {
                for message in batch.iter().filter(|message| message.offset() != offset) {
                    self.finish(message, ctx)?;
                }
                if batch.iter().any(|message| message.offset() == offset) {
                    tracing::info!("about to refuse");
                    return Err("refused downstream".into());
                }
            }
            Behaviour::HangAt(offset) => {
                for message in batch {
                    if message.offset() == offset {
                        std::future::pending::<()>().await;
                    }
                    self.finish(message, ctx)?;
                }
            }
            Behaviour::RefuseEven => {
                if ctx.partition() == 0 && batch.first().offset() % 2 == 0 {
                    return Err("refused downstream".into());
                }
            }
            Behaviour::Schedule | Behaviour::Recur { .. } => {
                unreachable!("that route has no consumer")
            }
            Behaviour::Count | Behaviour::Copy { .. } => unreachable!("another consumer's part"),
            Behaviour::Hold => {
                self.stage.hold(ctx.partition()).await?;
                let first = batch.first().offset();
                self.handled(ctx, first..first + batch.len() as i64);
            }
        }
        Ok(())
    }

    async fn closed(&mut self, ctx: &Ctx, reason: Closed) -> karafka::Result {
        if reason == Closed::Lost {
            self.stage.note(&Note::Lost(ctx.partition()));
            if let Err(error) = ctx.offset_metadata().await {
                self.stage.note(&Note::NoMetadata(error.to_string()));
            }
        }
        Ok(())
    }
}

#[karafka::consumer(offset_metadata = u64)]
struct Counter {
    count: u64,
    has_siblings: bool,
}

impl Consumer for Counter {
    async fn initialized(&mut self, ctx: &Ctx<u64>) -> karafka::Result {
        self.count = ctx.offset_metadata().await?.unwrap_or(0);
        Ok(())
    }

    async fn consume(&mut self, batch: &Batch, ctx: &Ctx<u64>) -> karafka::Result {
        for message in batch {
            ctx.check_stop()?;
            sleep(Duration::from_millis(fastrand::u64(0..5))).await;
            assert!(message.offset() % 50 != 7 || ctx.attempt() > 1, "a scripted panic");
            let _turn = ctx.shared::<()>().await;
            if self.has_siblings {
                self.initialized(ctx).await?;
            }
            self.count += 1;
            ctx.checkpoint(message, &self.count)?;
        }
        Ok(())
    }
}

#[karafka::consumer(payload = i64, offset_metadata = u64)]
struct Copier {
    stage: Stage,
    hold_at: i64,
    count: u64,
}

impl Consumer for Copier {
    async fn initialized(&mut self, ctx: &Ctx<u64>) -> karafka::Result {
        self.count = ctx.offset_metadata().await?.unwrap_or(0);
        Ok(())
    }

    async fn consume(&mut self, batch: &Batch<i64>, ctx: &Ctx<u64>) -> karafka::Result {
        for message in batch {
            self.count += 1;
            let record = Record::new(copy_topic(ctx.topic())).partition(ctx.partition());
            ctx.producer().send(record.payload(copy_of(message.payload()?, self.count))).await?;
            ctx.checkpoint(message, &self.count)?;
        }
        if batch.iter().any(|message| message.offset() == self.hold_at) {
            self.stage.hold(ctx.partition()).await?;
        }
        Ok(())
    }
}

struct Report {
    stage: Stage,
    topic: String,
}

impl Task for Report {
    async fn run(&mut self, due: SystemTime, ctx: &Ctx) -> karafka::Result {
        let millis = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
        let (due, start) = (millis(due), millis(ctx.now()));
        ctx.producer().send(Record::new(&self.topic).json(&due)?).await?;
        self.stage.note(&Note::Began(due));
        sleep(Duration::from_millis(500)).await;
        self.stage.note(&Note::Ran(due, start..millis(ctx.now())));
        Ok(())
    }
}

fn route(script: &AppScript) -> Route<Stage> {
    let has_siblings = script.lanes.is_some();
    let route = match script.behaviour {
        Behaviour::Count => {
            Route::with_init(&script.topic, move |_| Counter { count: 0, has_siblings })
                .options(RouteOptions::new().retry_backoff(Duration::from_millis(5)))
        }
        Behaviour::Schedule => Route::scheduled_messages(&script.topic),
        Behaviour::Recur { transactional } => {
            let topic = script.topic.clone();
            let build = move |stage: &Stage| Report { stage: stage.clone(), topic: topic.clone() };
            let route = Route::recurring_with_init(TASK, "* * * * * *", build);
            if transactional { route.options(RouteOptions::new().transactional()) } else { route }
        }
        Behaviour::Copy { hold_at } => {
            let build = move |stage: &Stage| Copier { stage: stage.clone(), hold_at, count: 0 };
            let options = RouteOptions::new().batch_max(5).retry_backoff(Duration::from_millis(5));
            Route::with_init(&script.topic, build).options(options.transactional())
        }
        _ => Route::new::<Scripted>(&script.topic),
    };
    let Some(lanes) = script.lanes else { return route };
    let options = RouteOptions::new()
        .virtual_partitions_max(lanes)
        .virtual_partitions_on_failure(OnFailure::Isolate);
    // A count covers all that is finished, above the commit point too.
    route.options(
        options.virtual_partitions_offset_metadata_strategy(OffsetMetadataStrategy::Current),
    )
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let script = std::env::var(SCRIPT_VARIABLE).expect("a script from the test that runs this app");
    let script: AppScript = serde_json::from_str(&script).expect("a valid script");
    let journal = File::options().create(true).append(true).open(JOURNAL_FILE);
    let stage = Stage {
        behaviour: script.behaviour,
        journal: Arc::new(journal.expect("a writable journal")),
        released: watch::Sender::new(false),
    };
    tokio::spawn(stage.clone().watch_memory_and_release());

    let group = ConsumerGroup::new(&script.group).route(route(&script));
    let multiplexing = Multiplexing::new(script.connections).min(script.connections);
    let routes = Routes::new().consumer_group(match script.connections {
        1 => group,
        _ => group.multiplexing(multiplexing),
    });
    let app = App::with_state(routes, stage.clone());
    match script.behaviour {
        Behaviour::WorkThenIdle => stop_then_idle(app, &stage).await,
        _ => app.cli().await,
    }
}

/// Not through `cli`, which ends the process after a forced stop.
async fn stop_then_idle(app: App<Stage>, stage: &Stage) -> ExitCode {
    let config = karafka::Config::load().expect("valid settings");
    let config =
        config.commit_interval(Duration::from_secs(3600)).shutdown_timeout(Duration::from_secs(2));
    let app = app.config(config).start().await.expect("a started app");
    let _ = stage.released.subscribe().wait_for(|released| *released).await;
    app.stop();
    assert!(app.wait().await.is_err(), "the stop should have been forced");
    stage.note_idle_load().await;
    ExitCode::SUCCESS
}
