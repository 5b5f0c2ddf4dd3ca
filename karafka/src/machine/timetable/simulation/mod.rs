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
mod world;

use std::ops::Range;

use self::world::World;
use crate::machine::seeds::run_each;

const FIXED_SEEDS: Range<u64> = 0..1000;

#[test]
fn each_live_schedule_is_dispatched_once_for_every_seed() {
    run_each(FIXED_SEEDS, "each_live_schedule", |seed, is_traced| {
        World::new(seed, is_traced).run()
    });
}
