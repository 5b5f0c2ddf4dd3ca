//! A broker that asks who its clients are, and what they may do.

use std::fs;
use std::ops::Deref;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

use super::{Broker, BrokerOptions, started};
use crate::{HeldPort, Relay, client};

const MODULES: &str = "org.apache.kafka.common.security";

/// A port of the [`SecuredBroker`].
#[derive(Clone, Copy, Debug)]
pub enum Door {
    /// TLS, for anyone.
    Tls,
    /// TLS, for those with a certificate from the broker's authority.
    MutualTls,
    /// TLS, and then PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER with unsigned tokens.
    SaslTls,
    /// PLAIN, without TLS.
    Sasl,
    /// The mechanisms of `SaslTls` without TLS, in sessions that last for two seconds.
    ShortSessions,
}

/// Its plaintext port is for the harness, which may do everything.
#[derive(Debug)]
pub struct SecuredBroker {
    broker: Broker,
    doors: [HeldPort; 5],
}

impl SecuredBroker {
    /// A user who may do everything, under each mechanism.
    pub const USER: &str = "trusted-user";
    /// A user of PLAIN who may do only what an ACL allows.
    pub const GUEST: &str = "guest";
    /// The password of both.
    pub const PASSWORD: &str = "correct-horse-battery";
    /// The password of `client.key` and `client.p12`.
    pub const KEY_PASSWORD: &str = "staple-of-the-key";

    /// The one of this test binary.
    #[track_caller]
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Result<SecuredBroker>> = LazyLock::new(SecuredBroker::start);
        started(SHARED.as_ref())
    }

    /// The `host:port` of a door.
    pub fn door(&self, door: Door) -> String {
        self.doors[door as usize].address().to_string()
    }

    /// The path of `ca.pem`, `other-ca.pem`, `client.pem`, `client.key` or `client.p12`.
    pub fn file(&self, name: &str) -> String {
        self.folder().join(name).display().to_string()
    }

    /// One for a single test, which may replace its passwords and certificates. Its `SaslTls` door
    /// also asks for a client certificate, and is reached through the relay.
    #[track_caller]
    pub fn private() -> (Self, Relay) {
        let this = started(Self::unstarted());
        let [tls, mutual, sasl_tls, sasl, short] = this.doors.each_ref().map(HeldPort::address);
        let relay = started(Relay::start(sasl_tls));
        let settings = format!(
            "advertised.listeners=PLAINTEXT://{},TLS://{tls},MUTUAL://{mutual},SASLTLS://{},\
               SASL://{sasl},SHORT://{short}
             listener.name.sasltls.ssl.client.auth=required",
            this.address(),
            relay.address()
        );
        (started(this.launch_with(settings)), relay)
    }

    /// Makes a new `ca.pem`, and new certificates from it, in the files that the old ones had. The
    /// running broker does not notice.
    #[track_caller]
    pub fn renew_certificates(&self) {
        started(self.make_certificates());
    }

    fn start() -> Result<Self> {
        Self::unstarted()?.launch_with(String::new())
    }

    fn unstarted() -> Result<Self> {
        let port = || HeldPort::new().map(HeldPort::for_server);
        let broker = Broker::unformatted(&BrokerOptions::default())?;
        Ok(Self { broker, doors: [port()?, port()?, port()?, port()?, port()?] })
    }

    fn launch_with(mut self, settings: String) -> Result<Self> {
        self.make_certificates()?;
        let (user, password) = (Self::USER, Self::PASSWORD);
        let users = ["256", "512"]
            .map(|bits| format!("--add-scram=SCRAM-SHA-{bits}=[name={user},password={password}]"));
        self.broker.format_storage(&[self.settings(), settings], &users)?;
        self.broker.launch()?;
        self.warm_up()?;
        Ok(self)
    }

    /// A JVM's first TLS and SASL handshakes take longer than a command waits, on a busy machine.
    fn warm_up(&self) -> Result<()> {
        let [authority, certificate, key] =
            ["ca.pem", "client.pem", "client.key"].map(|it| self.file(it));
        for (door, protocol, mechanism) in [
            (Door::Tls, "ssl", "PLAIN"),
            (Door::MutualTls, "ssl", "PLAIN"),
            (Door::SaslTls, "sasl_ssl", "SCRAM-SHA-512"),
            (Door::Sasl, "sasl_plaintext", "PLAIN"),
        ] {
            let properties = [
                ("security.protocol", protocol),
                ("ssl.ca.location", &authority),
                ("ssl.certificate.location", &certificate),
                ("ssl.key.location", &key),
                ("ssl.key.password", Self::KEY_PASSWORD),
                ("sasl.mechanism", mechanism),
                ("sasl.username", Self::USER),
                ("sasl.password", Self::PASSWORD),
            ];
            let is_open = client::admits(&self.door(door), &properties);
            ensure!(is_open, "{door:?} lets nobody in:\n{}", self.log_tail());
        }
        Ok(())
    }

    fn settings(&self) -> String {
        let (user, guest, password) = (Self::USER, Self::GUEST, Self::PASSWORD);
        let (plaintext, controller) = (self.address(), self.controller_port.address());
        let [tls, mutual, sasl_tls, sasl, short] = self.doors.each_ref().map(HeldPort::address);
        let plain = format!(
            "plain.sasl.jaas.config={MODULES}.plain.PlainLoginModule required \
             user_{user}=\"{password}\" user_{guest}=\"{password}\";"
        );
        let scram = format!("sasl.jaas.config={MODULES}.scram.ScramLoginModule required;");
        let [sasl_tls_mechanisms, short_mechanisms] = ["sasltls", "short"].map(|listener| {
            format!(
                "listener.name.{listener}.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
                 listener.name.{listener}.{plain}
                 listener.name.{listener}.scram-sha-256.{scram}
                 listener.name.{listener}.scram-sha-512.{scram}
                 listener.name.{listener}.oauthbearer.sasl.jaas.config=\
                   {MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\";"
            )
        });
        format!(
            "listeners=PLAINTEXT://{plaintext},CONTROLLER://{controller},TLS://{tls},\
               MUTUAL://{mutual},SASLTLS://{sasl_tls},SASL://{sasl},SHORT://{short}
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,\
               MUTUAL:SSL,SASLTLS:SASL_SSL,SASL:SASL_PLAINTEXT,SHORT:SASL_PLAINTEXT
             ssl.keystore.type=PEM
             ssl.keystore.location=keystore.pem
             ssl.truststore.type=PEM
             ssl.truststore.location=ca.pem
             listener.name.mutual.ssl.client.auth=required
             listener.name.sasl.sasl.enabled.mechanisms=PLAIN
             listener.name.sasl.{plain}
             {short_mechanisms}
             listener.name.short.connections.max.reauth.ms=2000
             {sasl_tls_mechanisms}
             # With this, a session ends when its token expires.
             listener.name.sasltls.oauthbearer.connections.max.reauth.ms=3600000
             authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
             super.users=User:ANONYMOUS;User:{user};User:CN=client"
        )
    }

    fn make_certificates(&self) -> Result<()> {
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
        for (name, options) in [
            ("ca", "-nodes".to_owned()),
            ("other-ca", "-nodes".to_owned()),
            ("broker", format!("-nodes {signed} -addext subjectAltName=IP:127.0.0.1")),
            ("client", format!("-passout pass:{} {signed}", Self::KEY_PASSWORD)),
        ] {
            self.openssl(&format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name} \
                 -keyout {name}.key -out {name}.pem {options}"
            ))?;
        }
        self.openssl(&format!(
            "pkcs12 -export -in client.pem -inkey client.key -out client.p12 \
             -passin pass:{0} -passout pass:{0}",
            Self::KEY_PASSWORD
        ))?;
        let parts = [fs::read(self.file("broker.key"))?, fs::read(self.file("broker.pem"))?];
        Ok(fs::write(self.file("keystore.pem"), parts.concat())?)
    }

    fn openssl(&self, arguments: &str) -> Result<()> {
        let mut openssl = Command::new("openssl");
        let output = (openssl.args(arguments.split(' ')).current_dir(self.folder()).output())
            .context("cannot run `openssl`; install version 3 or later")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`openssl {arguments}` failed: {complaint}");
        Ok(())
    }
}

impl Deref for SecuredBroker {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.broker
    }
}
