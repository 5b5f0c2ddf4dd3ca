//! The test broker itself: it says what it needs, and leaves nothing behind.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use karafka_tests::{Broker, Commit, RawRecord, Sandbox, eventually_eq};

const BROKER: &str = env!("CARGO_BIN_EXE_broker");

#[test]
fn without_java_the_error_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let output = Command::new(BROKER)
        .args(["--port", "0"])
        .env("PATH", empty.path())
        .env_remove("JAVA_HOME")
        .output()
        .unwrap();

    let error = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert!(error.contains("Java 17 or later") && error.contains("apt install"), "{error}");
}

#[test]
fn a_killed_owner_leaves_no_broker_and_no_data() {
    let sandbox = Sandbox::new().unwrap();
    let mut command = Command::new(BROKER);
    let mut owner = sandbox.spawn(command.args(["--port", "0"]).stdout(Stdio::piped())).unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut after = |prefix| lines.next().unwrap().strip_prefix(prefix).unwrap().to_owned();
    let address = after("Kafka is listening on ");
    let folder = after("Its log and data are in ");
    let connection = TcpStream::connect(&address).unwrap();
    connection.set_nonblocking(true).unwrap();
    assert!(Path::new(&folder).join("data").exists());

    owner.kill().unwrap();
    owner.wait().unwrap();

    let is_open =
        || connection.peek(&mut [0]).is_err_and(|e| e.kind() == std::io::ErrorKind::WouldBlock);
    eventually_eq("the connection being open", false, is_open);
    eventually_eq("the folder existing", false, || Path::new(&folder).exists());
}

#[test]
fn the_plain_clients_read_back_what_they_wrote() {
    let broker = Broker::shared();
    let (topic, group) = (broker.topic(2), broker.group());
    let record = RawRecord {
        headers: vec![(b"trace".to_vec(), Some(vec![0xff])), (b"empty".to_vec(), None)],
        timestamp: Some(1_700_000_000_000),
        ..RawRecord::new(1, "payload").with_key("key")
    };

    topic.produce(1, 3);
    topic.write([record.clone()]);
    topic.delete_records_before(1, 3);
    group.commit(&topic, 1, 4, "note");

    assert_eq!(topic.read(1), [record]);
    assert_eq!(group.commits(&topic), [None, Some(Commit { offset: 4, metadata: "note".into() })]);
}
