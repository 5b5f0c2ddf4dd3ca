//! The server of the `http` setting.
//!
//! It has a thread and a runtime of its own, since consumers may block all of the app's.

mod connection_limit;
pub(super) mod exposition;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::thread::JoinHandle;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONNECTION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::sync::oneshot;

pub(crate) use self::connection_limit::LimitedListener;
use super::{HealthProblemKind, Monitor};
use crate::event::log_line;
use crate::outcome::StartError;

const LONGEST_CONNECTION: Duration = Duration::from_secs(15);
const TEXT: &str = "text/plain; charset=utf-8";

/// Dropping it closes the port and all connections, whatever their clients do.
pub(crate) struct Server {
    pub address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn start(address: SocketAddr, monitor: Monitor) -> Result<Self, StartError> {
        let serve = |socket| {
            let socket = LimitedListener::new(socket, LONGEST_CONNECTION);
            axum::serve(socket, routes(monitor)).into_future()
        };
        let server = Self::spawn("http", address, serve)?;
        let address = server.address.to_string();
        log_line!(info, address = address, "serving /live, /health and /metrics");
        Ok(server)
    }

    /// Runs `serve` on a new thread. `setting` is the one that gave the address.
    pub fn spawn<F: Future>(
        setting: &str,
        address: SocketAddr,
        serve: impl FnOnce(tokio::net::TcpListener) -> F + Send + 'static,
    ) -> Result<Self, StartError> {
        Self::listen(format!("karafka-{setting}"), address, serve).map_err(|error| {
            let fix = match error.kind() {
                io::ErrorKind::AddrInUse => "stop what uses the port, or choose another",
                io::ErrorKind::AddrNotAvailable => "use an address of this host, or 0.0.0.0",
                _ => "choose another address",
            };
            StartError::failed(format!(
                "cannot serve HTTP on {address}: {error}; {fix} in the `{setting}` setting"
            ))
        })
    }

    fn listen<F: Future>(
        thread: String,
        address: SocketAddr,
        serve: impl FnOnce(tokio::net::TcpListener) -> F + Send + 'static,
    ) -> io::Result<Self> {
        let socket = TcpListener::bind(address)?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        let ((stop, stopped), (failed, failure)) = (oneshot::channel(), std::sync::mpsc::channel());
        // The runtime is built on its thread, as it may not be dropped in the caller's task.
        let run = move || {
            let prepare = || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                let socket =
                    runtime.block_on(async { tokio::net::TcpListener::from_std(socket) })?;
                io::Result::Ok((runtime, socket))
            };
            match prepare() {
                Ok((runtime, socket)) => {
                    drop(failed);
                    runtime.block_on(async {
                        tokio::select! {
                            _ = serve(socket) => {}
                            _ = stopped => {}
                        }
                    });
                    // A request to a broker that is away must not hold up the stop.
                    runtime.shutdown_background();
                }
                Err(error) => drop(failed.send(error)),
            }
        };
        let thread = std::thread::Builder::new().name(thread).spawn(run)?;
        failure.recv().map_or(Ok(Self { address, running: Some((stop, thread)) }), Err)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn routes(monitor: Monitor) -> Router {
    let unknown = async || {
        answer(StatusCode::NOT_FOUND, TEXT, "there are /live, /health and /metrics\n".into())
    };
    Router::new()
        .route("/live", get(live))
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .fallback(unknown)
        .with_state(monitor)
}

async fn live(State(monitor): State<Monitor>) -> Response {
    let health = monitor.health();
    let hung = health.problems().iter().filter(|it| it.kind() == HealthProblemKind::ListenerHung);
    let body = match health.is_live() {
        true => "live\n".to_owned(),
        false => hung.map(|problem| format!("{problem}\n")).collect(),
    };
    answer(status(health.is_live()), TEXT, body)
}

async fn health(State(monitor): State<Monitor>) -> Response {
    let health = monitor.health();
    let json = serde_json::to_string_pretty(&health).expect("it has no maps");
    answer(status(health.is_healthy()), "application/json", json + "\n")
}

async fn metrics(State(monitor): State<Monitor>) -> Response {
    answer(StatusCode::OK, exposition::CONTENT_TYPE, monitor.prometheus())
}

fn status(is_well: bool) -> StatusCode {
    if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// A connection serves one request, so that its deadline cuts no later one short.
fn answer(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let headers =
        [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-store"), (CONNECTION, "close")];
    (status, headers, body).into_response()
}
