//! The axum service, and with it an app under another program's command line and server.

use std::net::{SocketAddr, TcpStream};
use std::thread;

use karafka_tests::http::{Answer, request, request_with};
use karafka_tests::{Broker, Group, HeldPort, Proxy, Request, eventually, eventually_eq};

use crate::process::{Running, Shop};

fn service(line: &str) -> Shop {
    Shop::of_program(env!("CARGO_BIN_EXE_service"), line)
}

fn serve(brokers: &str, deadline: u32) -> (Running, SocketAddr) {
    let line = format!("serve --listen 127.0.0.1:0 --deadline {deadline}");
    let running = service(&line).variable("KARAFKA_BROKERS", brokers).start();
    let address = eventually("the service's address", || {
        let output = running.stdout();
        let address = output.strip_suffix('\n').and_then(|it| it.strip_prefix("listening on "));
        address.map(|it| it.parse().unwrap()).ok_or_else(|| running.stderr())
    });
    (running, address)
}

fn deposit(server: SocketAddr, cents: &str) -> Answer {
    request_with(server, "POST /accounts/ada", &["Host: service"], cents).unwrap()
}

#[track_caller]
fn output_of(line: &str) -> String {
    let mut command = service(line).start();
    command.assert_exit(0);
    command.stdout()
}

#[test]
fn it_serves_and_consumes_and_finishes_its_requests_when_it_is_stopped() {
    let broker = Broker::shared();
    let deposits = broker.named_topic("deposits", 1);
    let proxy = Proxy::start(broker.address().parse().unwrap()).unwrap();
    let (mut running, server) = serve(&proxy.address(), 60);

    assert_eq!(["1250", "ten", "499"].map(|it| deposit(server, it).status), [202, 400, 202]);
    let body = |path| request(server, path).unwrap().body;
    eventually_eq("the balance", "1749\n".to_owned(), || body("GET /accounts/ada"));
    eventually("the metrics", || {
        let text = body("GET /metrics");
        let is_ours = |line: &str| line.starts_with("karafka_") && line.contains("\"deposits\"");
        text.lines().any(is_ours).then_some(()).ok_or(text)
    });
    assert_eq!(request(server, "GET /live").unwrap().status, 200);
    running.signal(libc::SIGINT);
    running.assert_exit(0);
    let group = Group::new(&broker.address(), "accounts");
    assert_eq!((group.offsets(&deposits), group.member_count()), (vec![2], 0));

    let held = proxy.hold(Request::NextInit);
    let (mut running, server) = serve(&proxy.address(), 60);
    let last = thread::spawn(move || deposit(server, "1"));
    held.wait_for_catch();
    running.signal(libc::SIGTERM);
    eventually_eq("the port to be closed", true, || TcpStream::connect(server).is_err());
    held.release();
    assert_eq!(last.join().unwrap().status, 202);
    running.assert_exit(0);
    assert_eq!(deposits.end_offset(0), 3);

    let lag = output_of(&format!("kafka lag --brokers {}", broker.address()));
    assert!(lag.contains("accounts") && lag.contains("deposits"), "{lag}");
}

#[test]
fn a_request_ends_at_its_deadline_while_kafka_is_away() {
    let closed = HeldPort::new().unwrap();
    let (_running, server) = serve(&closed.address().to_string(), 1);
    assert_eq!(deposit(server, "1").status, 504);
}

#[test]
fn the_commands_go_by_the_name_that_the_service_gives_them() {
    assert!(output_of("kafka --help").contains("Usage: service kafka [OPTIONS]"));
    assert!(output_of("kafka lag --help").contains("Usage: service kafka lag"));
    assert!(output_of("kafka routes").contains("deposits"));
    let mut wrong = service("kafka lags").start();
    wrong.assert_exit(2);
    assert!(wrong.stderr().contains("'lag'"), "{}", wrong.stderr());
}
