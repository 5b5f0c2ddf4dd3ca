//! Apicurio, a real schema registry, in a process of its own.

mod gateway;

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::gateway::{Gateway, Reply};
use crate::broker::{jars, java};
use crate::http::{Answer, request, request_with};
use crate::{HeldPort, Sandbox, eventually_within};

const ARCHIVE: &str = "io.apicurio:apicurio-registry-app:2.6.13.Final \
    3cda1b34aa020fb4ac4dd6a66018d757e81e437f97e20a1f92d366b70091c6ba -all.tar.gz";
/// Where it speaks Confluent's API.
const BASE_PATH: &str = "/apis/ccompat/v7";

/// It keeps its schemas in memory, and is killed when this is dropped.
#[derive(Debug)]
pub struct Registry {
    port: HeldPort,
    _process: Child,
    _sandbox: Sandbox,
}

impl Registry {
    /// The smallest JSON Schema that it takes: it tells the language from the text.
    pub const ANY_JSON: &str = r#"{"$schema":"http://json-schema.org/draft-07/schema#"}"#;

    /// The one of this test binary.
    #[track_caller]
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Result<Registry>> = LazyLock::new(Registry::start);
        SHARED.as_ref().unwrap_or_else(|error| panic!("the registry did not start: {error:#}"))
    }

    fn start() -> Result<Self> {
        let (sandbox, port) = (Sandbox::new()?, HeldPort::new()?.for_server());
        let mut tar = Command::new("tar");
        let unpacked = sandbox.spawn(tar.arg("-xzf").args(jars::files(ARCHIVE)?))?.wait()?;
        ensure!(unpacked.success(), "`tar` cannot unpack the registry");

        let log = sandbox.folder().join("log");
        let mut java = Command::new(java::program());
        java.args(["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]);
        java.args(["-Djava.io.tmpdir=.", "-Dquarkus.http.host=127.0.0.1"]);
        java.arg(format!("-Dquarkus.http.port={}", port.address().port()));
        java.args(["-jar", "apicurio-registry-app-2.6.13.Final-runner.jar"]);
        java.stdin(Stdio::null()).stdout(File::create(&log)?).stderr(Stdio::null());
        let mut process = sandbox.spawn(&mut java).context("cannot run `java`")?;
        let ended =
            eventually_within(Duration::from_secs(300), "the registry to start", || {
                match (process.try_wait(), request(port.address(), "GET /health/ready")) {
                    (Ok(Some(status)), _) => Ok(Some(status)),
                    (_, Ok(Answer { status: 200, .. })) => Ok(None),
                    (_, other) => Err(other),
                }
            });
        ensure!(ended.is_none(), "it ended:\n{}", fs::read_to_string(log)?);
        let this = Self { port, _process: process, _sandbox: sandbox };
        // A JVM's first request of each kind takes longer than a client waits, on a busy machine.
        for (kind, schema) in
            [("AVRO", "\"long\""), ("PROTOBUF", "message A {}"), ("JSON", Self::ANY_JSON)]
        {
            this.register(&format!("warm-up-{kind}"), kind, schema);
        }
        Ok(this)
    }

    /// The URL of Confluent's API.
    pub fn url(&self) -> String {
        format!("http://{}{BASE_PATH}", self.address())
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Calls its API, as in `GET /subjects`, and gives the answer's body.
    #[track_caller]
    pub fn call(&self, method_and_path: &str, body: &Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let answer = self.forward(method_and_path, &body).expect("the registry should answer");
        assert_eq!(answer.status, 200, "{method_and_path}: {}", answer.body);
        serde_json::from_str(&answer.body).expect("the registry answers in JSON")
    }

    /// Adds a version to a subject, and gives its id. `kind` is `AVRO`, `PROTOBUF` or `JSON`.
    #[track_caller]
    pub fn register(&self, subject: &str, kind: &str, schema: &str) -> u32 {
        let body = json!({ "schemaType": kind, "schema": schema });
        let id = self.call(&format!("POST /subjects/{subject}/versions"), &body)["id"].as_u64();
        id.expect("the answer has an id") as u32
    }

    fn forward(&self, method_and_path: &str, body: &str) -> std::io::Result<Answer> {
        let headers = ["Host: registry", "Content-Type: application/vnd.schemaregistry.v1+json"];
        let line = method_and_path.replacen(' ', &format!(" {BASE_PATH}"), 1);
        request_with(self.address(), &line, &headers, body)
    }
}
