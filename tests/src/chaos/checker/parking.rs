//! What changes on a route that parks: a commit may pass a parked message, which is done with only
//! once it has been deleted from among the parked ones.

use std::collections::{BTreeMap, BTreeSet};

use super::tenures::Finish;
use super::{Breach, Verdict};
use crate::chaos::evidence::Parking;
use crate::chaos::journal::Time;
use crate::chaos::workload::Place;

/// For each offset, the moments from which a commit may cover it.
pub(super) fn finished_or_parked(
    finishes: &[Vec<Finish>],
    parkings: &[Parking],
) -> Vec<Vec<Finish>> {
    let mut all = finishes.to_vec();
    for parking in parkings.iter().filter(|it| it.is_parked) {
        all.get_mut(parking.offset).into_iter().for_each(|it| it.push((parking.at, usize::MAX)));
    }
    all
}

/// Moves the time at which each message was first committed on to when it was no longer parked.
pub(super) fn check(
    place: Place,
    parkings: &[Parking],
    finishes: &[Vec<Finish>],
    covered: &mut [Option<Time>],
    verdict: &mut Verdict,
) {
    let mut by_offset = BTreeMap::<_, Vec<_>>::new();
    parkings.iter().for_each(|it| by_offset.entry(it.offset).or_default().push(it));
    verdict.tally.parked += by_offset.len();
    for (offset, history) in by_offset {
        let is_finished =
            |at| finishes.get(offset).is_some_and(|all| all.iter().any(|it| it.0 <= at));
        for deleted in history.iter().filter(|it| !it.is_parked && !is_finished(it.at)) {
            verdict.add(Breach::Lost, format!("{place}@{offset} was unfinished at {deleted:?}"));
        }
        let Some(Some(committed)) = covered.get(offset).copied() else { continue };
        let (before, after) = history.split_at(history.partition_point(|it| it.at <= committed));
        if before.last().is_some_and(|it| it.is_parked) {
            covered[offset] = after.iter().find(|it| !it.is_parked).map(|it| it.at);
        }
    }
}

/// Names a message that is still parked, if there is one.
pub(in crate::chaos) fn still_parked(all: &BTreeMap<Place, Vec<Parking>>) -> Option<String> {
    all.iter().find_map(|(place, parkings)| {
        let mut parked = BTreeSet::new();
        for it in parkings {
            if it.is_parked {
                parked.insert(it.offset)
            } else {
                parked.remove(&it.offset)
            };
        }
        parked.first().map(|offset| format!("{place}@{offset} is still parked"))
    })
}
