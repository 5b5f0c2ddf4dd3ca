//! The variations under which a scenario must hold.

use karafka::routing::RouteOptions;

/// How the group rebalances, and how the route is configured.
#[derive(Clone, Copy)]
pub struct Setup {
    /// librdkafka properties.
    pub properties: &'static [(&'static str, &'static str)],
    pub route: fn(RouteOptions) -> RouteOptions,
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
        Self { properties, route: |route| route }
    }

    /// Whether the client chooses its session timeout, rather than the broker.
    pub fn is_classic(self) -> bool {
        self.properties.contains(&QUICK_HEARTBEAT)
    }
}

/// Makes a test of each scenario, a `fn(Setup)`, for each setup.
macro_rules! under_each_setup {
    ($($scenario:ident),* $(,)?) => {
        $crate::support::under_each_setup!(@one cooperative, COOPERATIVE, $($scenario)*);
        $crate::support::under_each_setup!(@one eager, EAGER, $($scenario)*);
        $crate::support::under_each_setup!(@one consumer_protocol, CONSUMER_PROTOCOL, $($scenario)*);
    };
    (@one $module:ident, $setup:ident, $($scenario:ident)*) => {
        mod $module {
            $(
                #[test]
                fn $scenario() {
                    super::$scenario($crate::support::Setup::$setup);
                }
            )*
        }
    };
}
pub(crate) use under_each_setup;
