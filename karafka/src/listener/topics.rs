//! Which topics a connection asks for, and which route each one that it is given belongs to.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::recreation::Recreated;
use super::{Listener, identity};
use crate::client::{AdminClient, ClientError, Code, is_classic};
use crate::properties::Properties;
use crate::sync::{Detached, lock};
use crate::worker::Route;

const LISTING_TIMEOUT: Duration = Duration::from_secs(5);

/// What all listeners of a consumer group share. A pattern can bring a connection a topic that
/// belongs to a route of another subscription group.
#[derive(Default)]
pub(crate) struct GroupTopics {
    /// In the order of the route table. Complete before a listener starts.
    pub(super) routes: Mutex<Vec<Arc<Route>>>,
    pub(super) recreated: Arc<Mutex<Recreated>>,
}

impl Listener {
    /// The topics that its own routes name, which are expected to exist.
    pub(super) fn named_topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.routes.iter().filter(|route| route.pattern.is_none()).map(|route| &route.topic)
    }

    fn has_patterns(&self) -> bool {
        self.routes.iter().any(|route| route.pattern.is_some())
    }

    /// The route of a topic that it has been assigned.
    pub(super) fn adopt(&self, topic: &Arc<str>) -> Option<Arc<Route>> {
        if !self.has_patterns() {
            return Route::of(&self.routes, topic).cloned();
        }
        let route = Route::of(&lock(&self.group_topics.routes), topic).cloned();
        if route.is_none() {
            let fix = "the group has assigned it, but no route matches it; give all members of \
                       the group the same routes";
            let subject = format!("cannot read `{topic}`");
            self.report_problem(&subject, &ClientError::new(Code::FAILED, fix));
        } else if !self.named_topics().any(|named| named == topic) {
            lock(&self.topic_ids).watch(topic);
        }
        route
    }

    /// What its next client joins the group with. It may wait for a broker.
    ///
    /// The classic protocol gives a known static id its old partitions back, and none of a topic
    /// that was created while the member was away. So that id depends on what the patterns match.
    pub(super) fn joining_properties(&self) -> Result<Properties, ClientError> {
        let mut properties = self.properties.clone();
        let needs_listing = self.has_patterns() && is_classic(&properties);
        if let Some(instance) = properties.get_mut("group.instance.id").filter(|_| needs_listing) {
            let all = Detached::new(AdminClient::new(&self.properties)?).list(LISTING_TIMEOUT);
            let all = all.map_err(|error| {
                error.about(&format!("cannot list the topics of `{}`", self.addresses))
            })?;
            let ours = all.iter().filter(|topic| Route::of(&self.routes, topic).is_some());
            identity::add_checksum(instance, ours.map(String::as_str));
        }
        Ok(properties)
    }
}
