//! Each live schedule is dispatched once, whatever happens to the schedulers.

use karafka_tests::RawRecord;
use karafka_tests::app_script::Behaviour;

use crate::support::scheduling::{HOUR, Scheduling, cancellation, now};
use crate::support::{Process, Setup, under_each_setup};

const PARTITIONS: i32 = 4;
const SCHEDULES: usize = 10_000;

under_each_setup!(schedules_go_out_once_through_a_kill_a_rebalance_and_a_frozen_member);

fn schedules_go_out_once_through_a_kill_a_rebalance_and_a_frozen_member(setup: Setup) {
    let mut stage = Scheduling::new(PARTITIONS);
    let session: &[_] = if setup.is_classic() { &[("session.timeout.ms", "3000")] } else { &[] };
    let start = |stage: &Scheduling| {
        Process::member_with(&stage.scene, setup, Behaviour::Schedule, session)
    };
    let place = |id: usize, record| RawRecord { partition: id as i32 % PARTITIONS, ..record };
    let name = |id: usize| format!("id {id}");
    stage.write((0..SCHEDULES).map(|id| place(id, stage.schedule(&name(id), now() + HOUR))));

    // Each fault gets a wave of its own, so that it strikes while schedules go out.
    let (mut expected, mut ids) = (Vec::new(), 0..SCHEDULES);
    let mut wave = |stage: &mut Scheduling| {
        let (begin, before, mut records) = (now(), expected.len(), Vec::new());
        for (step, id) in (0..).zip(ids.by_ref().take(SCHEDULES / 4)) {
            let due = begin + step;
            // The later half gets a time first that it must not keep.
            if step > 1250 && id % 3 == 0 {
                records.push(place(id, stage.schedule(&name(id), due + 5000)));
            }
            if id % 5 == 0 {
                records.push(place(id, cancellation(&name(id))));
            } else {
                records.push(place(id, stage.schedule(&name(id), due)));
                expected.push((name(id), due));
            }
        }
        stage.write(records);
        stage.sent.wait_for(before + 300);
        expected.len()
    };

    let mut killed = start(&stage);
    wave(&mut stage);
    killed.end_with(libc::SIGKILL);
    let mut frozen = start(&stage);
    wave(&mut stage);
    let mut other = start(&stage);
    stage.scene.group.wait_for_sharing(2, PARTITIONS as usize);

    let all_so_far = wave(&mut stage);
    frozen.signal(libc::SIGSTOP);
    stage.sent.wait_for(all_so_far);
    wave(&mut stage);
    frozen.signal(libc::SIGCONT);
    stage.scene.group.wait_for_sharing(2, PARTITIONS as usize);
    assert!(other.end_with(libc::SIGTERM).success());

    // Whatever a wrong memory would repeat goes out before these.
    let last = Vec::from_iter((SCHEDULES..).take(PARTITIONS as usize).map(|id| (id, now())));
    stage.write(last.iter().map(|&(id, due)| place(id, stage.schedule(&name(id), due))));
    expected.extend(last.into_iter().map(|(id, due)| (name(id), due)));
    stage.assert_sent_on_time(expected);
    stage.wait_until_copied();
    assert!(frozen.end_with(libc::SIGTERM).success());
    assert_eq!(stage.wait_for_report(|it| it["state"] == "stopped").pop().unwrap()["pending"], 0);
}
