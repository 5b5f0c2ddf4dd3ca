//! An app gives back all that it took. Counting that needs Linux and glibc.

use std::fs::{self, File};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Multiplexing, Route, Routes};
use karafka::{Config, Event, Record};
use karafka_tests::{DEADLINE, Sandbox, eventually, eventually_within};
use tokio::sync::Notify;
use tokio::task::JoinSet;

/// Set in the process that runs the cycles, where no other test disturbs the counts.
const ALONE: &str = "LEAK_TEST_IS_ALONE";
const AT_ONCE: usize = 20;
/// Half a kibibyte for each cycle.
const MOST_HEAP_GROWTH: usize = 512 * 1024;

#[karafka::consumer]
struct Sink;

impl Consumer for Sink {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

#[derive(Debug)]
struct Held {
    threads: usize,
    descriptors: usize,
    heap: usize,
}

impl Held {
    #[allow(unsafe_code)]
    fn now() -> Self {
        let count = |folder| fs::read_dir(folder).unwrap().count();
        // SAFETY: the call takes nothing, and gives plain numbers.
        let heap = unsafe { libc::mallinfo2() };
        Self {
            threads: count("/proc/self/task"),
            descriptors: count("/proc/self/fd"),
            heap: heap.uordblks + heap.hblkhd,
        }
    }
}

#[test]
fn a_thousand_starts_and_stops_leak_no_threads_descriptors_or_memory() {
    if std::env::var_os(ALONE).is_some() {
        return cycle_and_count();
    }
    let sandbox = Sandbox::new().unwrap();
    let path = sandbox.folder().join("log");
    let log = File::create(&path).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    command.env(ALONE, "1").stdout(log.try_clone().unwrap()).stderr(log);
    // Freed blocks in a thread's cache would count as used.
    command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    let mut child = sandbox.spawn(&mut command).unwrap();

    let status = eventually_within(10 * DEADLINE, "the cycles to end", || {
        child.try_wait().unwrap().ok_or("they still run")
    });

    let log = fs::read_to_string(path).unwrap();
    println!("{log}");
    assert!(status.success() && log.contains("1 passed"));
}

fn cycle_and_count() {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).enable_all().build().unwrap();
    let fresh = Held::now();
    let settled = || {
        eventually(&format!("no more threads and descriptors than {fresh:?}"), || {
            let held = Held::now();
            let is_back = held.threads <= fresh.threads && held.descriptors <= fresh.descriptors;
            if is_back { Ok(held) } else { Err(held) }
        })
    };

    // The first cycles fill the caches of the allocator and the libraries.
    runtime.block_on(cycles(100));
    let before = settled();
    runtime.block_on(cycles(1000));
    let after = settled();

    println!("from {before:?} to {after:?}");
    assert!(after.heap < before.heap + MOST_HEAP_GROWTH);
}

async fn cycles(count: usize) {
    let mut running = JoinSet::new();
    for number in 0..count {
        if running.len() == AT_ONCE {
            running.join_next().await.unwrap().unwrap();
        }
        running.spawn(async move {
            let cycle = tokio::time::timeout(DEADLINE, cycle(number.is_multiple_of(10)));
            cycle.await.expect("a cycle should end");
        });
    }
    running.join_all().await;
}

/// Joining a group takes long, so not every cycle goes as far as to consume.
async fn cycle(consumes: bool) {
    let multiplexing = Multiplexing::new(2).min(1).boot(1).scale_delay(Duration::from_secs(60));
    let group = ConsumerGroup::new("cycles").multiplexing(multiplexing);
    let routes = Routes::new().consumer_group(group.route(Route::new::<Sink>("input")));
    let config = Config::new().embedded().commit_interval(Duration::from_millis(20));
    let far_enough = Arc::new(Notify::new());
    let signal = far_enough.clone();
    let app = App::new(routes).config(config).on_event(move |event| match event {
        Event::FetchLoopStarted { .. } if !consumes => signal.notify_one(),
        // The embedded broker's sessions are short, and one that ends before the commit forces the stop.
        Event::Committed { offset: 1.., .. } => signal.notify_one(),
        _ => {}
    });

    let app = app.start().await.unwrap();
    if consumes {
        app.producer().send(Record::new("input")).await.unwrap();
    }
    far_enough.notified().await;
    app.stop();
    app.wait().await.unwrap();
}
