//! Describes the app's topics on each cluster, and compares them with their declarations.

use std::collections::BTreeMap;

use karafka_rules::Declaration;

use super::changes::{TopicChange, TopicPlan, TopicRole};
use super::desired::DesiredTopic;
use super::difference::{self, ExistingTopic, SourceTopics};
use crate::client::{AdminClient, ClientError, Code, TopicSettings};
use crate::operations::context::Context;
use crate::operations::retry::retry;
use crate::operations::{OperationError, Result};
use crate::orders::{ControlTopic, declaration};
use crate::sync::Detached;

/// An admin client for each cluster that has a selected topic.
pub struct Admins(BTreeMap<Option<String>, Detached<AdminClient>>);

impl Admins {
    pub fn connect(context: &Context<'_>, desired: &[DesiredTopic]) -> Result<Self> {
        let mut admins = BTreeMap::new();
        for DesiredTopic { cluster, .. } in desired {
            if !admins.contains_key(cluster) {
                admins.insert(cluster.clone(), context.cluster_admin(cluster)?);
            }
        }
        Ok(Self(admins))
    }

    pub fn of(&self, cluster: &Option<String>) -> &AdminClient {
        &self.0[cluster]
    }

    pub async fn compare(&self, desired: &[DesiredTopic]) -> Result<Vec<TopicPlan>> {
        let mut topics = Vec::new();
        for it in desired {
            if it.is_control_topic {
                topics.push(self.compare_control_topic(it).await?);
                continue;
            }
            let has_settings = it.declared.as_ref().is_some_and(|it| !it.config.is_empty());
            let found = self.find(&it.cluster, &it.topic, has_settings).await?;
            let mut sources = SourceTopics::default();
            for source in &it.sources {
                sources.found.push(match &source.topic {
                    Some(topic) => self.find(&it.cluster, topic, false).await?,
                    None => None,
                });
            }
            if it.declared.is_none() && sources.lack_a_limit(it) {
                // Few apps have the ACL to read broker settings. Without it, the plan warns.
                let settings =
                    retry(|| self.of(&it.cluster).broker_settings()).await.unwrap_or_default();
                sources.broker_max_bytes = difference::number(&settings, "message.max.bytes");
            }
            topics.push(difference::between(it, found.as_ref(), &sources));
        }
        Ok(topics)
    }

    /// An app runs without its control topic, so lacking the right to it is no error. One that
    /// exists is never changed, since it may be someone else's topic.
    async fn compare_control_topic(&self, desired: &DesiredTopic) -> Result<TopicPlan> {
        let (cluster, topic) = (desired.cluster.clone(), desired.topic.clone());
        let (exists, changes, impossible, warnings) = Default::default();
        let state = TopicRole::Control;
        let mut plan = TopicPlan { cluster, topic, exists, state, changes, impossible, warnings };
        let described = self.of(&plan.cluster).describe_topic(&plan.topic).await;
        if described.is_err_and(|error| error.code == Code::TOPIC_AUTHORIZATION_FAILED) {
            plan.warnings.push("this app may not use it, so the group takes no orders".into());
        } else if let Some(found) = self.find(&plan.cluster, &plan.topic, false).await? {
            plan.exists = true;
            plan.warnings.extend(ControlTopic::misfit(&found.settings));
        } else {
            let Declaration { partitions, replication, config } = declaration();
            plan.changes.push(TopicChange::Create { partitions, replication, config });
        }
        Ok(plan)
    }

    /// Unless `needs_settings`, denied settings count as empty: many apps lack `DescribeConfigs`.
    async fn find(
        &self,
        cluster: &Option<String>,
        topic: &str,
        needs_settings: bool,
    ) -> Result<Option<ExistingTopic>> {
        let admin = self.of(cluster);
        let failed = |error: ClientError| {
            let fix = match error.code.is_from_broker() {
                true => {
                    "allow `Describe` and `DescribeConfigs` on it, or select others with `--topic`"
                }
                false => "check that the brokers can be reached with these settings",
            };
            let suffix = cluster.as_ref().map(|name| format!(" on the cluster `{name}`"));
            let suffix = suffix.unwrap_or_default();
            OperationError::of_request(format!("cannot describe `{topic}`{suffix}"), &error, fix)
        };
        let Some(shape) = retry(|| admin.describe_topic(topic)).await.map_err(failed)? else {
            return Ok(None);
        };
        let settings = match retry(|| admin.topic_settings(topic)).await {
            Err(error) if !needs_settings && error.code.is_from_broker() => TopicSettings::new(),
            settings => settings.map_err(failed)?,
        };
        Ok(Some(ExistingTopic {
            partitions: shape.partitions,
            replication: shape.replication,
            settings,
        }))
    }
}
