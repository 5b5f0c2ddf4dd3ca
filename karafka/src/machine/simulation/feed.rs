//! Fetches and offset lookups. Orders take a while to be obeyed, so stale answers arrive.

use super::scenario::Party;
use super::world::World;
use crate::chunk::Run;
use crate::machine::{Fetch, Target, Ticket};

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Fetch(Fetch),
    Locate(Ticket, Target),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Flow {
    #[default]
    Off,
    On,
    Full,
}

#[derive(Default)]
pub struct Feed {
    order: Option<Move>,
    /// That of the last order, obeyed or not.
    newest_ticket: Ticket,
    ticket: Ticket,
    flow: Flow,
    next: i64,
    last_end: Option<i64>,
    is_reading: bool,
}

impl World {
    pub fn order(&mut self, order: Move) {
        trace!(self, "  {order:?}");
        if let Move::Fetch(fetch) = order {
            self.checker.fetches_from(&self.log, fetch.offset);
        }
        let (Move::Fetch(Fetch { ticket, .. }) | Move::Locate(ticket, _)) = order;
        self.assignment.feed.newest_ticket = ticket;
        self.assignment.feed.order = Some(order);
        self.soon(Party::Fetches, Self::obey_order);
    }

    fn obey_order(&mut self) {
        let feed = &mut self.assignment.feed;
        match feed.order.take() {
            Some(Move::Fetch(Fetch { ticket, offset, .. })) => {
                (feed.ticket, feed.next, feed.flow) = (ticket, offset, Flow::On);
                feed.last_end = None;
                self.read_soon();
                self.commit();
            }
            Some(Move::Locate(ticket, target)) => {
                feed.flow = Flow::Off;
                self.soon(Party::Lookups, move |world| world.look_up(ticket, target));
            }
            None => {}
        }
    }

    fn look_up(&mut self, ticket: Ticket, target: Target) {
        let offset = match target {
            // A message's timestamp is its offset.
            Target::Offset(place) | Target::Time(place) => place.min(self.log.end),
            Target::End => self.log.end,
        };
        self.soon(Party::Lookups, move |world| {
            trace!(world, "located {offset} for {ticket:?}");
            if ticket == world.assignment.feed.newest_ticket {
                world.checker.located(target, offset);
            }
            world.update(|coordinator, now| coordinator.located(ticket, offset, now));
        });
    }

    pub fn refill_if_hungry(&mut self) {
        if self.assignment.feed.flow == Flow::Full && self.assignment.coordinator.is_hungry() {
            self.assignment.feed.flow = Flow::On;
            self.read_soon();
        }
    }

    pub fn read_soon(&mut self) {
        if !std::mem::replace(&mut self.assignment.feed.is_reading, true) {
            self.soon(Party::Fetches, Self::read);
        }
    }

    fn read(&mut self) {
        self.assignment.feed.is_reading = false;
        let Feed { ticket, next, flow, newest_ticket, .. } = self.assignment.feed;
        if flow != Flow::On || self.assignment.drain.is_some() {
            return;
        }
        if ticket == newest_ticket && next > 0 && self.chance(self.faults.reset) {
            return self.reset(ticket, next);
        }
        let offsets = self.log.read(next, self.random.usize(1..=self.scenario.largest_fetch));
        let (Some(&first), Some(&last)) = (offsets.first(), offsets.last()) else {
            return self.reach_end(ticket);
        };
        if first > next && self.random.u8(..4) == 0 {
            trace!(self, "passed to {first} for {ticket:?}");
            self.assignment.feed.next = first;
            self.update(|coordinator, _| coordinator.passed(ticket, first));
        } else {
            trace!(self, "fetched {offsets:?} for {ticket:?}");
            self.assignment.feed.next = last + 1;
            self.update(|coordinator, now| coordinator.fetched(ticket, Run::at(offsets, now), now));
        }
        match self.assignment.coordinator.is_sated() {
            true => self.assignment.feed.flow = Flow::Full,
            false => self.read_soon(),
        }
    }

    fn reach_end(&mut self, ticket: Ticket) {
        let (feed, end) = (&mut self.assignment.feed, self.log.end);
        feed.next = end;
        if feed.last_end.replace(end) != Some(end) {
            trace!(self, "reached the end at {end} for {ticket:?}");
            self.update(|coordinator, now| coordinator.reached_end(ticket, end, now));
        }
    }

    /// As if the log had been cut, and written again with the same messages.
    fn reset(&mut self, ticket: Ticket, from: i64) {
        let to = self.random.i64(0..from);
        trace!(self, "reset to {to}");
        self.assignment.feed.flow = Flow::Off;
        self.checker.seek(&self.log, Target::Offset(to));
        self.update(|coordinator, now| coordinator.reset(ticket, from, to, now));
    }
}
