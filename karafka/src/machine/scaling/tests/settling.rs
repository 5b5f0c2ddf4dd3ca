//! The fleet settles, and fairly. `docs/simulation.md` has the commands.

use std::panic::catch_unwind;

use super::ONE_TO_FOUR;
use super::fleet::{Case, Fleet, MINUTE};
use super::group::{Assignor, Notice, Time};
use crate::machine::seeds::{SEEDS_VARIABLE, chosen_seeds};

/// So many seeds in a row cover every case once.
const CASES: u64 = 24;
const HOUR: Time = 60 * MINUTE;
const THIRD_HOUR: Time = 2 * HOUR;
const END: Time = 5 * HOUR;

fn case_of(seed: u64) -> Case {
    let index = (seed % CASES) as usize;
    Case {
        partitions: [12, 64, 200][index / 8],
        assignor: [Assignor::Range, Assignor::Sticky][index / 4 % 2],
        notice: [Notice::Everyone, Notice::Affected][index / 2 % 2],
        boot: 1 + index % 2,
    }
}

fn assert_fair(fleet: &Fleet, case: Case) {
    let (holdings, minute) = (fleet.holdings(), fleet.now / MINUTE);
    let is_one_idle = holdings.iter().any(|&(_, partitions)| partitions == 0);
    let hoards = |&(connections, partitions): &(usize, usize)| {
        connections > ONE_TO_FOUR.min && partitions > 1
    };
    assert!(
        !(is_one_idle && holdings.iter().any(hoards)),
        "in minute {minute} a process is idle while another could yield: {holdings:?}"
    );
    assert!(holdings.iter().all(|&(connections, _)| connections >= ONE_TO_FOUR.min));
    // A rule that never adds would pass everything else.
    let could_grow = |&(connections, partitions): &(usize, usize)| {
        connections < ONE_TO_FOUR.max && partitions > connections
    };
    assert!(
        case.partitions < holdings.len() || !holdings.iter().all(could_grow),
        "in minute {minute} no process has grown: {holdings:?}"
    );
}

/// Returns how long after the restart the last rebalance began.
fn run(seed: u64, is_traced: bool) -> Time {
    let case = case_of(seed);
    let mut fleet = Fleet::new(case, seed, is_traced);
    while fleet.now < END {
        fleet.run_round();
        if fleet.now >= THIRD_HOUR && fleet.now.is_multiple_of(MINUTE) {
            assert_fair(&fleet, case);
        }
    }
    let late: Vec<_> = fleet.rebalances.iter().filter(|&&at| at >= THIRD_HOUR).collect();
    assert!(
        late.windows(2).all(|pair| pair[1] - pair[0] >= HOUR),
        "more than one rebalance an hour, in the minutes {:?}",
        late.iter().map(|&at| at / MINUTE).collect::<Vec<_>>()
    );
    fleet.rebalances.last().unwrap() - fleet.restart_ends_at
}

#[test]
fn fifty_processes_settle_after_a_rolling_restart() {
    let seeds = chosen_seeds(0..CASES);
    let is_traced = seeds.end - seeds.start == 1;
    let (mut latest, mut failures) = ([None; CASES as usize], Vec::new());
    for seed in seeds {
        match catch_unwind(|| run(seed, is_traced)) {
            Ok(time) => {
                let latest = &mut latest[(seed % CASES) as usize];
                *latest = Some(time).max(*latest);
            }
            Err(panic) => failures.push(format!(
                "seed {seed}, {:?}: {}\n  replay it with a trace: \
                 {SEEDS_VARIABLE}={seed} cargo test --workspace --lib settling",
                case_of(seed),
                crate::text::panic_message(&*panic)
            )),
        }
    }
    for (case, time) in (0..CASES).map(case_of).zip(latest) {
        if let Some(time) = time {
            println!("{case:?}: last rebalance {} min after the restart", time.div_ceil(MINUTE));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
