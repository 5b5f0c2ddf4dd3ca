//! The settings with which a client knocks at the secured broker.

use karafka::{Config, Event};
use karafka_tests::{Door, SecuredBroker};

use super::{Member, Operator, Scene, TestApp, quick_config};

#[derive(Clone)]
pub struct Access {
    pub address: String,
    properties: Vec<(&'static str, String)>,
}

impl Access {
    /// It trusts the broker's authority.
    pub fn at(door: Door, protocol: &str) -> Self {
        let broker = SecuredBroker::shared();
        let access = Self { address: broker.door(door), properties: Vec::new() };
        access.with("security.protocol", protocol).with("ssl.ca.location", broker.file("ca.pem"))
    }

    pub fn with_password(mechanism: &str) -> Self {
        Self::at(Door::SaslTls, "sasl_ssl")
            .with("sasl.mechanism", mechanism)
            .with("sasl.username", SecuredBroker::USER)
            .with("sasl.password", SecuredBroker::PASSWORD)
    }

    pub fn with_certificate() -> Self {
        let broker = SecuredBroker::shared();
        Self::at(Door::MutualTls, "ssl")
            .with("ssl.certificate.location", broker.file("client.pem"))
            .with("ssl.key.location", broker.file("client.key"))
            .with("ssl.key.password", SecuredBroker::KEY_PASSWORD)
    }

    pub fn as_guest() -> Self {
        Self::with_password("PLAIN").with("sasl.username", SecuredBroker::GUEST)
    }

    /// Of two values for a property, the later wins.
    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.properties.push((name, value.into()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.properties.retain(|(other, _)| *other != name);
        self
    }

    pub fn config(&self) -> Config {
        let properties = self.properties.iter();
        properties
            .fold(quick_config(&self.address), |config, (name, value)| config.kafka(name, value))
    }

    pub fn app(&self, scene: &Scene) -> TestApp {
        scene.app().config(|_| self.config())
    }

    pub fn flags(&self) -> Vec<String> {
        self.properties.iter().map(|(name, value)| format!("-X{name}={value}")).collect()
    }

    /// Runs the operator's app, and gives its exit code and its standard error.
    pub fn run(&self, command: &[&str]) -> (Option<i32>, String) {
        let flags = self.flags();
        let flags = Vec::from_iter(flags.iter().map(String::as_str));
        let ran = Operator::new(&self.address).exiting_slowly().run(&[command, &flags].concat());
        (ran.code, ran.stderr)
    }
}

impl Member {
    /// The reported problems of its clients that mention `text`.
    pub fn client_errors_about(&self, text: &str) -> Vec<String> {
        self.client_errors().into_iter().filter(|cause| cause.contains(text)).collect()
    }

    /// Waits for the report of a client's problem that has all these `parts`.
    #[track_caller]
    pub fn wait_for_client_error(&self, parts: &[&str]) {
        self.wait_for_events(&format!("an error with {parts:?}"), 1, |event| match event {
            Event::ClientError { cause, .. } => {
                parts.iter().all(|part| cause.contains(part)).then_some(())
            }
            _ => None,
        });
    }
}
