//! A broker that ends each SASL session after two seconds.

use karafka::Config;
use karafka_tests::{Door, Proxy, SecuredBroker, eventually};

use crate::support::{Access, NEVER, Scene};
use crate::tokens::token;

fn access(mechanism: &str) -> Access {
    Access::with_password(mechanism).with("security.protocol", "sasl_plaintext")
}

/// The proxy tells a new login on the same connection from a new connection.
fn assert_consumes_through_sessions(config: Config) {
    let broker = SecuredBroker::shared();
    let scene = Scene::on(broker, 2);
    let proxy = Proxy::start(broker.door(Door::ShortSessions).parse().unwrap()).unwrap();
    let member = scene.app().config(|_| config.brokers(proxy.address())).start();
    let wait_for_logins = |count| {
        eventually(&format!("{count} logins on a connection that fetches"), || {
            let logins = proxy.fetches().most_logins;
            if logins >= count { Ok(()) } else { Err(logins) }
        });
    };

    scene.with_traffic(|| wait_for_logins(3));
    wait_for_logins(5);
    scene.topic.produce_to_each(1);

    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
    // Only those of fetching: on a busy machine, librdkafka's own connections renew too late.
    assert_eq!(member.client_errors_about(scene.topic.name()), [""; 0]);
}

#[test]
fn with_plain() {
    assert_consumes_through_sessions(access("PLAIN").config());
}

#[test]
fn with_scram_sha_256() {
    assert_consumes_through_sessions(access("SCRAM-SHA-256").config());
}

#[test]
fn with_scram_sha_512() {
    assert_consumes_through_sessions(access("SCRAM-SHA-512").config());
}

#[test]
fn with_a_token_provider() {
    let provider = || async { Ok(token(SecuredBroker::USER, NEVER).extension("pool", "blue")) };
    assert_consumes_through_sessions(access("OAUTHBEARER").config().token_provider(provider));
}

#[test]
fn with_unsecured_tokens() {
    let claims = format!("principal={} scope=read,write extension_pool=blue", SecuredBroker::USER);
    let access = access("OAUTHBEARER").with("enable.sasl.oauthbearer.unsecure.jwt", "true");
    assert_consumes_through_sessions(access.with("sasl.oauthbearer.config", claims).config());
}
