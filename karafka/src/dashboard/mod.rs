//! The dashboard: static files, and the operations as JSON. `docs/dashboard.md` describes it.
//!
//! To add a page, give it a handler in `pages.rs` or `actions.rs`, and a module in `assets/pages`.

mod access;
mod actions;
mod assets;
mod figures;
mod live;
mod pages;
mod problems;
mod refusal;
mod work;

use std::io::{self, IsTerminal, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::{Router, middleware};
use tokio::net::TcpListener;

use self::access::Access;
use self::live::Live;
use self::work::Queue;
use crate::config::Secret;
use crate::config::dashboard::DashboardPlan;
use crate::event::log_line;
use crate::monitor::Server;
use crate::monitor::http::LimitedListener;
use crate::operations::Context;
use crate::outcome::StartError;
use crate::plan::Plan;

const LARGEST_BODY: usize = 64 << 10;

/// What the handlers share.
#[derive(Clone)]
struct Shared {
    queue: Queue,
    live: Arc<Live>,
    read_only: bool,
}

/// Serves until the result is dropped. It does not wait for the brokers.
pub(crate) fn start(plan: Plan, address: SocketAddr) -> Result<Server, StartError> {
    let settings = plan.dashboard.clone();
    let token = match &settings.token {
        Some(token) => token.clone(),
        None => Secret::Text(access::random_secret().map_err(StartError::failed)?),
    };
    let text = token.read().map_err(StartError::failed)?;
    let server = Server::spawn("dashboard", address, move |socket| serve(socket, plan, token))?;
    log_line!(info, address = server.address.to_string(), "serving the dashboard");
    if settings.token.is_none() {
        show_token(server.address, &text);
    }
    Ok(server)
}

/// Output that is no terminal ends in a log, where a secret must not be.
fn show_token(mut address: SocketAddr, token: &str) {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    // A browser never sends what follows `#`.
    let text = format!("\nThe dashboard is at http://{address}/#token={token}\n\n");
    if io::stderr().is_terminal() {
        let _ = io::stderr().write_all(text.as_bytes());
    } else if io::stdout().is_terminal() {
        let _ = io::stdout().write_all(text.as_bytes());
    } else {
        log_line!(
            warn,
            "nobody can sign in to the dashboard, since there is no terminal to show its random \
             token on; set `dashboard.token`"
        );
    }
}

async fn serve(socket: TcpListener, plan: Plan, token: Secret) {
    let context = match Context::new(&plan) {
        Ok(context) => context,
        Err(error) => return log_line!(error, "the dashboard cannot start: {}", error),
    };
    let port = socket.local_addr().map_or(0, |address| address.port());
    let ((queue, jobs), live) = (Queue::new(), Arc::new(Live::new(&plan)));
    let shared = Shared { queue, live: live.clone(), read_only: plan.dashboard.read_only };
    let routes = routes(shared, &plan.dashboard, token, port);
    let socket = LimitedListener::new(socket, work::LONGEST_REQUEST);
    let _ = tokio::join!(axum::serve(socket, routes), jobs.run(&context), live.follow(&context));
}

fn routes(shared: Shared, settings: &DashboardPlan, token: Secret, port: u16) -> Router {
    let access = Arc::new(Access::new(settings, token, port));
    let session = post(access::sign_in).delete(access::sign_out).with_state(access.clone());
    Router::new()
        .nest("/api", pages::routes().merge(actions::routes()).with_state(shared))
        .route(access::SESSION_PATH, session)
        .fallback(assets::serve)
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn_with_state(access, access::guard))
}
