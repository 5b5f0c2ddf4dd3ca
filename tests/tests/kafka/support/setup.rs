//! The variations under which a scenario must hold.

use karafka::Config;

/// How the group rebalances, and how the route is configured.
#[derive(Clone, Copy)]
pub struct Setup {
    /// librdkafka properties.
    pub properties: &'static [(&'static str, &'static str)],
    /// The most virtual partitions; `None` is a plain route.
    pub lanes: Option<usize>,
}

/// A classic member learns of a rebalance at its next heartbeat.
const QUICK_HEARTBEAT: (&str, &str) = ("heartbeat.interval.ms", "100");

impl Setup {
    /// The default assignor.
    pub const COOPERATIVE: Self = Self::plain(&[QUICK_HEARTBEAT]);
    pub const EAGER: Self =
        Self::plain(&[QUICK_HEARTBEAT, ("partition.assignment.strategy", "range")]);
    pub const CONSUMER_PROTOCOL: Self = Self::plain(&[("group.protocol", "consumer")]);

    const fn plain(properties: &'static [(&'static str, &'static str)]) -> Self {
        Self { properties, lanes: None }
    }

    pub const fn with_lanes(self, lanes: usize) -> Self {
        Self { lanes: Some(lanes), ..self }
    }

    /// Adds its properties to these settings.
    pub fn configure(self, config: Config) -> Config {
        self.properties.iter().fold(config, |config, (name, value)| config.kafka(name, value))
    }

    /// A backlog that takes as long as `messages` do on a plain route.
    pub fn backlog(self, messages: i64) -> i64 {
        messages * self.lanes.unwrap_or(1) as i64
    }

    /// Whether the client chooses its session timeout, rather than the broker.
    pub fn is_classic(self) -> bool {
        self.properties.contains(&QUICK_HEARTBEAT)
    }
}

/// Makes a test of each scenario, a `fn(Setup)`, for each way to rebalance.
macro_rules! under_each_setup {
    (with and without lanes: $($scenario:ident),* $(,)?) => {
        $crate::support::under_each_setup!($($scenario),*);
        $crate::support::under_each_setup!(@one cooperative_lanes, Setup::COOPERATIVE.with_lanes(4), $($scenario)*);
        $crate::support::under_each_setup!(@one eager_lanes, Setup::EAGER.with_lanes(4), $($scenario)*);
        $crate::support::under_each_setup!(@one consumer_protocol_lanes, Setup::CONSUMER_PROTOCOL.with_lanes(4), $($scenario)*);
    };
    ($($scenario:ident),* $(,)?) => {
        $crate::support::under_each_setup!(@one cooperative, Setup::COOPERATIVE, $($scenario)*);
        $crate::support::under_each_setup!(@one eager, Setup::EAGER, $($scenario)*);
        $crate::support::under_each_setup!(@one consumer_protocol, Setup::CONSUMER_PROTOCOL, $($scenario)*);
    };
    (@one $module:ident, $setup:expr, $($scenario:ident)*) => {
        mod $module {
            use $crate::support::Setup;
            $(
                #[test]
                fn $scenario() {
                    super::$scenario($setup);
                }
            )*
        }
    };
}
pub(crate) use under_each_setup;

/// Makes a test of each scenario, a `fn(Setup)`, on a plain route, and one with virtual partitions.
macro_rules! with_and_without_lanes {
    ($($scenario:ident),* $(,)?) => {
        $crate::support::under_each_setup!(@one plain, Setup::COOPERATIVE, $($scenario)*);
        $crate::support::under_each_setup!(@one with_lanes, Setup::COOPERATIVE.with_lanes(8), $($scenario)*);
    };
}
pub(crate) use with_and_without_lanes;
