//! The `dashboard` command.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::interrupt;
use crate::operations::{Context, Result};
use crate::plan::Plan;

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8081);

/// Serves until `SIGINT` or `SIGTERM`.
pub(super) async fn run(plan: Plan) -> Result {
    // This refuses the embedded broker, which only a dashboard inside the app can reach.
    Context::new(&plan)?;
    let (interrupted, address) =
        (interrupt::listen()?, plan.dashboard.listen.unwrap_or(DEFAULT_ADDRESS));
    let _server = crate::dashboard::start(plan, address)?;
    interrupted.await;
    Ok(())
}
