//! Lists a cluster's topics.

use std::collections::HashMap;
use std::ptr;
use std::time::Duration;

use super::AdminClient;
use crate::client::native::Native;
use crate::client::{ClientError, Code, ConsumerClient, ffi};

impl AdminClient {
    /// Each topic that this client may see, with its number of partitions. It blocks.
    pub fn topic_sizes(&self, timeout: Duration) -> Result<HashMap<String, i32>, ClientError> {
        topic_sizes(self.client(), timeout)
    }
}

impl ConsumerClient {
    /// As [`AdminClient::topic_sizes`], and a classic member rejoins its group if its topics have
    /// changed. It fails during a rebalance, when the answer would have to wait: see
    /// `listing_guard.rs`.
    pub fn topic_sizes(&self, timeout: Duration) -> Result<HashMap<String, i32>, ClientError> {
        if self.leave_state.owes_answer() || self.is_leaving() {
            return Err(Code::REBALANCE_IN_PROGRESS.into());
        }
        topic_sizes(&self.native, timeout)
    }
}

fn topic_sizes(client: &Native, timeout: Duration) -> Result<HashMap<String, i32>, ClientError> {
    let (timeout, mut metadata) = (ffi::millis(timeout), ptr::null());
    // SAFETY: the handle is live, and null means all topics. On success the metadata is ours, with
    // `topic_cnt` topics, whose names are copied.
    unsafe {
        ffi::rd_kafka_metadata(client.ptr(), 1, ptr::null_mut(), &raw mut metadata, timeout)
            .result()?;
        let topics = (0..usize::try_from((*metadata).topic_cnt).unwrap_or(0)).map(|index| {
            let topic = (*metadata).topics.add(index);
            (ffi::string_at((*topic).topic), (*topic).partition_cnt)
        });
        let sizes = topics.collect();
        ffi::rd_kafka_metadata_destroy(metadata);
        Ok(sizes)
    }
}
