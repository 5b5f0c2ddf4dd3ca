//! Lists a cluster's topics.

use std::ptr;
use std::time::Duration;

use super::AdminClient;
use crate::client::{ClientError, ffi};

impl AdminClient {
    /// The names of all topics that this client may see. It blocks.
    pub fn list(&self, timeout: Duration) -> Result<Vec<String>, ClientError> {
        let (client, mut metadata) = (self.client().ptr(), ptr::null());
        // SAFETY: the handle is live, and null means all topics. On success the metadata is ours,
        // with `topic_cnt` topics, whose names are copied.
        unsafe {
            let timeout = ffi::millis(timeout);
            ffi::rd_kafka_metadata(client, 1, ptr::null_mut(), &raw mut metadata, timeout)
                .result()?;
            let count = usize::try_from((*metadata).topic_cnt).unwrap_or(0);
            let name = |index| ffi::string_at((*(*metadata).topics.add(index)).topic);
            let names = (0..count).map(name).collect();
            ffi::rd_kafka_metadata_destroy(metadata);
            Ok(names)
        }
    }
}
