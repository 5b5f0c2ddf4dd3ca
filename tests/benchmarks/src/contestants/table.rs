//! A lookup table of orders, keyed by their ids.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use karafka::prelude::*;
use karafka::{Config, Routes};
use karafka_tests::resident_bytes;

use crate::job::{Job, Outcome, TableOutcome};
use crate::order::Order;
use crate::tally::outcome;

const LOOKUPS: usize = 2_000_000;

#[karafka::contract("rows", payload = Order, key = String)]
struct Rows;

/// Its `seconds` are those from the app's start until the table is loaded.
pub async fn run(job: &Job) -> Result<Outcome> {
    let config = Config::new().brokers(&job.brokers).rename_contract("rows", &job.topic);
    // An app without routes needs an output.
    let app = App::new(Routes::new()).produces::<Rows>();
    let (before, start) = (resident_bytes(), Instant::now());
    let app = app.config(config.contract_option("rows", "max_size", "64GiB")).start().await?;
    let table = app.table::<Rows>();
    table.loaded().await.map_err(|error| anyhow!("{error}"))?;
    let (seconds, bytes) = (start.elapsed().as_secs_f64(), resident_bytes().saturating_sub(before));

    let mut random = fastrand::Rng::with_seed(1);
    let keys = Vec::from_iter((0..LOOKUPS).map(|_| random.u64(1..=job.messages).to_string()));
    let start = Instant::now();
    let found = keys.iter().filter(|key| black_box(table.get(*key)).is_some()).count();
    let lookup_nanos = start.elapsed().as_nanos() as f64 / LOOKUPS as f64;
    ensure!(found == LOOKUPS, "it found {found} of {LOOKUPS} keys");

    let (count, figures) = (table.len() as u64, Some(TableOutcome { bytes, lookup_nanos }));
    // Freeing millions of rows is no part of the job.
    std::mem::forget((app, table));
    Ok(Outcome { count, seconds, table: figures, ..outcome(&[], Instant::now()) })
}
