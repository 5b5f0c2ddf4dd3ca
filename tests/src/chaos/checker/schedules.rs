//! Each schedule is sent once and not early, unless it was called off.

use std::collections::{HashMap, HashSet};

use super::{Breach, Verdict};
use crate::chaos::evidence::{Dispatch, Order};
use crate::chaos::journal::{Time, now};

/// How long to watch for a schedule that should not be sent, after its time.
const VIGIL: Time = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Sent,
    /// The brokers acknowledged another order for its id before it was due.
    CalledOff,
    /// Another order came later than that, or the brokers' answer is not known.
    Either,
}

/// Each schedule, with its due time.
fn fates(orders: &[Order]) -> Vec<(&Order, Time, Fate)> {
    // For each id with a later order, the first acknowledgement of one.
    let mut replaced = HashMap::<u64, Time>::new();
    let mut fates = Vec::new();
    for order in orders.iter().rev() {
        if let Some(due) = order.due {
            let fate = match replaced.get(&order.id) {
                Some(&at) if at < due => Fate::CalledOff,
                None if order.acknowledged.is_some() => Fate::Sent,
                _ => Fate::Either,
            };
            fates.push((order, due, fate));
        }
        let first = replaced.entry(order.id).or_insert(Time::MAX);
        *first = order.acknowledged.unwrap_or(Time::MAX).min(*first);
    }
    fates.reverse();
    fates
}

/// Names a schedule whose fate cannot be told yet.
pub(in crate::chaos) fn awaited_schedule(orders: &[Order], sent: &[Dispatch]) -> Option<String> {
    let sent: HashSet<_> = sent.iter().map(|dispatch| dispatch.number).collect();
    let (order, ..) = fates(orders).into_iter().find(|&(order, due, fate)| {
        now() < due + VIGIL || fate == Fate::Sent && !sent.contains(&order.number)
    })?;
    Some(format!("{order:?} is not sent"))
}

pub(super) fn check(orders: &[Order], dispatches: &[Dispatch], verdict: &mut Verdict) {
    let mut sent = HashMap::<_, Vec<_>>::new();
    dispatches.iter().for_each(|it| sent.entry(it.number).or_default().push(it.at));
    for (order, due, fate) in fates(orders) {
        let times = sent.remove(&order.number).unwrap_or_default();
        let (allowed, expected) = match fate {
            Fate::Sent => (1..=1, "once"),
            Fate::CalledOff => (0..=0, "never, as it was called off"),
            Fate::Either => (0..=1, "at most once"),
        };
        if !allowed.contains(&times.len()) {
            let what = format!("{order:?} was sent at {times:?}, and should be {expected}");
            verdict.add(Breach::WrongDispatch, what);
        }
        if times.iter().any(|&at| at < due) {
            verdict.add(Breach::EarlyDispatch, format!("{order:?} was sent at {times:?}"));
        }
        verdict.tally.called_off += usize::from(fate == Fate::CalledOff);
        verdict.tally.raced += usize::from(fate == Fate::Either);
    }
    for number in sent.into_keys() {
        verdict.add(Breach::WrongDispatch, format!("{number} was sent, and never scheduled"));
    }
}
