//! Who may ask the dashboard what, and the commands that serve it.

use std::fs;
use std::net::SocketAddr;
use std::process::Stdio;

use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::{App, Batch, Config, Consumer, Ctx, Routes};
use karafka_tests::http::{Answer, request, request_with};
use karafka_tests::{Broker, Group, HeldPort, Sandbox, eventually, eventually_eq, send_signal};
use serde_json::Value;

use crate::support::{Member, Operator};

const OWN: &str = "Host: 127.0.0.1:8081";
const BEARER: &str = "Authorization: Bearer s3cret";
const JSON: &str = "Content-Type: application/json";
const PAUSE: &str = r#"{"group":"billing","topic":"orders"}"#;
const PAGES: &str = "/ /main.js /pages/route.js /nothing /api/app /api/status /api/partitions \
    /api/orders /api/tasks /api/tables /api/messages /api/payload /api/dead-letters /api/schedules";
const ACTIONS: &str = "pause resume retry skip reset replay cancel-schedule run-task";

#[karafka::consumer]
struct Idle;

impl Consumer for Idle {
    async fn consume(&mut self, _: &Batch, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

fn start(config: Config) -> (Member, SocketAddr) {
    let route =
        Route::new::<Idle>("orders").options(RouteOptions::new().dead_letter_queue("letters"));
    let group = ConsumerGroup::new("billing").route(route);
    let config = config.embedded().dashboard("127.0.0.1:0").http("127.0.0.1:0");
    let member = Member::start(App::new(Routes::new().consumer_group(group)).config(config));
    let address = member.handle().dashboard_address().unwrap();
    (member, address)
}

fn with_token() -> Config {
    Config::new().dashboard_option("token", "s3cret")
}

fn ask(server: SocketAddr, line: &str, headers: &[&str], body: &str) -> Answer {
    request_with(server, line, headers, body).unwrap()
}

/// The header that presents a new session.
fn sign_in(server: SocketAddr, token: &str) -> String {
    let answer = ask(server, "POST /session", &[OWN, JSON], &format!(r#"{{"token":"{token}"}}"#));
    let cookie = answer.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite") && !cookie.contains(token));
    format!("Cookie: other=1; {}", cookie.split(';').next().unwrap())
}

#[test]
fn every_page_and_action_needs_the_token_and_the_probes_port_has_none() {
    let (member, server) = start(with_token());
    let pages = PAGES.split(' ').map(|path| format!("GET {path}"));
    for line in pages.chain(ACTIONS.split(' ').map(|name| format!("POST /api/{name}"))) {
        let forged = format!("Cookie: karafka-{}=s3cret", server.port());
        let answer = ask(server, &line, &[OWN, JSON, &forged], PAUSE);
        assert_eq!(answer.status, 401, "{line}");
        assert!(answer.head.contains("script-src 'self';") && !answer.body.contains("billing"));
        let probes = member.handle().http_address().unwrap();
        assert_eq!(ask(probes, &line, &[OWN, JSON, BEARER], PAUSE).status, 404, "{line}");
    }
    for wrong in ["s3cre", "s3cret2", ""] {
        let header = format!("Authorization: Bearer {wrong}");
        assert_eq!(ask(server, "GET /api/app", &[OWN, &header], "").status, 401);
    }
    let app = ask(server, "GET /api/app", &[OWN, BEARER], "");
    assert!(app.body.contains("billing") && !app.body.contains("s3cret"), "{app:?}");
    assert!(!format!("{:?}", with_token()).contains("s3cret"));
}

#[test]
fn another_host_or_site_is_refused_even_with_a_session() {
    let (_member, server) = start(with_token().dashboard_option("hosts", "Ops.example.com"));
    let cookie = sign_in(server, "s3cret");
    for (headers, status) in [
        (&[OWN][..], 200),
        (&["Host: localhost:9"], 200),
        (&["Host: [::1]:8081"], 200),
        (&["Host: ops.example.com", "Origin: https://ops.example.com"], 200),
        (&["Host: evil.example.com", "Origin: http://evil.example.com"], 403),
        (&["Host: localhost.example.com"], 403),
        (&["Host: evil@localhost"], 403),
        (&[], 403),
        (&[OWN, "Origin: http://127.0.0.1:9999"], 403),
        (&[OWN, "Origin: null"], 403),
        (&[OWN, "Sec-Fetch-Site: same-site"], 403),
    ] {
        let answer = ask(server, "POST /api/pause", &[headers, &[&cookie, JSON]].concat(), PAUSE);
        assert_eq!(answer.status, status, "{headers:?}: {answer:?}");
        assert_eq!(answer.body.contains(r#""applied":false"#), status == 200);
    }
    let as_form =
        ask(server, "POST /api/pause", &[OWN, &cookie, "Content-Type: text/plain"], PAUSE);
    assert_eq!(as_form.status, 415);
    assert_eq!(ask(server, "GET /api/pause", &[OWN, &cookie], "").status, 405);
}

#[test]
fn a_read_only_dashboard_refuses_each_action() {
    let (_member, server) = start(with_token().dashboard_option("read_only", true));
    for name in ACTIONS.split(' ') {
        let answer = ask(server, &format!("POST /api/{name}"), &[OWN, BEARER, JSON], PAUSE);
        assert!(answer.status == 403 && answer.body.contains("read-only"), "{answer:?}");
    }
    assert_eq!(ask(server, "GET /api/status", &[OWN, BEARER], "").status, 200);
}

#[test]
fn a_new_token_in_the_file_ends_the_old_one_and_its_sessions() {
    let sandbox = Sandbox::new().unwrap();
    let file = sandbox.folder().join("token");
    fs::write(&file, "s3cret\n").unwrap();
    let (_member, server) = start(Config::new().dashboard_option("token.file", file.display()));
    let status = |header: &str| ask(server, "GET /api/status", &[OWN, header], "").status;
    let cookie = sign_in(server, "s3cret");
    assert_eq!([status(&cookie), status(BEARER)], [200, 200]);
    fs::write(&file, "newer").unwrap();
    assert_eq!(
        [status(&cookie), status(BEARER), status(&sign_in(server, "newer"))],
        [401, 401, 200]
    );
    fs::write(&file, "").unwrap();
    assert_eq!(status("Authorization: Bearer "), 503);
    assert_eq!(status(BEARER), 503);
}

#[test]
fn a_request_is_bounded_and_a_wrong_one_names_its_cause() {
    let (member, server) = start(with_token());
    let records = (0..150).map(|_| karafka::Record::new("orders").partition(0).payload("x"));
    karafka_tests::block_on(member.handle().producer().send_all(records)).unwrap();
    let get = |path: &str| ask(server, &format!("GET /api/{path}"), &[OWN, BEARER], "");
    let listed = get("messages?topic=orders&partition=0&from=0&limit=99999");
    assert_eq!(listed.body.matches(r#""offset""#).count(), 100, "{listed:?}");
    for (path, cause) in [
        ("messages?topic=__consumer_offsets&from=0", "neither reads nor writes"),
        ("messages?topic=orders&from=-1", "not a position"),
        ("messages?topic=orders&from=0&partition=9", "no partition 9"),
        ("payload?topic=orders&from=latest", "one message"),
        ("partitions?group=x&topic=orders", "no such group"),
    ] {
        let answer = get(path);
        assert!(answer.status == 400 && answer.body.contains(cause), "{path}: {answer:?}");
    }
    let post = |body: &str| ask(server, "POST /api/pause", &[OWN, BEARER, JSON], body);
    assert!(post(&PAUSE.replace('}', r#","partiton":1,"yes":true}"#)).body.contains("partiton"));
    assert_eq!(post(&(PAUSE.to_owned() + &" ".repeat(66_000))).status, 413);
}

#[test]
fn the_command_joins_no_group_and_a_server_shows_the_routes_of_other_processes_too() {
    let broker = Broker::shared();
    let operator = Operator::new(&broker.address());
    let (orders, billing) =
        (broker.named_topic(&operator.name("orders"), 60), operator.name("billing"));
    let [alone, inside] = [(); 2].map(|()| HeldPort::new().unwrap().for_server());
    let get = |port: &HeldPort, path: &str| {
        let answer = request_with(port.address(), &format!("GET /api/{path}"), &[OWN, BEARER], "");
        answer.ok().and_then(|it| serde_json::from_str::<Value>(&it.body).ok()).unwrap_or_default()
    };
    let listen = ["dashboard", "--listen", &alone.address().to_string()];
    operator.run(&[&listen[..], &["--embedded"]].concat()).assert_fails(2, "embedded broker");

    // Without a terminal, the random token is shown to nobody.
    let mut tokenless = operator.start(&listen, Stdio::null());
    operator.wait_for_log("nobody can sign in");
    assert_eq!(request(alone.address(), "GET /").unwrap().status, 403);
    assert_eq!(ask(alone.address(), "GET /api/app", &[OWN, BEARER], "").status, 401);
    send_signal(&mut tokenless, libc::SIGTERM);
    assert!(tokenless.wait().unwrap().success());

    let operator = operator.with_variable("KARAFKA_DASHBOARD_TOKEN", "s3cret");
    let command = operator.start(&listen, Stdio::null());
    eventually_eq("a problem", "stopped".into(), || {
        get(&alone, "status")["problems"][0]["kind"].clone()
    });
    assert_eq!(Group::new(&broker.address(), &billing).member_count(), 0);

    let server = operator.serve_with(&[
        "server",
        "--only",
        &billing,
        "--dashboard",
        &inside.address().to_string(),
    ]);
    let last_page = format!("partitions?group={billing}&topic={}&page=9", orders.name());
    eventually("the last page of partitions", || {
        let page = get(&alone, &last_page);
        (page["partitions"][9]["reported"] == true && page["pages"] == 2).then_some(()).ok_or(page)
    });
    eventually_eq("the other group", operator.name("timers").into(), || {
        get(&inside, "status")["groups"][1]["group"].clone()
    });
    for mut process in [command, server] {
        send_signal(&mut process, libc::SIGTERM);
        assert!(process.wait().unwrap().success());
    }
}

#[test]
fn on_the_embedded_broker_a_replay_is_remembered_and_a_reset_is_live() {
    let (member, server) = start(with_token());
    let source = [("group", "billing"), ("topic", "orders"), ("partition", "0")];
    let letter = source
        .iter()
        .fold(karafka::Record::new("letters").payload("x"), |letter, (name, value)| {
            letter.header(format!("karafka-source-{name}"), *value)
        });
    karafka_tests::block_on(member.handle().producer().send(letter)).unwrap();
    let post = |name: &str, fields: &str| {
        let body = PAUSE.replace('}', &format!(r#",{fields}"yes":true}}"#));
        ask(server, &format!("POST /api/{name}"), &[OWN, BEARER, JSON], &body).body
    };
    assert!(post("replay", "").contains(r#""targets":{"orders":1}"#));
    assert!(post("replay", "").contains(r#""targets":{}"#));
    let reset = post("reset", r#""to":"earliest","#);
    assert!(reset.contains(r#""live":true"#), "{reset}");
    let by_time = post("reset", r#""to":"2020-01-01T00:00:00Z","#);
    assert!(by_time.contains("cannot look up a time"), "{by_time}");
}
