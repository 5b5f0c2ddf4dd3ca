//! What `schedules` prints. `docs/commands.md` describes the JSON.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use serde::Serialize;

use crate::cli::output::View;
use crate::cli::table::Table;
use crate::text::Escaped;

/// A scheduler that has loaded reports four times in this while.
const SILENCE_SECONDS: u64 = 20;

#[derive(Serialize)]
pub struct Overview {
    pub schedulers: Vec<Scheduler>,
}

#[derive(Serialize)]
pub struct Scheduler {
    pub topic: String,
    pub group: String,
    pub inbox_partitions: i32,
    pub store_partitions: Option<i32>,
    pub partitions: Vec<Partition>,
    pub per_day: BTreeMap<String, u64>,
    pub next: Vec<Pending>,
}

#[derive(Serialize)]
pub struct Partition {
    pub partition: i32,
    pub report: Option<Reported>,
    pub pending: u64,
    pub held: u64,
    pub exact: bool,
    pub per_day: BTreeMap<String, u64>,
    pub uncopied: u64,
    pub uncopied_exact: bool,
    pub open_transaction: bool,
}

#[derive(Serialize)]
pub struct Reported {
    pub state: String,
    pub reported_at: Option<String>,
    pub age_seconds: Option<u64>,
}

/// Ordered by time.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Pending {
    pub due: String,
    #[serde(flatten)]
    pub id: Id,
    pub partition: i32,
    pub target: String,
    pub refusals: u32,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Id {
    /// With `\xff` for a byte that is not UTF-8.
    id: String,
    /// Only if there is such a byte.
    #[serde(skip_serializing_if = "Option::is_none")]
    id_hex: Option<String>,
}

impl Id {
    pub fn new(bytes: &[u8]) -> Self {
        let text =
            bytes.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()));
        let hex = || bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        Self { id: text.collect(), id_hex: str::from_utf8(bytes).is_err().then(hex) }
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(&self.id).fmt(f)
    }
}

impl View for Overview {
    fn text(&self) -> String {
        Vec::from_iter(self.schedulers.iter().map(Scheduler::text)).join("\n")
    }
}

impl Scheduler {
    fn text(&self) -> String {
        let title = format!("{} (group {})\n", Escaped(&self.topic), Escaped(&self.group));
        let mut blocks = vec![title, self.partition_table(), self.notes()];
        if self.per_day.is_empty() {
            blocks.push("The store has no pending schedule.\n".into());
        } else {
            let about = about(self.partitions.iter().all(|it| it.exact));
            let mut days = Table::new(["DAY (UTC)", "PENDING"]);
            self.per_day
                .iter()
                .for_each(|(day, count)| days.row([day, &format!("{about}{count}")]));
            blocks.push(days.to_string());
        }
        if !self.next.is_empty() {
            let mut next = Table::new(["DUE", "ID", "PARTITION", "TARGET", "REFUSALS"]);
            for Pending { due, id, partition, target, refusals } in &self.next {
                next.row([due, id, partition, target, refusals]);
            }
            blocks.push(next.to_string());
        }
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n")
    }

    fn partition_table(&self) -> String {
        let mut table =
            Table::new(["PARTITION", "STATE", "REPORTED", "PENDING", "HELD", "UNCOPIED"]);
        for it in &self.partitions {
            let state = it.report.as_ref().map_or("no report", |report| &report.state);
            let age = it.report.as_ref().and_then(|report| report.age_seconds);
            let age = age.map_or("-".into(), |seconds| format!("{} ago", roughly(seconds)));
            let [pending, held] = [it.pending, it.held].map(|n| format!("{}{n}", about(it.exact)));
            let uncopied = format!("{}{}", it.uncopied, if it.uncopied_exact { "" } else { "+" });
            table.row([&it.partition, &state, &age, &pending, &held, &uncopied]);
        }
        table.to_string()
    }

    fn notes(&self) -> String {
        let mut notes = match self.store_partitions {
            None => "There is no store yet, so this scheduler has never run.\n".into(),
            Some(count) if count == self.inbox_partitions => String::new(),
            Some(count) => format!(
                "The inbox has {} partitions and the store has {count}, so nothing is dispatched.\n",
                self.inbox_partitions
            ),
        };
        let mut note = |applies: fn(&Partition) -> bool, text: &str| {
            let partitions = self.partitions.iter().filter(|it| applies(it));
            let numbers = Vec::from_iter(partitions.map(|it| it.partition.to_string()));
            if !numbers.is_empty() {
                let plural = if numbers.len() > 1 { "s" } else { "" };
                notes += &format!("Partition{plural} {}: {text}.\n", numbers.join(", "));
            }
        };
        note(
            Partition::is_silent,
            "the reports have ceased, so the scheduler has died or is stuck",
        );
        note(
            |it| it.uncopied > 0,
            "the inbox has records that are not yet copied, and that this page leaves out",
        );
        note(
            |it| it.open_transaction,
            "a transaction is open on the inbox, and dispatching waits for it",
        );
        note(|it| it.held > 0, "held ids wait for a release that knows their envelope's version");
        notes
    }
}

impl Partition {
    fn is_silent(&self) -> bool {
        (self.report.as_ref())
            .is_some_and(|it| it.state == "loaded" && it.age_seconds > Some(SILENCE_SECONDS))
    }
}

fn about(is_exact: bool) -> &'static str {
    if is_exact { "" } else { "~" }
}

/// In its two largest units.
fn roughly(seconds: u64) -> String {
    let exact = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    Vec::from_iter(exact.split(' ').take(2)).join(" ")
}
