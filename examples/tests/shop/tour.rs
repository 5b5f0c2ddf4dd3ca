//! Each stop of the tour shows what it says that it shows.

use std::process::Command;

/// The lines of its output that begin with `start`.
fn lines_of(stop: &str, start: &str) -> Vec<String> {
    let output = Command::new(env!("CARGO_BIN_EXE_tour")).arg(stop).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8(output.stdout).unwrap();
    stdout.lines().filter_map(|line| Some(line.strip_prefix(start)?.to_owned())).collect()
}

#[test]
fn lanes_keep_each_customer_in_order() {
    let lines = lines_of("lanes", "c-");
    assert_eq!(lines.iter().filter(|line| line.ends_with("[1, 2, 3, 4, 5]")).count(), 20);
}

#[test]
fn the_checkpointed_total_survives_the_panic() {
    assert_eq!(lines_of("checkpoints", "the broker has ").last().unwrap(), "Some(500)");
}

#[test]
fn only_the_two_faulty_messages_are_dead_lettered() {
    let mut letters = lines_of("dead-letters", "dead letter from offset ");
    letters.sort();
    assert_eq!(letters.iter().map(|letter| &letter[..2]).collect::<Vec<_>>(), ["1:", "3:"]);
}

#[test]
fn only_the_busy_customer_waits_and_stays_in_order() {
    let paid = ["200 for bob", "400 for bob", "100 for ann", "300 for ann"];
    assert_eq!(lines_of("retry-later", "paid "), paid);
}

#[test]
fn filters_drop_the_stale_and_the_test_reminder() {
    let reminded = lines_of("filters", "reminded ");
    assert_eq!(reminded.iter().map(|line| &line[..3]).collect::<Vec<_>>(), ["c-2", "c-3", "c-4"]);
}

#[test]
fn multiplexing_grows_to_one_connection_for_each_partition() {
    assert_eq!(lines_of("multiplexing", "Sharing: "), ["billing#1", "billing#2", "billing#3"]);
}

#[test]
fn each_order_is_booked_once_through_a_transaction() {
    assert_eq!(lines_of("transactions", "booked "), ["120", "240", "360"]);
}

#[test]
fn the_replaced_and_the_cancelled_reminder_are_not_sent() {
    let mut reminded = lines_of("schedules", "reminded ");
    reminded.sort();
    assert_eq!(reminded, ["c-1 after 4 s", "c-3 after 3 s"]);
}

#[test]
fn an_order_finds_the_latest_row_and_not_a_deleted_one() {
    assert_eq!(lines_of("tables", "shipped to "), ["c-1, who is gold", "c-2, who is unknown"]);
}

#[test]
fn the_failed_report_is_tried_again_and_the_next_follows() {
    let reports = lines_of("recurring", "report on attempt ");
    assert_eq!([&reports[0][..1], &reports[1][..1]], ["2", "1"]);
}
