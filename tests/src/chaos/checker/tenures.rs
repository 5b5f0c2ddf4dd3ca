//! Sorts the journals' lines by assignment, and sees that a process runs no key twice at once.

use std::collections::{BTreeMap, HashMap};

use super::{Breach, Verdict};
use crate::chaos::evidence::{End, Input, Life};
use crate::chaos::journal::{Connection, Note, TenureId, Time};
use crate::chaos::workload::{Place, Route, fragile_key};

/// One assignment of a partition to a process.
pub(super) struct Tenure<'a> {
    pub life: &'a Life,
    /// It read the group's commit after the first of these times, and by about the second.
    pub assigned: Time,
    pub began: Time,
    /// `None` if the process ended first.
    pub released: Option<(Time, Release)>,
    pub steps: Vec<(Time, Step)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Release {
    /// In good order, with everything committed.
    Clean,
    Overdue,
    Lost,
}

impl Tenure<'_> {
    pub fn ended(&self, how: Release) -> bool {
        self.released.is_some_and(|(_, release)| release == how)
    }

    /// The same, with only the steps on messages that this log has.
    pub fn within(&self, log: &[Input]) -> Self {
        let steps = self.steps.iter().filter(|(_, step)| {
            let (Step::Start { offset, number, .. } | Step::Finish { offset, number }) = *step;
            log.get(offset).is_some_and(|it| it.number == number)
        });
        Self { steps: steps.copied().collect(), ..*self }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Start { offset: usize, number: u64, sum: Option<u64> },
    Finish { offset: usize, number: u64 },
}

/// When a message was finished, and in which of its partition's tenures.
pub(super) type Finish = (Time, usize);

/// What must run in order and one at a time: a key on lanes or with parking, and else the whole partition.
pub(super) fn strand(place: Place, key: &str) -> &str {
    if matches!(place.0, Route::Laned | Route::FragileLaned) || place.0.parks() { key } else { "" }
}

/// For each offset.
pub(super) fn finishes(tenures: &[Tenure<'_>], offsets: usize) -> Vec<Vec<Finish>> {
    let mut finishes = vec![Vec::new(); offsets];
    for (index, tenure) in tenures.iter().enumerate() {
        for &(at, step) in &tenure.steps {
            if let Step::Finish { offset, .. } = step {
                finishes[offset].push((at, index));
            }
        }
    }
    finishes
}

pub(super) fn from_journals<'a>(
    lives: &'a [Life],
    inputs: &'a BTreeMap<Place, Vec<Input>>,
    verdict: &mut Verdict,
) -> BTreeMap<Place, Vec<Tenure<'a>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for life in lives {
        let (held, tenures, running) = Default::default();
        let mut reader = Reader { life, inputs, held, tenures, running, is_stopping: false };
        life.lines.iter().for_each(|(at, note)| reader.read(*at, note, verdict));
        for (place, tenure) in reader.tenures.into_values() {
            all.entry(place).or_default().push(tenure);
        }
    }
    all
}

struct Assignment {
    at: Time,
    connection: Connection,
    tenure: Option<TenureId>,
    is_overdue: bool,
}

struct Reader<'a> {
    life: &'a Life,
    inputs: &'a BTreeMap<Place, Vec<Input>>,
    /// Oldest first: one connection can get a partition before another has heard of its loss.
    held: HashMap<Place, Vec<Assignment>>,
    tenures: BTreeMap<TenureId, (Place, Tenure<'a>)>,
    /// The offset that each strand is at.
    running: HashMap<(Place, &'a str), i64>,
    is_stopping: bool,
}

impl<'a> Reader<'a> {
    fn read(&mut self, at: Time, note: &Note, verdict: &mut Verdict) {
        let name = &self.life.name;
        match *note {
            Note::Assigned(place, connection) => {
                let assignment = Assignment { at, connection, tenure: None, is_overdue: false };
                self.held.entry(place).or_default().push(assignment);
            }
            Note::Began(place, id) => self.begin(at, place, id),
            Note::Started { tenure, offset, number, sum } => {
                let place = self.tenures[&tenure].0;
                let Some((_, key)) = self.input(place, offset, number).filter(|it| it.0 == number)
                else {
                    let what = format!("{name} got {number} as {place}@{offset} at {at}");
                    return verdict.add(Breach::WrongMessage, what);
                };
                if let Some(other) = self.running.insert((place, strand(place, key)), offset) {
                    let what = format!("{name} ran {place}@{offset} beside {other} at {at}");
                    verdict.add(Breach::TwiceAtOnce, what);
                }
                self.push(tenure, at, Step::Start { offset: offset as usize, number, sum });
            }
            Note::Finished { tenure, offset, number }
            | Note::Dropped { tenure, offset, number } => {
                let place = self.tenures[&tenure].0;
                let Some((number, key)) = self.input(place, offset, number) else { return };
                self.running.remove(&(place, strand(place, key)));
                if matches!(note, Note::Finished { .. }) {
                    self.push(tenure, at, Step::Finish { offset: offset as usize, number });
                }
            }
            // The warning names one partition of a drain. `push` takes this back for those that go on.
            Note::Overdue { ref group } => {
                let of_group = self.held.iter_mut().filter(|(place, _)| place.0.group() == group);
                of_group.flat_map(|(_, held)| held).for_each(|it| it.is_overdue = true);
            }
            Note::Released { place, connection, is_lost } => {
                self.release(at, place, connection, is_lost)
            }
            Note::Stopping => self.is_stopping = true,
            Note::Up | Note::Scaled | Note::Rewound(_) | Note::UnknownCut(..) | Note::Alarm(_) => {}
        }
    }

    fn begin(&mut self, at: Time, place: Place, id: TenureId) {
        let mut assigned = at;
        let held = self.held.entry(place).or_default();
        if let Some(assignment) = held.iter_mut().find(|it| it.tenure.is_none()) {
            (assigned, assignment.tenure) = (assignment.at, Some(id));
        }
        let (life, steps) = (self.life, Vec::new());
        let tenure = Tenure { life, assigned, began: at, released: None, steps };
        self.tenures.insert(id, (place, tenure));
    }

    fn release(&mut self, at: Time, place: Place, connection: Connection, is_lost: bool) {
        let held = self.held.entry(place).or_default();
        let assignment = held.extract_if(.., |it| it.connection == connection).next();
        let Some(Assignment { tenure: Some(id), is_overdue, .. }) = assignment else { return };
        let exit_code_vouches = self.is_stopping && self.life.end == End::Clean;
        let release = match (exit_code_vouches, is_lost, is_overdue) {
            (false, true, _) => Release::Lost,
            (false, false, true) => Release::Overdue,
            _ => Release::Clean,
        };
        self.tenures.entry(id).and_modify(|(_, tenure)| tenure.released = Some((at, release)));
    }

    fn push(&mut self, id: TenureId, at: Time, step: Step) {
        let Some((place, tenure)) = self.tenures.get_mut(&id) else { return };
        tenure.steps.push((at, step));
        if let Step::Start { .. } = step {
            let held = self.held.entry(*place).or_default().iter_mut();
            held.filter(|it| it.tenure == Some(id)).for_each(|it| it.is_overdue = false);
        }
    }

    /// A message's number and key. On a fragile route the journal is believed, and checked later.
    fn input(&self, place: Place, offset: i64, claimed: u64) -> Option<(u64, &'a str)> {
        if place.0.is_fragile() {
            return Some((claimed, fragile_key(claimed)));
        }
        let input = self.inputs.get(&place)?.get(usize::try_from(offset).ok()?)?;
        Some((input.number, &input.key))
    }
}
