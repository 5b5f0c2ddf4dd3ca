//! Which seeds a simulation runs.

use std::ops::Range;
use std::panic::catch_unwind;

pub(super) const SEEDS_VARIABLE: &str = "SIMULATION_SEEDS";
/// A run of many seeds ends early once so many have failed.
const MOST_FAILURES: usize = 10;

/// Runs the chosen seeds, with a trace if there is only one. `filter` selects the calling test.
pub(crate) fn run_each(fixed: Range<u64>, filter: &str, run: fn(u64, bool)) {
    let seeds = chosen_seeds(fixed);
    let is_traced = seeds.end - seeds.start == 1;
    let failures = seeds.filter_map(|seed| {
        let panic = catch_unwind(|| run(seed, is_traced)).err()?;
        Some(format!(
            "seed {seed}: {}\n  replay it with a trace: \
             {SEEDS_VARIABLE}={seed} cargo test --workspace --lib {filter}",
            crate::text::panic_message(&*panic)
        ))
    });
    let failures: Vec<_> = failures.take(MOST_FAILURES).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Those that the environment names, or else the `fixed` ones.
pub(super) fn chosen_seeds(fixed: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var(SEEDS_VARIABLE) else { return fixed };
    let number = |part: &str| {
        part.parse::<u64>().unwrap_or_else(|_| {
            panic!("{SEEDS_VARIABLE} is `{text}`; give one seed, or a range such as `0..1000`")
        })
    };
    let seeds = match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    };
    assert!(!seeds.is_empty(), "{SEEDS_VARIABLE} names no seed");
    seeds
}
