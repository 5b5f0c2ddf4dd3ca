//! OAUTHBEARER, with a provider whose tokens the broker takes unsigned, until they expire.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use karafka::routing::{ConsumerGroup, Route};
use karafka::{App, Config, Producer, Record, Routes, Token};
use karafka_tests::{Door, SecuredBroker, block_on, eventually_eq};

use crate::support::scheduling::{now, schedule_to};
use crate::support::{Access, Member, NEVER, Scene};

const SHORT: Duration = Duration::from_secs(3);

fn base64url(text: &str) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let digits = |chunk: &[u8]| {
        let bits = (0..3).fold(0, |bits, i| bits << 8 | usize::from(*chunk.get(i).unwrap_or(&0)));
        (0..=chunk.len()).map(move |i| char::from(DIGITS[bits >> (18 - 6 * i) & 63]))
    };
    text.as_bytes().chunks(3).flat_map(digits).collect()
}

/// The broker refuses one without a subject.
pub fn token(subject: &str, life: Duration) -> Token {
    let expires = SystemTime::now() + life;
    let seconds = expires.duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let claims = format!(r#"{{"sub":"{subject}","exp":{seconds:.3}}}"#);
    Token::new(format!("{}.{}.", base64url(r#"{"alg":"none"}"#), base64url(&claims)), expires)
}

/// Settings with this provider, and the count of its calls.
fn provided<F: Future<Output = karafka::Result<Token>> + Send + 'static>(
    provider: impl Fn() -> F + Send + Sync + 'static,
) -> (Config, Arc<AtomicUsize>) {
    let calls = Arc::<AtomicUsize>::default();
    let counter = calls.clone();
    let config = Access::at(Door::SaslTls, "sasl_ssl").config();
    let counted = move || {
        counter.fetch_add(1, SeqCst);
        provider()
    };
    (config.token_provider(counted), calls)
}

/// A scheduler has a client of each kind: a member, an admin client, a reader and producers.
#[test]
fn all_clients_share_one_token() {
    let broker = SecuredBroker::shared();
    let (scene, target) = (Scene::on(broker, 1), broker.topic(1));
    let (config, calls) = provided(|| async {
        assert_eq!(std::thread::current().name(), Some("karafka-tokens"));
        Ok(token(SecuredBroker::USER, NEVER).extension("pool", "blue"))
    });
    let start = || {
        let route = Route::scheduled_messages(scene.topic.name());
        let group = ConsumerGroup::new(scene.group.id()).route(route);
        Member::start(App::new(Routes::new().consumer_group(group)).config(config.clone()))
    };
    // The second start has a store to read.
    for (id, sent) in [("first", 1), ("second", 2)] {
        let member = start();
        scene.topic.write([schedule_to(target.name(), id, now())]);
        eventually_eq("the records sent", sent, || target.read_committed(0).len());
        member.stop();
    }
    block_on(Producer::new(&config).unwrap().send(Record::new(target.name()))).unwrap();
    assert_eq!(calls.load(SeqCst), 1);
}

#[test]
fn tokens_are_renewed_and_a_refusal_after_the_start_is_reported_and_outlasted() {
    let (scene, is_revoked) = (Scene::on(SecuredBroker::shared(), 1), Arc::<AtomicBool>::default());
    let revoked = is_revoked.clone();
    let (config, calls) = provided(move || {
        let subject = if revoked.load(SeqCst) { "" } else { SecuredBroker::USER };
        async move { Ok(token(subject, SHORT)) }
    });
    let member = scene.app().config(|_| config.kafka("reconnect.backoff.max.ms", 500)).start();
    let pass_on = |offset: i64| {
        let record = Record::new(scene.topic.name()).payload(offset.to_string());
        block_on(member.handle().producer().send(record)).unwrap();
        scene.group.wait_for_offsets(&scene.topic, &[offset + 1]);
    };
    let wait_for_expiry = || {
        let enough = calls.load(SeqCst) + 2;
        eventually_eq("two more tokens", true, || calls.load(SeqCst) >= enough);
    };
    pass_on(0);
    wait_for_expiry();
    pass_on(1);

    is_revoked.store(true, SeqCst);
    member.wait_for_client_error(&["refused the token", "issuer"]);
    wait_for_expiry();
    is_revoked.store(false, SeqCst);

    pass_on(2);
    member.stop();
}

#[test]
fn a_provider_that_fails_or_panics_is_reported_and_asked_again() {
    for reason in ["it failed: the issuer is down", "it panicked: out of tokens"] {
        let (scene, works) = (Scene::on(SecuredBroker::shared(), 1), Arc::<AtomicBool>::default());
        let is_repaired = works.clone();
        let (config, _) = provided(move || {
            let is_repaired = is_repaired.load(SeqCst);
            async move {
                assert!(is_repaired || reason.contains("failed"), "out of tokens");
                let token = is_repaired.then(|| token(SecuredBroker::USER, NEVER));
                token.ok_or_else(|| "the issuer is down".into())
            }
        });
        scene.topic.produce(0, 1);
        let member = scene.app().config(|_| config.kafka("message.timeout.ms", 500)).start();

        member.wait_for_client_error(&["token provider", reason]);
        let sent = block_on(member.handle().producer().send(Record::new("orders")));
        assert!(sent.as_ref().is_err_and(|error| error.to_string().contains(reason)), "{sent:?}");

        works.store(true, SeqCst);
        scene.group.wait_for_offsets(&scene.topic, &[1]);
    }
}

#[test]
fn a_token_that_is_refused_from_the_start_ends_the_app_and_is_not_shown() {
    let scene = Scene::on(SecuredBroker::shared(), 1);
    let (config, _) = provided(|| async { Ok(Token::new("hunter2", SystemTime::now() + NEVER)) });
    let error = scene.app().config(|_| config).start().wait().unwrap_err().to_string();
    assert!(error.contains("refused the token") && !error.contains("hunter2"), "{error}");
}

#[test]
fn oauthbearer_without_a_provider_is_refused() {
    let access = Access::at(Door::SaslTls, "sasl_ssl").with("sasl.mechanism", "OAUTHBEARER");
    let error = Producer::new(&access.config()).unwrap_err().to_string();
    assert!(error.contains("`Config::token_provider`"), "{error}");
}
