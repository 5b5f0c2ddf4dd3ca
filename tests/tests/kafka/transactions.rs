//! `Producer::transaction`, judged by what a `read_committed` reader gets.

use karafka::{Config, Producer, Record, Transaction};
use karafka_tests::{Request, block_on, eventually_eq};

use crate::support::{Copying, SHORT_TIMEOUT_MS};

/// A producer, and the topic of copies for it to write to.
struct Bench {
    producer: Producer,
    copying: Copying,
}

impl Bench {
    fn new() -> Self {
        Self::with(Copying::new(2), Config::new())
    }

    fn with(copying: Copying, config: Config) -> Self {
        Self { producer: Producer::new(&config.brokers(&copying.scene.address)).unwrap(), copying }
    }

    fn record(&self, partition: i32, payload: &str) -> Record {
        Record::new(self.copying.copies.name()).partition(partition).payload(payload)
    }

    /// An open transaction that has written `payload` to both partitions.
    fn sent(&self, payload: &str) -> Transaction {
        let transaction = block_on(self.producer.transaction()).unwrap();
        block_on(transaction.send_all([0, 1].map(|to| self.record(to, payload)))).unwrap();
        transaction
    }

    #[track_caller]
    fn wait_for_visible(&self, payloads: &str) {
        for partition in [0, 1] {
            let visible = || self.copying.visible(partition).join(" ");
            eventually_eq("the visible records", payloads.to_owned(), visible);
        }
    }
}

#[test]
fn records_show_at_the_commit_and_never_after_an_abort_or_a_drop() {
    let bench = Bench::new();

    let first = bench.sent("first");
    bench.wait_for_visible("");
    block_on(first.commit()).unwrap();
    block_on(bench.sent("aborted").abort());
    drop(bench.sent("dropped"));
    block_on(bench.sent("last").commit()).unwrap();

    bench.wait_for_visible("first last");
}

#[test]
fn transactions_that_are_open_at_once_end_independently() {
    let bench = Bench::new();
    let open = ["0", "1", "2", "3", "4", "5", "6"].map(|payload| bench.sent(payload));

    // More are dropped than the producer keeps writers for.
    for (number, transaction) in open.into_iter().enumerate().rev() {
        if number % 2 == 1 {
            block_on(transaction.commit()).unwrap();
        }
    }

    bench.wait_for_visible("1 3 5");
}

#[test]
fn a_transaction_refuses_a_nested_one_and_its_clones_end_with_it() {
    let bench = Bench::new();
    let transaction = bench.sent("outer");
    let clone = Producer::clone(&transaction);

    let error = block_on(transaction.transaction()).unwrap_err().to_string();
    assert!(error.contains("in a transaction already"), "{error}");
    block_on(transaction.commit()).unwrap();

    let next = bench.sent("next");
    let error = block_on(clone.send(bench.record(0, "stray"))).unwrap_err().to_string();
    assert!(error.contains("a transaction that has ended"), "{error}");
    block_on(next.commit()).unwrap();
    bench.wait_for_visible("outer next");
}

#[test]
fn a_record_that_the_broker_or_the_client_refuses_fails_the_commit() {
    let bench = Bench::new();
    bench.copying.copies.configure(&[("max.message.bytes", "200")]);
    let refused = [
        (bench.record(0, &"x".repeat(1000)), "too large"),
        (bench.record(0, &"x".repeat(2_000_000)), "too large"),
        (bench.record(9, "nowhere"), "partition"),
        (bench.record(-1, "nowhere"), "partition"),
    ];

    for (record, cause) in refused {
        let transaction = bench.sent("half");
        block_on(transaction.send(record)).unwrap_err();
        let error = block_on(transaction.commit()).unwrap_err();
        assert!(!error.may_have_committed() && error.to_string().contains(cause), "{error}");
    }

    block_on(bench.sent("whole").commit()).unwrap();
    bench.wait_for_visible("whole");
}

#[test]
fn a_commit_without_an_answer_says_that_it_may_have_happened() {
    let mut copying = Copying::new(2);
    let proxy = copying.scene.start_proxy();
    let bench = Bench::with(copying, Config::new().kafka("socket.timeout.ms", SHORT_TIMEOUT_MS));
    proxy.hold_answer(Request::NextCommit);

    let error = block_on(bench.sent("unanswered").commit()).unwrap_err();

    assert!(error.may_have_committed(), "{error}");
    block_on(bench.sent("next").commit()).unwrap();
    bench.wait_for_visible("unanswered next");
}
