//! Recovers the assignment in the answer to a heartbeat that timed out.
//!
//! Under `group.protocol=consumer`, a broker tells of a new assignment once, and again only to a
//! heartbeat that has all its fields. librdkafka sends one of those after a broken connection, but
//! not after a timeout. The rebalance would then stay unfinished, or the member be fenced, so the
//! connection is broken under the next heartbeat.

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use super::ffi::rd_kafka_resp_err_t as Known;

/// An answer can outrun a cut, which is then in vain.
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

    /// Whether the one that was just sent is to lose its connection.
    pub fn take_cut(&self) -> bool {
        self.cuts_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
    }
}
