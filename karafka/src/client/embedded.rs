//! librdkafka's mock cluster, as a broker inside the process.

use std::ptr::NonNull;
use std::sync::Arc;

use super::code::c_string;
use super::native::Native;
use super::{ClientError, Code, TopicShape, ffi};
use crate::properties::Properties;

pub(crate) struct EmbeddedBroker {
    cluster: NonNull<ffi::rd_kafka_mock_cluster_t>,
    _host: Arc<Native>,
}

// SAFETY: the cluster runs on a thread of its own, and is only started and destroyed from here.
unsafe impl Send for EmbeddedBroker {}

impl EmbeddedBroker {
    /// The shape of all its topics: that of one that a producer creates by writing to it.
    pub const TOPIC: TopicShape =
        TopicShape { id: [0, 0], partitions: 4, replication: 1, is_online: true };

    pub fn start<'a>(topics: impl IntoIterator<Item = &'a str>) -> Result<Self, ClientError> {
        // Nothing reads the host's queue, so it must not collect log lines.
        let host = Native::producer(&Properties::from([("log_level".into(), "0".into())]))?;
        // SAFETY: the host is live, and outlives the cluster.
        let cluster = NonNull::new(unsafe { ffi::rd_kafka_mock_cluster_new(host.ptr(), 1) })
            .ok_or_else(|| ClientError::new(Code::FAILED, "it cannot listen on loopback"))?;
        let broker = Self { cluster, _host: host };
        // SAFETY: the cluster is live.
        unsafe {
            ffi::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster.as_ptr(), 0);
            ffi::rd_kafka_mock_set_group_consumer_heartbeat_interval_ms(cluster.as_ptr(), 100);
        }
        for topic in topics {
            let topic = c_string(topic, "a topic")?;
            // It fails only for a topic that exists, which is as good.
            // SAFETY: the cluster and the name are live, and the name is copied.
            unsafe {
                ffi::rd_kafka_mock_topic_create(
                    cluster.as_ptr(),
                    topic.as_ptr(),
                    Self::TOPIC.partitions,
                    1,
                )
            };
        }
        Ok(broker)
    }

    pub fn address(&self) -> String {
        // SAFETY: the cluster is live, and its string is copied.
        unsafe { ffi::string_at(ffi::rd_kafka_mock_cluster_bootstraps(self.cluster.as_ptr())) }
    }
}

impl Drop for EmbeddedBroker {
    fn drop(&mut self) {
        // SAFETY: the cluster is ours, and its host is dropped after it.
        unsafe { ffi::rd_kafka_mock_cluster_destroy(self.cluster.as_ptr()) }
    }
}
