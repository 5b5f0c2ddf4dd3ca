//! Recurring tasks on a real broker.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use karafka::HealthProblemKind::{TaskOverdue, TopicMissing};
use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::{Config, Event, Routes};
use karafka_tests::app_script::{Behaviour, Note, TASK};
use karafka_tests::{
    RawRecord, Right, SecuredBroker, Topic, eventually, eventually_eq, throughout,
};
use serde_json::Value;

use crate::support::{
    A_WHILE, Access, Member, Process, Scene, Setup, millis, probed, quick_config,
};

fn topic_of_task(scene: &Scene) -> Topic {
    Topic::existing(&scene.address, &format!("{}.task.{TASK}", scene.group.id()), 1)
}

/// A field of each record with this key, without repeats.
fn recorded(scene: &Scene, key: &str, field: &str) -> Vec<u64> {
    let records = topic_of_task(scene).read_committed(0).into_iter();
    let records = records.filter(|record| record.key.as_deref() == Some(key.as_bytes()));
    let values = records.map(|it| serde_json::from_slice::<Value>(&it.payload.unwrap()).unwrap());
    let mut fields = Vec::from_iter(values.map(|value| value[field].as_u64().unwrap()));
    fields.dedup();
    fields
}

fn began(process: &Process) -> Vec<u64> {
    process.notes(|note| if let Note::Began(due) = note { Some(due) } else { None })
}

/// The due time, the start and the end of each run that ended, in the order of their starts.
fn runs(processes: &[Process]) -> Vec<(u64, u64, u64)> {
    let ran = |note| {
        if let Note::Ran(due, time) = note { Some((due, time.start, time.end)) } else { None }
    };
    let mut runs = Vec::from_iter(processes.iter().flat_map(|process| process.notes(ran)));
    runs.sort_by_key(|run| run.1);
    runs
}

#[track_caller]
fn wait_for_more_runs(processes: &[Process]) {
    let before = runs(processes).len();
    eventually_eq("two more runs", true, || runs(processes).len() >= before + 2);
}

/// Stops those that still run, and gives all runs, none of which was early or overlapped another.
fn finish(processes: &mut [Process], running: impl Iterator<Item = usize>) -> Vec<u64> {
    running.for_each(|index| assert!(processes[index].end_with(libc::SIGTERM).success()));
    let runs = runs(processes);
    assert!(runs.iter().all(|(due, start, _)| due <= start), "{runs:?}");
    assert!(runs.windows(2).all(|pair| pair[0].2 <= pair[1].1), "{runs:?}");
    runs.iter().map(|run| run.0).collect()
}

#[test]
fn three_processes_run_each_due_time_once_through_a_rolling_restart() {
    let scene = Scene::new(1);
    let start =
        || Process::member(&scene, Setup::COOPERATIVE, Behaviour::Recur { transactional: false });
    let mut processes = vec![start(), start(), start()];
    for old in 0..3 {
        scene.group.wait_for_members(3);
        wait_for_more_runs(&processes);
        assert!(processes[old].end_with(libc::SIGTERM).success());
        processes.push(start());
    }
    scene.group.wait_for_members(3);
    wait_for_more_runs(&processes);

    let ran = finish(&mut processes, 3..6);
    let due = recorded(&scene, "due", "due");
    // The last stop may come between a record and its run.
    assert!(due.starts_with(&ran) && due.len() <= ran.len() + 1, "{due:?} {ran:?}");
    assert_eq!(processes.iter().flat_map(began).count(), ran.len());
    assert_eq!(topic_of_task(&scene).setting("cleanup.policy").as_deref(), Some("compact"));
}

#[test]
fn kills_lose_no_run() {
    kills(false);
}

#[test]
fn kills_neither_lose_nor_repeat_the_output_of_a_transactional_task() {
    kills(true);
}

fn kills(transactional: bool) {
    let scene = Scene::new(1);
    let start = || Process::member(&scene, Setup::COOPERATIVE, Behaviour::Recur { transactional });
    let (mut processes, mut killed) = (vec![start(), start(), start()], Vec::new());
    for _ in 0..2 {
        scene.group.wait_for_members(3);
        wait_for_more_runs(&processes);
        let is_in_run =
            |process: &Process| began(process).len() > runs(std::slice::from_ref(process)).len();
        let victim = eventually("a run to be under way", || {
            (0..processes.len())
                .find(|it| !killed.contains(it) && is_in_run(&processes[*it]))
                .ok_or(())
        });
        processes[victim].end_with(libc::SIGKILL);
        killed.push(victim);
        processes.push(start());
    }
    wait_for_more_runs(&processes);
    scene.group.wait_for_members(3);

    let mut ran = finish(&mut processes, (0..5).filter(|index| !killed.contains(index)));
    ran.dedup();
    let due = recorded(&scene, "due", "due");
    assert!(due.starts_with(&ran) && due.len() <= ran.len() + 1, "{due:?} {ran:?}");
    eventually("the outputs", || {
        let outputs = scene.topic.read_committed(0).into_iter().map(|it| it.payload.unwrap());
        let mut outputs: Vec<u64> =
            outputs.map(|it| serde_json::from_slice(&it).unwrap()).collect();
        if !transactional {
            outputs.dedup();
        }
        if outputs == ran { Ok(()) } else { Err(outputs) }
    });
}

#[derive(Clone, Default)]
struct Desk {
    runs: Arc<Mutex<Vec<SystemTime>>>,
    fails: Arc<AtomicBool>,
    hangs: Arc<AtomicBool>,
}

impl Task for Desk {
    async fn run(&mut self, due: SystemTime, ctx: &Ctx) -> karafka::Result {
        while self.hangs.load(SeqCst) {
            ctx.check_stop()?;
            tokio::time::sleep(millis(20)).await;
        }
        if self.fails.load(SeqCst) {
            return Err("the printer is out".into());
        }
        self.runs.lock().unwrap().push(due);
        Ok(())
    }
}

impl Desk {
    fn start(&self, scene: &Scene, cron: &str) -> Member {
        self.start_with(scene, cron, quick_config(&scene.address))
    }

    fn start_with(&self, scene: &Scene, cron: &str, config: Config) -> Member {
        let options = RouteOptions::new().retry_backoff(millis(50)).retry_max_backoff(millis(200));
        let route = Route::recurring::<Desk>(TASK, cron).options(options);
        let routes =
            Routes::new().consumer_group(ConsumerGroup::new(scene.group.id()).route(route));
        Member::start(App::with_state(routes, self.clone()).config(probed(config)))
    }

    fn runs(&self) -> Vec<SystemTime> {
        self.runs.lock().unwrap().clone()
    }
}

const YEARLY: &str = "0 0 1 7 *";

#[test]
fn the_topic_and_not_the_commit_says_what_has_run() {
    let (scene, desk) = (Scene::new(1), Desk::default());
    let topic = Topic::create(&scene.address, &format!("{}.task.{TASK}", scene.group.id()), 1);
    // The group has no commit, as after its expiry. The time in 2001 has run, and later ones have not.
    let record = |key: &str, value: &str| RawRecord::new(0, value).with_key(key);
    topic.write([
        record("due", r#"{"version":1,"due":993945600000}"#),
        record("now", ""),
        record(
            "done",
            r#"{"version":1,"through":993945600000,"offset":1,"finished_at":993945601000}"#,
        ),
    ]);

    let member = desk.start(&scene, YEARLY);

    member.wait_for_metric("karafka_task_runs_total", &[1]);
    scene.group.wait_for_no_lag(&topic);
    let [due] = desk.runs()[..] else { panic!("{:?}", desk.runs()) };
    assert!(due.elapsed().unwrap().as_secs() < 366 * 24 * 3600);
    let due = due.duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
    assert_eq!(recorded(&scene, "done", "through"), [993_945_600_000, due]);
    member.stop();

    topic.write([record("done", r#"{"version":2}"#)]);
    let member = desk.start(&scene, YEARLY);
    member.wait_for_ill_health(TaskOverdue, "from a newer release");
    topic.write([RawRecord::default().with_key("done")]);
    member.wait_for_good_health();
    throughout(A_WHILE, || assert_eq!(desk.runs().len(), 1));
}

#[test]
fn a_task_that_keeps_failing_is_a_problem_and_a_long_run_is_none() {
    let (scene, desk) = (Scene::new(1), Desk::default());
    let member = desk.start(&scene, YEARLY);
    let topic = topic_of_task(&scene);
    eventually_eq("the first record", 1, || topic.end_offset(0));
    member.wait_for_good_health();
    assert!(member.events(|it| matches!(it, Event::TopicMissing { .. }).then_some(())).is_empty());

    desk.hangs.store(true, SeqCst);
    topic.write([RawRecord::new(0, "").with_key("now")]);
    member.wait_for_metric("karafka_busy_lanes", &[1]);
    throughout(5 * A_WHILE, || assert!(member.handle().health().is_healthy()));

    desk.fails.store(true, SeqCst);
    desk.hangs.store(false, SeqCst);
    member.wait_for_ill_health(TaskOverdue, "keeps failing: the printer is out");
    member.wait_for_metric("karafka_lag", &[1]);
    desk.fails.store(false, SeqCst);
    member.wait_for_good_health();
    assert_eq!(desk.runs().len(), 1);
}

#[test]
fn a_run_that_lasts_past_the_next_due_time_is_a_problem() {
    let (scene, desk) = (Scene::new(1), Desk::default());
    desk.hangs.store(true, SeqCst);
    let member = desk.start(&scene, "* * * * * *");
    member.wait_for_ill_health(TaskOverdue, "is still running, and due again");
    member.stop();
    assert!(desk.runs().is_empty() && member.failures().is_empty());
}

#[test]
fn a_task_that_may_not_create_or_write_its_topic_says_so_and_goes_on_once_it_may() {
    let (broker, desk) = (SecuredBroker::shared(), Desk::default());
    let scene = Scene::on(broker, 1);
    let topic = format!("{}.task.{TASK}", scene.group.id());
    broker.allow(Right::ReadGroup, scene.group.id());
    broker.allow(Right::ReadTopic, &topic);
    let member = desk.start_with(&scene, "* * * * * *", Access::as_guest().config());

    member.wait_for_ill_health(TopicMissing, &topic);
    let _topic = broker.named_topic(&topic, 1);
    member.wait_for_ill_health(TaskOverdue, "cannot keep time");
    assert_eq!(desk.runs(), []);
    broker.allow(Right::WriteTopic, &topic);
    member.wait_for_good_health();
    eventually_eq("a run", false, || desk.runs().is_empty());
}
