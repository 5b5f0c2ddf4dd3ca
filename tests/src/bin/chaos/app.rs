//! The app that the run torments.

use std::process::ExitCode;
use std::time::Duration;

use karafka::Config;
use karafka::prelude::*;
use karafka_tests::chaos::workload::{Protocol, Route, SHUTDOWN_TIMEOUT, Variant};

#[karafka::routes]
#[retry(backoff = "50ms", max_backoff = "1s")]
mod table {
    #[consumer_group("workers")]
    #[multiplexing(min = 1, max = 3, scale_delay = "2s")]
    mod workers {
        #[topic("plain")]
        type Plain = crate::consumers::Marker;

        #[topic("laned")]
        #[virtual_partitions(max = 8)]
        type Laned = crate::consumers::Marker;

        #[topic("checkpointing")]
        type Checkpointing = crate::consumers::Adder;
    }

    #[consumer_group("copiers")]
    #[multiplexing(min = 1, max = 2, scale_delay = "3s")]
    mod copiers {
        #[topic("transactional")]
        #[transactional]
        #[batch(max = 50, min = 5, wait = "400ms")]
        type Transactional = crate::consumers::Adder;
    }

    #[consumer_group("survivors")]
    mod survivors {
        #[topic("fragile")]
        type Fragile = crate::consumers::Marker;

        #[topic("fragile-laned")]
        #[virtual_partitions(max = 8)]
        type FragileLaned = crate::consumers::Marker;
    }

    #[consumer_group("postponers")]
    #[dead_letter_queue(karafka_tests::chaos::workload::DEAD_LETTERS)]
    mod postponers {
        #[topic("parking")]
        #[retry_later("200ms", "3s", "1s", "1s", "1s", "1s", "1s", "1s")]
        type Parking = crate::consumers::Marker;

        #[topic("parking-laned")]
        #[virtual_partitions(max = 4)]
        #[retry_later("2s", "500ms", "500ms", "500ms", "500ms", "500ms", "500ms", "500ms")]
        type ParkingLaned = crate::consumers::Marker;
    }

    #[consumer_group("timers")]
    mod timers {
        #[scheduled_messages("scheduled")]
        struct Scheduled;
    }
}

/// The timeouts are short, so that faults of some seconds outlast them.
fn config(variant: Variant) -> Config {
    let on_failure = if variant.isolates { "isolate" } else { "collapse" };
    let laned = Route::Laned;
    let config = Config::new()
        .commit_interval(Duration::from_millis(500))
        .drain_timeout(Duration::from_secs(8))
        .shutdown_timeout(SHUTDOWN_TIMEOUT)
        .stall_after(Duration::from_secs(20))
        .route_option(laned.group(), laned.topic(), "virtual_partitions.on_failure", on_failure)
        .kafka("fetch.wait.max.ms", 400)
        .kafka("socket.timeout.ms", 10_000)
        .kafka("transaction.timeout.ms", 12_000)
        .kafka("reconnect.backoff.max.ms", 1000)
        .kafka("topic.metadata.refresh.interval.ms", 5000);
    let assignor = match variant.protocol {
        Protocol::Consumer => return config.kafka("group.protocol", "consumer"),
        Protocol::Cooperative => "cooperative-sticky",
        Protocol::Eager => "range",
    };
    config
        .kafka("partition.assignment.strategy", assignor)
        .kafka("session.timeout.ms", 6000)
        .kafka("heartbeat.interval.ms", 500)
}

#[tokio::main(worker_threads = 2)]
pub async fn serve(variant: Variant) -> ExitCode {
    crate::witness::install();
    if variant.plants_early_commits {
        karafka::__private::plant_early_commits();
    }
    if variant.plants_overtaking {
        karafka::__private::plant_overtaking();
    }
    App::new(table::routes()).config(config(variant)).cli().await
}
