//! Runs property tests from a fixed seed. The unit tests of each crate with parsers include this.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};

/// `check` panics to fail. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` replace the seed and `cases`.
#[track_caller]
pub fn for_all<S: Strategy>(cases: u32, inputs: S, check: impl Fn(S::Value)) {
    let fixed = RngSeed::Fixed(1);
    let config = Config { cases, rng_seed: fixed, failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(contextualize_config(config)).run(&inputs, |input| {
        check(input);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

/// Runs a fuzz target's check on its seeds, as they are and then damaged.
#[track_caller]
pub fn for_seeds_of(target: &str, cases: u32, check: fn(&[u8])) {
    let seeds = files_in(&format!("tests/fuzz/corpus/{target}"), "");
    seeds.iter().for_each(|seed| check(seed));
    let edit = (any::<Index>(), 0..6_usize, insertion(seeds.clone()));
    let damaged = (select(seeds), prop::collection::vec(edit, 1..4));
    let damaged = damaged.prop_map(|(mut bytes, edits)| {
        for (place, removed, inserted) in edits {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed), inserted);
        }
        Shown(bytes)
    });
    for_all(cases, damaged, |Shown(bytes)| check(&bytes));
}

/// The contents of the files whose names end in `ending`, in a folder of the repository.
pub fn files_in(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder));
    let mut paths = Vec::from_iter(entries.unwrap().map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.to_string_lossy().ends_with(ending));
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

fn insertion(seeds: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    const EDGES: &[&str] =
        &["", "0", "-1", "+", "9223372036854775807", "18446744073709551615", "é", "\u{1b}", "\n"];
    let excerpt = (select(seeds), any::<Index>(), 1..24_usize).prop_map(|(seed, start, len)| {
        seed.iter().skip(start.index(seed.len() + 1)).take(len).copied().collect()
    });
    let bytes = prop::collection::vec(any::<u8>(), 1..5);
    prop_oneof![excerpt, select(EDGES).prop_map(Vec::from), bytes]
}

/// Makes a failing input readable.
struct Shown(Vec<u8>);

impl std::fmt::Debug for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "b\"{}\"", self.0.escape_ascii())
    }
}
