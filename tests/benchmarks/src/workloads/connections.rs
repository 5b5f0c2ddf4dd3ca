//! The drain of a broker that is far away, over one connection and over several.

use std::time::Duration;

use anyhow::Result;
use karafka_tests::{Broker, BrokerOptions, HeldPort, Proxy, Tuning};

const ROUND_TRIP: Duration = Duration::from_millis(20);

/// A broker that tells its clients to come through a proxy.
pub fn distant_broker() -> Result<Broker> {
    let address = HeldPort::new()?.address();
    let proxy = Proxy::start(address)?;
    proxy.delay(ROUND_TRIP);
    let settings = vec![
        format!("advertised.listeners=PLAINTEXT://{}", proxy.address()),
        // All connections are in the first assignment, so that no rebalance is measured.
        "group.initial.rebalance.delay.ms=1000".into(),
    ];
    Broker::start(BrokerOptions {
        port: Some(address.port()),
        settings,
        tuning: Tuning::Throughput,
        ..BrokerOptions::default()
    })
}
