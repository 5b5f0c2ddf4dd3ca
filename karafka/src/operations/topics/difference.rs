//! Compares the desired state of a topic with its state on the cluster.

use karafka_rules::{Declaration, closest};

use super::changes::{TopicChange, TopicPlan, TopicRole};
use super::desired::DesiredTopic;
use crate::client::TopicSettings;

const MAX_BYTES: &str = "max.message.bytes";
const IN_SYNC: &str = "min.insync.replicas";
/// The bytes to allow for the headers that a dead letter adds to a message.
const HEADROOM: i32 = 4096;

/// A topic that exists.
#[derive(Default)]
pub struct ExistingTopic {
    pub partitions: i32,
    pub replication: i32,
    /// Includes the values that come from the broker's defaults.
    pub settings: TopicSettings,
}

/// What is known of the topics whose dead letters a topic takes.
#[derive(Default)]
pub struct SourceTopics {
    /// One for each of `DesiredTopic::sources`; `None` if it does not exist or is a pattern.
    pub found: Vec<Option<ExistingTopic>>,
    /// The brokers' `message.max.bytes`, for the sources whose own limit is not known.
    pub broker_max_bytes: Option<i32>,
}

impl SourceTopics {
    pub fn lack_a_limit(&self, desired: &DesiredTopic) -> bool {
        self.values(desired, MAX_BYTES).any(|value| value.is_none())
    }

    /// The highest value that a source will have, as far as that is known.
    fn highest(&self, desired: &DesiredTopic, name: &str) -> Option<i32> {
        self.values(desired, name).flatten().max()
    }

    fn max_letter_bytes(&self, desired: &DesiredTopic) -> Option<i32> {
        Some(self.highest(desired, MAX_BYTES).max(self.broker_max_bytes)?.saturating_add(HEADROOM))
    }

    fn values(&self, desired: &DesiredTopic, name: &str) -> impl Iterator<Item = Option<i32>> {
        desired.sources.iter().zip(&self.found).map(move |(source, found)| {
            let own = || number(&found.as_ref()?.settings, name);
            number(&source.declared.config, name).or_else(own)
        })
    }
}

pub fn between(
    desired: &DesiredTopic,
    found: Option<&ExistingTopic>,
    sources: &SourceTopics,
) -> TopicPlan {
    let mut entry = TopicPlan {
        cluster: desired.cluster.clone(),
        topic: desired.topic.clone(),
        exists: found.is_some(),
        state: match (&desired.declared, desired.sources.is_empty()) {
            (Some(_), _) => TopicRole::Declared,
            (None, false) => TopicRole::DeadLetters,
            (None, true) => TopicRole::Undeclared,
        },
        changes: Vec::new(),
        impossible: Vec::new(),
        warnings: Vec::new(),
    };
    let create = |it: Declaration| TopicChange::Create {
        partitions: it.partitions,
        replication: it.replication,
        config: it.config,
    };
    match (&desired.declared, found) {
        (Some(declared), Some(found)) => {
            compare_shape(declared, found, desired.is_inbox, &mut entry);
            compare_settings(&declared.config, &found.settings, &mut entry);
        }
        (Some(declared), None) => entry.changes.push(create(declared.clone())),
        (None, None) if desired.is_scheduler_owned => {}
        (None, None) if desired.sources.is_empty() => {
            entry.warnings.push("it does not exist; add `#[declare]` to have it created".into());
        }
        (None, None) => {
            entry.changes.push(create(inherited(desired, sources)));
            if sources.lack_a_limit(desired) && sources.broker_max_bytes.is_none() {
                entry.warnings.push(format!(
                    "a source's `{MAX_BYTES}` is not known, so its largest messages may not fit; \
                     declare it on the source, or allow `DescribeConfigs` on the cluster"
                ));
            }
        }
        (None, Some(found)) => {
            let (own, needed) =
                (number(&found.settings, MAX_BYTES), sources.max_letter_bytes(desired));
            if let Some((own, needed)) = own.zip(needed).filter(|(own, needed)| own < needed) {
                entry.warnings.push(format!(
                    "its `{MAX_BYTES}` is {own}, so a dead letter of up to {needed} bytes may not fit"
                ));
            }
        }
    }
    entry
}

fn compare_shape(
    declared: &Declaration,
    found: &ExistingTopic,
    is_inbox: bool,
    entry: &mut TopicPlan,
) {
    let from = found.partitions;
    match declared.partitions.filter(|&to| to != from) {
        None => {}
        Some(to) if to < from => entry.impossible.push(format!(
            "it has {from} partitions, and Kafka cannot reduce them to {to}; declare {from}"
        )),
        Some(to) if is_inbox => entry.impossible.push(format!(
            "it is a schedules topic with {from} partitions, and with {to} a cancellation could \
             miss its schedule; declare {from}"
        )),
        Some(to) => {
            entry.changes.push(TopicChange::AddPartitions { from, to });
            entry.warnings.push(
                "more partitions move keys, so a key's new messages can overtake its old ones"
                    .into(),
            );
        }
    }
    let from = found.replication;
    if let Some(to) = declared.replication.filter(|&to| to != from) {
        entry.impossible.push(format!(
            "its replication factor is {from}, not {to}; reassign its partitions with Kafka's \
             tools, or declare {from}"
        ));
    }
}

fn compare_settings(declared: &TopicSettings, found: &TopicSettings, entry: &mut TopicPlan) {
    for (name, to) in declared {
        match found.get(name) {
            Some(from) if is_same(from, to) => {}
            Some(from) => {
                if removes_records(name, from, to) {
                    entry.warnings.push(format!(
                        "with this `{name}`, the broker may remove records that it has now"
                    ));
                }
                let (name, from, to) = (name.clone(), from.clone(), to.clone());
                entry.changes.push(TopicChange::Set { name, from, to });
            }
            // Sending an unknown setting would make the broker refuse the others too.
            None => entry.impossible.push(match closest(name, found.keys().map(String::as_str)) {
                Some(near) => format!("the broker has no setting `{name}`; did you mean `{near}`?"),
                None => format!("the broker has no setting `{name}`; remove it"),
            }),
        }
    }
}

fn removes_records(name: &str, from: &str, to: &str) -> bool {
    // A negative value means no limit.
    let limit = |text: &str| text.trim().parse::<u64>().unwrap_or(u64::MAX);
    match name {
        "retention.ms" | "retention.bytes" => limit(to) < limit(from),
        "cleanup.policy" => to.split(',').any(|mode| !from.contains(mode.trim())),
        _ => false,
    }
}

/// A broker gives a value back in its own spelling: `1.0` for `1`, and lists without spaces.
pub fn is_same(ours: &str, theirs: &str) -> bool {
    let is_same_item = |(a, b): (&str, &str)| {
        let (a, b) = (a.trim(), b.trim());
        match (a.parse::<i64>(), b.parse::<i64>(), a.parse::<f64>(), b.parse::<f64>()) {
            (Ok(a), Ok(b), ..) => a == b,
            (.., Ok(a), Ok(b)) => a == b,
            _ => a.eq_ignore_ascii_case(b),
        }
    };
    ours.split(',').count() == theirs.split(',').count()
        && ours.split(',').zip(theirs.split(',')).all(is_same_item)
}

/// A new dead-letter topic inherits its sources' partitions, durability and message size, but not
/// their retention. It is never compacted, since that would keep only one failure for each key.
fn inherited(desired: &DesiredTopic, sources: &SourceTopics) -> Declaration {
    let mut own = Declaration::default();
    for (source, found) in desired.sources.iter().zip(&sources.found) {
        let (declared, found) = (&source.declared, found.as_ref());
        own.partitions = own.partitions.max(declared.partitions).max(found.map(|it| it.partitions));
        let replication = found.map(|it| it.replication).or(declared.replication);
        own.replication = own.replication.max(replication);
    }
    let largest = sources.max_letter_bytes(desired);
    let numbers = [(MAX_BYTES, largest), (IN_SYNC, sources.highest(desired, IN_SYNC))].into_iter();
    own.config.extend(numbers.filter_map(|(name, it)| Some((name.into(), it?.to_string()))));
    own.config.insert("cleanup.policy".into(), "delete".into());
    own
}

pub fn number(settings: &TopicSettings, name: &str) -> Option<i32> {
    settings.get(name)?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::super::desired::DeadLetterSource;
    use super::*;

    fn settings(pairs: &[(&str, &str)]) -> TopicSettings {
        pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn the_brokers_spelling_of_a_value_is_no_difference() {
        for (a, b) in [("1", "1.0"), ("TRUE", "true"), ("compact, delete", "compact,delete")] {
            assert!(is_same(a, b), "{a}");
        }
        assert!(!is_same("compact", "compact,delete"));
        assert!(!is_same("9223372036854775807", "9223372036854775806"));
    }

    #[test]
    fn a_misspelt_setting_does_not_hold_up_the_others() {
        let config = settings(&[("retension.ms", "1"), ("segment.ms", "2")]);
        let declared = Some(Declaration { config, ..Declaration::default() });
        let settings = settings(&[("retention.ms", "7"), ("segment.ms", "7")]);
        let found = ExistingTopic { settings, ..ExistingTopic::default() };
        let entry = between(
            &DesiredTopic { declared, ..DesiredTopic::default() },
            Some(&found),
            &SourceTopics::default(),
        );
        assert!(entry.impossible[0].ends_with("did you mean `retention.ms`?"));
        assert!(
            matches!(&entry.changes[..], [TopicChange::Set { name, .. }] if name == "segment.ms")
        );
    }

    #[test]
    fn a_shared_dead_letter_topic_suits_each_of_its_sources() {
        let config = settings(&[(IN_SYNC, "2"), ("cleanup.policy", "compact")]);
        let new = Declaration { partitions: Some(2), replication: Some(3), config };
        let old = settings(&[(MAX_BYTES, "5000000"), (IN_SYNC, "1"), ("retention.ms", "1")]);
        let found =
            vec![None, Some(ExistingTopic { partitions: 6, replication: 1, settings: old })];
        let mut found = SourceTopics { found, broker_max_bytes: Some(1_000_000) };
        let sources = [new, Declaration::default()]
            .map(|declared| DeadLetterSource { topic: None, declared });
        let desired = DesiredTopic { sources: sources.into(), ..DesiredTopic::default() };

        let config =
            settings(&[("cleanup.policy", "delete"), (MAX_BYTES, "5004096"), (IN_SYNC, "2")]);
        let expected = Declaration { partitions: Some(6), replication: Some(3), config };
        assert_eq!(inherited(&desired, &found), expected);
        assert!(between(&desired, None, &found).warnings.is_empty());
        let tight = ExistingTopic {
            settings: settings(&[(MAX_BYTES, "5000000")]),
            ..ExistingTopic::default()
        };
        assert!(between(&desired, Some(&tight), &found).warnings[0].contains("may not fit"));

        found.broker_max_bytes = Some(9_000_000);
        assert_eq!(inherited(&desired, &found).config[MAX_BYTES], "9004096");
        found.broker_max_bytes = None;
        assert!(between(&desired, None, &found).warnings[0].contains("is not known"));
    }

    #[test]
    fn a_lower_retention_and_another_cleanup_remove_records() {
        assert!(removes_records("retention.ms", "-1", "1000"));
        assert!(removes_records("cleanup.policy", "delete", "compact, delete"));
        assert!(!removes_records("retention.bytes", "1000", "-1"));
        assert!(!removes_records("cleanup.policy", "compact,delete", "compact"));
    }
}
