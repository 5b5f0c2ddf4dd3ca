//! Topics outside any group, on a real cluster.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use crate::chunk::Parts;
use crate::client::{
    AdminClient, ClientError, Code, EmbeddedBroker, GroupMember, Reply, TopicSettings, TopicShape,
};
use crate::cluster::{Follower, Reader, Storage};
use crate::fetch::{self, PartitionReader, TopicFollower};
use crate::properties::Properties;
use crate::sync::{Detached, lock};

/// How long the controller gets to describe a topic before any other broker is asked.
const CONTROLLER_WAIT: Duration = Duration::from_secs(2);

/// Connects on first use.
pub(crate) struct KafkaStorage {
    consumer: Properties,
    is_embedded: bool,
    admin: OnceLock<Detached<AdminClient>>,
    /// Describing a group takes a client for itself.
    describer: Arc<Mutex<Option<Detached<AdminClient>>>>,
}

impl KafkaStorage {
    pub fn new(mut consumer: Properties, is_embedded: bool) -> Self {
        consumer.insert("isolation.level".into(), "read_committed".into());
        Self { consumer, is_embedded, admin: OnceLock::new(), describer: Arc::default() }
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

    fn exists<'a>(&'a self, topic: &'a str) -> Reply<'a, bool> {
        Box::pin(async move {
            match tokio::time::timeout(CONTROLLER_WAIT, self.describe(topic)).await {
                Ok(Ok(shape)) => Ok(shape.is_some()),
                Ok(Err(error)) if error.code == Code::TOPIC_AUTHORIZATION_FAILED => Err(error),
                _ => fetch::topic_exists(&self.consumer, topic).await,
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

    fn grow<'a>(&'a self, topic: &'a str, partitions: i32) -> Reply<'a, ()> {
        Box::pin(async move { self.admin()?.grow_topic(topic, partitions).await })
    }

    fn end_offset<'a>(&'a self, topic: &'a str, partition: i32) -> Reply<'a, i64> {
        Box::pin(async move { self.admin()?.end_offset(topic, partition).await })
    }

    fn reader_at(
        &self,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<Box<dyn Reader>, ClientError> {
        Ok(Box::new(PartitionReader::new(&self.consumer, topic, partition, offset)?))
    }

    fn members<'a>(&'a self, group: &'a str) -> Reply<'a, Option<Vec<GroupMember>>> {
        Box::pin(async move {
            if self.is_embedded {
                return Ok(None);
            }
            let (spare, consumer, group) =
                (self.describer.clone(), self.consumer.clone(), group.to_owned());
            let (answer, answered) = tokio::sync::oneshot::channel();
            // A thread of its own, since a runtime would wait for its blocking tasks when it ends.
            let describe = move || {
                let client = lock(&spare)
                    .take()
                    .map_or_else(|| AdminClient::new(&consumer), |it| Ok(it.into_inner()));
                let members = client.and_then(|it| it.members(&group, || !answer.is_closed()));
                _ = answer.send(members.map(|(client, members)| {
                    *lock(&spare) = Some(Detached::new(client));
                    members
                }));
            };
            let spawned =
                std::thread::Builder::new().name("karafka-members".into()).spawn(describe);
            spawned.map_err(|error| ClientError::new(Code::FAILED, error.to_string()))?;
            match answered.await.map_err(|_| Code::FAILED)? {
                Err(error) if error.code == Code::GROUP_ID_NOT_FOUND => Ok(Some(Vec::new())),
                members => members,
            }
        })
    }

    fn follower(&self, topic: &str) -> Result<Box<dyn Follower>, ClientError> {
        Ok(Box::new(TopicFollower::new(&self.consumer, topic)?))
    }
}

impl Reader for PartitionReader {
    fn follow<'a>(&'a mut self, visit: &'a mut (dyn FnMut(Parts<'_>) + Send)) -> Reply<'a, ()> {
        Box::pin(PartitionReader::follow(self, visit))
    }

    fn read_to<'a>(
        &'a mut self,
        end: i64,
        visit: &'a mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Reply<'a, ()> {
        Box::pin(PartitionReader::read_to(self, end, visit))
    }

    fn read_towards<'a>(
        &'a mut self,
        end: i64,
        visit: &'a mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Reply<'a, bool> {
        Box::pin(PartitionReader::read_towards(self, end, visit))
    }

    fn position(&self) -> i64 {
        PartitionReader::position(self)
    }

    fn seek(&mut self, offset: i64) {
        PartitionReader::seek(self, offset);
    }
}
