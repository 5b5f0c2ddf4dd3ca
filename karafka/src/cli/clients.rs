//! Clients that connect as the app would, and join no group.

use super::error::{CommandError, Result};
use super::retry::retried;
use crate::chunk::Parts;
use crate::client::{
    AdminClient, ClientError, Cluster, Code, ConsumerClient, KafkaStorage, ReaderClient, Storage,
    TopicShape,
};
use crate::config::{Brokers, ClusterPlan};
use crate::plan::{Plan, Subscription};
use crate::properties::Properties;
use crate::sync::Detached;
use crate::{Producer, StartError};

pub(super) struct Clients<'a> {
    plan: &'a Plan,
}

impl<'a> Clients<'a> {
    pub fn of(plan: &'a Plan) -> Result<Self> {
        let clients = Self { plan };
        plan.subscriptions.iter().try_for_each(|it| clients.cluster(&it.cluster).map(drop))?;
        Ok(clients)
    }

    /// For the cluster of this subscription group.
    pub fn producer(&self, subscription: &Subscription) -> Result<Producer> {
        Ok(Producer::on_first_use(self.producer_properties(subscription)?)?)
    }

    pub fn producer_properties(&self, subscription: &Subscription) -> Result<Properties> {
        let (cluster, plan) = self.cluster(&subscription.cluster)?;
        Ok(cluster.producer(&plan.producer))
    }

    /// On the cluster and with the properties of this subscription group.
    pub fn topics(&self, subscription: &Subscription) -> Result<Topics> {
        let (cluster, _) = self.cluster(&subscription.cluster)?;
        let properties = self.consumer(&cluster, &subscription.group, &subscription.properties)?;
        Ok(Topics { storage: KafkaStorage::new(properties.clone(), false), properties })
    }

    /// With the properties of the cluster, and those of no group.
    pub fn cluster_admin(&self, name: &Option<String>) -> Result<Detached<AdminClient>> {
        let (cluster, plan) = self.cluster(name)?;
        let properties = self.consumer(&cluster, "karafka", &plan.consumer)?;
        Ok(Detached::new(AdminClient::new(&properties).map_err(StartError::refused)?))
    }

    fn consumer(&self, cluster: &Cluster, group: &str, user: &Properties) -> Result<Properties> {
        let mut properties = cluster.consumer(group, user, self.plan.limits.max_buffered);
        properties.insert("isolation.level".into(), "read_committed".into());
        ConsumerClient::check(&properties).map_err(StartError::refused)?;
        Ok(properties)
    }

    fn cluster(&self, name: &Option<String>) -> Result<(Cluster, &'a ClusterPlan)> {
        let plan = &self.plan.clusters[name];
        match &plan.brokers {
            Brokers::Addresses(addresses) => Ok((Cluster::at(addresses.clone()), plan)),
            Brokers::Embedded => Err(CommandError::usage(
                "the embedded broker lives and ends with one process, so this command would find \
                 it empty",
                "pass `--brokers host:port` in place of `--embedded`",
            )),
        }
    }
}

/// Looks at topics.
pub(super) struct Topics {
    storage: KafkaStorage,
    properties: Properties,
}

impl Topics {
    /// For further clients that connect in the same way. They read only what is committed.
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// `None` if it does not exist.
    pub async fn describe(&self, topic: &str) -> Result<Option<TopicShape>> {
        retried(|| self.storage.describe(topic)).await.map_err(|error| cannot_read(topic, &error))
    }

    /// The high watermark.
    pub async fn end_offset(&self, topic: &str, partition: i32) -> Result<i64> {
        let end = retried(|| self.storage.end_offset(topic, partition)).await;
        end.map_err(|error| cannot_read(topic, &error))
    }

    /// Shows `visit` the committed records at `offsets`, and perhaps some beyond. Returns false if
    /// an open transaction hides some of them.
    pub async fn read(
        &self,
        topic: &str,
        partition: i32,
        offsets: std::ops::Range<i64>,
        mut visit: impl FnMut(Parts<'_>) + Send,
    ) -> Result<bool> {
        if offsets.is_empty() {
            return Ok(true);
        }
        let reader = ReaderClient::starting_at(&self.properties, topic, partition, offsets.start);
        let mut reader = Detached::new(reader.map_err(|error| cannot_read(topic, &error))?);
        let outcome = reader.read_towards(offsets.end, &mut visit).await;
        outcome.map_err(|error| cannot_read(topic, &error))
    }
}

pub(super) fn cannot_read(topic: &str, error: &ClientError) -> CommandError {
    let fix = match error.code.is_unreachable() || error.code == Code::TIMED_OUT {
        true => "check that the brokers can be reached with these settings",
        false => "check that the topic is online, and that this app may describe and read it",
    };
    CommandError::of_request(format!("cannot read `{topic}`"), error, fix)
}
