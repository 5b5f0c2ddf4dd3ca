//! The dashboard in a browser: each page and each action, by keyboard, with hostile text.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use karafka::prelude::*;
use karafka::{Config, ControlOrder};
use karafka_tests::{
    Broker, Group, HeldPort, RawRecord, Topic, block_on, eventually, eventually_eq, fresh_name,
};

use crate::support::{Browser, Member, quick_config};

const TOKEN: &str = "open sesame";
/// Markup, a way out of an attribute, and a character that would turn the rest of a line around.
const HOSTILE: &str = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>\u{202e}";
const SHOWN: &str = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>\\u{202e}";

#[derive(Default)]
pub struct Witness {
    handled: Mutex<Vec<String>>,
    is_mended: AtomicBool,
    runs: AtomicUsize,
}

#[karafka::contract("prices", payload = u64, key = String)]
pub struct Prices;

/// Fails at a payload that begins with `poison`, and has that payload as its error.
#[karafka::consumer(payload = String, format = Text)]
struct Charge {
    #[state]
    witness: Arc<Witness>,
}

impl Consumer for Charge {
    async fn consume(&mut self, batch: &Batch<String>, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            let text =
                String::from_utf8_lossy(message.raw_payload().unwrap_or_default()).into_owned();
            if text.starts_with("poison") && !self.witness.is_mended.load(SeqCst) {
                return Err(Error::permanent(text));
            }
            self.witness.handled.lock().unwrap().push(text);
            ctx.mark(message);
        }
        Ok(())
    }
}

#[karafka::routes(state = Arc<Witness>)]
#[consumer_group("billing")]
mod three_kinds {
    #[topic("plain")]
    type Plain = super::Charge;

    #[topic("lanes")]
    #[virtual_partitions(max = 4)]
    type Lanes = super::Charge;

    #[topic("transactional")]
    #[transactional]
    #[batch(max = 1)]
    type Transactional = super::Charge;
}

#[karafka::routes(state = Arc<Witness>)]
#[consumer_group("billing")]
mod everything {
    use super::*;

    #[topic("payments")]
    #[retry(backoff = "1h", max_backoff = "1h")]
    type Payments = Charge;

    #[topic("orders")]
    #[retry_later("1h")]
    #[dead_letter_queue("letters")]
    type Orders = Charge;

    #[scheduled_messages("reminders")]
    struct Reminders;

    #[recurring("report", cron = "0 3 29 2 *")]
    #[karafka::component]
    struct Report {
        #[state]
        witness: Arc<Witness>,
        #[lookup]
        prices: Table<Prices>,
    }

    impl Task for Report {
        async fn run(&mut self, _: SystemTime, _: &Ctx) -> karafka::Result {
            self.witness.runs.fetch_add(self.prices.len(), SeqCst);
            if self.witness.is_mended.load(SeqCst) { Ok(()) } else { Err(HOSTILE.into()) }
        }
    }
}

fn with_dashboard(config: Config) -> Config {
    config.dashboard("127.0.0.1:0").dashboard_option("token", TOKEN)
}

fn url(member: &Member, page: &str) -> String {
    format!("http://{}/#/{page}", member.handle().dashboard_address().unwrap())
}

fn sign_in(browser: &Browser, url: &str) {
    browser.open(url);
    browser.fill("[name=token]", TOKEN);
    browser.activate("button", "Sign in");
    browser.wait_for("nav", "Overview");
}

/// Waits for the open dialog's plan to have `planned`, and confirms it.
#[track_caller]
fn confirm(browser: &Browser, planned: &str) {
    browser.wait_for("dialog .plan", planned);
    assert_harmless(browser);
    browser.activate("dialog footer button:last-child", "");
    browser.wait_for_no("dialog", " ");
}

/// No text has become markup, and the page fits a phone.
#[track_caller]
fn assert_harmless(browser: &Browser) {
    let markup = "document.querySelectorAll('img:not(.brand img), body script, [onerror]').length";
    assert_eq!(browser.evaluate(markup), 0);
    assert!(!browser.text("body").contains('\u{202e}'));
    browser.resize(375, 700);
    assert_eq!(
        browser.evaluate("document.documentElement.scrollWidth <= 375"),
        true,
        "{}",
        browser.text("h1")
    );
    browser.resize(1300, 900);
}

#[track_caller]
fn wait_until_handled(witness: &Witness, text: &str, times: usize) {
    let count = || witness.handled.lock().unwrap().iter().filter(|it| it.starts_with(text)).count();
    eventually_eq(&format!("the calls with {text:?}"), times, count);
}

#[test]
fn a_poison_message_is_seen_skipped_and_kept_on_each_kind_of_route() {
    let (broker, witness) = (Broker::shared(), Arc::<Witness>::default());
    let (group, kinds) = (broker.group(), ["plain", "lanes", "transactional"]);
    let topics = kinds.map(|_| broker.topic(3));
    let mut config =
        with_dashboard(quick_config(&broker.address()).rename_group("billing", group.id()));
    for (kind, topic) in kinds.iter().zip(&topics) {
        config = config.rename_topic("billing", kind, topic.name());
    }
    let start = |_| {
        Member::start(
            App::with_state(three_kinds::routes(), witness.clone()).config(config.clone()),
        )
    };
    let members = [0, 1, 2].map(start);
    let browser = Browser::start();
    group.wait_for_sharing(3, 9);
    let mut expected = Vec::new();
    for (partition, (kind, topic)) in (0..).zip(kinds.iter().zip(&topics)) {
        let texts = ["before", "poison", "after"].map(|text| format!("{text} {kind}"));
        topic.write(texts.clone().map(|text| RawRecord::new(partition, text).with_key("k")));
        expected.extend(texts.into_iter().filter(|text| !text.starts_with("poison")));
    }

    sign_in(&browser, &url(&members[0], ""));
    browser.wait_for(".heading", "3 processes");
    for (partition, (kind, topic)) in (0..).zip(kinds.iter().zip(&topics)) {
        browser
            .open(&url(&members[0], &format!("route?group={}&topic={}", group.id(), topic.name())));
        browser.wait_for(".problem", &format!("{}/{partition} keeps failing", topic.name()));
        browser.wait_for(".problem", "offset 1");
        browser.activate(".problem button", "Skip message");
        confirm(&browser, &format!("poison {kind}"));
        group.wait_for_no_lag(topic);
    }
    browser.activate("nav a", "Overview");
    browser.wait_for("h1", "All is well");
    let mut handled = witness.handled.lock().unwrap().clone();
    handled.sort();
    expected.sort();
    assert_eq!(handled, expected);

    browser.activate("nav a", "Record of orders");
    browser.wait_for("tbody tr:first-child", &format!("skip {}/2 at 1", topics[2].name()));
    browser.activate("tbody tr:first-child a", "The copy is in");
    browser.wait_for("details[open] pre", "poison transactional");
}

/// An app with a route of each kind, and a browser that is signed in to it.
struct Visit {
    browser: Browser,
    member: Member,
    witness: Arc<Witness>,
    group: Group,
    payments: Topic,
    orders: Topic,
    reminders: Topic,
}

#[test]
fn each_page_and_action_works_and_shows_hostile_text_as_text() {
    let (broker, witness) = (Broker::shared(), Arc::<Witness>::default());
    let group = Group::new(&broker.address(), &format!("{}<img src=x>", fresh_name()));
    let [payments, orders, letters, reminders, prices] = [1; 5].map(|count| broker.topic(count));
    prices.write([RawRecord::new(0, "450").with_key(HOSTILE)]);
    let config = with_dashboard(quick_config(&broker.address()))
        .rename_group("billing", group.id())
        .rename_contract("prices", prices.name())
        .rename_topic("billing", "payments", payments.name())
        .rename_topic("billing", "orders", orders.name())
        .rename_topic("billing", "reminders", reminders.name())
        .route_option("billing", "orders", "dead_letter_queue.topic", letters.name());
    let member =
        Member::start(App::with_state(everything::routes(), witness.clone()).config(config));
    let visit =
        Visit { browser: Browser::start(), member, witness, group, payments, orders, reminders };
    let browser = &visit.browser;

    // A link survives the sign-in.
    browser.open(&url(&visit.member, "graph"));
    browser.fill("[name=token]", "a guess");
    browser.activate("button", "Sign in");
    browser.wait_for("[role=alert]", "that is not the token");
    sign_in(browser, &url(&visit.member, "graph"));
    for name in [visit.orders.name(), letters.name(), prices.name(), "Scheduler", "<img src=x>"] {
        browser.wait_for(".graph title", name);
    }
    assert_harmless(browser);

    visit.set_things_wrong();
    visit.read_messages();
    visit.run_the_task();
    visit.retry_the_partition();
    visit.replay_letters();
    visit.pause_and_reset();
    visit.skip_while_paused();
    visit.cancel_a_schedule();

    browser.activate("nav a", "Tables");
    browser.wait_for("tbody", "Loaded");
    assert_eq!(browser.text("td[data-label=Rows]"), "1");
    assert_harmless(browser);
    let pause = ControlOrder::pause(visit.orders.name()).by(HOSTILE);
    block_on(visit.member.handle().order(visit.group.id(), pause)).unwrap();
    browser.activate("nav a", "Record of orders");
    browser.wait_for("td[data-label=By]", SHOWN);
    for order in ["retry", "pause", "resume", "reset"] {
        browser.wait_for("tbody", &format!("{order} {}", visit.payments.name()));
    }
    assert_harmless(browser);
    visit.meet_a_stranger();

    browser.activate("button", "Light or dark");
    assert_eq!(browser.evaluate("getComputedStyle(document.body).colorScheme"), "dark");
    browser.activate("button", "Sign out");
    browser.wait_for("h1", "Sign in");
    assert_eq!(browser.evaluate("fetch('api/status').then((it) => it.status)"), 401);
}

impl Visit {
    fn set_things_wrong(&self) {
        let poison =
            |text: &str| RawRecord::new(0, format!("poison {text} {HOSTILE}")).with_key(HOSTILE);
        let headers = vec![(HOSTILE.into(), Some(HOSTILE.into()))];
        self.payments.write([
            RawRecord { headers, ..poison("payment") },
            RawRecord::new(0, r#"{"id":123456789012345678901234567890,"price":1.10}"#),
            RawRecord::new(0, [0, 0xff, 0x10]).with_key("binary"),
            RawRecord::new(0, "x".repeat(100_000) + "needle"),
        ]);
        self.orders.write(["order 1", "order 2", "order 3", "refund"].map(poison));
        self.browser.activate("nav a", "Overview");
        self.browser.wait_for(".problem .cause", &format!("poison payment {SHOWN}"));
        self.browser.wait_for("h1", "1 problem needs attention");
        assert_harmless(&self.browser);
        self.group.wait_for_no_lag(&self.orders);
    }

    fn read_messages(&self) {
        let browser = &self.browser;
        browser.activate(".problem a", "View message");
        browser.wait_for("details[open] pre", SHOWN);
        browser.wait_for("details[open] dt", &format!("Header {SHOWN}"));
        for offset in 1..4 {
            browser.activate("summary", &format!("0 @ {offset}"));
        }
        browser.wait_for("pre", "\"id\": 123456789012345678901234567890,\n  \"price\": 1.10");
        browser.wait_for("pre", "00 ff 10");
        browser.wait_for("main", "Only the start is shown");
        assert!(!browser.text("main").contains("needle"));
        assert_harmless(browser);

        browser.fill("[name=text]", "needle");
        browser.activate("button", "Show");
        browser.wait_for("h2", "1 message");
        let download = "fetch(document.querySelector('[download]').href).then((it) => it.text())";
        assert_eq!(browser.evaluate(download), "x".repeat(100_000) + "needle");
        browser.open(&url(
            &self.member,
            &format!("messages?topic={}&key=binary", self.payments.name()),
        ));
        browser.wait_for("details[open] summary", "0 @ 2");
        browser.fill("[name=from]", "2999-01-01T00:00Z");
        browser.activate("button", "Show");
        browser.wait_for("main", "No messages");
        browser.open(&url(&self.member, &format!("messages?topic={HOSTILE}")));
        browser.wait_for(".notice", "neither reads nor writes");
        assert_harmless(browser);
    }

    fn run_the_task(&self) {
        self.browser.activate("nav a", "Recurring tasks");
        self.browser.wait_for("tbody", "Never");
        self.browser.wait_for("tbody", "-02-29 03:00:00 UTC");
        self.browser.activate("button", "Run now");
        self.browser.wait_for("dialog .plan", "report");
        assert_eq!(self.witness.runs.load(SeqCst), 0);
        confirm(&self.browser, "report");
        self.browser.wait_for("tbody .cause", "<script>alert(2)</script>");
        assert_harmless(&self.browser);
        self.witness.is_mended.store(true, SeqCst);
        self.browser.wait_for_no("tbody", "Never");
    }

    fn retry_the_partition(&self) {
        self.browser.activate("nav a", "Overview");
        self.browser.activate("tbody a", self.payments.name());
        self.browser.wait_for("td[data-label=Error]", SHOWN);
        self.browser.wait_for("td[data-label=State]", "Retry in");
        assert_harmless(&self.browser);
        self.browser.activate("td button", "Retry");
        confirm(&self.browser, "The backoff ends");
        wait_until_handled(&self.witness, "poison payment", 1);
    }

    fn replay_letters(&self) {
        let browser = &self.browser;
        browser.activate("nav a", "Dead letters");
        browser.wait_for("summary", &format!("poison order 1 {SHOWN}"));
        assert_eq!(browser.text("summary .badge"), "3,1");
        assert_harmless(browser);
        browser.activate("[aria-label='Replay 0@1']", "");
        confirm(browser, "1 letter");
        wait_until_handled(&self.witness, "poison order 2", 1);
        browser.wait_for("h2", "3 letters");
        browser.activate("[aria-label='Select 0@2']", "");
        browser.activate("button", "Replay 1 selected");
        confirm(browser, "1 letter");
        wait_until_handled(&self.witness, "poison order 3", 1);
        browser.activate("button", "Replay all");
        confirm(browser, "2 letters");
        browser.wait_for("main", "No letter is waiting");
        wait_until_handled(&self.witness, "poison refund", 1);
        wait_until_handled(&self.witness, "poison order", 3);
        browser.activate("nav a", "Overview");
        browser.activate("tbody a", self.orders.name());
        browser.wait_for("td[data-label=Parked]", "0 under 0 keys");
    }

    fn pause_and_reset(&self) {
        let browser = &self.browser;
        browser.activate("nav a", "Overview");
        browser.activate("tbody a", self.payments.name());
        browser.activate("button", "Pause route");
        confirm(browser, "<img src=x>");
        self.payments.write([RawRecord::new(0, "late")]);
        browser.wait_for("td[data-label=State]", "Paused");
        browser.wait_for("td[data-label=Lag]", "1");
        wait_until_handled(&self.witness, "late", 0);
        browser.activate(".problem button", "Resume");
        confirm(browser, "Consuming goes on");
        wait_until_handled(&self.witness, "late", 1);

        self.group.wait_for_no_lag(&self.payments);
        browser.activate("button", "Reset offsets");
        browser.fill("[name=to]", "yesterday");
        browser.wait_for("dialog .notice", "not a position");
        browser.fill("[name=to]", "4");
        confirm(browser, "Will run again\n1 message");
        wait_until_handled(&self.witness, "late", 2);
        wait_until_handled(&self.witness, "poison payment", 1);
    }

    fn skip_while_paused(&self) {
        let browser = &self.browser;
        browser.activate("tbody button", "Pause");
        confirm(browser, self.payments.name());
        self.payments.write([RawRecord::new(0, "unwanted")]);
        browser.activate("tbody button", "Skip");
        confirm(browser, "unwanted");
        browser.activate("tbody button", "Resume");
        confirm(browser, "Consuming goes on");
        self.group.wait_for_no_lag(&self.payments);
        wait_until_handled(&self.witness, "unwanted", 0);
    }

    fn cancel_a_schedule(&self) {
        let (producer, browser) = (self.member.handle().producer(), &self.browser);
        let (due, record) =
            (SystemTime::now() + Duration::from_secs(3600), Record::new(self.orders.name()));
        block_on(producer.schedule(self.reminders.name(), HOSTILE, due, record.payload("x")))
            .unwrap();
        browser.activate("nav a", "Schedules");
        browser.wait_for("tbody", SHOWN);
        browser.activate("td button", "Cancel");
        confirm(browser, SHOWN);
        browser.wait_for("main", "No schedule is pending");
    }

    /// A member of the group that is no karafka process, and so does not answer.
    fn meet_a_stranger(&self) {
        use rdkafka::consumer::{BaseConsumer, Consumer};
        let stranger: BaseConsumer = rdkafka::ClientConfig::new()
            .set("bootstrap.servers", Broker::shared().address())
            .set("group.id", self.group.id())
            .set("client.id", HOSTILE)
            .set("partition.assignment.strategy", "cooperative-sticky")
            .create()
            .unwrap();
        stranger.subscribe(&[self.payments.name()]).unwrap();
        self.browser.activate("nav a", "Overview");
        self.browser.wait_for(".problem.warn", &format!("by {SHOWN}"));
        eventually("the stranger to be named", || {
            stranger.poll(Duration::ZERO);
            Some(self.browser.text(".problem.bad"))
                .filter(|it| !it.contains(SHOWN))
                .map_or(Ok(()), Err)
        });
        assert_harmless(&self.browser);
    }
}

#[test]
fn a_read_only_dashboard_has_no_actions_and_says_what_is_away() {
    let nobody = HeldPort::new().unwrap();
    let config = with_dashboard(Config::new().brokers(nobody.address().to_string()));
    let app = App::with_state(three_kinds::routes(), Arc::default());
    let member = Member::start(app.config(config.dashboard_option("read_only", true)));
    let browser = Browser::start();
    sign_in(&browser, &url(&member, "route?group=billing&topic=plain"));
    browser.wait_for("#sidebar", "Read-only");
    browser.wait_for("h1", "plain");
    assert_eq!(browser.text("main button"), "");
    for (page, text) in [
        ("Dead letters", "No dead-letter topic"),
        ("Schedules", "No scheduler"),
        ("Recurring tasks", "No recurring task"),
        ("Tables", "No lookup table"),
        ("Overview", "The state is not known"),
    ] {
        browser.activate("nav a", page);
        browser.wait_for("main", text);
    }
    browser.wait_for("#banners", "the status of billing");
    drop(member);
    browser.wait_for("#banners", "The dashboard does not answer");
}
