//! A server that takes OTLP over HTTP, as JSON, and runtimes that export to it.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::routing::post;
use karafka_tests::http::request_with;
use karafka_tests::{block_on, eventually};
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use serde_json::Value;
use tokio::runtime::Runtime;
use tracing::Dispatch;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

pub struct Collector {
    address: SocketAddr,
    bodies: Arc<Mutex<Vec<String>>>,
    providers: Vec<SdkTracerProvider>,
}

#[derive(Clone, Debug)]
pub struct ExportedSpan {
    pub service: String,
    pub json: Value,
}

/// A runtime whose threads have this subscriber, so that each app in the process can have its own.
pub fn runtime_under(subscriber: impl Into<Dispatch>) -> Runtime {
    let subscriber = subscriber.into();
    let install = move || std::mem::forget(tracing::dispatcher::set_default(&subscriber));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).enable_all().on_thread_start(install).build().unwrap()
}

impl Collector {
    pub fn start() -> Self {
        let bodies = Arc::<Mutex<Vec<String>>>::default();
        let sink = bodies.clone();
        let take = async move |body: String| sink.lock().unwrap().push(body);
        let router = axum::Router::new().route("/v1/traces", post(take));
        let address = block_on(async {
            let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = socket.local_addr().unwrap();
            tokio::spawn(axum::serve(socket, router).into_future());
            address
        });
        Self { address, bodies, providers: Vec::new() }
    }

    /// A runtime that exports its spans as this service. `roots` samples those without a parent.
    pub fn service(&mut self, name: &'static str, roots: Sampler, level: LevelFilter) -> Runtime {
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(Client(self.address))
            .with_protocol(Protocol::HttpJson)
            .with_endpoint(format!("http://{}/v1/traces", self.address));
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder_empty().with_service_name(name).build())
            .with_sampler(Sampler::ParentBased(Box::new(roots)))
            .with_batch_exporter(exporter.build().unwrap())
            .build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
        self.providers.push(provider);
        runtime_under(tracing_subscriber::registry().with(level).with(layer))
    }

    /// All that has been exported, as it came.
    pub fn bodies(&self) -> Vec<String> {
        self.providers.iter().for_each(|provider| _ = provider.force_flush());
        self.bodies.lock().unwrap().clone()
    }

    pub fn spans(&self) -> Vec<ExportedSpan> {
        let mut spans = Vec::new();
        for body in self.bodies() {
            let body: Value = serde_json::from_str(&body).unwrap();
            for resource in items(&body["resourceSpans"]) {
                let service = attribute(&resource["resource"], "service.name").unwrap();
                let all = items(&resource["scopeSpans"]).iter().flat_map(|it| items(&it["spans"]));
                spans.extend(
                    all.map(|it| ExportedSpan { service: service.clone(), json: it.clone() }),
                );
            }
        }
        spans
    }

    /// Waits until there are just `N` spans of this name, and gives them in the order of their start.
    #[track_caller]
    pub fn wait_for<const N: usize>(&self, name: &str) -> [ExportedSpan; N] {
        eventually(&format!("{N} spans named {name:?}"), || {
            let mut spans = self.spans();
            let names = Vec::from_iter(spans.iter().map(|it| it.text("name").to_owned()));
            spans.retain(|span| span.text("name") == name);
            spans.sort_by_key(|span| span.text("startTimeUnixNano").to_owned());
            spans.try_into().map_err(|_| names)
        })
    }
}

impl ExportedSpan {
    pub fn text(&self, field: &str) -> &str {
        self.json[field].as_str().unwrap_or_default()
    }

    pub fn attribute(&self, name: &str) -> Option<String> {
        attribute(&self.json, name)
    }

    /// The span id and the offset of each.
    pub fn links(&self) -> Vec<(&str, Option<String>)> {
        let links = items(&self.json["links"]).iter();
        links
            .map(|it| (it["spanId"].as_str().unwrap(), attribute(it, "messaging.kafka.offset")))
            .collect()
    }

    #[track_caller]
    pub fn assert_child_of(&self, parent: &Self) {
        let expected = (parent.text("traceId"), parent.text("spanId"));
        assert_eq!((self.text("traceId"), self.text("parentSpanId")), expected, "{self:?}");
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A value of any type, as text.
fn attribute(owner: &Value, name: &str) -> Option<String> {
    let typed = &items(&owner["attributes"]).iter().find(|it| it["key"] == name)?["value"];
    let value = typed.as_object()?.values().next()?;
    Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// It blocks, which the thread of the SDK's batch processor may.
#[derive(Debug)]
struct Client(SocketAddr);

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let line = format!("POST {}", request.uri().path());
        let answer =
            request_with(self.0, &line, &["Host: collector"], str::from_utf8(request.body())?)?;
        Ok(Response::builder().status(answer.status).body(Bytes::new())?)
    }
}
