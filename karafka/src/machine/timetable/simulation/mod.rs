//! The real timetable in a seeded, faulty world. `docs/simulation.md` has the commands.

/// Prints a line of the trace, in a run that has one.
macro_rules! trace {
    ($world:expr, $($line:tt)*) => {
        if $world.is_traced {
            println!("{:?} {}", $world.clock.read(), format_args!($($line)*));
        }
    };
}

mod checker;
mod logs;
mod scheduler;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use self::world::World;
use crate::machine::seeds::{SEEDS_VARIABLE, chosen_seeds};

const FIXED_SEEDS: Range<u64> = 0..1000;
/// A run of many seeds ends early once so many have failed.
const MOST_FAILURES: usize = 5;

#[test]
fn each_live_schedule_is_dispatched_once_for_every_seed() {
    let seeds = chosen_seeds(FIXED_SEEDS);
    let is_traced = seeds.end - seeds.start == 1;
    let failures = seeds.filter_map(|seed| {
        let panic = catch_unwind(|| World::new(seed, is_traced).run()).err()?;
        Some(format!(
            "seed {seed}: {}\n  replay it with a trace: \
             {SEEDS_VARIABLE}={seed} cargo test --workspace --lib each_live_schedule",
            crate::text::panic_message(&*panic)
        ))
    });
    let failures: Vec<_> = failures.take(MOST_FAILURES).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
