//! Small apps that each show one feature, on a broker inside the process.
//!
//! ```text
//! cargo run --bin tour -- lanes
//! ```

mod checkpoints;
mod dead_letters;
mod filters;
mod lanes;
mod multiplexing;
mod recurring;
mod retry_later;
mod schedules;
mod stage;
mod tables;
mod transactions;

use anyhow::bail;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("lanes") => lanes::run().await,
        Some("checkpoints") => checkpoints::run().await,
        Some("dead-letters") => dead_letters::run().await,
        Some("retry-later") => retry_later::run().await,
        Some("filters") => filters::run().await,
        Some("multiplexing") => multiplexing::run().await,
        Some("transactions") => transactions::run().await,
        Some("schedules") => schedules::run().await,
        Some("tables") => tables::run().await,
        Some("recurring") => recurring::run().await,
        _ => bail!(
            "name one of: lanes, checkpoints, dead-letters, retry-later, filters, multiplexing, \
             transactions, schedules, tables, recurring"
        ),
    }
}
