//! A simulated consumer group on one topic: its members, its assignor and its rebalances.

use std::cmp::Reverse;

use crate::machine::{GroupDescription, Member};

/// Simulated time, in milliseconds.
pub(super) type Time = u64;

#[derive(Clone, Copy, Debug)]
pub(super) enum Assignor {
    Range,
    Sticky,
}

/// Who takes part in a rebalance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Notice {
    Everyone,
    /// As under KIP-848: only the members whose partitions change.
    Affected,
}

/// The index of a process, and the number of one of its connections.
pub(super) type Seat = (usize, usize);

struct Membership {
    seat: Seat,
    process: String,
    /// Stands for the member id, by which the range assignor sorts.
    rank: (String, u64),
    partitions: Option<usize>,
}

pub(super) struct Group {
    partitions: usize,
    assignor: Assignor,
    notice: Notice,
    members: Vec<Membership>,
    pub description: GroupDescription,
}

impl Group {
    pub fn new(partitions: usize, assignor: Assignor, notice: Notice) -> Self {
        Self {
            partitions,
            assignor,
            notice,
            members: Vec::new(),
            description: GroupDescription::Rebalancing,
        }
    }

    pub fn join(&mut self, seat: Seat, process: &str, random: &mut fastrand::Rng) {
        let rank = match self.notice {
            // A classic member id begins with the client id. Under KIP-848 it is random.
            Notice::Everyone => (process.to_owned(), seat.1 as u64),
            Notice::Affected => (String::new(), random.u64(..)),
        };
        let place = self.members.partition_point(|member| member.rank < rank);
        let process = process.to_owned();
        self.members.insert(place, Membership { seat, process, rank, partitions: None });
    }

    pub fn leave(&mut self, seat: Seat) {
        self.members.retain(|member| member.seat != seat);
    }

    /// Assigns anew. Returns the members that take part, and how many partitions each will hold.
    pub fn begin_rebalance(&mut self) -> Vec<(Seat, usize)> {
        self.description = GroupDescription::Rebalancing;
        let count = self.members.len();
        let mut line: Vec<_> = self.members.iter_mut().collect();
        if let Assignor::Sticky = self.assignor {
            // The remainder stays with those who hold most, so that the fewest partitions move.
            line.sort_by_key(|member| Reverse(member.partitions.unwrap_or(0)));
        }
        let involved = line.into_iter().enumerate().filter_map(|(place, member)| {
            let share = self.partitions / count + usize::from(place < self.partitions % count);
            let is_affected = member.partitions.replace(share) != Some(share);
            (is_affected || self.notice == Notice::Everyone).then_some((member.seat, share))
        });
        involved.collect()
    }

    pub fn end_rebalance(&mut self) {
        let members = self.members.iter().map(|member| Member {
            process: member.process.clone(),
            subscription: 0,
            partitions: member.partitions.unwrap_or(0),
        });
        self.description = GroupDescription::Stable(members.collect());
    }
}
