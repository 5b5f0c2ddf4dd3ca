//! Calls of an earlier assignment that return when their partition is back in their process.

use karafka::Hook;
use karafka_tests::{eventually, throughout};

use crate::support::{A_WHILE, Gate, Scene, Setup, millis, under_each_setup};

under_each_setup![
    with and without lanes:
    a_late_result_finishes_nothing_of_the_present_assignment,
];

fn a_late_result_finishes_nothing_of_the_present_assignment(setup: Setup) {
    let (scene, stale, fresh) = (Scene::new(2), Gate::new(), Gate::new());
    scene.topic.produce_to_each(501);
    let app = scene.app().setup(setup).config(|config| config.drain_timeout(millis(300)));
    let member = app
        .consume(move |call, batch| {
            Box::pin(async move {
                if stale.is_open() {
                    fresh.pass().await;
                    return call.handle_all(batch);
                }
                // It cannot be cancelled, and claims work that it has not done.
                stale.pass_blocking();
                call.ctx.mark_through(batch.last());
                Ok(())
            })
        })
        .start();
    stale.wait_for_arrivals(2 * setup.lanes.unwrap_or(1));
    let visitor = scene.app().setup(setup).holding(Gate::new(), |_| true).start();
    scene.settle(&[&member, &visitor]);
    let partition = visitor.partitions()[0];
    visitor.stop();
    scene.settle(&[&member]);
    let calls = || scene.journal.calls_on(partition, Hook::Consume).len();
    let before = calls();

    stale.open();

    eventually("a call of the present assignment", || (calls() > before).then_some(()).ok_or(()));
    let committed = || scene.group.commits(&scene.topic).remove(partition as usize);
    throughout(A_WHILE, || {
        assert!(committed().is_none_or(|it| it.offset == 0 && it.metadata.is_empty()));
    });
    fresh.open();
    scene.wait_for_no_lag_on(partition);
    assert_eq!(scene.journal.handled_sorted(partition), Vec::from_iter(0..501));
}
