//! The order in which brokers are asked for metadata. They take turns, so that each is heard.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

/// An address that has failed comes last for this long, so that few checks wait for its timeout.
const AVOIDED_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct BrokerOrder {
    /// When each address's last request ended, and whether it failed.
    tried: HashMap<String, (Instant, bool)>,
    /// The addresses to try before the others.
    pub wanted: HashSet<String>,
}

impl BrokerOrder {
    pub fn tried(&mut self, address: &str, has_failed: bool, now: Instant) {
        self.tried.insert(address.into(), (now, has_failed));
    }

    pub fn forget(&mut self, address: &str) {
        self.tried.remove(address);
    }

    /// Puts the brokers before the seeds (KIP-899).
    pub fn arrange(&self, brokers: Vec<String>, seeds: Vec<String>, now: Instant) -> Vec<String> {
        let seeds = Vec::from_iter(seeds.into_iter().filter(|it| !brokers.contains(it)));
        let mut all = [&*brokers, &*seeds].concat();
        fastrand::shuffle(&mut all);
        all.sort_by_cached_key(|address| {
            let tried = self.tried.get(address).copied();
            let is_avoided = tried.is_some_and(|(at, failed)| failed && now < at + AVOIDED_FOR);
            (is_avoided, seeds.contains(address), !self.wanted.contains(address), tried)
        });
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brokers_take_turns_and_one_that_has_failed_waits_even_if_it_is_wanted() {
        let (mut order, start) = (BrokerOrder::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let arranged = |order: &BrokerOrder, seconds| {
            let (brokers, seeds) = (["a", "b", "c"].map(Into::into), ["a", "s"].map(Into::into));
            order.arrange(brokers.into(), seeds.into(), at(seconds)).concat()
        };
        order.tried("b", false, at(0));
        order.tried("a", false, at(1));
        assert_eq!(arranged(&order, 1), "cbas");

        order.wanted.insert("c".into());
        order.tried("c", true, at(2));
        assert_eq!([arranged(&order, 11), arranged(&order, 12)], ["basc", "cbas"]);
    }
}
