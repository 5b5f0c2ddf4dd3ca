//! The `lag` and `offsets reset` commands, through an app's binary.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use karafka_tests::{
    Broker, Commit, DEADLINE, Group, HeldPort, Proxy, RawRecord, Topic, eventually, eventually_eq,
    fresh_name, send_signal,
};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::support::{Operator, column, in_silence};

/// At offset 7, with 8, 10, 11 and 13 finished.
const ENVELOPE: &str = r#"karafka:1:ffc574e2:7:baB:{"sum":"é:1"}"#;

fn scene(partitions: i32) -> (Operator, Topic, Group) {
    let broker = Broker::shared();
    let operator = Operator::new(&broker.address());
    let orders = broker.named_topic(&operator.name("orders"), partitions);
    let group = Group::new(&broker.address(), &operator.name("billing"));
    (operator, orders, group)
}

fn partitions(report: &Value) -> &Value {
    &report["groups"][0]["topics"][0]["partitions"]
}

#[test]
fn lag_shows_commits_with_their_metadata_and_what_is_missing() {
    let (operator, orders, group) = scene(4);
    orders.produce_to_each(20);
    group.commit(&orders, 0, 7, ENVELOPE);
    group.commit(&orders, 2, 3, "a\n\x1b[2J");
    orders.delete_records_before(2, 5);
    group.commit(&orders, 3, 99, "");

    let report = operator.json(&["lag", "--topic", orders.name()]);
    assert_eq!(report["groups"].as_array().unwrap().len(), 1);
    assert_eq!(report["groups"][0]["lag"], 48);
    let first = json!({
        "partition": 0, "committed": 7, "start": 0, "end": 20, "lag": 13, "parked": null,
        "metadata": r#"{"sum":"é:1"}"#, "finished": [[8, 8], [10, 11], [13, 13]],
    });
    assert_eq!(partitions(&report)[0], first);
    assert_eq!(column(partitions(&report), "/committed"), json!([7, null, 3, 99]));
    assert_eq!(column(partitions(&report), "/lag"), json!([13, 20, 15, null]));

    (operator.run(&["lag", "--group", group.id(), "--group", &operator.name("timers")]))
        .assert_prints(r#"0 7 20 13 8,10-11,13 {"sum":"é:1"}"#)
        .assert_prints("1 none 20 20 - -")
        .assert_prints(r"2 3 20 15 - a\n\u{1b}[2J")
        .assert_prints("/2: the log starts at 5")
        .assert_prints("/3: the commit lies beyond")
        .assert_prints(&format!("The topic `{}` does not exist", operator.name("reminders")));
}

#[test]
fn an_open_transaction_holds_up_neither_lag_nor_a_reset() {
    let (operator, orders, group) = scene(1);
    orders.produce(0, 3);
    group.commit(&orders, 0, 1, "");
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", Broker::shared().address());
    let outsider: BaseConsumer = config.clone().set("group.id", group.id()).create().unwrap();
    let producer: BaseProducer = config.set("transactional.id", fresh_name()).create().unwrap();
    producer.init_transactions(DEADLINE).unwrap();
    producer.begin_transaction().unwrap();
    producer.send(BaseRecord::<(), _>::to(orders.name()).payload("3")).unwrap();
    producer.flush(DEADLINE).unwrap();
    let mut pending = TopicPartitionList::new();
    pending.add_partition_offset(orders.name(), 0, Offset::Offset(3)).unwrap();
    let member = outsider.group_metadata().unwrap();
    producer.send_offsets_to_transaction(&pending, &member, DEADLINE).unwrap();

    operator.run(&["lag", "--topic", orders.name()]).assert_prints("0 1 4 3 - -");
    operator.json(&["offsets", "reset", "--topic", orders.name(), "--to", "2", "--yes"]);
    producer.abort_transaction(DEADLINE).unwrap();
    group.wait_for_offsets(&orders, &[2]);
}

#[test]
fn watching_follows_the_lag_until_ctrl_c_or_a_closed_output() {
    let (operator, orders, _) = scene(1);
    let arguments = ["lag", "--topic", orders.name(), "--json", "--watch", "20ms"];
    let (output, input) = std::io::pipe().unwrap();
    let mut watcher = operator.start(&arguments, input.into());
    let mut lags = BufReader::new(output).lines().map(|line| {
        serde_json::from_str::<Value>(&line.unwrap()).unwrap()["groups"][0]["lag"].take()
    });
    assert_eq!(lags.next().unwrap(), 0);
    orders.produce(0, 2);
    eventually("the new lag", || lags.next().filter(|lag| *lag == 2).ok_or("another"));
    send_signal(&mut watcher, libc::SIGINT);
    let status = eventually("its end", || watcher.try_wait().unwrap().ok_or("it runs"));
    assert_eq!(status.code(), Some(0));

    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(operator.run_into(&arguments, closed.into()).code, Some(0));
}

#[test]
fn watching_warns_of_an_outage_and_goes_on_after_it() {
    let (operator, orders, _) = scene(1);
    let broker = Broker::shared().address();
    let proxy = Proxy::start(broker.parse().unwrap()).unwrap();
    operator.replace_setting(&broker, &proxy.address());
    let output = tempfile::NamedTempFile::new().unwrap();
    let arguments = ["lag", "--topic", orders.name(), "--json", "--watch", "100ms"];
    let mut watcher = operator.start(&arguments, output.reopen().unwrap().into());
    let last_lag = || {
        let rounds = std::fs::read_to_string(output.path()).unwrap();
        serde_json::from_str::<Value>(rounds.lines().last()?).ok()?["groups"][0]["lag"].as_u64()
    };
    eventually_eq("the lag", Some(0), last_lag);

    in_silence(&proxy, || {
        operator.wait_for_log("WARN karafka");
        orders.produce(0, 2);
    });

    eventually_eq("the lag", Some(2), last_lag);
    send_signal(&mut watcher, libc::SIGINT);
    let status = eventually("its end", || watcher.try_wait().unwrap().ok_or("it runs"));
    assert_eq!(status.code(), Some(0));
}

#[test]
fn a_reset_shows_its_plan_and_moves_only_what_is_chosen() {
    let (operator, orders, group) = scene(2);
    // From the start of 2020, a second apart.
    let at = |second: i64| Some(1_577_836_800_000 + second * 1000);
    orders.configure(&[("retention.ms", "-1")]);
    orders.write((0..20).map(|n| RawRecord { timestamp: at(n), ..RawRecord::new(0, "1") }));
    orders.write((0..4).map(|n| RawRecord { timestamp: at(n), ..RawRecord::new(1, "1") }));
    orders.delete_records_before(0, 2);
    group.commit(&orders, 0, 7, ENVELOPE);
    let reset = ["offsets", "reset", "--topic", orders.name(), "--to"];
    let apply = |more: &[&str]| operator.json(&[&reset, more, &["--yes"]].concat())["plan"].take();

    (operator.run(&[&reset[..], &["5"]].concat()))
        .assert_prints("0 7 5 15 loses its checkpoint, loses its finished ranges")
        .assert_prints("1 none 4 0 clamped to the end")
        .assert_prints("Nothing was changed");
    assert_eq!(group.commits(&orders)[0].as_ref().unwrap().metadata, ENVELOPE);

    apply(&["7", "--partition", "0"]);
    assert_eq!(group.commits(&orders), [Some(Commit { offset: 7, metadata: "".into() }), None]);
    assert_eq!(column(&apply(&["1"])["partitions"], "/clamped"), json!([true, false]));
    assert_eq!(group.offsets(&orders), [2, 1]);
    for (to, offsets) in
        [("latest", [20, 4]), ("earliest", [2, 0]), ("2020-01-01T00:00:08.5Z", [9, 4])]
    {
        apply(&[to]);
        assert_eq!(group.offsets(&orders), offsets, "{to}");
    }
    let stray = [&reset[..], &["0", "--partition", "0,2", "--yes"]].concat();
    operator.run(&stray).assert_fails(2, "has no partition 2");
}

#[test]
fn moving_forward_keeps_what_is_finished_and_any_plan_counts_what_runs_again() {
    let (operator, orders, group) = scene(1);
    // Only 8, 10, 11 and 13 do not decode, so they would stop the app if they ran again.
    let payload = |offset| if [8, 10, 11, 13].contains(&offset) { "done" } else { "1" };
    orders.write((0..20).map(|offset| RawRecord::new(0, payload(offset))));
    let letters = Broker::shared().named_topic(&operator.name("orders.dlq"), 1);
    group.commit(&orders, 0, 7, ENVELOPE);
    let reset = |to| ["offsets", "reset", "--topic", orders.name(), "--to", to];
    for (to, counts) in [("5", [6, 0, 0]), ("7", [4, 0, 0]), ("11", [0, 2, 2]), ("20", [0, 9, 0])] {
        let plan = operator.json(&reset(to))["plan"]["partitions"][0].take();
        assert_eq!(["repeats", "skipped", "kept_finished"].map(|it| &plan[it]), counts, "{to}");
    }
    operator.run(&reset("earliest")).assert_prints("will run again: 11.");

    operator.run(&[&reset("8")[..], &["--yes"]].concat()).assert_prints("keeps 4 finished");
    assert_eq!(group.offsets(&orders), [8]);
    let mut server = operator.serve_with(&["server", "--only", group.id()]);
    group.wait_for_no_lag(&orders);
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_eq!(letters.end_offset(0), 0);
}

#[test]
fn a_number_that_no_log_has_and_a_time_without_a_zone_are_refused_with_what_to_write() {
    let (operator, orders, group) = scene(1);
    orders.produce(0, 3);
    group.commit(&orders, 0, 1, "");
    let reset =
        |to| operator.run(&["offsets", "reset", "--topic", orders.name(), "--yes", "--to", to]);
    for to in ["1790018000", "1790018000000", "1790018000000000", "1790018000000000000"] {
        reset(to).assert_fails(2, "write `--to 2026-09-21T19:13:20.000Z`");
    }
    reset("4").assert_fails(2, "`--to latest`");
    reset("2026-09-21 19:13").assert_fails(2, "write `2026-09-21T19:13:00Z` if it is in UTC");
    assert_eq!(group.offsets(&orders), [1]);
    reset("2020-01-01 02:00:00 +0200").assert_prints("to 2020-01-01T00:00:00.000Z");
    assert_eq!(group.offsets(&orders), [0]);
}

/// Stands before the shared broker, and puts an error into its first answers about offsets, as a
/// broker does that is still taking a group or a partition over. Gives its address.
fn start_reluctant_broker() -> String {
    const REFUSALS: usize = 5;
    /// An API, how far before the end of its answer the last error code lies, and the code to put
    /// there: OFFSET_NOT_AVAILABLE for ListOffsets, NOT_COORDINATOR for OffsetCommit and OffsetFetch.
    const ERRORS: [(u8, usize, u8); 3] = [(2, 25, 78), (8, 5, 16), (9, 4, 16)];
    fn frame(mut from: &TcpStream) -> io::Result<Vec<u8>> {
        let mut frame = vec![0; 4];
        from.read_exact(&mut frame)?;
        frame.resize(4 + u32::from_be_bytes(frame[..].try_into().unwrap()) as usize, 0);
        from.read_exact(&mut frame[4..]).map(|()| frame)
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let proxy = Proxy::start(Broker::shared().address().parse().unwrap()).unwrap();
    proxy.misdirect(Some(address));
    let answered = Arc::<[AtomicUsize; 3]>::default();
    let serve = move |mut client: TcpStream| -> io::Result<()> {
        let mut broker = TcpStream::connect(proxy.address())?;
        loop {
            let request = frame(&client)?;
            broker.write_all(&request)?;
            let mut answer = frame(&broker)?;
            for ((api, from_end, code), answered) in ERRORS.into_iter().zip(&*answered) {
                if request[5] == api && answered.fetch_add(1, Relaxed) < REFUSALS {
                    let at = answer.len() - from_end;
                    answer[at + 1] = code;
                }
            }
            client.write_all(&answer)?;
        }
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(client));
        }
    });
    address.to_string()
}

#[test]
fn a_broker_that_says_to_ask_again_is_asked_again() {
    let (operator, orders, group) = scene(1);
    orders.produce(0, 3);
    operator.replace_setting(&Broker::shared().address(), &start_reluctant_broker());
    let reset = ["offsets", "reset", "--topic", orders.name(), "--to", "2", "--yes"];
    operator.run(&[&reset[..], &["--timeout", "2m"]].concat()).assert_prints("Done.");
    assert_eq!(group.offsets(&orders), [2]);
}

#[test]
fn without_orders_a_reset_is_refused_while_the_group_runs_and_counts_once_it_has_stopped() {
    let (operator, orders, group) = scene(1);
    orders.produce(0, 3);
    let reset =
        ["offsets", "reset", "--topic", orders.name(), "--to", "1", "--control=off", "--yes"];
    for protocol in ["classic", "consumer"] {
        let property = format!("group.protocol={protocol}");
        let mut server = operator.start(&["-X", &property], std::process::Stdio::null());
        group.wait_for_offsets(&orders, &[3]);
        operator.run(&reset[..7]).assert_fails(1, "stop every instance");
        operator.run(&reset).assert_fails(1, "has members");
        assert_eq!(group.offsets(&orders), [3]);

        send_signal(&mut server, libc::SIGTERM);
        eventually("its end", || server.try_wait().unwrap().ok_or("it runs"));
        operator.run(&[&reset[..], &["-X", &property]].concat()).assert_prints("Done.");
        assert_eq!(group.offsets(&orders), [1]);
    }
}

#[test]
fn without_brokers_they_end_at_their_deadline_and_still_name_wrong_usage() {
    let port = HeldPort::new().unwrap();
    let operator = Operator::new(&port.address().to_string());
    let run = |line: &str| {
        let line = line.replace('@', &operator.name(""));
        operator.run(&Vec::from_iter(line.split(' ').chain(["--timeout", "300ms"])))
    };
    for line in [
        "lag --group @billing",
        "lag --group @billing --json --watch",
        "offsets reset --group @billing --to latest --yes",
        "dead-letters list --group @billing",
        "dead-letters replay --group @billing --yes",
    ] {
        run(line).assert_fails(1, "after 300ms");
    }
    for (line, complaint) in [
        ("lag --group @biling", "did you mean `@billing`?"),
        ("dead-letters list --topic @order", "did you mean `@orders`?"),
        ("lag --group @timers --topic @orders", "no route of the chosen groups reads"),
        ("lag --watch 0s", "above zero"),
        ("offsets reset --to latest", "one group at a time"),
        ("offsets reset --to -1", "an offset from 0 up"),
        ("offsets reset --group @timers --to latest", "a scheduler's store records"),
        ("dead-letters replay --group @timers", "has a dead-letter topic"),
    ] {
        run(line).assert_fails(2, &complaint.replace('@', &operator.name("")));
    }
}
