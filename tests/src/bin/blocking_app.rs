//! An app whose consumer blocks tokio's only thread for good, for the tests of `App::cli`. It has a
//! log of its own, on standard output.

use std::process::ExitCode;
use std::time::Duration;

use karafka::Config;
use karafka::prelude::*;

#[karafka::routes]
#[consumer_group("blocking")]
mod table {
    #[topic("input")]
    type Input = crate::Block;
}

#[karafka::consumer]
struct Block;

impl Consumer for Block {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        println!("the thread is blocked");
        loop {
            std::thread::park();
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().init();
    // The tests' flags must win over these.
    let config = (Config::new().embedded())
        .kafka("max.poll.interval.ms", 3_600_000)
        .shutdown_timeout(Duration::from_secs(3600));
    App::new(table::routes()).config(config).cli().await
}
