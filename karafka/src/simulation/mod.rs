//! The real listener and the real coordinators in a seeded, faulty world. `docs/simulation.md` has
//! the commands.

/// Prints a line of the trace, in a run that has one.
macro_rules! trace {
    ($who:expr, $($line:tt)*) => {
        if $who.env.is_traced {
            println!("{:>12.3?} {:<3} {}", $who.env.elapsed(), $who.name, format_args!($($line)*));
        }
    };
}

mod assignment;
mod checker;
mod consumer;
mod env;
mod log;
mod parking;
mod preparer;
mod process;
mod scenario;
mod store;
mod witness;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use self::world::World;
use crate::machine::planted::{PLANTED, Planted};
use crate::machine::seeds::run_each;
use crate::text::panic_message;

const FIXED_SEEDS: Range<u64> = 0..1000;

#[test]
fn the_promises_hold_for_every_seed() {
    run_each(FIXED_SEEDS, "every_seed", |seed, is_traced| World::new(seed, is_traced).run());
}

/// In this run, a partition comes back to the stored commit while a lower one is in flight.
#[test]
fn an_idle_listener_commits_again_after_a_commit_that_its_partition_has_passed() {
    World::new(8141, false).run();
}

#[test]
fn each_planted_fault_is_caught() {
    for (fault, complaint) in [
        (Planted::CommitAfterLoss, "is committed after its loss"),
        (Planted::ReleaseBeforeCommit, "repeat: the last commit"),
        (Planted::MissedDeadline, "misses its deadline"),
        (Planted::Overtaking, "order:"),
    ] {
        PLANTED.set(Some(fault));
        let failures =
            FIXED_SEEDS.filter_map(|seed| catch_unwind(|| World::new(seed, false).run()).err());
        let mut complaints = failures.map(|panic| panic_message(&*panic).to_string());
        assert!(complaints.any(|it| it.contains(complaint)), "{fault:?} is not caught");
    }
}
