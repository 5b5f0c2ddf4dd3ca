//! An app that logs a long line for each message and panics once, for the tests of a blocked log.

use std::process::ExitCode;

use karafka::prelude::*;
use tracing::Level;

#[karafka::routes]
#[consumer_group("logging")]
mod table {
    #[topic("input")]
    type Input = crate::Talk;
}

/// With this variable, the app has a subscriber that blocks, and its consumer logs nothing.
fn has_own_subscriber() -> bool {
    std::env::var_os("OWN_SUBSCRIBER").is_some()
}

#[karafka::consumer]
struct Talk;

impl Consumer for Talk {
    async fn consume(&mut self, batch: &Batch<()>, ctx: &Ctx) -> karafka::Result {
        assert!(batch.first().offset() > 0 || ctx.attempt() > 1, "a scripted panic");
        for _ in batch.iter().filter(|_| !has_own_subscriber()) {
            tracing::info!("a long line {}", "x".repeat(50_000));
        }
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if has_own_subscriber() {
        tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_writer(std::io::stderr).init();
    }
    let exit = App::new(table::routes()).cli().await;
    if !has_own_subscriber() {
        tracing::info!("the last line");
    }
    exit
}
