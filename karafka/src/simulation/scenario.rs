//! What a seed stands for: a route, a consumer's habits, and how often each fault strikes.

use std::time::Duration;

use fastrand::Rng;
use karafka_rules::{
    DeadLetterQueue, Effective, InitialOffset, OffsetMetadataStrategy, OnFailure, VirtualPartitions,
};

use crate::machine::Policy;
use crate::memory::Protocol;

/// One seed in so many has more messages than the window has offsets.
const LONG_EVERY: u64 = 250;

#[derive(Debug)]
pub struct Scenario {
    pub policy: Policy,
    pub protocol: Protocol,
    pub processes: usize,
    pub partitions: usize,
    /// In each partition.
    pub messages: usize,
    pub is_long: bool,
    pub marking: Marking,
    /// A manual consumer empties its buffer at this size.
    pub buffer_size: usize,
    /// The length that checkpoints are padded to.
    pub value_len: usize,
    /// After so many checkpoints, their values repeat.
    pub distinct_values: u64,
    pub metadata_limit: usize,
    pub largest_fetch: usize,
    pub commit_interval: Duration,
    pub drain_timeout: Duration,
    pub max_buffered: usize,
    /// It takes ten times as long as the others, which makes the rare races with it common.
    pub laggard: Option<Party>,
    pub faults_last: Duration,
    pub faults: Faults,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marking {
    Never,
    Each,
    Through,
    Checkpoint,
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    Lanes,
    Preparer,
    /// Dead letters, and the store of parked messages.
    Letters,
    Fetches,
    Lookups,
    Commits,
    Rebalances,
    Listeners,
}

/// The chance of each, whenever there is an occasion for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub call_fails: f64,
    pub hook_fails: f64,
    pub prepare_fails: f64,
    pub filter_holds: f64,
    pub letter_fails: f64,
    pub commit_fails: f64,
    pub slowness: f64,
    pub stray_mark: f64,
    pub pause: f64,
    pub seek: f64,
    pub reset: f64,
    pub shed: f64,
    pub compaction: f64,
    pub fetch_fails: f64,
    pub order: f64,
    /// A rebalance, an eviction, a stop, a crash or a broken connection.
    pub disturbance: f64,
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

impl Scenario {
    pub fn new(seed: u64, random: &mut Rng) -> Self {
        use Marking::*;
        use Party::*;
        let parties = [Lanes, Preparer, Letters, Fetches, Lookups, Commits, Rebalances, Listeners];
        let is_long = seed % LONG_EVERY == LONG_EVERY - 1;
        let policy = policy(random, is_long);
        let markings = [Never, Each, Through, Checkpoint, Mixed, Mixed];
        let markings = &markings[..if policy.parks() { 3 } else { 6 }];
        let metadata_limit = pick(random, &[4096, 4096, 4096, 60, 30]);
        // Lanes keep what they have not marked, so without a tick they must be able to reach the end.
        let needs_room = is_long || policy.manual_marking && policy.tick.is_none();
        // Enough for an index of a few parked messages, and then no more.
        let least_memory = if policy.parks() { 24 << 10 } else { 8 << 10 };
        Self {
            protocol: pick(random, &[Protocol::Eager, Protocol::Cooperative, Protocol::Consumer]),
            processes: random.usize(1..=3),
            partitions: if is_long { 1 } else { pick(random, &[1, 1, 2, 3]) },
            drain_timeout: millis(pick(random, &[10, 600, 600])),
            max_buffered: if needs_room {
                64 << 20
            } else {
                pick(random, &[least_memory, 64 << 20])
            },
            messages: if is_long { random.usize(18_000..30_000) } else { random.usize(1..150) },
            is_long,
            marking: pick(random, &markings[usize::from(policy.manual_marking)..]),
            buffer_size: pick(random, &[1, 4, 20, 5000]),
            value_len: if metadata_limit == 4096 { pick(random, &[0, 0, 0, 1024]) } else { 0 },
            distinct_values: pick(random, &[2, u64::MAX, u64::MAX]),
            metadata_limit,
            largest_fetch: if is_long { 3000 } else { pick(random, &[1, 5, 20, 100]) },
            commit_interval: millis(pick(random, &[10, 50, 500])),
            laggard: random.choice(parties).filter(|_| random.u8(..4) > 0),
            faults_last: millis(random.u64(100..if is_long { 6000 } else { 2000 })),
            faults: faults(random, if is_long { 0.05 } else { 1.0 }),
            policy,
        }
    }
}

fn policy(random: &mut Rng, is_long: bool) -> Policy {
    use OffsetMetadataStrategy::{Current, Exact};
    let virtual_partitions = (random.u8(..5) > 1).then(|| VirtualPartitions {
        max: pick(random, &[1, 2, 3, 8]),
        keys_per_call: pick(random, if is_long { &[20, 500] } else { &[1, 1, 3, 500] }),
        on_failure: pick(random, &[OnFailure::Collapse, OnFailure::Isolate]),
        offset_metadata_strategy: pick(random, &[Exact, Exact, Current]),
    });
    let dead_letter_queue = random.bool().then(|| DeadLetterQueue {
        topic: "letters".into(),
        max_retries: pick(random, &[None, Some(0), Some(1), Some(3)]),
    });
    let batch_max = pick(random, if is_long { &[100, 500] } else { &[1, 3, 10, 500] });
    let gathers = random.u8(..4) == 0;
    let starts_at_end = !is_long && random.u8(..10) == 0;
    let parks = random.u8(..4) == 0;
    let dead_letter_queue = match parks {
        true => Some(DeadLetterQueue { topic: "letters".into(), max_retries: None }),
        false => dead_letter_queue,
    };
    let waits = pick(random, &[&[5][..], &[10, 40, 300], &[400, 20]]);
    let options = Effective {
        retry_later: parks.then(|| waits.iter().copied().map(millis).collect()),
        initial_offset: if starts_at_end { InitialOffset::Latest } else { InitialOffset::Earliest },
        batch_max,
        batch_min: if gathers { random.usize(1..=batch_max) } else { 1 },
        batch_wait: millis(if gathers { 30 } else { 0 }),
        backoff: millis(pick(random, &[2, 20])),
        max_backoff: millis(100),
        virtual_partitions,
        dead_letter_queue,
        ..Effective::default()
    };
    let (manual_marking, filters) = (random.bool() && !parks, random.u8(..3) == 0);
    Policy {
        options,
        manual_marking,
        tick: (random.u8(..3) == 0).then(|| millis(pick(random, &[30, 200]))),
        prepares: filters || virtual_partitions.is_some() || random.bool(),
        filters,
        reports_batches: random.bool(),
        ..Policy::default()
    }
}

/// Each kind is left out of many runs, since one fault can undo what another has done.
fn faults(random: &mut Rng, scale: f64) -> Faults {
    let mut up_to = |most: f64| if random.bool() { most * random.f64() } else { 0.0 };
    Faults {
        call_fails: up_to(0.4) * scale,
        hook_fails: up_to(0.3) * scale,
        prepare_fails: up_to(0.1) * scale * scale,
        filter_holds: up_to(0.1) * scale * scale,
        letter_fails: up_to(0.7),
        commit_fails: up_to(0.6),
        slowness: up_to(0.2) * scale,
        stray_mark: up_to(0.2),
        pause: up_to(0.1) * scale,
        seek: up_to(0.06) * scale * scale,
        reset: up_to(0.01) * scale,
        shed: up_to(0.6),
        compaction: up_to(0.5),
        fetch_fails: up_to(0.02) * scale,
        order: up_to(0.2) * scale,
        disturbance: up_to(0.25) * scale.sqrt(),
    }
}
