//! Compares what is wanted of a topic with what is there.

use karafka_rules::{Declaration, closest};

use super::view::{Change, Entry, State};
use super::wanted::Wanted;
use crate::client::TopicSettings;

const LARGEST: &str = "max.message.bytes";
const IN_SYNC: &str = "min.insync.replicas";
/// For the headers that a dead letter gains.
const HEADROOM: i32 = 4096;

/// A topic that exists.
#[derive(Default)]
pub struct Found {
    pub partitions: i32,
    pub replication: i32,
    /// With the broker's defaults.
    pub settings: TopicSettings,
}

/// What is known of the topics whose dead letters a topic takes.
#[derive(Default)]
pub struct Sources {
    /// For each of `Wanted::sources`.
    pub found: Vec<Option<Found>>,
    /// The brokers' limit on messages, for the sources that have no known one of their own.
    pub default_largest: Option<i32>,
}

impl Sources {
    pub fn lack_a_limit(&self, wanted: &Wanted) -> bool {
        self.values(wanted, LARGEST).any(|value| value.is_none())
    }

    /// The highest value that a source will have, as far as that is known.
    fn most(&self, wanted: &Wanted, name: &str) -> Option<i32> {
        self.values(wanted, name).flatten().max()
    }

    fn largest_letter(&self, wanted: &Wanted) -> Option<i32> {
        Some(self.most(wanted, LARGEST).max(self.default_largest)?.saturating_add(HEADROOM))
    }

    fn values(&self, wanted: &Wanted, name: &str) -> impl Iterator<Item = Option<i32>> {
        wanted.sources.iter().zip(&self.found).map(move |(source, found)| {
            let own = || number(&found.as_ref()?.settings, name);
            number(&source.declared.config, name).or_else(own)
        })
    }
}

pub fn between(wanted: &Wanted, found: Option<&Found>, sources: &Sources) -> Entry {
    let mut entry = Entry {
        cluster: wanted.cluster.clone(),
        topic: wanted.topic.clone(),
        exists: found.is_some(),
        state: match (&wanted.declared, wanted.sources.is_empty()) {
            (Some(_), _) => State::Declared,
            (None, false) => State::DeadLetters,
            (None, true) => State::Undeclared,
        },
        changes: Vec::new(),
        impossible: Vec::new(),
        warnings: Vec::new(),
    };
    let create = |it: Declaration| Change::Create {
        partitions: it.partitions,
        replication: it.replication,
        config: it.config,
    };
    match (&wanted.declared, found) {
        (Some(declared), Some(found)) => {
            compare_shape(declared, found, wanted.is_inbox, &mut entry);
            compare_settings(&declared.config, &found.settings, &mut entry);
        }
        (Some(declared), None) => entry.changes.push(create(declared.clone())),
        (None, None) if wanted.is_kept => {}
        (None, None) if wanted.sources.is_empty() => {
            entry.warnings.push("it does not exist; add `#[declare]` to have it created".into());
        }
        (None, None) => {
            entry.changes.push(create(inherited(wanted, sources)));
            if sources.lack_a_limit(wanted) && sources.default_largest.is_none() {
                entry.warnings.push(format!(
                    "a source's `{LARGEST}` is not known, so its largest messages may not fit; \
                     declare it on the source, or allow `DescribeConfigs` on the cluster"
                ));
            }
        }
        (None, Some(found)) => {
            let (own, needed) = (number(&found.settings, LARGEST), sources.largest_letter(wanted));
            if let Some((own, needed)) = own.zip(needed).filter(|(own, needed)| own < needed) {
                entry.warnings.push(format!(
                    "its `{LARGEST}` is {own}, so a dead letter of up to {needed} bytes may not fit"
                ));
            }
        }
    }
    entry
}

fn compare_shape(declared: &Declaration, found: &Found, is_inbox: bool, entry: &mut Entry) {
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
            entry.changes.push(Change::AddPartitions { from, to });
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

fn compare_settings(declared: &TopicSettings, found: &TopicSettings, entry: &mut Entry) {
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
                entry.changes.push(Change::Set { name, from, to });
            }
            // The broker would refuse the topic's other settings with it.
            None => entry.impossible.push(match closest(name, found.keys().map(String::as_str)) {
                Some(near) => format!("the broker has no setting `{name}`; did you mean `{near}`?"),
                None => format!("the broker has no setting `{name}`; remove it"),
            }),
        }
    }
}

fn removes_records(name: &str, from: &str, to: &str) -> bool {
    // A negative limit is none.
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

/// A new dead-letter topic is as safe as its sources, and takes what they take. Their retention is
/// not passed on, and compaction would drop all but one failure of a key.
fn inherited(wanted: &Wanted, sources: &Sources) -> Declaration {
    let mut own = Declaration::default();
    for (source, found) in wanted.sources.iter().zip(&sources.found) {
        let (declared, found) = (&source.declared, found.as_ref());
        own.partitions = own.partitions.max(declared.partitions).max(found.map(|it| it.partitions));
        let replication = found.map(|it| it.replication).or(declared.replication);
        own.replication = own.replication.max(replication);
    }
    let largest = sources.largest_letter(wanted);
    let numbers = [(LARGEST, largest), (IN_SYNC, sources.most(wanted, IN_SYNC))].into_iter();
    own.config.extend(numbers.filter_map(|(name, it)| Some((name.into(), it?.to_string()))));
    own.config.insert("cleanup.policy".into(), "delete".into());
    own
}

pub fn number(settings: &TopicSettings, name: &str) -> Option<i32> {
    settings.get(name)?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::super::wanted::Source;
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
        let found = Found { settings, ..Found::default() };
        let entry =
            between(&Wanted { declared, ..Wanted::default() }, Some(&found), &Sources::default());
        assert!(entry.impossible[0].ends_with("did you mean `retention.ms`?"));
        assert!(matches!(&entry.changes[..], [Change::Set { name, .. }] if name == "segment.ms"));
    }

    #[test]
    fn a_shared_dead_letter_topic_suits_each_of_its_sources() {
        let config = settings(&[(IN_SYNC, "2"), ("cleanup.policy", "compact")]);
        let new = Declaration { partitions: Some(2), replication: Some(3), config };
        let old = settings(&[(LARGEST, "5000000"), (IN_SYNC, "1"), ("retention.ms", "1")]);
        let found = vec![None, Some(Found { partitions: 6, replication: 1, settings: old })];
        let mut found = Sources { found, default_largest: Some(1_000_000) };
        let sources =
            [new, Declaration::default()].map(|declared| Source { topic: None, declared });
        let wanted = Wanted { sources: sources.into(), ..Wanted::default() };

        let config =
            settings(&[("cleanup.policy", "delete"), (LARGEST, "5004096"), (IN_SYNC, "2")]);
        let expected = Declaration { partitions: Some(6), replication: Some(3), config };
        assert_eq!(inherited(&wanted, &found), expected);
        assert!(between(&wanted, None, &found).warnings.is_empty());
        let tight = Found { settings: settings(&[(LARGEST, "5000000")]), ..Found::default() };
        assert!(between(&wanted, Some(&tight), &found).warnings[0].contains("may not fit"));

        found.default_largest = Some(9_000_000);
        assert_eq!(inherited(&wanted, &found).config[LARGEST], "9004096");
        found.default_largest = None;
        assert!(between(&wanted, None, &found).warnings[0].contains("is not known"));
    }

    #[test]
    fn a_lower_retention_and_another_cleanup_remove_records() {
        assert!(removes_records("retention.ms", "-1", "1000"));
        assert!(removes_records("cleanup.policy", "delete", "compact, delete"));
        assert!(!removes_records("retention.bytes", "1000", "-1"));
        assert!(!removes_records("cleanup.policy", "compact,delete", "compact"));
    }
}
