//! Checkpoints: the values that are committed beside the offset.

use std::sync::{Arc, Mutex};

use karafka::prelude::*;
use karafka::{MetadataError, MetadataFormat, Routes};
use karafka_tests::app_script::{Behaviour, Note};
use karafka_tests::{eventually, eventually_eq};
use serde::{Deserialize, Serialize};

use crate::support::{
    Automatic, Call, Cast, Gate, Member, NEVER, Number, Process, Scene, Setup,
    with_and_without_lanes,
};

with_and_without_lanes![a_checkpoint_that_cannot_fit_is_refused_with_its_size_and_the_limit];

#[derive(Default, Serialize, Deserialize)]
struct Total {
    sum: i64,
}

#[karafka::component]
struct Hex {}

impl MetadataFormat<Total> for Hex {
    fn encode(&self, total: &Total) -> karafka::Result<String> {
        Ok(format!("{:x}", total.sum))
    }

    fn decode(&self, text: &str) -> karafka::Result<Total> {
        Ok(Total { sum: i64::from_str_radix(text, 16)? })
    }
}

async fn add_up(batch: &Batch<i64>, ctx: &Ctx<Total>) -> karafka::Result {
    let mut total = ctx.offset_metadata().await?.unwrap_or_default();
    for message in batch {
        total.sum += message.payload()?;
    }
    Ok(ctx.checkpoint(batch.last(), &total)?)
}

#[karafka::routes]
#[consumer_group("billing")]
mod as_json {
    use super::*;

    #[topic("orders")]
    #[batch(max = 3)]
    #[karafka::consumer(payload = i64, offset_metadata = Total)]
    struct Sum;

    impl Consumer for Sum {
        async fn consume(&mut self, batch: &Batch<i64>, ctx: &Ctx<Total>) -> karafka::Result {
            add_up(batch, ctx).await
        }
    }
}

#[karafka::routes]
#[consumer_group("billing")]
mod as_hex {
    use super::*;

    #[topic("orders")]
    #[batch(max = 3)]
    #[offset_metadata(cache = false)]
    #[karafka::consumer(payload = i64, offset_metadata = Total, metadata_format = Hex)]
    struct Sum;

    impl Consumer for Sum {
        async fn consume(&mut self, batch: &Batch<i64>, ctx: &Ctx<Total>) -> karafka::Result {
            add_up(batch, ctx).await
        }
    }
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod cached {
    #[topic("orders")]
    #[offset_metadata(cache = true)]
    type Read = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod uncached {
    #[topic("orders")]
    #[offset_metadata(cache = false)]
    type Read = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod exact {
    #[topic("orders")]
    #[virtual_partitions(max = 2, offset_metadata_strategy = exact)]
    type Store = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod current {
    #[topic("orders")]
    #[virtual_partitions(max = 2, offset_metadata_strategy = current)]
    type Store = super::Automatic;
}

/// Adds up offsets 0 to 9 in one run and 10 to 19 in another, and gives what each left behind.
fn sums_of_two_runs(routes: fn() -> Routes) -> [String; 2] {
    let scene = Scene::new(1);
    [(); 2].map(|()| {
        scene.topic.produce(0, 10);
        let member = Member::start(App::new(routes()).config(scene.config()));
        scene.group.wait_for_no_lag(&scene.topic);
        member.stop();
        scene.commit().1
    })
}

#[test]
fn a_typed_value_is_stored_as_json_and_given_to_the_next_owner() {
    assert_eq!(sums_of_two_runs(as_json::routes), [r#"{"sum":45}"#, r#"{"sum":190}"#]);
}

#[test]
fn a_format_of_the_users_writes_and_reads_the_value() {
    assert_eq!(sums_of_two_runs(as_hex::routes), ["2d", "be"]);
}

#[test]
fn a_value_that_does_not_decode_is_quoted_and_stays_stored() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 5);
    scene.group.commit(&scene.topic, 0, 2, "left by the old app");

    let member = Member::start(App::new(as_json::routes()).config(scene.config()));

    let failure = member.wait_for_failures(1).remove(0);
    assert!(failure.to_string().contains("\"left by the old app\""), "{failure}");
    member.stop();
    assert_eq!(scene.commit(), (2, "left by the old app".to_owned()));
}

#[test]
fn plain_marks_keep_the_stored_value() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 5);
    scene.group.commit(&scene.topic, 0, 2, "kept");

    let _member = scene.app().start();

    scene.wait_for_commit(5, "kept");
}

fn a_checkpoint_that_cannot_fit_is_refused_with_its_size_and_the_limit(setup: Setup) {
    let limit = if setup.lanes.is_some() { 1024 } else { 4096 };
    let scene = Scene::new(1);
    scene.topic.produce_keyed(0, 2, |_| Some(0));
    let member = scene
        .app()
        .setup(setup)
        .each(move |call, message| {
            Ok(call.ctx.checkpoint(message, &"v".repeat(limit + message.offset() as usize))?)
        })
        .start();

    let failure = member.wait_for_failures(1).remove(0);

    let refusal = failure.error().downcast_ref();
    let Some(&MetadataError::TooLarge { size, limit: named, .. }) = refusal else {
        panic!("{failure}")
    };
    assert_eq!((size, named), (limit + 1, limit));
    assert!(
        [size, limit].iter().all(|n| failure.to_string().contains(&n.to_string())),
        "{failure}"
    );
    scene.wait_for_commit(1, &"v".repeat(limit));
    scene.assert_offsets_stay(&[1]);
}

/// What a consumer reads, from `offset_metadata`, `fetch_offset_metadata` and `offset_metadata`
/// again, after the stored value has changed from `old` to `new` behind its back.
fn readings_after_a_change(routes: fn() -> Routes<Cast>) -> String {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 2);
    scene.group.commit(&scene.topic, 0, 1, "old");
    let app = scene.declared(routes).consume(move |call, batch| {
        Box::pin(async move {
            gate.pass().await;
            let readings = [
                call.ctx.offset_metadata().await?,
                call.ctx.fetch_offset_metadata().await?,
                call.ctx.offset_metadata().await?,
            ];
            let readings = readings.map(Option::unwrap_or_default).join(" ");
            Ok(call.ctx.checkpoint(batch.last(), &readings)?)
        })
    });
    let _member = app.start();
    gate.wait_for_arrivals(1);

    scene.group.commit_as_member(&scene.topic, 0, 1, "new");
    gate.open();

    scene.group.wait_for_no_lag(&scene.topic);
    scene.commit().1
}

#[test]
fn the_cache_answers_until_a_fetch_refreshes_it() {
    assert_eq!(readings_after_a_change(cached::routes), "old new new");
}

#[test]
fn without_the_cache_each_reading_asks_the_broker() {
    assert_eq!(readings_after_a_change(uncached::routes), "new new new");
}

#[test]
fn a_fetch_trails_a_checkpoint_until_it_is_committed_and_does_not_undo_it() {
    let (scene, readings) = (Scene::new(1), Arc::new(Mutex::new(Vec::new())));
    scene.topic.produce(0, 2);
    scene.group.commit(&scene.topic, 0, 1, "old");
    let sink = readings.clone();
    let app = scene.app().config(|config| config.commit_interval(NEVER));
    let _member = app
        .consume(move |call, batch| {
            let sink = sink.clone();
            Box::pin(async move {
                call.ctx.checkpoint(batch.last(), &"new".to_owned())?;
                let (fetched, own) =
                    (call.ctx.fetch_offset_metadata().await?, call.ctx.offset_metadata().await?);
                call.ctx.commit().await?;
                let committed = call.ctx.fetch_offset_metadata().await?;
                sink.lock().unwrap().extend([fetched, own, committed].into_iter().flatten());
                Ok(())
            })
        })
        .start();

    eventually_eq("the readings", "old new new".to_owned(), || readings.lock().unwrap().join(" "));
}

#[test]
fn a_lost_partition_has_no_value_to_give() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 1);
    let mut sleeper = Process::member(&scene, Setup::COOPERATIVE, Behaviour::Work);
    scene.group.wait_for_no_lag(&scene.topic);
    sleeper.signal(libc::SIGSTOP);
    let successor = scene.app().start();
    scene.settle(&[&successor]);

    sleeper.signal(libc::SIGCONT);

    let error = eventually("the old owner to ask", || {
        let errors = sleeper.notes(|note| match note {
            Note::NoMetadata(error) => Some(error),
            _ => None,
        });
        errors.into_iter().next().ok_or("no error")
    });
    assert!(error.contains("was revoked"), "{error}");
}

#[test]
fn the_values_of_all_partitions_of_a_topic_come_with_one_request() {
    let scene = Scene::new(12);
    scene.topic.produce_to_each(5);
    scene
        .topic
        .partitions()
        .for_each(|partition| scene.group.commit(&scene.topic, partition, 1, "1"));
    let flags = ["-X", "debug=protocol", "--commit-interval=50ms"].map(String::from);

    let process = Process::start(&scene.address, &scene.script(Behaviour::Count, Some(4)), &flags);

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.commit().1, "5");
    assert_eq!(process.log_lines("Sent OffsetFetchRequest").len(), 1);
}

fn checkpoint_the_offset(call: &Call<'_>, message: Number<'_>) -> karafka::Result {
    call.handle(message)?;
    Ok(call.ctx.checkpoint(message, &format!("at {}", message.offset()))?)
}

/// Checkpoints offsets 0 to 4 but for 2, stops, and gives that commit's metadata and what the
/// next owner then handles.
fn stop_with_a_gap(routes: fn() -> Routes<Cast>) -> (String, Vec<i64>) {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce_keyed(0, 5, |offset| Some((offset == 2).into()));
    let app =
        scene.declared(routes).holding_then(gate, |offset| offset == 2, checkpoint_the_offset);
    let member = app.start();
    scene.journal.wait_for_handled(0, [0, 1, 3, 4]);
    member.stop();
    let (offset, metadata) = scene.commit();
    assert_eq!(offset, 2);

    gate.open();
    let _successor = app.start();
    scene.group.wait_for_no_lag(&scene.topic);
    let mut again = scene.journal.handled(0).split_off(4);
    again.sort();
    assert_eq!(scene.commit().1, format!("at {}", again.last().unwrap()));
    (metadata, again)
}

#[test]
fn exact_commits_the_value_at_the_commit_point_and_repeats_the_checkpoints_above_it() {
    assert_eq!(stop_with_a_gap(exact::routes), ("at 1".to_owned(), vec![2, 3, 4]));
}

#[test]
fn current_commits_the_value_given_last_and_repeats_nothing() {
    let (metadata, again) = stop_with_a_gap(current::routes);
    assert!(metadata.starts_with("karafka:1:") && metadata.ends_with(":at 4"), "{metadata}");
    assert_eq!(again, [2]);
}
