//! Reaches a schema registry over HTTP.
//!
//! Requests are rare, so each has a connection of its own, and reads its credentials' files anew.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, oneshot};

use crate::config::{RegistryPlan, RegistryUrl};
use crate::schema::{RegistryError, Request, Transport};
use crate::sync::BoxFuture;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const LARGEST_RESPONSE: usize = 16 << 20;
const REQUESTS_AT_ONCE: usize = 8;
const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub(super) struct Http {
    plan: Arc<RegistryPlan>,
    /// The index of the URL that answered last.
    preferred: AtomicUsize,
    slots: Arc<Semaphore>,
}

impl Http {
    pub fn new(plan: RegistryPlan) -> Result<Self, String> {
        #[cfg(feature = "tls")]
        if plan.urls.iter().any(|url| url.is_tls) {
            tls(&plan).map_err(|error| error.to_string())?;
        }
        let slots = Arc::new(Semaphore::new(REQUESTS_AT_ONCE));
        Ok(Self { plan: Arc::new(plan), preferred: AtomicUsize::new(0), slots })
    }

    /// It runs on a thread of its own, since the app's runtime may have no I/O or be blocked.
    async fn send_to(&self, index: usize, request: Request<'_>) -> Outcome<(u16, Bytes)> {
        let slot = self.slots.clone().acquire_owned().await?;
        let (plan, (answer, answered)) = (self.plan.clone(), oneshot::channel());
        let request = build(&plan, &plan.urls[index], request)?;
        std::thread::Builder::new().name("karafka-registry".into()).spawn(move || {
            let exchange = async {
                let within = karafka_rules::format_duration(plan.timeout);
                let outcome = tokio::time::timeout(plan.timeout, connect(&plan, index, request));
                outcome.await.map_err(|_| format!("no answer within {within}"))?
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            // The answer goes first, since dropping the runtime waits for a lookup of the name.
            let _ = answer.send(match &runtime {
                Ok(runtime) => runtime.block_on(exchange),
                Err(error) => Err(error.to_string().into()),
            });
            drop((runtime, slot));
        })?;
        answered.await?
    }
}

impl Transport for Http {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Value, RegistryError>> {
        Box::pin(async move {
            let (urls, first) = (&self.plan.urls, self.preferred.load(Relaxed));
            let mut outage = None;
            for index in (first..urls.len()).chain(0..first) {
                let url = &urls[index];
                let answer = match self.send_to(index, request).await {
                    Ok((status, body)) => RegistryError::unless_ok(&url.to_string(), status, &body),
                    Err(error) => Err(RegistryError::outage(format!(
                        "cannot reach the schema registry at {url}: {error}"
                    ))),
                };
                match answer {
                    // One that has answered at all tells more than one that is down.
                    Err(error @ RegistryError::Outage { status: Some(_), .. }) => {
                        outage = Some(error)
                    }
                    Err(error) if error.is_outage() => _ = outage.get_or_insert(error),
                    verdict => {
                        self.preferred.store(index, Relaxed);
                        return verdict;
                    }
                }
            }
            Err(outage.expect("there is a URL"))
        })
    }
}

fn build(
    plan: &RegistryPlan,
    url: &RegistryUrl,
    Request { path, query, body }: Request<'_>,
) -> Outcome<http::Request<Full<Bytes>>> {
    let path = String::from_iter(
        path.iter().map(|it| format!("/{}", utf8_percent_encode(it, IN_SEGMENT))),
    );
    let mut request = http::Request::builder()
        .method(if body.is_some() { "POST" } else { "GET" })
        .uri(format!("{}{path}{query}", url.path))
        .header(HOST, &url.authority)
        .header(ACCEPT, format!("{MEDIA_TYPE}, application/json"))
        .header(CONTENT_TYPE, MEDIA_TYPE);
    let basic = |pair: &str| format!("Basic {}", BASE64_STANDARD.encode(pair));
    let password = plan.password.as_ref().map(|it| it.read()).transpose()?.unwrap_or_default();
    let authorization = match (&plan.token, &plan.username, &url.credentials) {
        (Some(token), ..) => Some(format!("Bearer {}", token.read()?.trim())),
        (_, Some(username), _) => Some(basic(&format!("{username}:{password}"))),
        (.., credentials) => credentials.as_deref().map(basic),
    };
    for (name, value) in [
        (AUTHORIZATION.as_str(), &authorization),
        ("target-sr-cluster", &plan.logical_cluster),
        ("confluent-identity-pool-id", &plan.identity_pool),
    ] {
        request = value.iter().fold(request, |request, value| request.header(name, value));
    }
    Ok(request.body(Full::from(body.map(Value::to_string).unwrap_or_default()))?)
}

async fn connect(
    plan: &RegistryPlan,
    index: usize,
    request: http::Request<Full<Bytes>>,
) -> Outcome<(u16, Bytes)> {
    let url = &plan.urls[index];
    let socket = TcpStream::connect((url.host.as_str(), url.port)).await?;
    #[cfg(feature = "tls")]
    if url.is_tls {
        let stream =
            tls(plan)?.connect(&url.host, socket).await?.map_err(
                |(text, verdict)| match verdict.as_raw() {
                    0 => text,
                    _ => format!(
                        "its certificate is refused ({verdict}); check the host's name, and \
                     `schema_registry.ssl.ca.location`"
                    ),
                },
            )?;
        return exchange(stream, request).await;
    }
    exchange(socket, request).await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: http::Request<Full<Bytes>>,
) -> Outcome<(u16, Bytes)> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response =
        sender.send_request(request).await.map_err(|it| crate::Error::from(it).to_string())?;
    let status = response.status().as_u16();
    Ok((status, Limited::new(response.into_body(), LARGEST_RESPONSE).collect().await?.to_bytes()))
}

#[cfg(feature = "tls")]
fn tls(plan: &RegistryPlan) -> Outcome<crate::tls::Tls> {
    let mut properties = crate::properties::Properties::from(plan.tls.clone());
    if let Some(password) = &plan.key_password {
        properties.insert("ssl.key.password".into(), password.read()?);
    }
    Ok(crate::tls::Tls::new(&properties)
        .map_err(|error| format!("schema_registry.{}", error.text))?)
}
