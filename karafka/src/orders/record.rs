//! An order with what came of it, as operators see it.

use serde::Serialize;

use super::format::{Action, PartitionResult, State};
use super::ledger::Recorded;
use crate::time::rfc3339;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct OrderRecord {
    pub id: String,
    pub by: String,
    pub at: String,
    #[serde(flatten)]
    pub action: Action,
    pub outcome: OrderOutcome,
    pub results: Vec<OwnerResult>,
    /// The client ids of the members that did not answer.
    pub silent: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OrderOutcome {
    /// It may yet begin, or has begun and will be ended by whoever holds the partition.
    Pending,
    Done,
    /// For one partition at least.
    Refused,
    /// The sender gave up on some answers. A pause or a resume is in force all the same.
    Unanswered,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct OwnerResult {
    pub process: String,
    pub host: String,
    #[serde(flatten)]
    pub result: PartitionResult,
}

impl Recorded {
    pub(super) fn record(&self, now: i64) -> OrderRecord {
        let has = |state| self.results().any(|it| it.result.state == state);
        let has_ended = self.order.action.scope().is_none() && self.unended().is_empty();
        let outcome = match &self.closed {
            _ if has(State::Refused) => OrderOutcome::Refused,
            _ if has_ended => OrderOutcome::Done,
            Some(closed) if closed.complete => OrderOutcome::Done,
            _ if has(State::Begun) || self.is_open(now) => OrderOutcome::Pending,
            _ => OrderOutcome::Unanswered,
        };
        OrderRecord {
            id: self.order.id.clone(),
            by: self.order.by.clone(),
            at: rfc3339(self.order.at),
            action: self.order.action.clone(),
            outcome,
            results: self.results().cloned().collect(),
            silent: self.closed.iter().flat_map(|closed| closed.silent.clone()).collect(),
        }
    }
}

impl OrderRecord {
    /// Why it was not carried out in full, and what to do. Both still have to be escaped.
    pub fn failure(&self) -> Option<(String, &'static str)> {
        let with = |state| self.results.iter().filter(move |it| it.result.state == state);
        let done = match with(State::Done).count() {
            0 => String::new(),
            count => format!("; partitions for which it is done: {count}"),
        };
        let silent = match self.silent.is_empty() {
            true => "no owner has answered, as when the group is stopped or rebalancing".to_owned(),
            false => format!("no answer came from `{}`", self.silent.join("`, `")),
        };
        let fate = match (self.outcome, &self.action) {
            (OrderOutcome::Done, _) => return None,
            (OrderOutcome::Refused, _) => {
                let PartitionResult { topic, partition, note, .. } =
                    &with(State::Refused).next()?.result;
                let note = note.as_deref().unwrap_or("no reason is given");
                let cause = format!("the owner of {topic}/{partition} refused: {note}{done}");
                return Some((cause, "`status` shows where the partition stands"));
            }
            (OrderOutcome::Pending, _) => {
                let cause = format!("the order has begun, and has not ended yet{done}");
                return Some((cause, "whoever holds the partition ends it; `status` shows when"));
            }
            (_, Action::Pause { .. } | Action::Resume { .. }) => {
                "the order is in force for all processes that follow the control topic"
            }
            _ => "what had not begun is withdrawn",
        };
        let fix = "check that the app runs, with a release that takes orders, without \
                   `control = \"off\"`, and with Read and Write on the control topic";
        Some((format!("{silent}; {fate}{done}"), fix))
    }
}
