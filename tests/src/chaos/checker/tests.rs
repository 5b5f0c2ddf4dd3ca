//! A small run that is sound, and one flaw at a time in it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Breach, judge};
use crate::chaos::evidence::{
    Dispatch, End, Evidence, Input, Life, Order, Parking, Snapshot, StoredCommit, Strike,
};
use crate::chaos::journal::{Note, Time};
use crate::chaos::plan::{Blow, Fault, Trouble};
use crate::chaos::workload::{Output, Place, Route, fragile_key};

/// Each route has one partition with these keys. A message's number is its offset plus one.
const KEYS: [&str; 3] = ["a", "b", "a"];
const SUMS: [u64; 4] = [0, 1, 3, 6];
const PLAIN: Place = Place(Route::Plain, 0);
const FRAGILE: Place = Place(Route::Fragile, 0);
const LANED: Place = Place(Route::Laned, 0);

/// A process with one assignment.
struct Owner(Place, Life);

impl Owner {
    fn new(place: Place, at: Time) -> Self {
        let lines = vec![(at, Note::Assigned(place, 0)), (at, Note::Began(place, 0))];
        Self(place, Life { name: format!("since-{at}"), app: 0, lines, end: End::Killed })
    }

    fn notes(mut self, at: Time, note: Note) -> Self {
        self.1.lines.push((at, note));
        self
    }

    fn starts(self, at: Time, offset: i64) -> Self {
        let sum = self.0.0.keeps_a_sum().then_some(SUMS[offset as usize]);
        self.notes(at, Note::Started { tenure: 0, offset, number: offset as u64 + 1, sum })
    }

    fn finishes(self, at: Time, offset: i64) -> Self {
        self.notes(at, Note::Finished { tenure: 0, offset, number: offset as u64 + 1 })
    }

    fn handles(self, at: Time, offsets: &[i64]) -> Self {
        offsets.iter().fold(self, |owner, &offset| owner.starts(at, offset).finishes(at, offset))
    }

    /// On a fragile route, where a message's number ends with its offset.
    fn takes(self, at: Time, numbers: &[u64]) -> Self {
        numbers.iter().fold(self, |owner, &number| {
            let (tenure, offset) = (0, number as i64 % 10);
            let owner = owner.notes(at, Note::Started { tenure, offset, number, sum: None });
            owner.notes(at, Note::Finished { tenure, offset, number })
        })
    }

    fn releases(self, at: Time, is_lost: bool) -> Self {
        let place = self.0;
        self.notes(at, Note::Released { place, connection: 0, is_lost })
    }
}

/// A sound run, but for one partition, which has these owners and commits.
fn run_with(owners: Vec<Owner>, commits: &[(Time, i64, &str)]) -> Evidence {
    let (mut evidence, chosen) = (Evidence::default(), owners[0].0);
    for place in Route::NUMBERED.into_iter().chain(Route::FRAGILE).map(|route| Place(route, 0)) {
        let log = (1..).zip(KEYS).map(|(number, key)| Input { key: key.into(), number }).collect();
        if place.0.is_fragile() {
            evidence.topics.snapshots.insert(place, vec![Snapshot { at: Time::MAX, log }]);
        } else {
            evidence.topics.inputs.insert(place, log);
            evidence.fed.receipts.push((place, 2, 3));
        }
        let commits = if place == chosen { commits } else { &[(20, 3, "6")] };
        let commit =
            |&(at, offset, text): &(_, _, &str)| StoredCommit { at, offset, metadata: text.into() };
        evidence.topics.commits.insert(place, commits.iter().map(commit).collect());
        if place != chosen {
            evidence.lives.push(Owner::new(place, 0).handles(10, &[0, 1, 2]).releases(25, false).1);
        }
    }
    evidence.topics.parkings.insert(Place(Route::ParkingLaned, 0), parked(0, 5, 15));
    evidence.lives.extend(owners.into_iter().map(|owner| owner.1));
    let output = |offset| Output { partition: 0, offset, sum: SUMS[offset as usize + 1] };
    evidence.topics.outputs = (0..3).map(output).collect();
    evidence.fed.orders.push(Order { number: 1, id: 1, due: Some(50), acknowledged: Some(5) });
    evidence.topics.dispatches.push(Dispatch { number: 1, at: 50 });
    evidence.strikes.push(Strike { fault: Fault::App(0, Blow::Freeze), began: 12, healed: 90 });
    evidence
}

fn parked(offset: usize, from: Time, until: Time) -> Vec<Parking> {
    [(from, true), (until, false)].map(|(at, is_parked)| Parking { at, offset, is_parked }).into()
}

fn changed(change: impl FnOnce(&mut Evidence)) -> Evidence {
    let mut evidence = run_with(vec![Owner::new(PLAIN, 0).handles(10, &[0, 1, 2])], &[(20, 3, "")]);
    change(&mut evidence);
    evidence
}

#[track_caller]
fn assert_finds(evidence: &Evidence, expected: &[Breach]) {
    let violations = judge(evidence).violations;
    let found: BTreeSet<_> = violations.iter().map(|violation| violation.breach).collect();
    assert_eq!(Vec::from_iter(found), expected, "{violations:#?}");
}

#[test]
fn a_sound_run_passes_and_an_idle_one_does_not() {
    assert_finds(&changed(|_| {}), &[]);
    assert_finds(&changed(|it| it.strikes.clear()), &[Breach::NothingHappened]);
    assert_finds(&changed(|it| it.fed.receipts.truncate(3)), &[Breach::NothingHappened]);
    let forget_releases = |life: &mut Life| life.lines.retain(|(at, _)| *at != 25);
    let unheard = changed(|it| it.lives.iter_mut().for_each(forget_releases));
    assert_finds(&unheard, &[Breach::NothingHappened]);
}

#[test]
fn a_commit_may_pass_a_parked_message_but_its_key_may_not() {
    let place = Place(Route::Parking, 0);
    let run = |owners, parkings| {
        let mut evidence = run_with(owners, &[(20, 3, "")]);
        evidence.topics.parkings.insert(place, parkings);
        evidence
    };
    let both = |until| [parked(0, 11, until), parked(2, 11, until)].concat();
    let (first, next) = (|| Owner::new(place, 0).handles(10, &[1]), || Owner::new(place, 30));
    assert_finds(&run(vec![first(), next().handles(40, &[0, 2])], both(41)), &[]);
    assert_finds(&run(vec![first(), next().handles(40, &[2, 0])], both(41)), &[Breach::OutOfOrder]);
    assert_finds(
        &run(vec![first(), next().handles(40, &[0, 2])], parked(0, 11, 41)),
        &[Breach::EarlyCommit, Breach::RepeatOfCommitted],
    );
    assert_finds(
        &run(vec![first(), next().handles(40, &[0, 2])], both(39)),
        &[Breach::Lost, Breach::RepeatOfCommitted],
    );
}

#[test]
fn a_process_may_not_die_hang_or_raise_an_alarm() {
    assert_finds(&changed(|it| it.lives[0].end = End::Died("SIGABRT".into())), &[Breach::Crash]);
    assert_finds(&changed(|it| it.lives[0].end = End::Hung), &[Breach::Stuck]);
    let forced_at = |at| {
        changed(|it| {
            it.lives[0].lines.push((at, Note::Stopping));
            it.lives[0].end = End::Forced;
        })
    };
    assert_finds(&forced_at(100), &[]);
    assert_finds(&forced_at(100 + Strike::GRACE), &[Breach::Stuck]);
    let alarm = (30, Note::Alarm("panicked".into()));
    assert_finds(&changed(|it| it.lives[0].lines.push(alarm)), &[Breach::Alarm]);
}

#[test]
fn all_that_was_acknowledged_must_be_finished_and_committed() {
    assert_finds(&changed(|it| it.fed.receipts.push((PLAIN, 3, 4))), &[Breach::Lost]);
    let owner = || vec![Owner::new(PLAIN, 0).handles(10, &[0, 1]).starts(10, 2)];
    assert_finds(&run_with(owner(), &[(20, 3, "")]), &[Breach::Lost, Breach::EarlyCommit]);
    assert_finds(&run_with(owner(), &[(20, 2, "")]), &[Breach::Stuck]);
}

#[test]
fn a_commit_may_not_pass_work_that_finishes_later() {
    let owner = || {
        vec![Owner::new(LANED, 0).handles(10, &[1]).starts(10, 0).finishes(30, 0).handles(30, &[2])]
    };
    let with = |offset, metadata| run_with(owner(), &[(20, offset, metadata), (40, 3, "")]);
    assert_finds(&with(1, ""), &[Breach::EarlyCommit]);
    for only_the_second in ["karafka:1:00000000:0:r1.1:", "karafka:1:00000000:0:bC:"] {
        assert_finds(&with(0, only_the_second), &[]);
    }
    for the_third_too in ["karafka:1:00000000:0:r1.2:", "karafka:1:00000000:0:bG:"] {
        assert_finds(&with(0, the_third_too), &[Breach::EarlyCommit, Breach::RepeatOfCommitted]);
    }
}

#[test]
fn a_message_must_be_the_one_in_the_log() {
    let forged = Note::Started { tenure: 0, offset: 0, number: 9, sum: None };
    assert_finds(&changed(|it| it.lives[0].lines.push((30, forged))), &[Breach::WrongMessage]);
}

#[test]
fn order_holds_for_each_key_on_lanes_and_else_for_the_partition() {
    let run =
        |place, order| run_with(vec![Owner::new(place, 0).handles(10, order)], &[(20, 3, "")]);
    assert_finds(&run(LANED, &[1, 0, 2]), &[]);
    assert_finds(&run(LANED, &[2, 1, 0]), &[Breach::OutOfOrder]);
    assert_finds(&run(PLAIN, &[1, 0, 2]), &[Breach::OutOfOrder]);
}

#[test]
fn a_key_may_not_run_twice_at_once_across_assignments() {
    let owner = Owner::new(LANED, 0).starts(10, 0).releases(11, true);
    let owner = owner.notes(12, Note::Assigned(LANED, 0)).notes(12, Note::Began(LANED, 1));
    let owner = owner.notes(13, Note::Started { tenure: 1, offset: 0, number: 1, sum: None });
    let owners = vec![owner, Owner::new(LANED, 14).handles(15, &[0, 1, 2])];
    assert_finds(&run_with(owners, &[(20, 3, "")]), &[Breach::TwiceAtOnce]);
}

#[test]
fn a_crash_may_repeat_only_what_was_not_committed() {
    let run = |repeated, offset, metadata| {
        let next = Owner::new(LANED, 30).handles(40, repeated);
        let owners = vec![Owner::new(LANED, 0).handles(10, &[0, 1]), next];
        run_with(owners, &[(20, offset, metadata), (50, 3, "")])
    };
    assert_finds(&run(&[1, 2], 1, ""), &[]);
    assert_eq!(judge(&run(&[1, 2], 1, "")).tally.uncommitted_repeats, 1);
    assert_finds(&run(&[1, 2], 2, ""), &[Breach::RepeatOfCommitted]);
    assert_finds(&run(&[0, 1, 2], 0, "karafka:1:00000000:0:r1.1:"), &[Breach::RepeatOfCommitted]);
}

#[test]
fn nothing_is_repeated_without_a_fault() {
    let first = || Owner::new(PLAIN, 0).handles(10, &[0]);
    let after = |first| {
        run_with(vec![first, Owner::new(PLAIN, 30).handles(40, &[0, 1, 2])], &[(50, 3, "")])
    };
    assert_finds(&after(first().releases(20, false)), &[Breach::RepeatWithoutFault]);
    assert_finds(&after(first().releases(20, true)), &[]);
    assert_finds(&after(first().releases(11, true)), &[Breach::RepeatWithoutFault]);
    assert_finds(&after(first().handles(11, &[0])), &[Breach::RepeatWithoutFault]);

    let overdue = || Note::Overdue { group: Route::Plain.group().into() };
    assert_finds(&after(first().notes(19, overdue()).releases(20, false)), &[]);
    let mut stopped = first().notes(15, Note::Stopping).notes(19, overdue()).releases(20, false);
    stopped.1.end = End::Clean;
    assert_finds(&after(stopped), &[Breach::RepeatWithoutFault]);
}

#[test]
fn a_release_ends_the_assignment_of_its_own_connection() {
    let run = |is_lost: bool| {
        let first = Owner::new(PLAIN, 0).handles(10, &[0]).notes(15, Note::Assigned(PLAIN, 1));
        let sibling = Note::Released { place: PLAIN, connection: 1, is_lost: !is_lost };
        let first = first.notes(16, sibling).releases(20, is_lost);
        run_with(vec![first, Owner::new(PLAIN, 30).handles(40, &[0, 1, 2])], &[(50, 3, "")])
    };
    assert_finds(&run(true), &[]);
    assert_finds(&run(false), &[Breach::RepeatWithoutFault]);
}

#[test]
fn only_a_former_owner_is_excused_and_only_soon_after_a_fault() {
    let run = |former| {
        run_with(vec![former, Owner::new(PLAIN, 30).handles(40, &[0, 1, 2])], &[(50, 3, "")])
    };
    let former = |assigned, wakes| Owner::new(PLAIN, assigned).handles(wakes, &[0]);
    let mut excused = run(former(0, 100).releases(110, true));
    assert_finds(&excused, &[]);
    assert_eq!(judge(&excused).tally.excused, 1);
    excused.strikes[0].fault = Fault::App(1, Blow::Freeze);
    assert_finds(&excused, &[Breach::RepeatOfCommitted]);

    assert_finds(&run(former(60, 100)), &[Breach::RepeatOfCommitted]);
    assert_finds(&run(former(0, 100 + Strike::GRACE)), &[Breach::RepeatOfCommitted]);
    assert_finds(&run(former(0, 100).releases(110, false)), &[Breach::RepeatOfCommitted]);
    let told = Owner::new(PLAIN, 0).releases(95, true).handles(100, &[0]);
    assert_finds(&run(told), &[Breach::RepeatOfCommitted]);
    assert_finds(&run(former(35, 100)), &[Breach::RepeatOfCommitted]);
}

#[test]
fn a_former_owner_may_stop_cleanly_only_on_the_transactional_route() {
    let place = Place(Route::Transactional, 0);
    let former = Owner::new(place, 0).handles(100, &[0]).releases(110, false);
    let owners = vec![former, Owner::new(place, 30).handles(40, &[0, 1, 2])];
    assert_finds(&run_with(owners, &[(50, 3, "6")]), &[]);
}

#[test]
fn a_commit_may_be_undone_only_by_one_that_a_fault_held_up() {
    let run = |fault, commits: &[_]| {
        let first = Owner::new(PLAIN, 0).handles(10, &[0, 1, 2]);
        let mut run = run_with(vec![first, Owner::new(PLAIN, 60).handles(70, &[1, 2])], commits);
        run.strikes[0].fault = fault;
        run
    };
    let (frozen, killed) = (Fault::Broker(0, Blow::Freeze), Fault::Broker(0, Blow::Kill));
    let undone = [(20, 3, ""), (30, 1, ""), (80, 3, "")];
    assert_finds(&run(frozen, &undone), &[]);
    assert_eq!(judge(&run(frozen, &undone)).tally.undone, 2);
    assert_finds(&run(killed, &undone), &[Breach::RepeatOfCommitted]);
    let repaired = [(20, 3, ""), (30, 1, ""), (40, 3, "")];
    assert_finds(&run(frozen, &repaired), &[Breach::RepeatOfCommitted]);

    let link = |app, trouble| Fault::Link { app, broker: None, trouble };
    assert_finds(&run(link(0, Trouble::Stall), &undone), &[]);
    for harmless in [link(1, Trouble::Stall), link(0, Trouble::Delay(Duration::from_millis(800)))] {
        assert_finds(&run(harmless, &undone), &[Breach::RepeatOfCommitted]);
    }
}

#[test]
fn an_owner_that_has_the_time_must_repair_an_undone_commit() {
    let released_at = |at| {
        let first = Owner::new(PLAIN, 0).handles(10, &[0, 1, 2]).releases(at, false);
        let owners = vec![first, Owner::new(PLAIN, 9_000).handles(9_010, &[1, 2])];
        let mut run = run_with(owners, &[(20, 3, ""), (30, 1, ""), (9_020, 3, "")]);
        run.strikes[0].fault = Fault::Broker(0, Blow::Freeze);
        run
    };
    assert_finds(&released_at(40), &[]);
    assert_finds(&released_at(8_000), &[Breach::RepeatOfCommitted]);
}

#[test]
fn a_checkpoint_must_match_its_offset_when_stored_and_when_resumed() {
    let place = Place(Route::Checkpointing, 0);
    let owner = || Owner::new(place, 0).handles(10, &[0, 1]);
    let run = |owner, value| run_with(vec![owner], &[(20, 2, value), (40, 3, "6")]);
    assert_finds(&run(owner().handles(30, &[2]), "3"), &[]);
    assert_finds(&run(owner().handles(30, &[2]), "1"), &[Breach::WrongCheckpoint]);
    let stale = Note::Started { tenure: 0, offset: 2, number: 3, sum: Some(1) };
    assert_finds(&run(owner().notes(30, stale).finishes(30, 2), "3"), &[Breach::WrongCheckpoint]);
}

#[test]
fn a_transaction_is_redone_only_if_it_was_not_committed() {
    let owner = Owner::new(Place(Route::Transactional, 0), 0).handles(10, &[0, 1]);
    let mut run = run_with(vec![owner.handles(30, &[0, 1, 2])], &[(40, 3, "6")]);
    assert_finds(&run, &[]);
    let commits = run.topics.commits.get_mut(&Place(Route::Transactional, 0)).unwrap();
    commits.insert(0, StoredCommit { at: 20, offset: 2, metadata: "3".into() });
    assert_finds(&run, &[Breach::RepeatOfCommitted]);
}

#[test]
fn each_output_comes_once_in_order_and_with_its_sum() {
    let flaws: [fn(&mut Vec<Output>); 5] = [
        |outputs| outputs.push(outputs[2].clone()),
        |outputs| _ = outputs.remove(1),
        |outputs| outputs.truncate(2),
        |outputs| outputs.swap(0, 1),
        |outputs| outputs[1].sum += 1,
    ];
    for flaw in flaws {
        assert_finds(&changed(|it| flaw(&mut it.topics.outputs)), &[Breach::WrongOutput]);
    }
}

#[test]
fn each_schedule_is_sent_once_on_time_unless_it_is_called_off() {
    let sends =
        |number| move |it: &mut Evidence| it.topics.dispatches.push(Dispatch { number, at: 80 });
    assert_finds(&changed(sends(1)), &[Breach::WrongDispatch]);
    assert_finds(&changed(sends(7)), &[Breach::WrongDispatch]);
    assert_finds(&changed(|it| it.topics.dispatches[0].at = 49), &[Breach::EarlyDispatch]);

    let orders = |due, at| {
        move |it: &mut Evidence| {
            it.fed.orders.push(Order { number: 2, id: 1, due, acknowledged: Some(at) })
        }
    };
    assert_finds(&changed(orders(None, 49)), &[Breach::WrongDispatch]);
    assert_finds(&changed(orders(None, 50)), &[]);
    let mut rescheduled = changed(orders(Some(70), 60));
    assert_finds(&rescheduled, &[Breach::WrongDispatch]);
    sends(2)(&mut rescheduled);
    assert_finds(&rescheduled, &[]);
}

/// The numbers 10, 11 and 12 are in the log, until a fault from 100 to 200 leaves these in it.
fn rewritten(new: &[u64], owners: Vec<Owner>, commits: &[(Time, i64, &str)]) -> Evidence {
    let place = owners[0].0;
    let fault = if new[0] == 10 { Fault::UncleanElection } else { Fault::Recreate(place.0) };
    let snapshot = |at, numbers: &[u64]| {
        let input = |&number| Input { key: fragile_key(number).into(), number };
        Snapshot { at, log: numbers.iter().map(input).collect() }
    };
    let mut run = run_with(owners, commits);
    run.topics
        .snapshots
        .insert(place, vec![snapshot(150, &[10, 11, 12]), snapshot(Time::MAX, new)]);
    run.strikes.push(Strike { fault, began: 100, healed: 200 });
    run
}

const CUT: [u64; 4] = [10, 21, 22, 23];
const RECREATED: [u64; 4] = [20, 21, 22, 23];

/// One owner, which had committed the old log before the fault.
fn going_on_with(numbers: &[u64], place: Place, new: &[u64]) -> Evidence {
    let owner = Owner::new(place, 0).takes(10, &[10, 11, 12]).takes(300, numbers);
    rewritten(new, vec![owner], &[(20, 3, ""), (400, 4, "")])
}

#[test]
fn a_message_at_an_offset_that_was_finished_in_the_old_log_may_not_be_skipped() {
    let sound = going_on_with(&[21, 22, 23], FRAGILE, &CUT);
    assert_finds(&sound, &[]);
    assert_eq!(judge(&sound).tally.vanished_finished, 2);
    assert_finds(&going_on_with(&RECREATED, FRAGILE, &RECREATED), &[]);
    for new in [CUT, RECREATED] {
        assert_finds(&going_on_with(&[23], FRAGILE, &new), &[Breach::Lost, Breach::OutOfOrder]);
        assert_finds(&going_on_with(&[23], Place(Route::FragileLaned, 0), &new), &[Breach::Lost]);
    }
}

#[test]
fn a_skip_is_found_though_a_later_fault_took_the_message_away() {
    let run = |place| {
        let owner = Owner::new(place, 0).takes(10, &[10, 12]).takes(300, &RECREATED);
        rewritten(&RECREATED, vec![owner], &[(20, 3, ""), (400, 4, "")])
    };
    assert_finds(&run(FRAGILE), &[Breach::EarlyCommit, Breach::OutOfOrder]);
    assert_finds(&run(Place(Route::FragileLaned, 0)), &[Breach::EarlyCommit]);
}

#[test]
fn a_commit_of_the_old_log_may_come_only_soon_after_the_fault() {
    let run = |at| {
        let owner = Owner::new(FRAGILE, 0).takes(10, &[10, 11, 12]).takes(50_000, &[21, 22, 23]);
        rewritten(&CUT, vec![owner], &[(at, 3, ""), (60_000, 4, "")])
    };
    assert_finds(&run(300), &[]);
    assert_finds(&run(300 + Strike::GRACE), &[Breach::EarlyCommit]);
}

#[test]
fn a_rewrite_excuses_no_repeat_of_what_was_committed_before_it_or_finished_long_after() {
    assert_finds(&going_on_with(&CUT, FRAGILE, &CUT), &[Breach::RepeatWithoutFault]);
    let run = |at| {
        let owner = Owner::new(FRAGILE, 0).takes(10, &[10]).takes(at, &[21, 21, 22, 23]);
        rewritten(&CUT, vec![owner], &[(at + 10, 4, "")])
    };
    assert_finds(&run(300), &[]);
    assert_finds(&run(300 + Strike::GRACE), &[Breach::RepeatWithoutFault]);
}

#[test]
fn an_unknown_cut_excuses_repeats_just_below_it_until_they_are_committed() {
    let run = |warned: Time, note, again: &[u64]| {
        let owner = Owner::new(FRAGILE, 0).takes(10, &[10, 11, 12]).takes(300, &CUT[1..]);
        let owner = owner.notes(warned, note).takes(warned + 100, &[10]).takes(warned + 300, again);
        let mut commits = [(20, 3, ""), (warned + 200, 4, ""), (30_000, 4, "")];
        commits.sort();
        rewritten(&CUT, vec![owner], &commits)
    };
    assert_finds(&run(310, Note::UnknownCut(FRAGILE, 1), &[]), &[]);
    for unexcused in [
        run(310, Note::UnknownCut(FRAGILE, 1), &[10]),
        run(310, Note::UnknownCut(FRAGILE, 1001), &[]),
        run(310, Note::UnknownCut(PLAIN, 1), &[]),
        run(40_000, Note::UnknownCut(FRAGILE, 1), &[]),
    ] {
        assert_finds(&unexcused, &[Breach::RepeatWithoutFault]);
    }
}

#[test]
fn a_rewrite_voids_finished_ranges() {
    let new = [10, 11, 22, 23];
    let owner = Owner::new(Place(Route::FragileLaned, 0), 0).takes(10, &[11, 12]).takes(300, &new);
    let commits = [(20, 0, "karafka:1:00000000:0:r1.2:"), (400, 4, "")];
    assert_finds(&rewritten(&new, vec![owner], &commits), &[]);
}

#[test]
fn a_message_must_be_in_a_snapshot_or_have_come_after_one() {
    assert_finds(&going_on_with(&[13, 21, 22, 23], FRAGILE, &CUT), &[]);
    assert_finds(&going_on_with(&[31, 21, 22, 23], FRAGILE, &CUT), &[Breach::WrongMessage]);
}

#[test]
fn only_a_log_that_a_fault_rewrote_may_be_reported_as_such() {
    let reporting = |at, route| {
        let mut run = going_on_with(&[21, 22, 23], FRAGILE, &CUT);
        run.lives[0].lines.push((at, Note::Rewound(route)));
        run
    };
    assert_finds(&reporting(300, Route::Fragile), &[]);
    assert_finds(&reporting(50, Route::Fragile), &[Breach::Alarm]);
    assert_finds(&reporting(300, Route::Plain), &[Breach::Alarm]);
}

#[test]
fn two_builds_must_hand_over_both_ways() {
    let run = |apps: [usize; 3]| {
        let owners = (0..).zip(apps).map(|(turn, app)| {
            let at = turn * 10;
            let mut owner = Owner::new(PLAIN, at).handles(at + 1, &[turn]).releases(at + 3, false);
            owner.1.app = app;
            owner
        });
        let run = run_with(owners.collect(), &[(2, 1, ""), (12, 2, ""), (22, 3, "")]);
        Evidence { is_mixed: true, ..run }
    };
    assert_finds(&run([0, 1, 0]), &[]);
    assert_finds(&run([0, 1, 2]), &[Breach::NothingHappened]);
}
