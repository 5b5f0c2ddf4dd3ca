//! TLS and passwords: the ways in, and what is said when one fails.

use std::fs::File;
use std::process::Command;
use std::sync::Mutex;

use karafka::{Producer, Record};
use karafka_tests::app_script::Behaviour;
use karafka_tests::{Door, Proxy, Sandbox, SecuredBroker, block_on, throughout};

use crate::support::{Access, Process, Scene, millis};

fn assert_produces_and_consumes(access: &Access) {
    let scene = Scene::on(SecuredBroker::shared(), 1);
    let member = access.app(&scene).start();
    let record = Record::new(scene.topic.name()).payload("0");
    block_on(member.handle().producer().send(record)).unwrap();
    scene.group.wait_for_offsets(&scene.topic, &[1]);
    member.stop();
}

#[test]
fn an_app_connects_with_tls() {
    assert_produces_and_consumes(&Access::at(Door::Tls, "ssl"));
}

#[test]
fn an_app_connects_with_a_client_certificate() {
    assert_produces_and_consumes(&Access::with_certificate());
}

#[test]
fn an_app_connects_with_certificates_and_an_encrypted_key_as_pem_strings() {
    let pem = |name| std::fs::read_to_string(SecuredBroker::shared().file(name)).unwrap();
    let access = Access::at(Door::MutualTls, "ssl")
        .without("ssl.ca.location")
        .with("ssl.ca.pem", pem("other-ca.pem") + &pem("ca.pem"))
        .with("ssl.certificate.pem", pem("client.pem"))
        .with("ssl.key.pem", pem("client.key"))
        .with("ssl.key.password", SecuredBroker::KEY_PASSWORD);
    assert_produces_and_consumes(&access);
}

#[test]
fn an_app_connects_with_a_pkcs12_keystore() {
    let access = Access::at(Door::MutualTls, "ssl")
        .with("ssl.keystore.location", SecuredBroker::shared().file("client.p12"))
        .with("ssl.keystore.password", SecuredBroker::KEY_PASSWORD);
    assert_produces_and_consumes(&access);
}

#[test]
fn an_app_connects_to_an_untrusted_broker_if_it_is_told_not_to_verify() {
    let access = Access::at(Door::Tls, "ssl")
        .with("ssl.ca.location", SecuredBroker::shared().file("other-ca.pem"))
        .with("enable.ssl.certificate.verification", "false");
    assert_produces_and_consumes(&access);
}

/// In a process of its own, since OpenSSL's providers are global.
#[test]
fn an_app_connects_with_openssl_providers_of_its_choice() {
    let access = Access::with_certificate().with("ssl.providers", "default,legacy");
    let scene = Scene::on(SecuredBroker::shared(), 1);
    scene.topic.produce(0, 3);
    let script = scene.script(Behaviour::Work, None);
    let _process = Process::start(&access.address, &script, &access.flags());
    scene.group.wait_for_offsets(&scene.topic, &[3]);
}

#[test]
fn an_app_connects_with_plain() {
    assert_produces_and_consumes(&Access::with_password("PLAIN"));
}

#[test]
fn an_app_connects_with_scram() {
    assert_produces_and_consumes(&Access::with_password("SCRAM-SHA-256"));
    assert_produces_and_consumes(&Access::with_password("SCRAM-SHA-512"));
}

#[track_caller]
fn assert_says(text: &str, parts: [&str; 2]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} in: {text}");
    assert!(!text.contains("hunter2"), "{text}");
}

/// The server, a command, a send and a transaction all fail, with this cause and fix.
fn assert_rejected(access: &Access, parts: [&str; 2]) {
    // Clients that knock again at once would crowd each other out of the broker's handshakes.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let access = &access.clone().with("reconnect.backoff.ms", "1000");
    let producer = Producer::new(&access.config()).unwrap();
    std::thread::scope(|scope| {
        for command in [&["server"][..], &["schedules"], &["lag"]] {
            scope.spawn(move || {
                let (code, stderr) = access.run(command);
                assert_eq!(code, Some(1), "{stderr}");
                assert_says(stderr.rsplit_once("\nerror: ").map_or(&stderr, |it| it.1), parts);
            });
        }
        scope.spawn(|| {
            let sent = block_on(producer.send(Record::new("orders")));
            assert_says(&sent.unwrap_err().to_string(), parts);
        });
        assert_says(&block_on(producer.transaction()).unwrap_err().to_string(), parts);
    });
}

#[test]
fn a_wrong_password_ends_the_start() {
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let access = Access::with_password(mechanism).with("sasl.password", "hunter2");
        assert_rejected(&access, ["refused the credentials", "`sasl.password`"]);
    }
}

#[test]
fn a_login_that_the_broker_puts_off_is_tried_again() {
    const WRONG: &str = "Authentication failed: Invalid username or password";
    let broker = SecuredBroker::shared();
    let try_with = |words: &str| {
        let proxy = Proxy::start(broker.door(Door::Sasl).parse().unwrap()).unwrap();
        // The broker gets a wrong password, and the client gets these words for it.
        let (password, padded) = (SecuredBroker::PASSWORD, format!("{words:0$}", WRONG.len()));
        proxy.rewrite(&[
            (password.as_bytes(), password.to_uppercase().as_bytes()),
            (WRONG.as_bytes(), padded.as_bytes()),
        ]);
        let mut access = Access::with_password("PLAIN").with("security.protocol", "sasl_plaintext");
        access.address = proxy.address();
        let scene = Scene::on(broker, 1);
        let member = access.app(&scene).start();
        let producer = member.handle().producer().clone();
        let record = Record::new(scene.topic.name()).payload("0");
        let sent = std::thread::spawn(move || block_on(producer.send(record)));
        member.wait_for_client_error(&[words]);
        // A wrong password fails a send after two seconds.
        throughout(millis(4000), || assert!(!sent.is_finished(), "{words}"));

        proxy.rewrite(&[]);
        sent.join().unwrap().unwrap();
        scene.group.wait_for_offsets(&scene.topic, &[1]);
        member.stop();
    };
    std::thread::scope(|scope| {
        for words in ["[7d1f]: Too many connects", "Authentication failed: Internal error"] {
            scope.spawn(|| try_with(words));
        }
    });
}

#[test]
fn an_untrusted_certificate_ends_the_start() {
    let other = SecuredBroker::shared().file("other-ca.pem");
    let access = Access::at(Door::Tls, "ssl").with("ssl.ca.location", other);
    assert_rejected(&access, ["certificate is not trusted", "`ssl.ca.location`"]);
}

#[test]
fn a_certificate_for_another_host_ends_the_start() {
    let mut access = Access::at(Door::Tls, "ssl").with("broker.address.family", "v4");
    access.address = access.address.replace("127.0.0.1", "localhost");
    assert_rejected(&access, ["for another host name", "`advertised.listeners`"]);
}

#[test]
fn a_missing_client_certificate_ends_the_start() {
    let access = Access::at(Door::MutualTls, "ssl");
    assert_rejected(&access, ["wants a client certificate", "`ssl.key.location`"]);
}

#[test]
fn a_mechanism_that_the_port_lacks_ends_the_start() {
    let mut access = Access::with_password("SCRAM-SHA-256");
    access.address = SecuredBroker::shared().door(Door::Tls);
    assert_rejected(&access, ["takes no SASL", "`security.protocol`"]);
    access.address = SecuredBroker::shared().door(Door::Sasl);
    let access = access.with("security.protocol", "sasl_plaintext");
    assert_rejected(&access, ["supported mechanisms: PLAIN", "`sasl.mechanism`"]);
}

#[test]
fn a_port_that_speaks_another_protocol_is_named_as_the_likely_cause() {
    let scene = Scene::on(SecuredBroker::shared(), 1);
    for (access, cause) in [
        (Access::at(Door::Tls, "plaintext"), "may expect TLS"),
        (Access::at(Door::Sasl, "ssl"), "does not answer in TLS"),
        (Access::at(Door::SaslTls, "ssl"), "may expect SASL"),
    ] {
        let member = access.app(&scene).start();
        assert_says(&access.run(&["schedules"]).1, [cause, "`security.protocol`"]);
        member.wait_for_client_error(&[cause, "`security.protocol`"]);
        member.stop();
    }
}

#[test]
fn secrets_from_files_work_and_show_in_no_output_at_any_level() {
    let (broker, folder) = (SecuredBroker::shared(), tempfile::tempdir().unwrap());
    let file = |name: &str, secret: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, format!("{secret}\n")).unwrap();
        path.display().to_string()
    };
    let key = std::fs::read_to_string(broker.file("client.key")).unwrap();
    let access = Access::at(Door::SaslTls, "sasl_ssl")
        .with("debug", "all")
        .with("sasl.mechanism", "SCRAM-SHA-256")
        .with("sasl.username.file", file("user", SecuredBroker::USER))
        .with("sasl.password.file", file("password", SecuredBroker::PASSWORD))
        .with("sasl.oauthbearer.config", "principal=hunter2")
        .with("ssl.certificate.location", broker.file("client.pem"))
        .with("ssl.key.pem.file", broker.file("client.key"))
        .with("ssl.key.password.file", file("key-password", SecuredBroker::KEY_PASSWORD));
    let (scene, sandbox) = (Scene::on(broker, 1), Sandbox::new().unwrap());
    scene.topic.produce(0, 1);
    let mut server = Command::new(env!("CARGO_BIN_EXE_operated_app"));
    server.args(["--brokers", &access.address]).args(access.flags()).env("RUST_LOG", "trace");
    server.env("KARAFKA_GROUPS_BILLING_NAME", scene.group.id());
    server.env("KARAFKA_GROUPS_BILLING_TOPICS_ORDERS_NAME", scene.topic.name());
    let log = folder.path().join("log");

    let mut server = sandbox.spawn(server.stderr(File::create(&log).unwrap())).unwrap();
    scene.group.wait_for_no_lag(&scene.topic);
    server.kill().and_then(|()| server.wait()).unwrap();

    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains("Authenticated as") && log.contains("sasl.password = "), "{log}");
    let key = key.lines().nth(1).unwrap();
    for secret in
        [SecuredBroker::USER, SecuredBroker::PASSWORD, SecuredBroker::KEY_PASSWORD, key, "hunter2"]
    {
        assert_eq!(log.lines().find(|line| line.contains(secret)), None);
    }
}
