//! Ctrl-C, for commands that run for long.

use tokio::signal::unix::{SignalKind, signal};

use crate::operations::{OperationError, Result};

/// The future completes at `SIGINT` or `SIGTERM`. From this call on, they no longer end the
/// process.
pub(super) fn listen() -> Result<impl Future<Output = ()>> {
    let listen = |kind| {
        signal(kind).map_err(|error| {
            let cause = format!("cannot listen for signals: {error}");
            OperationError::failed(cause, "check the limit on open files")
        })
    };
    let (mut int, mut term) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = int.recv() => {}
            _ = term.recv() => {}
        }
    })
}
