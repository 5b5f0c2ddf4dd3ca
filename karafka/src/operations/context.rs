//! An app's routes, and clients that connect with its settings but join no group.

use super::error::{OperationError, Result};
use super::retry::retry;
use super::selection::RouteIndex;
use crate::StartError;
use crate::chunk::Parts;
use crate::client::{AdminClient, ClientError, Cluster, Code, ConsumerClient, TopicShape};
use crate::cluster::Storage;
use crate::config::{Brokers, ClusterPlan};
use crate::fetch::PartitionReader;
use crate::kafka::KafkaStorage;
use crate::orders::ControlTopic;
use crate::plan::{Plan, Subscription};
use crate::producer::Producer;
use crate::properties::Properties;
use crate::sync::Detached;

pub struct Context<'a> {
    pub plan: &'a Plan,
    pub routes: RouteIndex<'a>,
}

impl<'a> Context<'a> {
    pub fn new(plan: &'a Plan) -> Result<Self> {
        let context = Self { plan, routes: RouteIndex::new(plan) };
        plan.subscriptions.iter().try_for_each(|it| context.cluster(&it.cluster).map(drop))?;
        Ok(context)
    }

    pub fn producer_properties(&self, subscription: &Subscription) -> Result<Properties> {
        let (cluster, plan) = self.cluster(&subscription.cluster)?;
        Ok(cluster.producer(&plan.producer))
    }

    /// Sends to the subscription group's cluster.
    pub fn producer(&self, subscription: &Subscription) -> Result<Producer> {
        let plan = &self.plan.clusters[&subscription.cluster];
        Ok(Producer::on_first_use(self.producer_properties(subscription)?, plan)?)
    }

    /// Connects to the subscription group's cluster, with that group's properties.
    pub fn topic_reader(&self, subscription: &Subscription) -> Result<TopicReader> {
        let (cluster, _) = self.cluster(&subscription.cluster)?;
        let properties = self.consumer(&cluster, &subscription.group, &subscription.properties)?;
        Ok(TopicReader {
            storage: KafkaStorage::new(properties.clone(), cluster.is_embedded),
            properties,
        })
    }

    pub fn is_embedded(&self, subscription: &Subscription) -> bool {
        matches!(self.plan.clusters[&subscription.cluster].brokers, Brokers::Embedded)
    }

    pub fn takes_orders(&self, Subscription { cluster, group, .. }: &Subscription) -> bool {
        self.plan.controlled_groups().contains(&(cluster.clone(), group.clone()))
    }

    /// That of the subscription group's consumer group.
    pub fn control_topic(&self, subscription: &Subscription) -> Result<ControlTopic> {
        let Subscription { cluster, group, properties, .. } = subscription;
        if !self.takes_orders(subscription) {
            let fix = match self.plan.limits.control {
                true => "rename the group, since the app has another use for its control topic",
                false => "remove `control = \"off\"`, here and from the running processes",
            };
            return Err(OperationError::invalid(
                format!("the group `{group}` takes no orders"),
                fix,
            ));
        }
        let (cluster, plan) = self.cluster(cluster)?;
        let consumer = self.consumer(&cluster, group, properties)?;
        Ok(ControlTopic::on_kafka(
            group,
            consumer,
            cluster.producer(&plan.producer),
            cluster.is_embedded,
        ))
    }

    /// Connects with the cluster's own properties, without those of any group.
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
            Brokers::Embedded if let Some(address) = &plan.embedded_at => {
                Ok((Cluster::embedded(address.clone()), plan))
            }
            Brokers::Embedded => Err(OperationError::invalid(
                "the embedded broker lives and ends with one process, so this command would find \
                 it empty",
                "pass `--brokers host:port` in place of `--embedded`",
            )),
        }
    }
}

/// Reads the metadata and the committed records of topics.
pub struct TopicReader {
    storage: KafkaStorage,
    properties: Properties,
}

impl TopicReader {
    /// The consumer properties, with `read_committed`, for other clients of the same cluster.
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// `None` if it does not exist.
    pub async fn describe(&self, topic: &str) -> Result<Option<TopicShape>> {
        retry(|| self.storage.describe(topic)).await.map_err(|error| cannot_read(topic, &error))
    }

    /// The high watermark.
    pub async fn end_offset(&self, topic: &str, partition: i32) -> Result<i64> {
        let end = retry(|| self.storage.end_offset(topic, partition)).await;
        end.map_err(|error| cannot_read(topic, &error))
    }

    /// Calls `visit` for the committed records at `offsets`, and perhaps some beyond. Returns false
    /// if an open transaction hides some of them.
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
        let reader = PartitionReader::new(&self.properties, topic, partition, offsets.start);
        let mut reader = reader.map_err(|error| cannot_read(topic, &error))?;
        let outcome = reader.read_towards(offsets.end, &mut visit).await;
        outcome.map_err(|error| cannot_read(topic, &error))
    }
}

pub fn cannot_read(topic: &str, error: &ClientError) -> OperationError {
    let fix = match error.code.is_unreachable() || error.code == Code::TIMED_OUT {
        true => "check that the brokers can be reached with these settings",
        false => "check that the topic is online, and that this app may describe and read it",
    };
    OperationError::of_request(format!("cannot read `{topic}`"), error, fix)
}
