//! A huge backlog behind stuck consumers stays on the broker.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use karafka_tests::app_script::{AppScript, Behaviour, Note};
use karafka_tests::{Broker, MIB, RawRecord, Topic, eventually_within};

use crate::support::{Process, Scene};

const GIB: u64 = 1024 * MIB;
const BUDGET: &str = "--max-buffered=64MiB";
/// The budget, and what a debug build of the process and its clients take besides.
const LIMIT_MIB: u64 = 64 + 48;
const BULK_DEADLINE: Duration = Duration::from_secs(300);

struct Backlog {
    partitions: i32,
    bytes: u64,
    message_bytes: usize,
    compression: &'static str,
    connections: usize,
    limit_mib: u64,
}

const PLAIN: Backlog = Backlog {
    partitions: 64,
    bytes: GIB,
    message_bytes: 4096,
    compression: "none",
    connections: 1,
    limit_mib: LIMIT_MIB,
};

#[test]
fn a_thousand_stuck_partitions_all_get_their_first_call_within_the_budget() {
    let limit_mib = LIMIT_MIB + 64;
    hold_then_drain(&Backlog { partitions: 1000, message_bytes: 1024, limit_mib, ..PLAIN });
}

#[test]
fn a_gibibyte_behind_stuck_consumers_stays_within_the_budget() {
    hold_then_drain(&PLAIN);
}

#[test]
fn four_connections_share_one_budget() {
    hold_then_drain(&Backlog { connections: 4, limit_mib: LIMIT_MIB + 24, ..PLAIN });
}

#[test]
fn highly_compressible_records_stay_within_the_budget() {
    hold_then_drain(&Backlog { compression: "lz4", ..PLAIN });
}

/// The whole backlog fits in one response.
#[test]
fn zeros_that_zstd_shrinks_several_thousandfold_stay_within_the_budget() {
    let zeros = Backlog { message_bytes: 100_000, compression: "zstd", ..PLAIN };
    hold_then_drain(&Backlog { partitions: 8, bytes: 2 * GIB, ..zeros });
}

#[test]
fn a_partition_with_half_of_its_keys_failing_stops_fetching_while_its_sibling_moves() {
    const ROUNDS: u64 = 8;
    const PER_ROUND: u64 = 2048;
    const MESSAGE_BYTES: usize = 16 * 1024;
    let scene = Scene::new(2);
    let script = scene.script(Behaviour::RefuseEven, Some(8));
    let flags = ["--max-buffered=16MiB", "--commit-interval=50ms"].map(String::from);
    let process = Process::start(&scene.address, &script, &flags);
    let write_rounds = |rounds| {
        for _ in 0..rounds {
            let record =
                |n| RawRecord::new(0, vec![b'x'; MESSAGE_BYTES]).with_key([(n % 16) as u8]);
            scene.topic.write((0..PER_ROUND).map(record));
            scene.topic.produce(1, 100);
            scene.wait_for_no_lag_on(1);
        }
        wait_until_level(&process) / MIB
    };

    let (early, late) = (write_rounds(2), write_rounds(ROUNDS - 2));

    // The failing keys alone have got 96 MiB more in between.
    assert!(late < early + 24, "it grew from {early} to {late} MiB");
    assert_eq!(scene.group.offsets(&scene.topic)[0], 0);
    process.wait_for_log_line("refused downstream");
}

/// Asserts that the peak of the whole run is within the limit.
fn hold_then_drain(backlog: &Backlog) {
    // Several of these at once would starve the other tests of CPU.
    static BROKER: LazyLock<Mutex<Broker>> =
        LazyLock::new(|| Mutex::new(Broker::private_with(&["log.segment.delete.delay.ms=0"])));
    let broker = BROKER.lock().unwrap_or_else(PoisonError::into_inner);
    let topic = broker.topic(backlog.partitions);
    let group = broker.group();
    let script = AppScript {
        topic: topic.name().to_owned(),
        group: group.id().to_owned(),
        connections: backlog.connections,
        behaviour: Behaviour::Hold,
        lanes: None,
    };
    let start = || Process::start(&broker.address(), &script, &[BUDGET.to_owned()]);
    // Held calls would be cancelled by the rebalances in which several connections join.
    let early = (backlog.connections > 1).then(start);
    if early.is_some() {
        group.wait_for_sharing(backlog.connections, topic.partitions().len());
    }
    let per_partition = fill(&topic, backlog);
    let process = early.unwrap_or_else(start);

    eventually_within(BULK_DEADLINE, "the first call of every partition", || {
        let held = process.held();
        if held == topic.partitions().len() { Ok(()) } else { Err(held) }
    });
    let level = wait_until_level(&process);

    process.release();
    let ends = vec![per_partition; topic.partitions().len()];
    eventually_within(BULK_DEADLINE, "the backlog to drain", || {
        std::thread::sleep(Duration::from_millis(200));
        let offsets = group.offsets(&topic);
        if offsets == ends { Ok(()) } else { Err(offsets.iter().sum::<i64>()) }
    });
    for (partition, handled) in process.handled(topic.partitions()).into_iter().enumerate() {
        assert!(
            handled.into_iter().eq(0..per_partition),
            "partition {partition} has gaps or repeats"
        );
    }

    let (_, peak) = *samples(&process).last().unwrap();
    println!("levelled off at {} MiB, with a peak of {} MiB", level / MIB, peak / MIB);
    drop(process);
    topic.delete();
    assert!(peak / MIB < backlog.limit_mib, "the peak was {} MiB", peak / MIB);
}

/// Writes the backlog in batches as large as a producer makes them, and gives each partition's count.
fn fill(topic: &Topic, backlog: &Backlog) -> i64 {
    let count = backlog.bytes.div_ceil(backlog.partitions as u64 * backlog.message_bytes as u64);
    let writer = topic.writer(&[("compression.type", backlog.compression), ("linger.ms", "100")]);
    for partition in topic.partitions() {
        let record = RawRecord::new(partition, vec![0; backlog.message_bytes]);
        (0..count).for_each(|_| writer.write(&record));
    }
    writer.flush();
    count as i64
}

/// The present and the peak resident set, ten times a second.
fn samples(process: &Process) -> Vec<(u64, u64)> {
    process.notes(|note| match note {
        Note::Memory { now, peak } => Some((now, peak)),
        _ => None,
    })
}

/// Waits for two more seconds in which memory hardly changes, and gives the most in them.
fn wait_until_level(process: &Process) -> u64 {
    const WINDOW: usize = 20;
    let earlier = samples(process).len();
    eventually_within(BULK_DEADLINE, "memory to level off", || {
        let recent = samples(process).into_iter().skip(earlier).rev().take(WINDOW);
        let recent: Vec<u64> = recent.map(|(now, _)| now).collect();
        match (recent.iter().min(), recent.iter().max()) {
            (Some(least), Some(&most)) if recent.len() == WINDOW && most - least < 4 * MIB => {
                Ok(most)
            }
            _ => Err(recent),
        }
    })
}
