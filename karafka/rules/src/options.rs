//! What one level of the table sets, and how levels combine.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::recurring::{self, Recurrence};
use crate::{
    DeadLetterQueue, Declaration, Effective, Setting, Throttle, Value, VirtualPartitions, scheduler,
};

const DEFAULT_THROTTLE_PER: Duration = Duration::from_secs(1);

/// The options that one level of the table sets itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    values: BTreeMap<Setting, Value>,
    /// Kept apart from the values, since `#[virtual_partitions]` may have no options.
    has_lanes: bool,
    /// It is not a [`Setting`], so that only the code can change it.
    is_transactional: bool,
    /// Kept apart from the values, since `#[declare]` may have no options.
    declares: bool,
    topic_config: BTreeMap<String, String>,
}

impl Options {
    /// Sets or replaces an option. [`Table::check`](crate::Table::check) reports a wrong value.
    pub fn set(&mut self, setting: Setting, value: Value) {
        self.has_lanes |= setting.feature() == Some(Setting::MaxLanes);
        self.declares |= setting.declares();
        self.values.insert(setting, value);
    }

    /// Turns virtual partitions on, as setting any of their options does.
    pub fn enable_lanes(&mut self) {
        self.has_lanes = true;
    }

    /// Turns transactions on.
    pub fn enable_transactions(&mut self) {
        self.is_transactional = true;
    }

    /// Declares the topic, as setting any option of `#[declare]` does.
    pub fn declare(&mut self) {
        self.declares = true;
    }

    /// Sets or replaces one of the declared topic's own settings.
    pub fn set_topic_config(&mut self, name: &str, value: &str) {
        self.declare();
        self.topic_config.insert(name.to_owned(), value.to_owned());
    }

    pub(crate) fn topic_config(&self) -> &BTreeMap<String, String> {
        &self.topic_config
    }

    /// Whether lanes are on although no option of theirs is set.
    pub(crate) fn has_bare_lanes(&self) -> bool {
        self.has_lanes && !self.values.keys().any(|it| it.feature() == Some(Setting::MaxLanes))
    }

    /// The part of these options that applies to a scheduler.
    pub(crate) fn for_scheduler(&self) -> Self {
        let mut values = self.values.clone();
        values.retain(|setting, _| scheduler::takes(*setting));
        Self { values, has_lanes: false, is_transactional: false, ..self.clone() }
    }

    /// The part of these options that applies to a recurring task.
    pub(crate) fn for_task(&self) -> Self {
        let mut values = self.values.clone();
        values.retain(|setting, _| recurring::takes(*setting));
        Self { values, is_transactional: self.is_transactional, ..Self::default() }
    }

    /// The part of these options that applies to a consumer.
    pub(crate) fn for_consumer(mut self) -> Self {
        self.values.retain(|setting, _| !setting.recurs());
        self
    }

    /// The part of these options that applies to a pattern.
    pub(crate) fn for_pattern(&self) -> Self {
        let mut values = self.values.clone();
        values.retain(|setting, _| !setting.declares());
        Self { values, declares: false, topic_config: BTreeMap::new(), ..*self }
    }

    /// The value that this level gives the option.
    pub fn get(&self, setting: Setting) -> Option<&Value> {
        self.values.get(&setting)
    }

    /// What this level sets.
    pub fn iter(&self) -> impl Iterator<Item = (Setting, &Value)> {
        self.values.iter().map(|(setting, value)| (*setting, value))
    }

    /// Takes from `outer` what this level does not set.
    pub fn inherit(&mut self, outer: &Self) {
        self.has_lanes |= outer.has_lanes;
        self.is_transactional |= outer.is_transactional;
        self.declares |= outer.declares;
        for (name, value) in &outer.topic_config {
            self.topic_config.entry(name.clone()).or_insert_with(|| value.clone());
        }
        for (setting, value) in outer.iter() {
            self.values.entry(setting).or_insert_with(|| value.clone());
        }
    }

    /// These options, with the built-in defaults for the rest.
    pub fn effective(&self) -> Effective {
        let mut options = Effective::default();
        let mut lanes = VirtualPartitions::default();
        let (mut topic, mut max_retries) = (None, None);
        let (mut limit, mut per) = (None, DEFAULT_THROTTLE_PER);
        let (mut cron, mut zone) = (None, recurring::DEFAULT_ZONE.to_owned());
        let mut declared = Declaration { config: self.topic_config.clone(), ..Default::default() };
        let number = |count| Some(i32::try_from(count).unwrap_or(i32::MAX));
        let size = |count| usize::try_from(count).unwrap_or(usize::MAX);
        for (setting, value) in self.iter() {
            match (setting, value.clone()) {
                (Setting::InitialOffset, Value::InitialOffset(at)) => options.initial_offset = at,
                (Setting::BatchMax, Value::Count(count)) => options.batch_max = size(count),
                (Setting::BatchMin, Value::Count(count)) => options.batch_min = size(count),
                (Setting::BatchWait, Value::Duration(wait)) => options.batch_wait = wait,
                (Setting::Backoff, Value::Duration(wait)) => options.backoff = wait,
                (Setting::MaxBackoff, Value::Duration(wait)) => options.max_backoff = wait,
                (Setting::RetryLater, Value::Waits(waits)) => options.retry_later = Some(waits),
                (Setting::Timeout, Value::Duration(limit)) => options.timeout = Some(limit),
                (Setting::MaxInFlight, Value::Count(count)) => {
                    options.max_in_flight = Some(size(count));
                }
                (Setting::MaxLanes, Value::Count(count)) => lanes.max = size(count),
                (Setting::KeysPerCall, Value::Count(count)) => lanes.keys_per_call = size(count),
                (Setting::OnFailure, Value::OnFailure(then)) => lanes.on_failure = then,
                (Setting::Strategy, Value::Strategy(it)) => lanes.offset_metadata_strategy = it,
                (Setting::DeadLetterTopic, Value::Topic(name)) => topic = Some(name),
                (Setting::MaxRetries, Value::Count(count)) => max_retries = count.try_into().ok(),
                (Setting::MetadataCache, Value::Switch(on)) => options.offset_metadata_cache = on,
                (Setting::ThrottleLimit, Value::Count(count)) => limit = Some(size(count)),
                (Setting::ThrottlePer, Value::Duration(stretch)) => per = stretch,
                (Setting::Delay, Value::Duration(age)) => options.delay = Some(age),
                (Setting::Expire, Value::Duration(age)) => options.expire = Some(age),
                (Setting::Partitions, Value::Count(count)) => declared.partitions = number(count),
                (Setting::Replication, Value::Count(count)) => declared.replication = number(count),
                (Setting::Cron, Value::Text(text)) => cron = Some(text),
                (Setting::Zone, Value::Text(text)) => zone = text,
                // A value of the wrong kind, which the check reports.
                _ => {}
            }
        }
        Effective {
            virtual_partitions: self.has_lanes.then_some(lanes),
            dead_letter_queue: topic.map(|topic| DeadLetterQueue { topic, max_retries }),
            throttle: limit.map(|limit| Throttle { limit, per }),
            transactional: self.is_transactional,
            recurring: cron.map(|cron| Recurrence { name: String::new(), cron, zone }),
            declare: self.declares.then_some(declared),
            ..options
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(written: &[(Setting, &str)]) -> Options {
        let mut options = Options::default();
        for (setting, text) in written {
            options.set(*setting, setting.parse(text).unwrap());
        }
        options
    }

    #[test]
    fn every_setting_reaches_its_own_field() {
        let features = options(&[
            (Setting::MaxLanes, "2"),
            (Setting::DeadLetterTopic, "dead"),
            (Setting::ThrottleLimit, "2"),
            (Setting::Cron, "* * * * *"),
        ]);
        for setting in Setting::ALL {
            assert!(setting.parse(setting.example().trim_matches('"')).is_ok());
            let texts = ["7", "7s", setting.example().trim_matches('"')];
            let value = texts.iter().find_map(|text| setting.parse(text).ok());
            assert_ne!(value, setting.get(&features.effective()));
            let mut options = features.clone();
            options.set(Setting::named(setting.name()).unwrap(), value.clone().unwrap());
            for other in Setting::ALL {
                let expected =
                    if other == setting { value.clone() } else { other.get(&features.effective()) };
                assert_eq!(other.get(&options.effective()), expected);
            }
        }
    }

    #[test]
    fn asking_for_lanes_keeps_the_inherited_values() {
        let mut route = Options::default();
        assert_eq!(route.effective(), Effective::default());
        route.enable_lanes();
        assert_eq!(route.effective().virtual_partitions.unwrap().max, 16);
        route.inherit(&options(&[(Setting::MaxLanes, "100")]));
        assert_eq!(route.effective().virtual_partitions.unwrap().max, 100);
    }

    #[test]
    fn ranges_include_their_ends() {
        for (setting, good, bad) in [
            (Setting::BatchMax, ["1", "1000000"], ["0", "1000001"]),
            (Setting::BatchWait, ["0ms", "24h"], ["-1ms", "25h"]),
            (Setting::Timeout, ["1ms", "24h"], ["0s", "24h 1ms"]),
            (Setting::RetryLater, ["1ms", r#"["10s", "366d"]"#], ["", "10s, 0s"]),
            (Setting::MaxLanes, ["1", "16384"], ["0", "16385"]),
            (Setting::MaxRetries, ["0", "1000000"], ["-1", "1000001"]),
            (Setting::Partitions, ["1", "1000000"], ["0", "1000001"]),
            (Setting::Replication, ["1", "32767"], ["-1", "32768"]),
            (Setting::Delay, ["1ms", "1year"], ["0s", "367d"]),
            (Setting::Expire, ["1ms", "366d"], ["0s", "366d 1ms"]),
        ] {
            assert!(good.iter().all(|text| setting.parse(text).is_ok()));
            assert!(bad.iter().all(|text| setting.parse(text).is_err()));
        }
    }
}
