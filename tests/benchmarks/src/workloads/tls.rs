//! A broker that contestants reach over TLS.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use karafka_tests::{Broker, BrokerOptions, HeldPort, Tuning};

use crate::job::Entrance;

const CERTIFICATE_START: &str = "-----BEGIN CERTIFICATE-----";

/// The harness keeps a plaintext port. Only a fully optimised JVM has the processor's AES.
pub fn broker() -> Result<(Broker, Entrance)> {
    let ports = [HeldPort::new()?, HeldPort::new()?, HeldPort::new()?];
    let [plaintext, controller, tls] = ports.map(|port| port.address());
    let (key, certificate) = self_signed()?;
    let settings = vec![
        format!("controller.quorum.voters=0@{controller}"),
        format!("listeners=PLAINTEXT://{plaintext},CONTROLLER://{controller},SSL://{tls}"),
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL".into(),
        "ssl.keystore.type=PEM".into(),
        format!("ssl.keystore.key={}", key.escape_default()),
        format!("ssl.keystore.certificate.chain={}", certificate.escape_default()),
    ];
    let port = Some(plaintext.port());
    let broker = Broker::start(BrokerOptions {
        port,
        settings,
        tuning: Tuning::Throughput,
        ..BrokerOptions::default()
    })?;
    Ok((
        broker,
        Entrance { certificate: Some(certificate), ..Entrance::plaintext(tls.to_string()) },
    ))
}

/// A key and its certificate, as PEM.
fn self_signed() -> Result<(String, String)> {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - \
                     -subj /CN=broker -addext subjectAltName=IP:127.0.0.1";
    let output = Command::new("openssl").args(arguments.split(' ')).output();
    let output = output.context("cannot run `openssl`")?;
    ensure!(output.status.success(), "`openssl`: {}", String::from_utf8_lossy(&output.stderr));
    let mut key = String::from_utf8(output.stdout)?;
    let certificate = key.split_off(key.find(CERTIFICATE_START).context("no certificate")?);
    Ok((key, certificate))
}
