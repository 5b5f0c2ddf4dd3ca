//! Recovers an assignment that was lost with the response to a timed-out heartbeat.
//!
//! Under `group.protocol=consumer`, a broker sends a new assignment once, and repeats it only for a
//! full heartbeat. librdkafka sends one after a disconnect, but not after a timeout. The rebalance
//! would then stay unfinished, or the member be fenced, so the socket is shut down right after the
//! next heartbeat is sent.

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use super::ffi::rd_kafka_resp_err_t as Known;

/// The response can arrive before the socket is shut down, so it is tried this many times.
const MOST_CUTS: u8 = 3;

#[derive(Default)]
pub(super) struct Heartbeats {
    cuts_left: AtomicU8,
}

impl Heartbeats {
    pub fn ended_with(&self, result: Known) {
        match result {
            Known::RD_KAFKA_RESP_ERR__TIMED_OUT => self.cuts_left.store(MOST_CUTS, SeqCst),
            Known::RD_KAFKA_RESP_ERR__TRANSPORT => self.cuts_left.store(0, SeqCst),
            _ => {}
        }
    }

    /// Whether to shut down the socket of the heartbeat that was just sent.
    pub fn take_cut(&self) -> bool {
        self.cuts_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
    }
}
