//! Which seeds a simulation runs.

use std::ops::Range;

pub(super) const SEEDS_VARIABLE: &str = "SIMULATION_SEEDS";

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
