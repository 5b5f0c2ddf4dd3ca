//! Asks a running app for its metrics and its dashboard's pages.

use std::net::SocketAddr;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use karafka_tests::http::request_with;
use serde_json::Value;

use crate::job::Job;

pub const TOKEN: &str = "benchmark";

fn get(server: SocketAddr, path: &str) -> Result<String> {
    let headers = ["Host: localhost", &format!("Authorization: Bearer {TOKEN}")];
    let answer = request_with(server, &format!("GET {path}"), &headers, "")?;
    ensure!(answer.status == 200, "`{path}` failed: {answer:?}");
    Ok(answer.body)
}

/// What a route's page asks for, which is the most of all pages.
pub fn route_page(job: &Job) -> Vec<String> {
    vec!["/api/status".into(), format!("/api/partitions?group={}&topic={}", job.group, job.topic)]
}

/// Gets `paths` each second, until the sender is dropped.
pub fn scrape(server: SocketAddr, paths: &[String], done: &Receiver<()>) -> Result<()> {
    loop {
        paths.iter().try_for_each(|path| get(server, path).map(drop))?;
        if done.recv_timeout(Duration::from_secs(1)) != Err(RecvTimeoutError::Timeout) {
            return Ok(());
        }
    }
}

/// The microseconds until the first figures, then those of each page, and last those of a search
/// that finds nothing.
pub fn browse(server: SocketAddr, job: &Job) -> Result<Vec<u64>> {
    let json = |path: &str| Ok::<Value, anyhow::Error>(serde_json::from_str(&get(server, path)?)?);
    let (mut times, mut began) = (Vec::new(), Instant::now());
    let mut lap =
        || times.push(std::mem::replace(&mut began, Instant::now()).elapsed().as_micros() as u64);
    while json("/api/status")?["groups"][0]["processes"][0].is_null() {
        std::thread::sleep(Duration::from_millis(10));
    }
    lap();
    let messages = format!("/api/messages?topic={}", job.topic);
    for page in [
        vec!["/api/app".into(), "/api/status".into()],
        route_page(job),
        vec!["/api/orders".into()],
        vec![format!("{messages}&from=latest")],
    ] {
        page.iter().try_for_each(|path| get(server, path).map(drop))?;
        lap();
    }
    let read = &json(&format!("{messages}&from=earliest&key=nobody"))?["read_records"];
    lap();
    ensure!(*read == job.messages, "the search read only {read} messages");
    Ok(times)
}
