//! Which partitions are paused, worked out from the pauses and resumes in their order.

use std::collections::BTreeSet;

use serde::Serialize;

use super::format::{Action, Order};
use crate::time::{LATEST, rfc3339};

/// A pause that is in force.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Pause {
    pub topic: String,
    /// `None` for the whole topic.
    pub partition: Option<i32>,
    /// The partitions that have been resumed since the whole topic was paused.
    pub except: BTreeSet<i32>,
    pub by: String,
    pub since: String,
    pub until: Option<String>,
    #[serde(skip)]
    ends_at: Option<i64>,
    /// The ids of the orders that it rests on.
    #[serde(skip)]
    orders: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) struct Pauses(pub Vec<Pause>);

impl Pauses {
    pub fn at<'a>(now: i64, orders: impl Iterator<Item = &'a Order>) -> Self {
        let mut pauses = Vec::<Pause>::new();
        for Order { id, by, at, action } in orders {
            match action {
                Action::Pause { topic, partition, for_millis } => {
                    let ends_at = for_millis.map(|it| at.saturating_add_unsigned(it).min(LATEST));
                    pauses.retain(|it| (&it.topic, it.partition) != (topic, *partition));
                    pauses.push(Pause {
                        topic: topic.clone(),
                        partition: *partition,
                        except: BTreeSet::new(),
                        by: by.clone(),
                        since: rfc3339(*at),
                        until: ends_at.map(rfc3339),
                        ends_at,
                        orders: vec![id.clone()],
                    });
                }
                Action::Resume { topic, partition: None } => pauses.retain(|it| it.topic != *topic),
                Action::Resume { topic, partition: Some(partition) } => {
                    pauses.retain(|it| (&it.topic, it.partition) != (topic, Some(*partition)));
                    let whole =
                        pauses.iter_mut().find(|it| it.topic == *topic && it.partition.is_none());
                    if let Some(whole) = whole
                        && whole.except.insert(*partition)
                    {
                        whole.orders.push(id.clone());
                    }
                }
                Action::Retry { .. } | Action::Skip { .. } | Action::Reset { .. } => {}
            }
        }
        let mut pauses = Self(pauses);
        pauses.end_before(now);
        pauses
    }

    pub fn end_before(&mut self, now: i64) {
        self.0.retain(|it| it.ends_at.is_none_or(|end| now < end));
    }

    pub fn cover(&self, topic: &str, partition: i32) -> bool {
        self.0.iter().any(|it| {
            it.topic == topic
                && it.partition.map_or(!it.except.contains(&partition), |own| own == partition)
        })
    }

    pub fn next_end(&self) -> Option<i64> {
        self.0.iter().filter_map(|it| it.ends_at).min()
    }

    pub fn rest_on(&self, order: &str) -> bool {
        self.0.iter().any(|it| it.orders.iter().any(|id| id == order))
    }
}
