//! Decoding: payloads that do not decode, and a user's own format.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use karafka::prelude::*;
use karafka::{DecodeError, Deserializer, FromState, Hook, Raw};
use karafka_tests::app_script::Behaviour;
use karafka_tests::{RawRecord, eventually_eq};

use crate::support::{Gate, Member, Process, Scene, Setup};

/// Two partitions of five messages. Offset 3 of partition 1 is not JSON.
fn scene_with_a_bad_payload() -> Scene {
    let scene = Scene::new(2);
    scene.topic.produce(0, 5);
    scene.topic.produce(1, 3);
    scene.topic.write([RawRecord::new(1, "oops")]);
    scene.topic.produce(1, 1);
    scene
}

#[test]
fn a_payload_that_does_not_decode_stops_only_its_partition_and_the_log_says_where_and_why() {
    let scene = scene_with_a_bad_payload();
    let process = Process::member(&scene, Setup::COOPERATIVE, Behaviour::Work);

    let line = process.wait_for_log_line("does not decode");

    for part in [scene.topic.name(), "partition=1", "offset=3", "expected value"] {
        assert!(line.contains(part), "no {part:?} in {line}");
    }
    scene.topic.produce(0, 5);
    scene.assert_offsets_stop_at(&[10, 3]);
}

#[test]
fn a_decode_error_names_its_message_through_wrappers_that_hide_its_type() {
    #[derive(Debug, thiserror::Error)]
    #[error(transparent)]
    struct Transparent(DecodeError);

    let wrappers: [fn(DecodeError) -> Error; 3] = [
        |error| anyhow::Error::from(error).into(),
        |error| anyhow::Error::from(error).context("bad input").into(),
        |error| Transparent(error).into(),
    ];
    for wrap in wrappers {
        let scene = scene_with_a_bad_payload();
        let app = scene.app().batches_of(5);
        let member = app.each(move |_, message| message.payload().map(drop).map_err(wrap)).start();

        let failure = member.wait_for_failures(1).remove(0);

        assert_eq!((failure.offset(), failure.error().is_permanent()), (Some(3), true));
        assert_eq!(failure.to_string().matches("expected value").count(), 1, "{failure}");
        scene.assert_offsets_stop_at(&[5, 0]);
    }
}

#[derive(Clone)]
struct Shop {
    /// Schema 2 cannot be fetched until this opens.
    registry: Gate,
    decoded: Arc<Mutex<Vec<String>>>,
}

/// Decodes only with a schema that `prepare` has fetched. A payload's first byte names it.
struct WithSchema {
    registry: Gate,
    fetched: Mutex<HashSet<u8>>,
}

impl FromState<Shop> for WithSchema {
    fn from_state(shop: &Shop) -> Self {
        Self { registry: shop.registry, fetched: Mutex::default() }
    }
}

impl Deserializer<String> for WithSchema {
    async fn prepare(&self, raw: &Raw) -> karafka::Result {
        let schema = raw.bytes().ok_or("a tombstone")?[0];
        if schema == 2 {
            self.registry.check().map_err(Error::transient)?;
        }
        self.fetched.lock().unwrap().insert(schema);
        Ok(())
    }

    fn decode(&self, raw: &Raw) -> karafka::Result<String> {
        let (schema, text) = raw.bytes().and_then(<[u8]>::split_first).ok_or("no bytes")?;
        assert!(self.fetched.lock().unwrap().contains(schema), "decoded before `prepare`");
        Ok(str::from_utf8(text)?.to_owned())
    }
}

#[karafka::routes(state = Shop)]
#[consumer_group("billing")]
mod with_schemas {
    use super::*;

    #[topic("orders")]
    #[retry(backoff = "20ms", max_backoff = "100ms")]
    #[karafka::consumer(payload = String, format = WithSchema)]
    struct Collect {
        #[state]
        shop: Shop,
    }

    impl Consumer for Collect {
        async fn consume(&mut self, batch: &Batch<String>, _: &Ctx) -> karafka::Result {
            for message in batch {
                let text = message.payload()?;
                self.shop.decoded.lock().unwrap().push(text);
            }
            Ok(())
        }
    }
}

#[test]
fn a_failing_prepare_is_retried_and_holds_back_its_message_and_those_behind_it() {
    let scene = Scene::new(1);
    scene.topic.write(["\x01a", "\x01b", "\x02c", "\x01d"].map(|text| RawRecord::new(0, text)));
    let shop = Shop { registry: Gate::new(), decoded: Arc::default() };
    let decoded = || shop.decoded.lock().unwrap().concat();
    let member =
        Member::start(App::with_state(with_schemas::routes(), shop.clone()).config(scene.config()));

    let failures = member.wait_for_failures(3);
    assert!(
        failures.iter().all(|f| (f.hook(), f.offset()) == (Hook::Prepare, Some(2))),
        "{failures:?}"
    );
    scene.assert_offsets_stop_at(&[2]);
    assert_eq!(decoded(), "ab");

    shop.registry.open();
    eventually_eq("the decoded payloads", "abcd".to_owned(), decoded);
    scene.group.wait_for_no_lag(&scene.topic);
}
