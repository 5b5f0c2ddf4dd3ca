//! What the calls of a transactional route commit.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use karafka::routing::{ConsumerGroup, InitialOffset, Route, RouteOptions};
use karafka::{Ctx, Decision, Error, Filter, Hook, Record, Routes};
use karafka_tests::app_script::{Behaviour, copy_topic};
use karafka_tests::{Broker, RawRecord, Request, Topic, block_on, eventually_eq};

use crate::support::{
    Automatic, Cast, Copying, Gate, NEVER, Number, Process, Scene, TestApp, millis,
};

/// Drops multiples of 3, and fails at 4.
#[karafka::component]
struct Picky;

impl Filter<i64, String> for Picky {
    fn decide(&mut self, message: Number<'_>) -> karafka::Result<Decision> {
        match message.payload()? {
            4 => Err(Error::permanent("not four")),
            number if number % 3 == 0 => Ok(Decision::Drop),
            _ => Ok(Decision::Pass),
        }
    }
}

fn filtered() -> Routes<Cast> {
    let options = RouteOptions::new().transactional().dead_letter_queue("orders.dlq");
    let route = Route::typed::<Automatic>("orders").filter::<Picky>().build().options(options);
    Routes::new().consumer_group(ConsumerGroup::new("billing").route(route))
}

#[track_caller]
fn wait_for_letters(letters: &Topic, offsets: &[&str]) {
    let source = |letter: &RawRecord| letter.header("karafka-source-offset").unwrap().to_owned();
    eventually_eq("the dead letters", offsets.join(" "), || {
        Vec::from_iter(letters.read_committed(0).iter().map(source)).join(" ")
    });
}

/// Copies one by one, and does `step` after each.
fn copying_then(app: TestApp, step: fn(i64, u32) -> karafka::Result) -> TestApp {
    app.consume(move |mut call, batch| {
        Box::pin(async move {
            for message in batch {
                call.copy(message).await?;
                step(message.offset(), call.ctx.attempt())?;
            }
            Ok(())
        })
    })
}

#[test]
fn the_records_and_marks_of_a_call_that_fails_or_panics_count_for_nothing() {
    let copying = Copying::new(1);
    copying.scene.topic.produce(0, 5);

    let _member = copying_then(copying.app().batches_of(5), |offset, attempt| {
        assert!((offset, attempt) != (4, 2), "a scripted panic");
        if (offset, attempt) == (3, 1) { Err("declined".into()) } else { Ok(()) }
    })
    .start();

    copying.assert_exactly_once();
    assert_eq!(copying.scene.journal.batches(), [[0, 1, 2, 3, 4]; 3]);
}

#[test]
fn a_commit_in_mid_call_stands_when_the_rest_fails() {
    let copying = Copying::new(1);
    copying.scene.topic.produce(0, 5);
    let app = copying.app().batches_of(5).route(|route| route.batch_wait(millis(300)));

    let app = app.consume(|mut call, batch| {
        Box::pin(async move {
            for message in batch {
                call.copy(message).await?;
                match message.offset() {
                    1 => call.ctx.commit().await?,
                    3 if call.instance == 0 => Err("declined")?,
                    _ => {}
                }
            }
            Ok(())
        })
    });
    let _member = app.start();

    copying.assert_exactly_once();
    assert_eq!(copying.scene.journal.batches(), [vec![0, 1, 2, 3, 4], vec![2, 3, 4]]);
}

#[test]
fn a_refused_record_fails_its_call_even_if_the_error_is_ignored() {
    let copying = Copying::new(1);
    copying.copies.configure(&[("max.message.bytes", "500")]);
    copying.scene.topic.produce(0, 5);
    let large = Record::new(copying.copies.name()).payload([7; 1000]);

    let app = copying.app().batches_of(5).consume(move |mut call, batch| {
        let large = (call.instance == 0).then(|| large.clone());
        Box::pin(async move {
            call.copy_all(batch).await?;
            let _ = call.ctx.producer().send_all(large).await;
            Ok(())
        })
    });
    let member = app.start();

    copying.assert_exactly_once();
    let failures = member.failures();
    assert!(failures.len() == 1 && failures[0].to_string().contains("too large"), "{failures:?}");
}

#[test]
fn a_dead_letter_is_committed_once_with_its_offset_and_without_its_calls_records() {
    let (mut copying, letters) = (Copying::new(1), Broker::shared().topic(1));
    let proxy = copying.scene.start_proxy();
    let scene = &copying.scene;
    scene.topic.produce(0, 3);
    let app = copying.app().route(|route| route.dead_letter_queue(letters.name()));
    let _member = copying_then(app, |offset, _| match offset {
        3 | 6 => Err(Error::permanent("declined")),
        _ => Ok(()),
    })
    .start();
    scene.wait_for_commit(3, "3");

    let commit = proxy.hold(Request::NextCommit);
    scene.topic.produce(0, 1);
    commit.wait_for_catch();
    assert_eq!(letters.read_committed(0), []);
    assert_eq!(scene.commit().0, 3);
    commit.release();
    scene.topic.produce(0, 5);

    scene.wait_for_commit(9, "7");
    wait_for_letters(&letters, &["3", "6"]);
    copying.wait_for_copies(0, [0, 1, 2, 4, 5, 7, 8]);
}

#[test]
fn what_a_filter_drops_or_fails_at_is_committed_without_a_call() {
    let (copying, letters) = (Copying::new(1), Broker::shared().topic(1));
    let scene = &copying.scene;
    scene.topic.produce(0, 10);
    let config = scene.config().rename_dead_letter_queue("billing", "orders", letters.name());

    let _member = copying.app().table(filtered).config(|_| config).start();

    scene.wait_for_commit(10, "5");
    wait_for_letters(&letters, &["4"]);
    copying.wait_for_copies(0, [1, 2, 5, 7, 8]);
}

#[test]
fn markers_and_aborted_records_leave_no_lag() {
    let copying = Copying::new(1);
    let scene = &copying.scene;
    scene.topic.produce_committed(0, 2);
    scene.topic.produce_aborted(0, 2);
    let _member = copying.app().start();
    scene.wait_for_commit(6, "2");

    scene.topic.produce_committed(0, 1);

    scene.wait_for_commit(8, "3");
    copying.wait_for_copies(0, [0, 1, 6]);
}

#[test]
fn latest_skips_the_backlog_but_not_what_arrives_during_a_restart() {
    let copying = Copying::new(1);
    let scene = &copying.scene;
    scene.topic.produce(0, 5);
    let app = copying.app().route(|route| route.initial_offset(InitialOffset::Latest));
    let member = app.start();
    scene.journal.wait_for_calls(Hook::Eofed, 1);
    member.stop();

    scene.topic.produce(0, 3);
    let _successor = app.start();

    scene.wait_for_commit(8, "3");
    copying.wait_for_copies(0, 5..8);
}

#[test]
fn a_seek_back_is_committed_and_does_the_messages_again() {
    let copying = Copying::new(1);
    copying.scene.topic.produce(0, 5);

    let app = copying.app().consume(|mut call, batch| {
        Box::pin(async move {
            call.copy_all(batch).await?;
            if *call.count == 5 {
                call.ctx.seek(3);
            }
            Ok(())
        })
    });
    let member = app.start();

    copying.scene.wait_for_commit(5, "7");
    copying.wait_for_copies(0, [0, 1, 2, 3, 4, 3, 4]);
    member.assert_no_failures();
}

/// The first call sends its copies and seeks. Its commit is held up, and the offset that the broker
/// has when that alone has arrived must be the seek's.
fn the_seek_is_committed_with_its_call(seek: fn(&Ctx), expected: i64) {
    let mut copying = Copying::new(1);
    let proxy = copying.scene.start_proxy();
    let (scene, gate) = (&copying.scene, Gate::new());
    scene.topic.produce(0, 5);
    let app = copying.app().batches_of(5).consume(move |mut call, batch| {
        Box::pin(async move {
            call.copy_all(batch).await?;
            gate.pass().await;
            seek(call.ctx);
            call.ctx.pause(NEVER);
            Ok(())
        })
    });
    let _member = app.start();
    gate.wait_for_arrivals(1);

    let answer = proxy.hold_answer(Request::NextCommit);
    gate.open();
    answer.wait_for_catch();

    copying.wait_for_copies(0, 0..5);
    assert_eq!(scene.commit(), (expected, "5".to_owned()));
    answer.release();
    scene.assert_offsets_stay(&[expected]);
}

#[test]
fn a_seek_to_an_offset_is_committed_with_its_call() {
    the_seek_is_committed_with_its_call(|ctx| ctx.seek(3), 3);
}

#[test]
fn a_seek_to_a_time_is_committed_with_its_call() {
    the_seek_is_committed_with_its_call(|ctx| ctx.seek_to_time(SystemTime::UNIX_EPOCH), 0);
}

/// Takes `each` for a message, with transactions that may last 3 s.
fn copying_slowly(copying: &Copying, each: Duration) -> TestApp {
    copying.app().kafka("transaction.timeout.ms", 3000).consume(move |mut call, batch| {
        Box::pin(async move {
            for message in batch {
                call.copy(message).await.map_err(|error| error.to_string())?;
                tokio::time::sleep(each).await;
            }
            Ok(())
        })
    })
}

#[test]
fn a_batch_that_outlasts_its_transaction_shrinks_until_it_fits() {
    let copying = Copying::new(1);
    copying.scene.topic.produce(0, 40);

    let member = copying_slowly(&copying, millis(150))
        .batches_of(40)
        .route(|it| it.batch_wait(millis(500)))
        .start();

    copying.assert_exactly_once();
    let failures = Vec::from_iter(member.failures().iter().map(ToString::to_string));
    assert!(failures.iter().any(|it| it.contains("smaller batches")), "{failures:?}");
}

#[test]
fn one_message_that_outlasts_its_transaction_is_reported_with_the_setting_and_is_not_blamed() {
    let (copying, letters) = (Copying::new(1), Broker::shared().topic(1));
    copying.scene.topic.produce(0, 1);
    let app =
        copying_slowly(&copying, millis(6000)).config(|config| config.stall_after(millis(1000)));

    let member = app
        .route(|it| it.dead_letter_queue(letters.name()).dead_letter_queue_max_retries(0))
        .start();

    member.wait_for_stall(0, "`transaction.timeout.ms`, which is 3000; raise that setting");
    assert_eq!(letters.end_offset(0), 0);
}

#[test]
fn what_closed_sends_is_committed_before_the_stop() {
    let copying = Copying::new(1);
    let app = copying.app().closed(|call| {
        let farewell = Record::new(copy_topic(call.ctx.topic())).payload("farewell");
        Box::pin(async move { Ok(call.ctx.producer().send(farewell).await.map(drop)?) })
    });
    let member = app.start();
    copying.scene.journal.wait_for_calls(Hook::Eofed, 1);

    member.stop();

    eventually_eq("the records", vec!["farewell".to_owned()], || copying.visible(0));
}

#[test]
fn an_idle_producer_is_closed_and_the_next_message_gets_a_new_one() {
    let mut copying = Copying::new(1);
    let proxy = copying.scene.start_proxy();
    copying.scene.topic.produce(0, 5);
    let member = copying.app().kafka("connections.max.idle.ms", 1500).start();
    copying.assert_exactly_once();

    // Only a new producer asks for an epoch. Idleness cannot be watched without ending it.
    let init = proxy.hold(Request::NextInit);
    std::thread::sleep(millis(3000));
    copying.scene.topic.produce(0, 5);
    init.wait_for_catch();
    init.release();

    copying.assert_exactly_once();
    member.assert_no_failures();
}

#[test]
fn a_kept_producer_refuses_records_during_a_later_call() {
    let (copying, gate, kept) = (Copying::new(1), Gate::new(), Arc::new(OnceLock::new()));
    copying.scene.topic.produce(0, 10);
    let keeper = kept.clone();
    let app = copying.app().batches_of(5).consume(move |mut call, batch| {
        let is_first = keeper.set(call.ctx.producer().clone()).is_ok();
        Box::pin(async move {
            call.copy_all(batch).await?;
            if !is_first {
                gate.pass().await;
            }
            Ok(())
        })
    });
    let member = app.start();
    gate.wait_for_arrivals(1);

    let stray = Record::new(copying.copies.name()).payload("stray");
    let error = block_on(kept.get().unwrap().send(stray)).unwrap_err().to_string();
    gate.open();

    assert!(error.contains("use the `ctx.producer()` of the call that is running"), "{error}");
    copying.assert_exactly_once();
    member.assert_no_failures();
}

#[test]
fn an_app_warns_that_the_embedded_broker_has_no_transactions() {
    let script = Scene::new(1).script(Behaviour::Copy { hold_at: -1 }, None);

    let process = Process::start(&Broker::shared().address(), &script, &["--embedded".into()]);

    let line = process.wait_for_log_line("the embedded broker has no transactions");
    assert!(line.contains("WARN") && line.contains(&script.topic), "{line}");
}
