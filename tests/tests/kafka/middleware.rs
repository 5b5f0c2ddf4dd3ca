//! Middleware around `consume`.

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::{FromState, Middleware, Next, Routes};
use karafka_tests::{Broker, RawRecord, eventually};

use crate::support::{Member, Notes, Scene, millis};

/// Defines a middleware whose `call` has this body.
macro_rules! middleware {
    ($name:ident, |$notes:pat_param, $batch:pat_param, $ctx:pat_param, $next:pat_param| $body:expr) => {
        #[karafka::component]
        struct $name {
            #[state]
            notes: Notes,
        }

        impl Middleware for $name {
            async fn call(
                &mut self,
                $batch: &Batch,
                $ctx: &Ctx,
                $next: Next<'_>,
            ) -> karafka::Result {
                let $notes = &self.notes;
                $body
            }
        }
    };
}

/// Notes each payload. Its offset metadata is not of the default type.
#[karafka::consumer(payload = i64, offset_metadata = u8)]
struct Note {
    #[state]
    notes: Notes,
}

impl Consumer for Note {
    async fn consume(&mut self, batch: &Batch<i64>, _: &Ctx<u8>) -> karafka::Result {
        for message in batch {
            match message.payload() {
                Ok(number) => self.notes.add(number.to_string()),
                Err(_) if message.raw_payload() == Some(b"ignore") => {}
                Err(error) => Err(error)?,
            }
        }
        Ok(())
    }
}

fn start<W: Middleware + FromState<Notes>>(
    scene: &Scene,
    options: RouteOptions,
) -> (Member, Notes) {
    let route = Route::typed::<Note>("orders").middleware::<W>().build();
    let group =
        ConsumerGroup::new("billing").route(route.options(options.retry_backoff(millis(20))));
    let notes = Notes::default();
    let app = App::with_state(Routes::new().consumer_group(group), notes.clone());
    (Member::start(app.config(scene.config())), notes)
}

fn batches_of(size: usize) -> RouteOptions {
    RouteOptions::new().batch_max(size).batch_min(size).batch_wait(millis(3000))
}

#[test]
fn middleware_wraps_the_call_outermost_first_and_sees_the_raw_batch_in_its_span() {
    #[karafka::routes(state = Notes)]
    #[consumer_group("billing")]
    #[middleware(Outer)]
    mod shop {
        #[topic("orders")]
        #[middleware(super::Inner)]
        type Orders = super::Note;
    }
    let (scene, notes) = (Scene::new(1), Notes::default());
    scene.topic.produce(0, 1);

    let _member =
        Member::start(App::with_state(shop::routes(), notes.clone()).config(scene.config()));

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(notes.all(), ["outer in call", "inner has [48]", "0", "inner ends", "outer ends"]);
}

middleware!(Outer, |notes, _, _, next| {
    let span = tracing::Span::current().metadata().map_or("no span", |span| span.name());
    notes.add(format!("outer in {span}"));
    next.run().await.inspect(|()| notes.add("outer ends"))
});

middleware!(Inner, |notes, batch, _, next| {
    notes.add(format!("inner has {:?}", batch.first().raw_payload().unwrap()));
    next.run().await.inspect(|()| notes.add("inner ends"))
});

#[test]
fn its_marks_count_and_ok_without_next_finishes_the_batch() {
    middleware!(Skip, |notes, batch, ctx, _| {
        notes.add(format!("from {}", batch.first().offset()));
        ctx.mark(batch.first());
        if ctx.attempt() == 1 { Err("not now".into()) } else { Ok(()) }
    });
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);

    let (member, notes) = start::<Skip>(&scene, batches_of(3));

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(notes.all(), ["from 0", "from 1"]);
    assert_eq!(member.wait_for_failures(1)[0].to_string(), "not now");
}

#[test]
fn it_is_built_anew_after_its_panic_or_a_timeout_but_not_after_an_error() {
    struct Moody(Notes);

    impl FromState<Notes> for Moody {
        fn from_state(notes: &Notes) -> Self {
            notes.add("built");
            Self(notes.clone())
        }
    }

    impl Drop for Moody {
        fn drop(&mut self) {
            self.0.add("dropped");
        }
    }

    impl Middleware for Moody {
        async fn call(&mut self, _: &Batch, ctx: &Ctx, next: Next<'_>) -> karafka::Result {
            match ctx.attempt() {
                1 => panic!("on purpose"),
                2 => std::future::pending().await,
                3 => Err("refused".into()),
                _ => next.run().await,
            }
        }
    }
    let scene = Scene::new(1);
    scene.topic.produce(0, 1);

    let (member, notes) = start::<Moody>(&scene, RouteOptions::new().timeout(millis(200)));

    scene.group.wait_for_no_lag(&scene.topic);
    member.stop();
    assert_eq!(notes.all(), ["built", "dropped", "built", "dropped", "built", "0", "dropped"]);
    let failures = Vec::from_iter(member.failures().iter().map(ToString::to_string));
    assert_eq!(failures, ["panicked: on purpose", "timed out after 200ms", "refused"]);
}

#[test]
fn a_message_that_does_not_decode_is_blamed_though_the_middleware_waits_and_wraps_the_error() {
    middleware!(Reword, |_, _, _, next| {
        let result = next.run().await;
        tokio::task::yield_now().await;
        Ok(result.map_err(|error| std::io::Error::other(error.into_inner()))?)
    });
    let (scene, letters) = (Scene::new(1), Broker::shared().topic(1));
    scene.topic.write(["0", "bad", "2"].map(|payload| RawRecord::new(0, payload)));

    let options = RouteOptions::new().dead_letter_queue(letters.name());
    let _running = start::<Reword>(&scene, options);

    scene.group.wait_for_no_lag(&scene.topic);
    let letters = letters.read(0);
    let offsets = Vec::from_iter(letters.iter().map(|it| it.header("karafka-source-offset")));
    assert_eq!(offsets, [Some("1")]);
}

#[test]
fn its_own_error_is_not_blamed_on_a_message_that_the_consumer_passed_over() {
    middleware!(FailAfter, |_, _, ctx, next| {
        next.run().await?;
        if ctx.attempt() == 1 { Err("the audit log is away".into()) } else { Ok(()) }
    });
    let (scene, letters) = (Scene::new(1), Broker::shared().topic(1));
    scene.topic.write([RawRecord::new(0, "ignore")]);

    let options = RouteOptions::new().dead_letter_queue(letters.name());
    let _running = start::<FailAfter>(&scene, options);

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(letters.end_offset(0), 0);
}

#[test]
fn once_it_has_seen_the_stop_signal_only_marks_count() {
    middleware!(Wait, |notes, batch, ctx, _| {
        ctx.mark(batch.first());
        notes.add("waiting");
        ctx.stopping().await;
        Ok(())
    });
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let (member, notes) = start::<Wait>(&scene, batches_of(3));
    notes.wait_for(["waiting"]);

    member.stop();

    assert_eq!(scene.group.offsets(&scene.topic), [1]);
}

#[test]
fn what_it_sends_and_its_result_belong_to_the_transaction() {
    middleware!(Audit, |_, _, ctx, next| {
        next.run().await?;
        let record = Record::new(format!("{}.audit", ctx.topic()));
        ctx.producer().send(record.payload(ctx.attempt().to_string())).await?;
        if ctx.attempt() == 1 { Err("not now".into()) } else { Ok(()) }
    });
    let scene = Scene::new(1);
    let audit = Broker::shared().named_topic(&format!("{}.audit", scene.topic.name()), 1);
    scene.topic.produce(0, 1);

    let _running = start::<Audit>(&scene, RouteOptions::new().transactional());

    scene.group.wait_for_no_lag(&scene.topic);
    let committed =
        eventually("the commit", || audit.read_committed(0).into_iter().next().ok_or(()));
    assert_ne!(committed.payload, Some("1".into()));
}

#[test]
fn a_consumer_whose_call_it_cancels_half_way_is_built_anew() {
    middleware!(Impatient, |_, _, _, next| {
        tokio::select! {
            biased;
            result = next.run() => result,
            () = std::future::ready(()) => Err("too slow".into()),
        }
    });

    /// Its first try stops between two changes that belong together.
    #[karafka::consumer]
    struct Transfer {
        #[state]
        notes: Notes,
        debited: u32,
    }

    impl Consumer for Transfer {
        async fn consume(&mut self, _: &Batch, ctx: &Ctx) -> karafka::Result {
            self.debited += 1;
            if ctx.attempt() == 1 {
                std::future::pending::<()>().await;
            }
            self.notes.add(format!("debited {}", self.debited));
            Ok(())
        }
    }

    let (scene, notes) = (Scene::new(1), Notes::default());
    scene.topic.produce(0, 1);
    let route = Route::typed::<Transfer>("orders").middleware::<Impatient>().build();
    let routes = Routes::new().consumer_group(ConsumerGroup::new("billing").route(route));

    let _member = Member::start(App::with_state(routes, notes.clone()).config(scene.config()));

    notes.wait_for(["debited 1"]);
}
