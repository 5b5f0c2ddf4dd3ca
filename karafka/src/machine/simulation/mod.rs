//! The real coordinator in a seeded, faulty world. `docs/simulation.md` has the commands.

/// Prints a line of the trace, in a run that has one.
macro_rules! trace {
    ($world:expr, $($line:tt)*) => {
        if $world.is_traced {
            println!("{:>12.3?} {}", $world.now - $world.began, format_args!($($line)*));
        }
    };
}

mod broker;
mod checker;
mod consumer;
mod feed;
mod group;
mod log;
mod preparer;
mod scenario;
mod world;

use std::ops::Range;

use self::world::World;
use crate::machine::seeds::run_each;

const FIXED_SEEDS: Range<u64> = 0..2000;

#[test]
fn the_promises_hold_for_every_seed() {
    run_each(FIXED_SEEDS, "simulation", |seed, is_traced| World::new(seed, is_traced).run());
}
