//! The shop example from the outside, and with it the command line that every app has.

mod process;
mod service;
mod tour;

use std::time::{Duration, Instant};

use karafka_tests::http::request_with;
use karafka_tests::{Broker, Group, eventually, eventually_eq};
use process::Shop;

/// Three routes, with the embedded broker's four partitions each.
const PARTITIONS: usize = 12;

#[track_caller]
fn assert_refused(shop: Shop, parts: &[&str]) {
    let mut shop = shop.start();
    shop.assert_exit(2);
    let complaint = shop.stderr();
    for part in parts {
        assert!(complaint.contains(part), "no {part:?} in: {complaint}");
    }
    assert_eq!(shop.stdout(), "");
}

#[test]
fn the_demo_ends_by_itself_with_a_summary() {
    let began = Instant::now();
    let mut shop = Shop::with_arguments("").start();
    shop.assert_exit(0);
    assert!(began.elapsed() < Duration::from_secs(15));
    let output = shop.stdout();
    for (text, times) in [
        ("billing  charged", 12),
        ("billing  mailed", 12),
        ("the bank did not answer", 1),
        ("Checked: 12 orders worth 147.00 EUR", 1),
    ] {
        assert_eq!(output.matches(text).count(), times, "{text}: {output}");
    }
    assert!(output.contains("(attempt 2)"), "{output}");
    assert_eq!(shop.stderr(), "");
}

#[test]
fn the_live_demo_has_a_poison_message_that_its_dashboard_skips() {
    let shop =
        Shop::with_arguments("live 127.0.0.1:0").variable("KARAFKA_DASHBOARD_TOKEN", "t").start();
    shop.wait_for(1, "Ctrl-C");
    let output = shop.stdout();
    let address =
        output.split(' ').find_map(|word| word.trim_end_matches('.').parse().ok()).unwrap();
    let ask = |request: &str, body: &str| {
        let headers =
            ["Host: localhost", "Authorization: Bearer t", "Content-Type: application/json"];
        let answer = request_with(address, request, &headers, body).unwrap();
        assert_eq!(answer.status, 200, "{answer:?}");
        serde_json::from_str::<serde_json::Value>(&answer.body).unwrap()
    };
    let problems = || ask("GET /api/status", "")["problems"].take();
    let poison = eventually("the poison message", || {
        let problems = problems();
        let is_poison = |it: &&serde_json::Value| {
            it["topic"] == "receipts" && it["group"] == "billing" && it["can_skip"] == true
        };
        problems.as_array().unwrap().iter().find(is_poison).cloned().ok_or(problems)
    });
    let skip = serde_json::json!({
        "group": "billing", "topic": "receipts", "partition": poison["partition"],
        "offset": poison["offset"].to_string(), "yes": true,
    });
    assert_eq!(ask("POST /api/skip", &skip.to_string())["applied"], true);
    eventually_eq("the problems", serde_json::json!([]), problems);
}

#[test]
fn it_serves_real_kafka_until_it_is_stopped() {
    let broker = Broker::shared();
    let address = broker.address();
    let (orders, receipts) = (broker.named_topic("orders", 2), broker.named_topic("receipts", 1));
    let mut shop = Shop::with_arguments("").variable("KARAFKA_BROKERS", &address).start();
    Shop::with_arguments(&format!("feed --brokers {address}")).start().assert_exit(0);
    shop.wait_for(12, "billing  mailed");
    Group::new(&address, "reports").wait_for_no_lag(&orders);
    shop.signal(libc::SIGTERM);
    shop.assert_exit(0);
    let billing = Group::new(&address, "billing");
    assert_eq!(billing.offsets(&orders), orders.end_offsets());
    assert_eq!(billing.offsets(&receipts), [12]);
}

#[test]
fn help_is_not_an_error() {
    let mut shop = Shop::with_arguments("--help").start();
    shop.assert_exit(0);
    assert!(shop.stdout().contains("--max-buffered <SIZE>"));
}

#[test]
fn an_unknown_flag_is_refused() {
    assert_refused(Shop::with_arguments("--embeded"), &["'--embeded'", "'--embedded'"]);
}

#[test]
fn a_bad_file_is_refused() {
    let shop = Shop::with_arguments("--embedded").file("karafka.toml", "\nstall_aftr = '1s'");
    assert_refused(shop, &["karafka.toml:2", "did you mean `stall_after`?"]);
    assert_refused(Shop::with_arguments("--config gone.toml"), &["--config", "gone.toml"]);
}

#[test]
fn a_bad_variable_is_refused() {
    let shop = Shop::with_arguments("").variable("KARAFKA_BROKER", "a:1");
    assert_refused(shop, &["KARAFKA_BROKER: ", "did you mean `KARAFKA_BROKERS`?"]);
}

#[test]
fn without_brokers_it_does_not_fall_back() {
    assert_refused(Shop::with_arguments("server"), &["--brokers", "--embedded"]);
}

#[test]
fn the_mistakes_of_all_sources_are_listed_together() {
    let shop = Shop::with_arguments("--embedded --max-buffered 1 --config other.toml")
        .file("other.toml", "groups.biling.name = 'a'")
        .file("karafka.toml", "not read")
        .variable("KARAFKA_STALL_AFTER", "soon");
    let parts = ["3 problems", "--max-buffered: ", "other.toml:1: ", "KARAFKA_STALL_AFTER: "];
    assert_refused(shop, &parts);
}

#[test]
fn int_and_term_stop_it_cleanly() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut shop = Shop::with_arguments("--embedded").start();
        shop.wait_for(PARTITIONS, "assigned");
        shop.signal(signal);
        shop.assert_exit(0);
        assert_eq!(shop.stderr().matches("released").count(), PARTITIONS);
        assert!(!shop.stderr().contains('\x1b'), "colour in a file");
    }
}

#[test]
fn tstp_quiets_it_until_it_is_stopped() {
    let mut shop = Shop::with_arguments("--embedded").start();
    shop.wait_for(PARTITIONS, "assigned");
    shop.signal(libc::SIGTSTP);
    shop.wait_for(2, "state=Quiet\n");
    assert!(!shop.stderr().contains("released"));
    shop.signal(libc::SIGTERM);
    shop.assert_exit(0);
}

#[test]
fn flags_win_over_variables_and_variables_over_the_file() {
    let file = "log_format = 'text'\n[groups]\nbilling.name = 'file'\nreports.name = 'file-too'";
    let mut shop = Shop::with_arguments("--log-format json")
        .file("karafka.toml", &format!("embedded = true\n{file}"))
        .variable("KARAFKA_LOG_FORMAT", "text")
        .variable("KARAFKA_GROUPS_BILLING_NAME", "variable")
        .start();
    shop.wait_for(PARTITIONS, "assigned");
    shop.signal(libc::SIGTERM);
    shop.assert_exit(0);
    let mut groups: Vec<_> = (shop.stderr().lines())
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap())
        .filter_map(|line| Some(line["group"].as_str()?.to_owned()))
        .collect();
    groups.sort();
    groups.dedup();
    assert_eq!(groups, ["file-too", "variable"]);
}

#[test]
fn what_librdkafka_refuses_is_a_bad_setting_too() {
    let shop = Shop::with_arguments("--embedded -X enable.idempotence=true -X acks=1");
    assert_refused(shop, &["librdkafka refuses", "acks"]);
}
