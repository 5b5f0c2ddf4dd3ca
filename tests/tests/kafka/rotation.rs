//! Passwords and certificates that are replaced while an app runs, on a broker of the test's own.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::SystemTime;

use karafka::routing::{ConsumerGroup, Route};
use karafka::{App, Config, Producer, Record, Routes};
use karafka_tests::app_script::copy_topic;
use karafka_tests::{
    DEADLINE, Relay, SecuredBroker, Topic, block_on, eventually, eventually_eq, eventually_within,
};
use tempfile::TempDir;

use crate::support::{Copying, Member, Scene, quick_config, while_repeating};

const NEW_PASSWORD: &str = "another-horse";

/// The files of an app, as a mounted secret has them.
struct Mount(TempDir);

impl Mount {
    fn of(broker: &SecuredBroker, password: &str) -> Self {
        let mount = Self(TempDir::new().unwrap());
        mount.fill(broker, password);
        mount
    }

    fn fill(&self, broker: &SecuredBroker, password: &str) {
        for name in ["ca.pem", "client.pem", "client.key", "client.p12"] {
            self.copy(broker, name);
        }
        self.write("password", password);
    }

    fn copy(&self, broker: &SecuredBroker, name: &str) {
        self.write(name, fs::read(broker.file(name)).unwrap());
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn login(&self, relay: &Relay) -> Config {
        quick_config(&relay.address())
            .kafka("security.protocol", "sasl_ssl")
            .kafka("reconnect.backoff.max.ms", 500)
            .kafka("sasl.mechanism", "SCRAM-SHA-512")
            .kafka("sasl.username", SecuredBroker::USER)
            .kafka("sasl.password.file", self.path("password"))
    }

    fn with_pem_files(&self, relay: &Relay) -> Config {
        self.login(relay)
            .kafka("ssl.ca.location", self.path("ca.pem"))
            .kafka("ssl.certificate.location", self.path("client.pem"))
            .kafka("ssl.key.location", self.path("client.key"))
            .kafka("ssl.key.password", SecuredBroker::KEY_PASSWORD)
    }

    fn with_keystore(&self, relay: &Relay) -> Config {
        self.login(relay)
            .kafka("ssl.ca.pem.file", self.path("ca.pem"))
            .kafka("ssl.keystore.location", self.path("client.p12"))
            .kafka("ssl.keystore.password", SecuredBroker::KEY_PASSWORD)
    }
}

fn numbers_in(topic: &Topic) -> Vec<i64> {
    let payloads = topic.read_committed(0).into_iter().map(|it| it.payload.unwrap());
    payloads.map(|it| String::from_utf8(it).unwrap().parse().unwrap()).collect()
}

#[test]
fn a_password_and_all_certificates_are_replaced_under_load() {
    let (broker, relay) = SecuredBroker::private();
    let [mount, old] = [(); 2].map(|()| Mount::of(&broker, SecuredBroker::PASSWORD));
    let scene = Scene::on(&broker, 1);
    let copying = Copying { copies: broker.named_topic(&copy_topic(scene.topic.name()), 1), scene };
    let (scene, [ledger, inbox, reminders]) = (&copying.scene, [(); 3].map(|()| broker.topic(1)));

    let member = copying.app().config(|_| mount.with_pem_files(&relay)).start();
    // A scheduler has an admin client, which it asks before it dispatches.
    let group = ConsumerGroup::new("timers").route(Route::scheduled_messages(inbox.name()));
    let scheduler = App::new(Routes::new().consumer_group(group));
    let scheduler = Member::start(scheduler.config(mount.with_keystore(&relay)));

    let producer = member.handle().producer();
    let (sent, committed) = (AtomicI64::new(0), Mutex::new(BTreeSet::new()));
    let load = || {
        let number = sent.load(SeqCst);
        let record = |topic: &Topic| Record::new(topic.name()).payload(number.to_string());
        block_on(producer.send(record(&scene.topic))).unwrap();
        // A cut connection may fail a transaction, or hide its outcome.
        let outcome: karafka::Result = block_on(async {
            let transaction = producer.transaction().await?;
            transaction.send(record(&ledger)).await?;
            Ok(transaction.commit().await?)
        });
        committed.lock().unwrap().extend(outcome.ok().map(|()| number));
        sent.fetch_add(1, SeqCst);
    };
    let assert_all_goes_on = |step: i64| {
        let next = sent.load(SeqCst) + 3;
        eventually_eq("a new transaction", true, || committed.lock().unwrap().last() > Some(&next));
        eventually_eq("a new commit of the route", true, || scene.commit().0 > next);
        let (timers, reminder) = (scheduler.handle().producer(), Record::new(reminders.name()));
        let reminder = reminder.payload(step.to_string());
        block_on(timers.schedule(inbox.name(), "id", SystemTime::now(), reminder)).unwrap();
        eventually_eq("the reminders", Vec::from_iter(0..=step), || numbers_in(&reminders));
    };
    let assert_refused = |mount: &Mount, text: &str| {
        eventually(&format!("a refusal that says {text:?}"), || {
            let producer = Producer::new(&mount.with_pem_files(&relay)).unwrap();
            let result = block_on(producer.transaction()).map(drop).map_err(|it| it.to_string());
            if result.as_ref().is_err_and(|it| it.contains(text)) { Ok(()) } else { Err(result) }
        });
    };

    while_repeating(load, || {
        assert_all_goes_on(0);

        // Halfway, the files are of no use, also to the new client of one more transaction.
        broker.renew_certificates();
        mount.copy(&broker, "client.pem");
        mount.write("password", "");
        mount.write("client.p12", "");
        relay.cut();
        drop(
            block_on(async {
                tokio::try_join!(
                    producer.transaction(),
                    producer.transaction(),
                    producer.transaction()
                )
            })
            .unwrap(),
        );
        assert_all_goes_on(1);

        // The broker withdraws all that is old, before the app has anything new.
        broker.set_password(NEW_PASSWORD);
        broker.load_certificates();
        assert_refused(&old, "ssl.ca.location");
        old.copy(&broker, "ca.pem");
        old.write("password", NEW_PASSWORD);
        assert_refused(&old, "ssl.certificate.location");
        assert_refused(&Mount::of(&broker, SecuredBroker::PASSWORD), "sasl.password");
        relay.cut();
        member.wait_for_client_error(&["ssl.ca.location"]);

        mount.fill(&broker, NEW_PASSWORD);
        assert_all_goes_on(2);
    });

    assert_eq!(numbers_in(&scene.topic), Vec::from_iter(0..sent.into_inner()));
    copying.assert_exactly_once();
    // A transaction that could not be ended hides the later ones until it times out.
    let booked = eventually_within(2 * DEADLINE, "all committed transactions", || {
        let (booked, committed) = (numbers_in(&ledger), committed.lock().unwrap());
        let missing = committed.iter().find(|it| !booked.contains(it)).copied();
        missing.map_or(Ok(booked), Err)
    });
    assert!(booked.is_sorted_by(|a, b| a < b), "{booked:?}");
    assert_eq!(member.revocations(), []);
    // Only the consumer that joined can leave, so it too has got in with the new credentials.
    member.stop();
    assert_eq!(scene.group.member_count(), 0);
    scheduler.stop();
}
