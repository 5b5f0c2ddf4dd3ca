//! What an operator can tell a running partition.

use std::time::Instant;

use super::position::Place;
use super::{Coordinator, Phase};
use crate::machine::Order;

impl Coordinator {
    /// Whether the order has an effect. None has on a partition that is being given up, and only a
    /// message that is known to be unfinished can be skipped.
    pub fn obeys(&self, order: Order) -> bool {
        let is_unfinished =
            |offset| self.ledger.as_ref().is_some_and(|it| it.is_unfinished(offset));
        self.phase == Phase::Active
            && match order {
                Order::Skip(offset) => self.place == Place::Reading && is_unfinished(offset),
                _ => true,
            }
    }

    pub fn obey(&mut self, order: Order, now: Instant) {
        match order {
            _ if !self.obeys(order) => return,
            Order::Pause => self.is_paused = true,
            Order::Resume => self.is_paused = false,
            Order::Skip(offset) => {
                self.ledger.iter_mut().for_each(|it| it.finish(offset..offset + 1))
            }
            Order::Seek(target) => self.seek(target),
            Order::RetryNow => {
                (self.holds.retry, self.holds.prepare, self.holds.setup) = Default::default();
                self.ready.end_waits();
            }
        }
        self.dispatch(now);
    }
}
