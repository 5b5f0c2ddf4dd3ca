//! Topics outside any group, on a real cluster.

use std::sync::OnceLock;

use crate::chunk::Parts;
use crate::client::{AdminClient, ClientError, EmbeddedBroker, Reply, TopicSettings, TopicShape};
use crate::cluster::{Follower, Reader, Storage};
use crate::fetch::{PartitionReader, TopicFollower};
use crate::properties::Properties;
use crate::sync::Detached;

/// Connects on first use.
pub(crate) struct KafkaStorage {
    consumer: Properties,
    is_embedded: bool,
    admin: OnceLock<Detached<AdminClient>>,
}

impl KafkaStorage {
    pub fn new(mut consumer: Properties, is_embedded: bool) -> Self {
        consumer.insert("isolation.level".into(), "read_committed".into());
        Self { consumer, is_embedded, admin: OnceLock::new() }
    }

    fn admin(&self) -> Result<&AdminClient, ClientError> {
        match self.admin.get() {
            Some(admin) => Ok(admin),
            None => {
                let admin = Detached::new(AdminClient::new(&self.consumer)?);
                Ok(self.admin.get_or_init(|| admin))
            }
        }
    }
}

impl Storage for KafkaStorage {
    fn describe<'a>(&'a self, topic: &'a str) -> Reply<'a, Option<TopicShape>> {
        Box::pin(async move {
            match self.is_embedded {
                true => Ok(Some(EmbeddedBroker::TOPIC)),
                false => self.admin()?.describe_topic(topic).await,
            }
        })
    }

    fn settings<'a>(&'a self, topic: &'a str) -> Reply<'a, TopicSettings> {
        Box::pin(async move {
            match self.is_embedded {
                true => Ok(TopicSettings::new()),
                false => self.admin()?.topic_settings(topic).await,
            }
        })
    }

    fn create<'a>(
        &'a self,
        topic: &'a str,
        shape: TopicShape,
        settings: &'a TopicSettings,
    ) -> Reply<'a, ()> {
        Box::pin(async move {
            self.admin()?.create_topic(topic, shape.partitions, shape.replication, settings).await
        })
    }

    fn end_offset<'a>(&'a self, topic: &'a str, partition: i32) -> Reply<'a, i64> {
        Box::pin(async move { self.admin()?.end_offset(topic, partition).await })
    }

    fn reader(&self, topic: &str, partition: i32) -> Result<Box<dyn Reader>, ClientError> {
        Ok(Box::new(PartitionReader::new(&self.consumer, topic, partition, 0)?))
    }

    fn follower(&self, topic: &str) -> Result<Box<dyn Follower>, ClientError> {
        Ok(Box::new(TopicFollower::new(&self.consumer, topic)?))
    }
}

impl Reader for PartitionReader {
    fn read_to<'a>(
        &'a mut self,
        end: i64,
        visit: &'a mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Reply<'a, ()> {
        Box::pin(PartitionReader::read_to(self, end, visit))
    }
}
