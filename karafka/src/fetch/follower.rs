//! Follows all partitions of a topic, outside any group.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Notify;

use super::{Hooks, KafkaFetcher, TopicState};
use crate::client::{ClientError, Code, Reply};
use crate::cluster::{Fetcher, Followed, Follower};
use crate::event::PartitionId;
use crate::machine::listener::protocol::{AssignmentId, Credit, FetchRequest};
use crate::machine::{Budget, Reservation};
use crate::properties::Properties;

/// Small, since the reader decodes all of it before it lets other tasks run.
const CREDIT: Credit = Credit { bytes: 256 << 10, admits_any_first: true };

pub(crate) struct TopicFollower {
    topic: Arc<str>,
    fetcher: KafkaFetcher,
    budget: Arc<Budget>,
    /// One for each partition, whose number is also its `AssignmentId`.
    reservations: Vec<Reservation>,
    readable: VecDeque<AssignmentId>,
    arrived: Arc<Notify>,
}

impl TopicFollower {
    /// The memory for what it has fetched, which is no part of `max_buffered`.
    pub const BUDGET: usize = 32 << 20;

    /// Connects as a consumer with these properties would.
    pub fn new(consumer: &Properties, topic: &str) -> Result<Self, ClientError> {
        let (arrived, budget) = (Arc::<Notify>::default(), Budget::new(Self::BUDGET));
        // Each failure also comes as an item of its partition.
        let fetcher = KafkaFetcher::start(consumer, budget.clone(), Hooks::notifying(&arrived))?;
        let (reservations, readable) = Default::default();
        Ok(Self { topic: topic.into(), fetcher, budget, reservations, readable, arrived })
    }

    fn add_partitions(&mut self, count: i32) {
        for number in self.reservations.len() as i32..count {
            let partition = PartitionId::new("".into(), self.topic.clone(), number);
            let (id, reservation) =
                (AssignmentId(number as u64), self.budget.reserve(partition, 0));
            let source = reservation.source().clone();
            let add = FetchRequest::Add { id, source, is_transactional: false };
            self.fetcher.control(add, Instant::now());
            self.fetcher.control(FetchRequest::Start(id, 0), Instant::now());
            self.reservations.push(reservation);
        }
    }
}

impl Follower for TopicFollower {
    fn read(&mut self, partitions: i32) -> Reply<'_, Followed> {
        self.add_partitions(partitions);
        Box::pin(async {
            tokio::task::yield_now().await;
            loop {
                self.fetcher.take_recreation()?;
                if let Some(TopicState::Recreated(_)) =
                    self.fetcher.shared().topic_state(&self.topic)
                {
                    return Err(ClientError::new(Code::FAILED, "its topic was created anew"));
                }
                self.readable.extend(self.fetcher.readable(Instant::now()));
                let Some(id) = self.readable.pop_front() else {
                    self.arrived.notified().await;
                    continue;
                };
                let read = self.fetcher.read(id, CREDIT, Instant::now());
                self.readable.extend(read.may_have_more.then_some(id));
                let high_watermark = self.fetcher.high_watermark(id);
                return Ok(Followed { partition: id.0 as i32, high_watermark, items: read.items });
            }
        })
    }
}
