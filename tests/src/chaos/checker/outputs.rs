//! Each message of the transactional route has one output, in order, with the right sum.

use std::collections::BTreeMap;

use super::{Breach, Verdict, sums};
use crate::chaos::evidence::Topics;
use crate::chaos::workload::{Place, Route};

pub(super) fn check(topics: &Topics, verdict: &mut Verdict) {
    let inputs = topics.inputs.iter().filter(|(place, _)| place.0 == Route::Transactional);
    let mut sources: BTreeMap<_, _> = inputs.map(|(&place, log)| (place, (sums(log), 0))).collect();
    for output in &topics.outputs {
        let (place, offset) = (Place(Route::Transactional, output.partition), output.offset);
        let (sums, next) = sources.entry(place).or_default();
        if offset != *next {
            let what = format!("{place} has an output for {offset} where that for {next} is due");
            verdict.add(Breach::WrongOutput, what);
        } else if sums.get(offset as usize + 1) != Some(&output.sum) {
            verdict.add(Breach::WrongOutput, format!("{output:?} has the wrong sum"));
        }
        *next = (offset + 1).max(*next);
    }
    for (place, (sums, next)) in sources {
        if next as usize + 1 < sums.len() {
            verdict.add(Breach::WrongOutput, format!("{place} has no outputs from {next} on"));
        }
    }
}
