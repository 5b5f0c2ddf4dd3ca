//! Reads a dead letter's headers. Anyone may have written them, so they are checked before use.

use std::str::FromStr;

use crate::Record;
use crate::chunk::Parts;
use crate::client::TopicList;
use crate::header::Headers;
use crate::operations::selection::SelectedRoute;
use crate::text::excerpt;

pub const TOPIC: &str = "karafka-source-topic";
pub const PARTITION: &str = "karafka-source-partition";
pub const OFFSET: &str = "karafka-source-offset";
pub const GROUP: &str = "karafka-source-group";
pub const ERROR: &str = "karafka-error";
pub const ATTEMPTS: &str = "karafka-attempts";
const VERSION: &str = "karafka-version";

#[derive(Clone, Copy)]
pub struct DeadLetter<'a>(pub Parts<'a>);

/// Whether a route may replay a letter.
pub enum Ownership<'a> {
    Own {
        topic: &'a str,
        partition: i32,
    },
    /// It belongs to another route with the same dead-letter topic.
    OtherRoute,
    /// No route of this app can send it back, for this reason.
    Stray(String),
}

impl<'a> DeadLetter<'a> {
    pub fn header(self, name: &str) -> Option<&'a [u8]> {
        Headers::parse(self.0.headers).last_value(name)
    }

    pub fn number<T: FromStr>(self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    fn text(self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.header(name)?).ok()
    }

    pub fn ownership(self, route: &SelectedRoute<'_>, topic_list: &TopicList) -> Ownership<'a> {
        if self.header(VERSION).is_some_and(|version| version != b"1") {
            return Ownership::Stray("its format is of a later release".into());
        }
        let (Some(group), Some(topic), Some(partition)) =
            (self.text(GROUP), self.text(TOPIC), self.number(PARTITION))
        else {
            return Ownership::Stray("its source headers are missing or unreadable".into());
        };
        let shown = |text: &str| excerpt(text.as_bytes());
        if group == route.group() && route.owns(topic) {
            return match topic_list.get(topic).is_some_and(|it| it.contains_key(&partition)) {
                true => Ownership::Own { topic, partition },
                false => Ownership::Stray(format!("`{topic}` has no partition {partition}")),
            };
        }
        let is_of_other_route = route.index.routes_for(group, topic).next().is_some_and(|owner| {
            let dlq = owner.route.options.dead_letter_queue.as_ref();
            owner.subscription.cluster == route.subscription.cluster
                && dlq.is_some_and(|dlq| route.dead_letter_topic() == Some(&dlq.topic))
        });
        match is_of_other_route {
            true => Ownership::OtherRoute,
            false => Ownership::Stray(format!(
                "it is from `{}` in the group `{}`, which is no route of this dead-letter topic",
                shown(topic),
                shown(group)
            )),
        }
    }

    /// The letter's source topic, if it belongs to the route but the cluster does not list it.
    pub fn missing_source(
        self,
        route: &SelectedRoute<'_>,
        topic_list: &TopicList,
    ) -> Option<&'a str> {
        let topic = self.text(TOPIC).filter(|_| self.text(GROUP) == Some(route.group()));
        topic.filter(|topic| route.owns(topic) && !topic_list.contains_key(*topic))
    }

    /// The message as it was before it failed.
    pub fn original(self, topic: &str, partition: i32) -> Record {
        let added = [TOPIC, PARTITION, OFFSET, GROUP, ERROR, ATTEMPTS, VERSION].map(str::as_bytes);
        let own = Headers::parse(self.0.headers).filter(|it| !added.contains(&it.raw_name()));
        Record {
            key: self.0.key.map(Vec::from),
            payload: self.0.value.map(Vec::from),
            headers: own.map(|it| (it.raw_name().into(), it.value().map(Vec::from))).collect(),
            ..Record::new(topic).partition(partition)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A stored format: this sample must be read in every release.
    const GOLDEN: &[u8] = b"\x0e\x0atrace\x021\
        \x28karafka-source-topic\x0corders\x30karafka-source-partition\x023\
        \x2akarafka-source-offset\x0441\x28karafka-source-group\x0ebilling\
        \x1akarafka-error\x10declined\x20karafka-attempts\x024";

    #[test]
    fn the_golden_sample_gives_its_source_and_its_message() {
        let letter = DeadLetter(Parts { key: Some(b"k"), headers: GOLDEN, ..Parts::default() });
        let texts = [TOPIC, GROUP, ERROR].map(|name| letter.text(name));
        assert_eq!(texts, ["orders", "billing", "declined"].map(Some));
        assert_eq!(
            [PARTITION, OFFSET, ATTEMPTS].map(|name| letter.number(name)),
            [3, 41, 4].map(Some)
        );
        let original = Record::new("orders").partition(3).key("k").header("trace", "1");
        assert!(letter.original("orders", 3) == original);
    }
}
