//! The little that is needed of librdkafka's statistics.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;

#[derive(Deserialize)]
struct Statistics {
    cgrp: Group,
    brokers: HashMap<String, Broker>,
}

/// Ages are in milliseconds.
#[derive(Deserialize)]
struct Group {
    state: String,
    stateage: u64,
    join_state: String,
    rebalance_age: u64,
    rebalance_cnt: u64,
}

#[derive(Deserialize)]
struct Broker {
    /// In microseconds.
    stateage: u64,
}

/// How long the member has been in its group with no rebalance and no change in a broker's
/// connection. Zero for statistics that cannot be read.
pub(super) fn steady_for(json: &str) -> Duration {
    let Ok(Statistics { cgrp, brokers }) = serde_json::from_str(json) else {
        return Duration::ZERO;
    };
    // Under `group.protocol=consumer`, a member that has never had a partition stays in `init`.
    let has_joined =
        cgrp.join_state == "steady" || cgrp.join_state == "init" && cgrp.rebalance_cnt == 0;
    if cgrp.state != "up" || !has_joined {
        return Duration::ZERO;
    }
    // Before the first rebalance its age stays 0.
    let rebalance = (cgrp.rebalance_cnt > 0).then_some(cgrp.rebalance_age);
    let group =
        Duration::from_millis(rebalance.map_or(cgrp.stateage, |age| age.min(cgrp.stateage)));
    brokers.values().map(|broker| Duration::from_micros(broker.stateage)).fold(group, Duration::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEADY: &str = r#"{"name":"c","brokers":{"b":{"state":"UP","stateage":8000000}},"cgrp":
        {"state":"up","stateage":9000,"join_state":"steady","rebalance_age":7000,"rebalance_cnt":2}}"#;

    #[test]
    fn the_youngest_age_counts_each_in_its_own_unit() {
        let seconds = |from, to| steady_for(&STEADY.replace(from, to)).as_secs();
        assert_eq!(steady_for(STEADY), Duration::from_secs(7));
        assert_eq!(seconds("8000000", "3000000"), 3);
        assert_eq!(seconds("9000", "2000"), 2);
        assert_eq!(seconds(r#"7000,"rebalance_cnt":2"#, r#"0,"rebalance_cnt":0"#), 8);
    }

    #[test]
    fn a_rebalance_and_statistics_that_cannot_be_read_are_not_steady() {
        for (from, to) in
            [("steady", "wait-join"), ("\"up\"", "\"query-coord\""), ("9000", "-1"), ("cgrp", "x")]
        {
            assert_eq!(steady_for(&STEADY.replace(from, to)), Duration::ZERO);
        }
        (0..STEADY.len()).for_each(|end| assert_eq!(steady_for(&STEADY[..end]), Duration::ZERO));
    }
}
