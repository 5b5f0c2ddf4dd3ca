//! The names under which a connection is known to the brokers.

use std::collections::BTreeSet;
use std::fmt::Write;

use karafka_rules::RouteKind;

use crate::event::{ListenerId, PartitionId};
use crate::properties::Properties;

/// Gives a connection ids of its own, which stay the same whenever it starts.
pub(crate) fn assign<'a>(
    properties: &mut Properties,
    id: &ListenerId,
    process: &str,
    topics: impl Iterator<Item = &'a str>,
) {
    let is_classic = crate::client::is_classic(properties);
    let (name, number) = (id.subscription_group().unwrap_or_default(), id.connection());
    let client = properties.entry("client.id".into()).or_default();
    *client = format!("{client}~{process}~{}~{number}", plain(name));
    if let Some(instance) = properties.get_mut("group.instance.id") {
        let _ = match (name, number) {
            ("", 0) => Ok(()),
            ("", _) => write!(instance, ".{number}"),
            _ => write!(instance, ".{}.{number}", plain(name)),
        };
        // The classic protocol gives a known id its old partitions back, whatever it subscribes to.
        if is_classic {
            add_checksum(instance, topics);
        }
    }
}

/// Makes a static id depend on a set of topics.
fn add_checksum<'a>(instance: &mut String, topics: impl Iterator<Item = &'a str>) {
    let topics = Vec::from_iter(topics.collect::<BTreeSet<_>>()).join(",");
    let _ = write!(instance, ".{:08x}", crc32fast::hash(topics.as_bytes()));
}

/// The process named in a member's `client.id`, if the member is of this subscription group.
pub(crate) fn process_of<'a>(
    client_id: &'a str,
    subscription_group: Option<&str>,
) -> Option<&'a str> {
    let mut parts = client_id.rsplit('~').skip(1);
    (parts.next()? == plain(subscription_group.unwrap_or_default())).then(|| parts.next())?
}

/// The transactional id under which each owner of a partition fences the one before.
pub(super) fn transactional_id(partition: &PartitionId, kind: RouteKind) -> String {
    let (group, topic, number) = (partition.group(), partition.topic(), partition.partition());
    match kind {
        // Without the group, so that a store has only one writer even across groups.
        RouteKind::Scheduler => format!("karafka-scheduler:{topic}:{number}"),
        RouteKind::Consumer | RouteKind::Recurring => format!("karafka:{group}:{topic}:{number}"),
    }
}

/// Escapes a name to characters valid in `group.instance.id`, keeping different names distinct.
fn plain(name: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || byte == b'-' {
        true => char::from(byte).to_string(),
        false => format!("_{byte:02x}"),
    };
    name.bytes().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(name: Option<&str>, connection: usize) -> [String; 2] {
        let given = [("client.id", "my~shop"), ("group.instance.id", "pod-1")];
        let mut properties =
            Properties::from(given.map(|(name, value)| (name.into(), value.into())));
        let id = ListenerId {
            group: "billing".into(),
            subscription_group: name.map(Into::into),
            connection,
        };
        properties.insert("group.protocol".into(), "consumer".into());
        assign(&mut properties, &id, "p", ["orders"].into_iter());
        given.map(|(name, _)| properties[name].clone())
    }

    #[test]
    fn a_classic_static_id_changes_with_the_set_of_topics_alone() {
        let instance = |topics: &[&str]| {
            let mut properties = Properties::from([("group.instance.id".into(), "pod".into())]);
            let id =
                ListenerId { group: "billing".into(), subscription_group: None, connection: 0 };
            assign(&mut properties, &id, "p", topics.iter().copied());
            properties["group.instance.id"].clone()
        };
        assert_eq!(instance(&["orders"]), "pod.e52ffdee");
        assert_eq!(instance(&["refunds", "orders"]), "pod.ad4fded1");
        assert_eq!(instance(&["a", "b"]), instance(&["b", "a"]));
        assert_ne!(instance(&["a", "b"]), instance(&["a"]));
    }

    /// With other ids, a new release would not fence the one that it replaces.
    #[test]
    fn transactional_ids_are_the_golden_samples() {
        let partition = PartitionId::new("billing".into(), "orders".into(), 3);
        assert_eq!(transactional_id(&partition, RouteKind::Consumer), "karafka:billing:orders:3");
        assert_eq!(
            transactional_id(&partition, RouteKind::Scheduler),
            "karafka-scheduler:orders:3"
        );
    }

    /// Running members of other releases have these ids too.
    #[test]
    fn each_connection_has_its_own_ids_and_the_client_id_tells_its_process() {
        assert_eq!(ids(None, 0), ["my~shop~p~~0", "pod-1"]);
        assert_eq!(ids(None, 2), ["my~shop~p~~2", "pod-1.2"]);
        assert_eq!(ids(Some("a~ b"), 0), ["my~shop~p~a_7e_20b~0", "pod-1.a_7e_20b.0"]);
        assert_eq!(process_of(&ids(Some("a~ b"), 1)[0], Some("a~ b")), Some("p"));
        assert_eq!(process_of(&ids(Some("slow"), 1)[0], None), None);
        assert_eq!(process_of("rdkafka", None), None);
    }
}
