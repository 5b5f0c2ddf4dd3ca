//! An axum service with a command line of its own, and a karafka app inside it.
//!
//! ```text
//! KARAFKA_EMBEDDED=true cargo run --bin service -- serve
//! curl -d 1250 127.0.0.1:3000/accounts/ada     write a deposit to Kafka
//! curl 127.0.0.1:3000/accounts/ada             what the consumer has added up
//! cargo run --bin service -- kafka routes      karafka's commands
//! ```

mod accounts;
mod web;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use karafka::{App, Config};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::accounts::Balances;
use crate::web::Web;

/// Takes deposits over HTTP, and adds them up from Kafka
#[derive(Parser)]
enum Command {
    /// Serve and consume until stopped
    Serve {
        /// Where to take requests
        #[arg(long, default_value = "127.0.0.1:3000")]
        listen: SocketAddr,
        /// How many seconds a request may wait for Kafka
        #[arg(long, default_value_t = 5)]
        deadline: u16,
    },
    /// Look at and change what is in Kafka
    #[command(disable_help_flag = true)]
    Kafka {
        #[arg(required = true, allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<OsString>,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let balances = Balances::default();
    let app = App::with_state(accounts::table::routes(), balances.clone());
    match Command::parse() {
        Command::Serve { listen, deadline } => {
            tracing_subscriber::fmt().with_writer(std::io::stderr).init();
            serve(app, balances, listen, Duration::from_secs(deadline.into())).await?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Kafka { arguments } => {
            Ok(app.cli_from(["service kafka".into()].into_iter().chain(arguments)).await)
        }
    }
}

async fn serve(
    app: App<Balances>,
    balances: Balances,
    listen: SocketAddr,
    deadline: Duration,
) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let socket = TcpListener::bind(listen).await?;
    let kafka = Arc::new(app.config(Config::load()?).start().await?);
    println!("listening on {}", socket.local_addr()?);

    let router = web::router(Web { kafka: kafka.clone(), balances, deadline });
    let (stop_http, stopping) = oneshot::channel::<()>();
    let http = axum::serve(socket, router).with_graceful_shutdown(async { _ = stopping.await });
    let http = tokio::spawn(http.into_future());

    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        // The app ends by itself only if it has failed, and `wait` says why again below.
        _ = kafka.wait() => {}
    }
    // Requests end first, since they need the producer. A slow client must not hold up the stop.
    println!("finishing requests");
    drop(stop_http);
    let _ = timeout(deadline * 2, http).await;
    kafka.stop();
    Ok(kafka.wait().await?)
}
