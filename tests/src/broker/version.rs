//! The releases of Apache Kafka that the harness can start.

use std::env;

/// Apps check every `KARAFKA_` variable, so it cannot have that prefix.
const VARIABLE: &str = "TEST_KAFKA_VERSION";

/// A release of Apache Kafka.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// 4.4.0.
    V4_4,
    /// 3.9.1.
    V3_9,
    /// 2.8.2, with ZooKeeper. It is a single node without security.
    V2_8,
}

impl Version {
    pub(super) fn pinned_jars(self) -> &'static str {
        match self {
            Self::V4_4 => include_str!("jars-4.4.0.txt"),
            Self::V3_9 => include_str!("jars-3.9.1.txt"),
            Self::V2_8 => include_str!("jars-2.8.2.txt"),
        }
    }
}

impl Default for Version {
    /// The one that `TEST_KAFKA_VERSION` names, or else the newest.
    fn default() -> Self {
        match env::var(VARIABLE).unwrap_or_default().as_str() {
            "" | "4.4.0" => Self::V4_4,
            "3.9.1" => Self::V3_9,
            "2.8.2" => Self::V2_8,
            other => panic!("{VARIABLE} is `{other}`: set it to 4.4.0, 3.9.1 or 2.8.2"),
        }
    }
}
