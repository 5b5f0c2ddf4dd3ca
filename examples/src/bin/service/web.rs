//! The service's side towards HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use karafka::AppHandle;
use tokio::time::timeout;

use crate::accounts::{Balances, Deposits};

#[derive(Clone)]
pub struct Web {
    pub kafka: Arc<AppHandle>,
    pub balances: Balances,
    pub deadline: Duration,
}

type Answer = (StatusCode, String);

pub fn router(web: Web) -> Router {
    Router::new()
        .route("/accounts/{account}", get(balance).post(deposit))
        .route("/live", get(live))
        .route("/metrics", get(async |State(web): State<Web>| web.kafka.prometheus()))
        .with_state(web)
}

async fn balance(State(web): State<Web>, Path(account): Path<String>) -> String {
    format!("{}\n", web.balances.of(&account))
}

async fn deposit(State(web): State<Web>, Path(account): Path<String>, body: String) -> Answer {
    let Ok(cents) = body.trim().parse::<u32>() else {
        return (StatusCode::BAD_REQUEST, "the body must be a number of cents\n".into());
    };
    let send = web.kafka.producer().send(Deposits::record(&cents).key(&account));
    // Without a deadline, a send waits out an outage for five minutes.
    match timeout(web.deadline, send).await {
        Ok(Ok(_)) => (StatusCode::ACCEPTED, "accepted\n".into()),
        Ok(Err(error)) => (StatusCode::BAD_GATEWAY, format!("{error}\n")),
        Err(_) => (StatusCode::GATEWAY_TIMEOUT, "the deposit may still be booked\n".into()),
    }
}

async fn live(State(web): State<Web>) -> StatusCode {
    if web.kafka.health().is_live() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
