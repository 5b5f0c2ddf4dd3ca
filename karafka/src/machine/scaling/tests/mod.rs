//! The scaling rule in scenarios of one process, and in a seeded fleet of fifty.

mod fleet;
mod group;
mod scenarios;
mod settling;

use std::time::Duration;

use karafka_rules::Multiplexing;

const DELAY: Duration = Duration::from_secs(60);
const ONE_TO_FOUR: Multiplexing = Multiplexing { min: 1, max: 4, boot: 1, scale_delay: DELAY };
