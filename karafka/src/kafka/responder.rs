//! How a connection's other threads reach its listener.

use std::sync::mpsc::Sender;

use crate::client::{ClientError, Code};
use crate::cluster::Wake;
use crate::machine::listener::protocol::GroupResponse;

#[derive(Clone)]
pub(super) struct Responder {
    pub sender: Sender<GroupResponse>,
    pub wake: Wake,
}

impl Responder {
    /// Drops the response if the connection has been closed.
    pub fn send(&self, response: GroupResponse) {
        if self.sender.send(response).is_ok() {
            (self.wake)();
        }
    }
}

pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), ClientError> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    spawned.map(drop).map_err(|error| ClientError::new(Code::FAILED, error.to_string()))
}
