//! Asks the clusters about the wanted topics.

use std::collections::BTreeMap;

use super::difference::{self, Found, Sources};
use super::view::Changes;
use super::wanted::Wanted;
use crate::cli::clients::Clients;
use crate::cli::error::{CommandError, Result};
use crate::cli::retry::retried;
use crate::client::{AdminClient, ClientError, TopicSettings};
use crate::sync::Detached;

/// A client for each cluster that has a wanted topic.
pub struct Admins(BTreeMap<Option<String>, Detached<AdminClient>>);

impl Admins {
    pub fn connect(clients: &Clients<'_>, wanted: &[Wanted]) -> Result<Self> {
        let mut admins = BTreeMap::new();
        for Wanted { cluster, .. } in wanted {
            if !admins.contains_key(cluster) {
                admins.insert(cluster.clone(), clients.cluster_admin(cluster)?);
            }
        }
        Ok(Self(admins))
    }

    pub fn of(&self, cluster: &Option<String>) -> &AdminClient {
        &self.0[cluster]
    }

    pub async fn survey(&self, wanted: &[Wanted]) -> Result<Changes> {
        let mut topics = Vec::new();
        for it in wanted {
            let has_settings = it.declared.as_ref().is_some_and(|it| !it.config.is_empty());
            let found = self.find(&it.cluster, &it.topic, has_settings).await?;
            let mut sources = Sources::default();
            for source in &it.sources {
                sources.found.push(match &source.topic {
                    Some(topic) => self.find(&it.cluster, topic, false).await?,
                    None => None,
                });
            }
            if it.declared.is_none() && sources.lack_a_limit(it) {
                // Few apps may read these; the plan then warns.
                let settings =
                    retried(|| self.of(&it.cluster).broker_settings()).await.unwrap_or_default();
                sources.default_largest = difference::number(&settings, "message.max.bytes");
            }
            topics.push(difference::between(it, found.as_ref(), &sources));
        }
        Ok(Changes { topics })
    }

    /// An app often may not see the settings of a topic that it only reads.
    async fn find(
        &self,
        cluster: &Option<String>,
        topic: &str,
        needs_settings: bool,
    ) -> Result<Option<Found>> {
        let admin = self.of(cluster);
        let failed = |error: ClientError| {
            let fix = match error.code.is_from_broker() {
                true => {
                    "allow `Describe` and `DescribeConfigs` on it, or select others with `--topic`"
                }
                false => "check that the brokers can be reached with these settings",
            };
            let place = cluster.as_ref().map(|name| format!(" on the cluster `{name}`"));
            let place = place.unwrap_or_default();
            CommandError::of_request(format!("cannot describe `{topic}`{place}"), &error, fix)
        };
        let Some(shape) = retried(|| admin.describe_topic(topic)).await.map_err(failed)? else {
            return Ok(None);
        };
        let settings = match retried(|| admin.topic_settings(topic)).await {
            Err(error) if !needs_settings && error.code.is_from_broker() => TopicSettings::new(),
            settings => settings.map_err(failed)?,
        };
        Ok(Some(Found { partitions: shape.partitions, replication: shape.replication, settings }))
    }
}
