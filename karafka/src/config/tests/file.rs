use std::time::Duration;

use karafka_rules::{Cluster, Declaration, InitialOffset};

use karafka_rules::{
    DeadLetterQueue, Multiplexing, MultiplexingKey, OffsetMetadataStrategy, OnFailure, Throttle,
    VirtualPartitions,
};

use super::*;
use crate::config::app::APP_SETTINGS;
use crate::config::values::LogFormat;

const VERSION_1: &str = include_str!("version_1.toml");
const TASKS: &str = include_str!("version_1_tasks.toml");
const FEATURES: &str = include_str!("version_1_features.toml");

#[test]
fn version_1_reads_as_it_always_has_however_it_was_saved() {
    let seconds = Duration::from_secs;
    for text in [
        VERSION_1.to_owned(),
        format!("\u{feff}{VERSION_1}"),
        VERSION_1.replace('\n', "\r\n"),
        VERSION_1.replace("version = 1\n", ""),
        VERSION_1.replace(r#"["kafka-1:9092", "kafka-2:9092"]"#, "' kafka-1:9092 , kafka-2:9092,'"),
    ] {
        let config = from_file(text);
        assert_eq!(config.app_values().log_format, LogFormat::Json);
        let mut table = table();
        table.groups[1].cluster = Some(Cluster::new("analytics"));
        let plan = config.plan(table).unwrap();
        assert_eq!(brokers(&plan), "kafka-1:9092,kafka-2:9092");
        assert_eq!(plan.limits.commit_interval, seconds(2));
        assert_eq!(plan.limits.drain_timeout, seconds(10));
        assert_eq!(plan.limits.shutdown_timeout, seconds(15));
        assert_eq!(plan.limits.stall_after, seconds(120));
        assert_eq!(plan.limits.max_buffered, 64 << 20);

        assert_eq!(plan.clusters[&None].producer["queue.buffering.max.ms"], "0.5");
        assert_eq!(plan.clusters[&None].producer["debug"], "cgrp,fetch");
        assert_eq!(of_connections(&plan, "fetch.min.bytes"), [Some("1024"); 3]);
        assert_eq!(of_connections(&plan, "check.crcs"), [Some("true"); 3]);
        assert_eq!(of_connections(&plan, "client.rack"), ["b", "c", "a"].map(Some));

        let [billing, slow, reports] = &plan.subscriptions[..] else {
            panic!("three connections");
        };
        assert_eq!([&billing.group, &slow.group], ["staging-billing"; 2]);
        assert_eq!(billing.routes[0].topic, "staging.orders");
        let expected = Effective {
            initial_offset: InitialOffset::Latest,
            batch_max: 100,
            batch_min: 20,
            batch_wait: Duration::from_millis(50),
            backoff: seconds(2),
            max_backoff: seconds(60),
            timeout: Some(seconds(30)),
            max_in_flight: Some(8),
            ..Effective::default()
        };
        assert_eq!(billing.routes[0].options, expected);
        assert_eq!(slow.routes[0].options.batch_max, 1);
        assert_eq!(reports.routes[0].topic, "orders");
        let config = [("cleanup.policy", "compact,delete"), ("retention.ms", "1000")];
        let config = config.map(|(name, value)| (name.into(), value.into())).into();
        let declare = Some(Declaration { partitions: Some(6), replication: Some(2), config });
        assert_eq!(reports.routes[0].options, Effective { declare, ..Effective::default() });

        let analytics = &plan.clusters[&reports.cluster];
        assert_eq!(addresses(&analytics.brokers), "kafka-3:9092,kafka-4:9092");
        assert_eq!(analytics.producer["queue.buffering.max.ms"], "7");
        assert_eq!(reports.properties["sasl.username"], "reports");
    }
}

#[test]
fn the_features_of_version_1_read_as_they_always_have() {
    let plan = crate::config::fuzzing::plan(from_file(FEATURES)).unwrap();
    let Multiplexing { min, max, boot, scale_delay } = plan.subscriptions[0].multiplexing;
    assert_eq!((min, max, boot, scale_delay.as_secs()), (1, 4, 3, 30));
    assert_eq!(plan.subscriptions[1].multiplexing.max, 6);
    let dashboard = from_file(FEATURES).dashboard_plan();
    assert_eq!(dashboard.token.unwrap().read().unwrap(), "sample");
    assert_eq!(
        (dashboard.read_only, dashboard.hosts.join(" ")),
        (true, "ops.example.com ops".into())
    );
    let options = &plan.subscriptions[0].routes[0].options;
    let expected = Effective {
        virtual_partitions: Some(VirtualPartitions {
            max: 8,
            keys_per_call: 5,
            on_failure: OnFailure::Isolate,
            offset_metadata_strategy: OffsetMetadataStrategy::Current,
        }),
        dead_letter_queue: Some(DeadLetterQueue { topic: "letters".into(), max_retries: Some(3) }),
        offset_metadata_cache: false,
        throttle: Some(Throttle { limit: 100, per: Duration::from_secs(60) }),
        delay: Some(Duration::from_secs(5)),
        expire: Some(Duration::from_secs(2 * 24 * 3600)),
        ..Effective::default()
    };
    assert_eq!(*options, expected);
    let waits = [10, 5400].map(Duration::from_secs).into();
    assert_eq!(plan.subscriptions[1].routes[0].options.retry_later, Some(waits));
}

#[test]
fn the_tasks_and_tables_of_version_1_read_as_they_always_have() {
    #[karafka::contract("rates", payload = f64, key = String)]
    struct Rates;

    #[karafka::component]
    struct Nightly;

    impl crate::Task for Nightly {
        async fn run(&mut self, _: std::time::SystemTime, _: &crate::Ctx) -> crate::Result {
            Ok(())
        }
    }

    let route = crate::routing::Route::recurring::<Nightly>("nightly", "0 3 * * *");
    let group = crate::routing::ConsumerGroup::new("reports").route(route);
    let plan =
        from_file(TASKS).embedded().plan(crate::Routes::new().consumer_group(group).bind(()));
    let plan = plan.unwrap();
    let task = plan.subscriptions[0].routes[0].options.recurring.as_ref().unwrap();
    assert_eq!([&*task.name, &task.cron, &task.zone], ["nightly", "15 4 * * *", "Asia/Tokyo"]);
    assert_eq!(plan.clusters[&None].table_sizes.of(<Rates as crate::Contract>::spec()), 2 << 30);
}

#[test]
fn every_setting_is_in_a_sample_of_version_1() {
    let entries = [VERSION_1, FEATURES, TASKS].map(|text| from_file(text).entries).concat();
    let keys = Vec::from_iter(entries.iter().map(|entry| format!(".{}", entry.key)));
    let names = (APP_SETTINGS.map(|it| it.name).into_iter())
        .chain(Setting::ALL.map(Setting::name))
        .chain(MultiplexingKey::ALL.map(MultiplexingKey::name));
    for name in names {
        assert!(keys.iter().any(|key| key.ends_with(&format!(".{name}"))), "{name}");
    }
}

#[test]
fn the_sample_in_the_manual_is_right() {
    let manual = include_str!("../../../../docs/settings.md");
    let (_, rest) = manual.split_once("```toml\n").unwrap();
    let plan = plan(from_file(rest.split_once("```").unwrap().0));
    assert_eq!(brokers(&plan), "kafka-1:9093,kafka-2:9093");
    assert_eq!(plan.subscriptions[0].routes[0].topic, "staging.orders");
}

#[test]
fn a_later_version_is_refused_without_judging_its_keys() {
    let config = from_file("future = true\nversion = 2");
    assert_complaint(config, &["karafka.toml:2", "of version 2", "newer karafka"]);
    assert_complaint(from_file("version = 'one'"), &["write `version = 1`"]);
}

#[test]
fn every_problem_is_listed_with_its_line() {
    let text = "\u{feff}brokres = 'a:1'\r\n\r\ncommit_interval = 5\r\n[kafka]\r\nlinger.sm = 1\r\n";
    assert_eq!(
        from_file(text).plan(table()).err().unwrap().to_string(),
        "3 problems in the settings or the routes

karafka.toml:1: unknown key \"brokres\"
  help: did you mean `brokers`?

karafka.toml:3: the duration \"5\" has no unit
  help: write \"5ms\" or \"5s\"

karafka.toml:5: unknown librdkafka property \"linger.sm\"
  help: did you mean `linger.ms`?"
    );
}

#[test]
fn a_mistake_names_its_cause_and_its_fix() {
    #[rustfmt::skip]
    let cases = [
        ("brokers = a:1", [":1: this is not valid TOML", "double quotes"]),
        ("embedded\u{a0}= true", [":1: this is not valid TOML", "special space"]),
        ("embedded = true\rversion = 1", [":1: this is not valid TOML", "line ends"]),
        ("embedded = true\nembedded = true", [":2: ", "keep one value"]),
        ("embedded = true\nbrokers = 'a:1'", ["both set; see karafka.toml:1", "keep one"]),
        ("brokers = [1]", ["\"brokers\" has the wrong type: array", "each element"]),
        ("stall_after = 12:00:00", ["wrong type: datetime", "write one number"]),
        ("max-buffered = '1GiB'", ["unknown key", "did you mean `max_buffered`?"]),
        ("console = 1", ["unknown key \"console\"", "write `brokers`, "]),
        ("dashboard = 1", ["is not a table", "write `dashboard.listen = "]),
        ("dashboard.tokn = 'a'", ["no setting \"tokn\"", "did you mean `token`?"]),
        ("dashboard.token = ' '", ["token is empty", "a long random one"]),
        ("dashboard.hosts = ['http://a']", ["not a host's name", "without a scheme"]),
        ("[servers.other]", ["unknown key \"servers\"", "`groups`"]),
        ("[clusters.other]\nbroker = 'a:1'", [":2: unknown key", "did you mean `brokers`?"]),
        ("clusters.other.brokers = 'a:1'", ["no consumer group is on cluster", "#[cluster("]),
        ("linger.ms = 5", ["unknown key \"linger.ms\"", "into a `kafka` table"]),
        ("bootstrap.servers = 'a:1'", ["unknown key", "the `brokers` setting"]),
        ("kafka = 1", ["\"kafka\" is not a table", "`[kafka]`"]),
        ("[kafka]\nbrokers = 'a:1'", [":2: unknown key", "above the first"]),
        ("[kafka]\ngroup.id = 'a'", ["set by karafka itself", "consumer_group"]),
        ("[kafka]\nacks = 1\n'request.required.acks' = 1", [":3: ", "set by karafka.toml:2"]),
        ("[kafka]\nsasl.password = 1_000", ["wrong type: integer", "double quotes"]),
        ("[groups.biling]\nname = 'a'", [":2: no consumer group", "did you mean `billing`?"]),
        ("[groups.billing.topic.orders]", ["unknown key \"topic\"", "did you mean `topics`?"]),
        ("[groups.billing.kafka]\nlinger.ms = 1", ["a producer's property", "whole app"]),
        ("groups.billing.topics.order.timeout = '1s'", ["no topic \"order\"", "`orders`?"]),
        ("groups.billing.topics.orders.batch.mxa = 1", ["\"batch.mxa\"", "`batch.max`?"]),
        ("groups.billing.topics.orders.batch = 1", ["not a setting", "write `batch.max`"]),
        ("groups.billing.topics.orders.batch.max = 0", ["cannot be 0", "from 1 to"]),
        ("groups.billing.topics.orders.name = 'a b'", ["topic \"a b\"", "use only ASCII"]),
        ("[groups.billing.topics.refunds.eu]", ["unknown key \"eu\"", "\"refunds.eu\", put it in"]),
        ("groups.billing.subscription_groups.slw.kafka.check.crcs = true", ["\"slw\"", "`slow`?"]),
        ("\"\\u001b[2J\\n\" = 1", [":1: unknown key", r#""\u{1b}[2J\n""#]),
    ];
    for (text, parts) in cases {
        assert_complaint(from_file(text), &parts);
    }
}

#[test]
fn other_encodings_are_refused() {
    let latin_1 = b"embedded = true\n# caf\xe9";
    assert_complaint(from_file(latin_1), &["karafka.toml:2", "as UTF-8"]);
    for text in ["embedded = true", "\u{feff}embedded = true"] {
        let utf_16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert_complaint(from_file(utf_16), &["karafka.toml:1", "as UTF-8"]);
    }
}

#[test]
fn a_file_that_is_cut_anywhere_gives_a_plan_or_a_placed_error() {
    for end in 0..VERSION_1.len() {
        let config = Config::new().embedded().overlaid(from_file(&VERSION_1[..end]));
        if let Err(error) = config.plan(table()) {
            assert!(error.to_string().contains("karafka.toml:"), "{error}");
        }
    }
}

#[test]
fn no_mistake_shows_a_password() {
    for text in [
        "[kafka]\nsasl.password = hunter2",
        "[kafka]\nsasl.password = \"hunter2",
        "[kafka]\nsasl.password = \"hunter2\\q\"",
        "[kafka]\nsasl.password: hunter2",
        "[kafka]\nsasl.password = 'hunter2'\nsasl.password = 'hunter2'",
        "[kafka]\nsasl.password = 'hunter2'\n'sasl.password' = 'hunter2'",
        "[kafka]\nsasl.password = ['hunter2']",
        "[kafka]\nsasl.pasword = 'hunter2'",
        "sasl.password = 'hunter2'",
        "brokers = 'me:hunter2,x@a:1'",
    ] {
        let config = from_file(text);
        let shown = format!("{config:?}{}", complaint(config.clone()));
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_named_file_must_exist_and_the_flag_wins_over_the_variable() {
    let directory = tempfile::tempdir().unwrap();
    let (present, absent) = (directory.path().join("a"), directory.path().join("b"));
    std::fs::write(&present, "brokers = 'file:1'").unwrap();
    let naming = |path: &std::path::Path| [("KARAFKA_CONFIG".into(), path.into())];

    assert_eq!(brokers(&plan(Config::read(None, naming(&present)))), "file:1");
    assert_eq!(brokers(&plan(Config::read(Some(present), naming(&absent)))), "file:1");
    assert_complaint(Config::read(None, naming(&absent)), &["KARAFKA_CONFIG: cannot read"]);
    assert_complaint(Config::read(Some(directory.path().into()), []), &["--config: cannot read"]);
}
