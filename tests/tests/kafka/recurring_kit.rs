//! Recurring tasks under the test kit.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::testing::TestApp;
use karafka::{Config, Hook, Routes};
use karafka_tests::block_on;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Default)]
pub struct Script {
    /// The due time and the start of each call.
    calls: Arc<Mutex<Vec<(SystemTime, SystemTime)>>>,
    /// What the next calls do, the last first.
    steps: Arc<Mutex<Vec<&'static str>>>,
}

impl Script {
    fn dues(&self) -> Vec<SystemTime> {
        self.calls.lock().unwrap().iter().map(|call| call.0).collect()
    }
}

#[karafka::component]
pub struct Scripted(#[state] Script);

impl Task for Scripted {
    async fn run(&mut self, due: SystemTime, ctx: &Ctx) -> karafka::Result {
        self.0.calls.lock().unwrap().push((due, ctx.now()));
        ctx.producer().send(Record::new("reports").json(&seconds(due))?).await?;
        let step = self.0.steps.lock().unwrap().pop();
        match step {
            Some("fail") => Err("declined".into()),
            Some("panic") => panic!("a scripted panic"),
            Some("hang") => std::future::pending().await,
            Some("heed") => {
                ctx.stopping().await;
                Ok(())
            }
            Some("slow") => {
                tokio::time::sleep(HOUR * 7 / 2).await;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// Starts an hourly task, and gives its first due time.
async fn hourly(options: RouteOptions, steps: &[&'static str]) -> (TestApp, Script, SystemTime) {
    let script = Script::default();
    script.steps.lock().unwrap().extend(steps.iter().rev());
    let route = Route::recurring::<Scripted>("hourly", "0 * * * *").options(options);
    let routes = Routes::new().consumer_group(ConsumerGroup::new("jobs").route(route));
    let app = TestApp::with_state(routes, script.clone()).await;
    let first = UNIX_EPOCH + HOUR * (seconds(app.now()) / 3600 + 1) as u32;
    (app, script, first)
}

async fn advance_past(app: &TestApp, time: SystemTime) {
    app.advance(time.duration_since(app.now()).unwrap() + Duration::from_secs(600)).await;
}

#[tokio::test(start_paused = true)]
async fn a_nightly_task_runs_once_a_day_for_a_year_across_both_changes_of_the_clocks() {
    // A task takes none of these defaults.
    #[karafka::routes(state = Script)]
    #[consumer_group("jobs")]
    #[virtual_partitions]
    #[dead_letter_queue("dead")]
    #[declare(partitions = 3)]
    mod jobs {
        #[recurring("nightly", cron = "30 2 * * *", zone = "Europe/Warsaw")]
        type Nightly = crate::recurring_kit::Scripted;
    }

    let script = Script::default();
    let app = TestApp::with_state(jobs::routes(), script.clone()).await;
    app.advance(HOUR * 24 * 380).await;

    assert!(script.calls.lock().unwrap().iter().all(|(due, at)| seconds(*due) == seconds(*at)));
    let dues = Vec::from_iter(script.dues().into_iter().map(seconds));
    assert!((379..=381).contains(&dues.len()), "{}", dues.len());
    // 02:30 does not exist in spring, and runs at 03:00. In autumn it runs the first time round.
    let mut odd = Vec::from_iter(dues.windows(2).map(|it| (it[1] - it[0]) / 60));
    odd.retain(|minutes| *minutes != 24 * 60);
    odd.sort();
    odd.dedup();
    assert_eq!(odd, [23 * 60 + 30, 25 * 60]);
}

#[tokio::test(start_paused = true)]
async fn after_downtime_the_latest_missed_time_runs_once_and_restarts_repeat_nothing() {
    let (app, script, first) = hourly(RouteOptions::new(), &[]).await;
    app.stop().await;
    advance_past(&app, first + HOUR * 4).await;
    app.resume().await;
    app.advance(Duration::from_millis(10)).await;
    assert_eq!(script.dues(), [first + HOUR * 4]);

    // The run is not committed yet.
    app.crash().await;
    app.rebalance().await;
    advance_past(&app, first + HOUR * 5).await;
    assert_eq!(script.dues(), [first + HOUR * 4, first + HOUR * 5]);
}

#[tokio::test(start_paused = true)]
async fn an_error_a_panic_and_a_timeout_are_retried_with_the_same_time() {
    let options = RouteOptions::new().timeout(Duration::from_secs(5));
    let (app, script, first) = hourly(options, &["fail", "panic", "hang"]).await;
    advance_past(&app, first).await;

    assert_eq!(script.dues(), [first; 4]);
    let failures = app.failures();
    let kinds = failures.iter().map(|it| (it.attempt(), it.is_panic(), it.is_timeout()));
    assert_eq!(Vec::from_iter(kinds), [(1, false, false), (2, true, false), (3, false, true)]);
    assert!(failures.iter().all(|failure| failure.hook() == Hook::Task));
    assert!(script.calls.lock().unwrap()[1].1 >= first + Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_cut_short_comes_again_and_a_long_one_is_not_overlapped() {
    let (app, script, first) = hourly(RouteOptions::new(), &["hang", "heed", "slow"]).await;
    advance_past(&app, first).await;
    app.crash().await;
    app.advance(Duration::from_secs(1)).await;
    assert!(!app.events().iter().any(|it| matches!(it, karafka::Event::Stalled { .. })));
    app.rebalance().await;
    advance_past(&app, first + HOUR * 4).await;

    assert_eq!(script.dues(), [first, first, first, first + HOUR * 3, first + HOUR * 4]);
}

#[tokio::test(start_paused = true)]
async fn a_transactional_run_commits_with_its_output() {
    let (app, script, first) = hourly(RouteOptions::new().transactional(), &["fail"]).await;
    advance_past(&app, first).await;
    app.abort_next_transaction();
    advance_past(&app, first + HOUR).await;

    assert_eq!(script.dues()[..2], [first; 2]);
    let reports = Vec::from_iter(app.records("reports").iter().map(|it| it.json::<u64>()));
    assert_eq!(reports, [first, first + HOUR].map(seconds));
}

#[tokio::test(start_paused = true)]
async fn a_record_with_the_key_now_makes_an_extra_run() {
    let (app, script, first) = hourly(RouteOptions::new(), &[]).await;
    advance_past(&app, first).await;
    let asked = app.now();
    app.send(Record::new("jobs.task.hourly").key("now").payload("ada"));
    app.send(Record::new("jobs.task.hourly").key("stray").payload("?"));
    app.settle().await;
    app.crash().await;
    advance_past(&app, first + HOUR).await;
    assert_eq!(script.dues(), [first, asked, first + HOUR]);
}

#[test]
fn the_builders_mistakes_stop_the_start() {
    let task = |name: &str, cron| Route::<Script>::recurring::<Scripted>(name, cron);
    let good = || task("a", "* * * * *");
    let config = || Config::new().embedded();
    for (routes, config, text) in [
        (
            vec![task("a", "61 * * * *")],
            config(),
            "task \"a\": \"61 * * * *\" is no cron expression",
        ),
        (vec![task("a b", "* * * * *")], config(), "a task cannot be named"),
        (vec![task(&"a".repeat(245), "* * * * *")], config(), "shorten the name of the task"),
        (vec![good(), good()], config(), "give the task a name of its own"),
        (vec![good().options(RouteOptions::new().batch_max(2))], config(), "no option `batch.max`"),
        (vec![good().options(RouteOptions::new().declare())], config(), "no option `declare`"),
        (vec![good().pattern()], config(), "no option `pattern`"),
        (
            vec![good()],
            config().route_option("jobs", "a", "recurring.zone", "Mars"),
            "is no time zone",
        ),
    ] {
        let group = routes.into_iter().fold(ConsumerGroup::new("jobs"), ConsumerGroup::route);
        let app = App::with_state(Routes::new().consumer_group(group), Script::default());
        let error = block_on(app.config(config).start()).unwrap_err().to_string();
        assert!(error.contains(text), "{error}");
    }
}
