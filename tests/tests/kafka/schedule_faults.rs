//! Each live schedule is dispatched once, whatever happens to the schedulers.

use karafka_tests::app_script::Behaviour;
use karafka_tests::{DEADLINE, Proxy, RawRecord, Request, Trap};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::support::scheduling::{HOUR, Scheduling, cancellation, now};
use crate::support::{Process, SHORT_TIMEOUT_MS, Setup, under_each_setup};

const PARTITIONS: i32 = 4;
const SCHEDULES: usize = 10_000;

under_each_setup!(schedules_go_out_once_through_a_kill_a_rebalance_and_a_frozen_member);

fn schedules_go_out_once_through_a_kill_a_rebalance_and_a_frozen_member(setup: Setup) {
    let mut stage = Scheduling::new(PARTITIONS);
    let start = |stage: &Scheduling| Process::member(&stage.scene, setup, Behaviour::Schedule);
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

/// Starts a scheduler on one due schedule, and gives the trap that has the commit of its dispatch.
fn caught_dispatching(
    set_trap: fn(&Proxy, Request) -> Trap,
    properties: &[(&str, &str)],
) -> (Scheduling, Process, Trap) {
    let mut stage = Scheduling::new(1);
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", &stage.scene.address)
        .set("isolation.level", "read_uncommitted");
    let reader: BaseConsumer = config.create().unwrap();
    let proxy = stage.scene.start_proxy();
    stage.write([stage.schedule("caught", 1)]);
    let mut trap = set_trap(&proxy, Request::NextCommit);
    let process =
        Process::member_with(&stage.scene, Setup::COOPERATIVE, Behaviour::Schedule, properties);
    // The commits that copy the inbox come first.
    loop {
        trap.wait_for_catch();
        if reader.fetch_watermarks(stage.target.name(), 0, DEADLINE).unwrap().1 > 0 {
            return (stage, process, trap);
        }
        std::mem::replace(&mut trap, set_trap(&proxy, Request::NextCommit)).release();
    }
}

/// Once the schedule has come out all the same, lets the commit or its answer arrive.
fn assert_sent_once(mut stage: Scheduling, commit: &Trap) {
    stage.write([stage.schedule("next", 2)]);
    stage.sent.wait_for(2);
    commit.release();
    commit.wait_for_answers();
    stage.write([stage.schedule("last", 3)]);
    stage.assert_sent(&["caught", "next", "last"]);
}

fn kill_at_the_commit(set_trap: fn(&Proxy, Request) -> Trap) {
    let (stage, mut victim, commit) = caught_dispatching(set_trap, &[]);
    victim.end_with(libc::SIGKILL);
    let _successor = stage.start();
    assert_sent_once(stage, &commit);
}

fn time_out_at_the_commit(set_trap: fn(&Proxy, Request) -> Trap) {
    let timeout = SHORT_TIMEOUT_MS.to_string();
    let (stage, _process, commit) =
        caught_dispatching(set_trap, &[("socket.timeout.ms", &timeout)]);
    assert_sent_once(stage, &commit);
}

#[test]
fn a_dispatch_that_a_kill_left_open_is_done_again() {
    kill_at_the_commit(Proxy::hold);
}

#[test]
fn a_dispatch_that_was_committed_just_before_a_kill_is_not_done_again() {
    kill_at_the_commit(Proxy::hold_answer);
}

#[test]
fn a_dispatch_whose_commit_arrives_after_its_timeout_shows_once() {
    time_out_at_the_commit(Proxy::hold);
}

#[test]
fn a_dispatch_whose_commit_only_lost_its_answer_is_not_done_again() {
    time_out_at_the_commit(Proxy::hold_answer);
}
