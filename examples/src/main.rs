//! A small shop on Kafka. Its routes and consumers are in `shop.rs`: start reading there.
//!
//! ```text
//! cargo run                                     a short demo, on a broker inside the process
//! cargo run -- live                             the same with steady traffic, and the dashboard
//! cargo run -- --brokers localhost:9092         serve a real cluster until Ctrl-C
//! cargo run -- feed --brokers localhost:9092    place a dozen orders on that cluster
//! ```

mod demo;
mod feed;
mod live;
mod services;
mod shop;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use karafka::App;

use crate::services::Services;

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match env::args_os().nth(1) {
        None if !has_settings() => demo::run().await,
        Some(command) if command == "feed" => feed::run().await,
        Some(command) if command == "live" => live::run().await,
        // This line is all that a real app's `main` needs.
        _ => {
            return App::with_state(shop::routes(), Services::default()).cli().await;
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn has_settings() -> bool {
    Path::new("karafka.toml").exists()
        || env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"KARAFKA_"))
}
