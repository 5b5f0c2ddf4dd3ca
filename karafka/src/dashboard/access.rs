//! Decides who may ask what. Every request passes `guard`, so no handler checks anything.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::assets;
use super::refusal::Refusal;
use crate::config::Secret;
use crate::config::dashboard::DashboardPlan;
use crate::event::log_line;
use crate::sync::lock;
use crate::time::Throttle;

pub const SESSION_PATH: &str = "/session";
const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
/// Beyond these, the oldest one ends.
const MOST_SESSIONS: usize = 256;
/// How long the answer to a wrong token takes.
const PENALTY: Duration = Duration::from_millis(250);

/// Scripts and styles come only from our own files, and no text can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// On every answer. A connection serves one request, so that its deadline cuts no later one short.
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
    ("connection", "close"),
];

pub struct Access {
    token: Secret,
    read_only: bool,
    hosts: Vec<String>,
    /// Browsers share cookies between a host's ports, so each dashboard has a name of its own.
    cookie: String,
    /// Oldest first.
    sessions: Mutex<VecDeque<Session>>,
    reported: Mutex<Throttle<String>>,
}

struct Session {
    id: String,
    /// The one that it began with: replacing the token ends its sessions.
    token: String,
    began: Instant,
}

#[derive(Deserialize)]
pub struct SignIn {
    token: String,
}

/// 192 bits from the operating system, in hex.
pub fn random_secret() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let (path, headers) = (request.uri().path().to_owned(), request.headers().clone());
    let mut response = match access.admit(&path, request.method().is_safe(), &headers).await {
        Ok(()) => next.run(request).await,
        Err(refusal) if refusal.status == StatusCode::UNAUTHORIZED && path == "/" => {
            (refusal.status, assets::sign_in_page()).into_response()
        }
        Err(refusal) => refusal.into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let ours = |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    response.headers_mut().extend(HEADERS.map(ours));
    response
}

pub async fn sign_in(
    State(access): State<Arc<Access>>,
    headers: HeaderMap,
    Json(SignIn { token }): Json<SignIn>,
) -> Result<Response, Refusal> {
    let token = access.check_token(token.as_bytes()).await?;
    let id = random_secret()
        .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error, "try again"))?;
    let cookie = access.cookie(&id, SESSION_LIFE, &headers);
    let mut sessions = lock(&access.sessions);
    if sessions.len() == MOST_SESSIONS {
        sessions.pop_front();
    }
    sessions.push_back(Session { id, token, began: Instant::now() });
    Ok((StatusCode::NO_CONTENT, [(SET_COOKIE, cookie)]).into_response())
}

pub async fn sign_out(State(access): State<Arc<Access>>, headers: HeaderMap) -> Response {
    lock(&access.sessions).retain(|session| !access.is_presented(session, &headers));
    let cookie = access.cookie("", Duration::ZERO, &headers);
    (StatusCode::NO_CONTENT, [(SET_COOKIE, cookie)]).into_response()
}

impl Access {
    pub fn new(plan: &DashboardPlan, token: Secret, port: u16) -> Self {
        let cookie = format!("karafka-{port}");
        let (read_only, hosts) = (plan.read_only, plan.hosts.clone());
        Self {
            token,
            read_only,
            hosts,
            cookie,
            sessions: Mutex::default(),
            reported: Mutex::default(),
        }
    }

    async fn admit(
        &self,
        path: &str,
        only_reads: bool,
        headers: &HeaderMap,
    ) -> Result<(), Refusal> {
        let host = text(headers, HOST).unwrap_or_default();
        if !self.is_own_host(host) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "the dashboard does not answer to this host name",
                "add the name to the setting `dashboard.hosts`, or use an IP address",
            ));
        }
        if is_from_other_site(headers, host, only_reads) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "the request comes from another site",
                "open the dashboard itself; a proxy in front of it must pass `Host` on unchanged",
            ));
        }
        if path == SESSION_PATH || only_reads && assets::is_public(path) {
            return Ok(());
        }
        self.authenticate(headers).await?;
        if self.read_only && !only_reads {
            let fix = "use the commands, or a dashboard without `dashboard.read_only`";
            return Err(Refusal::new(StatusCode::FORBIDDEN, "this dashboard is read-only", fix));
        }
        Ok(())
    }

    /// Another site can point its own name at this address, but it cannot own an address literal.
    fn is_own_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().to_ascii_lowercase();
        let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        !host.contains('@') && (is_address || name == "localhost" || self.hosts.contains(&name))
    }

    async fn authenticate(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        // Any other scheme is meant for a proxy in front.
        let authorization = headers.get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        if let Some((scheme, token)) = authorization.split_at_checked("Bearer ".len())
            && scheme.eq_ignore_ascii_case(b"Bearer ")
        {
            return self.check_token(token).await.map(drop);
        }
        let token = self.token()?;
        let mut sessions = lock(&self.sessions);
        sessions.retain(|it| it.token == token && it.began.elapsed() < SESSION_LIFE);
        match sessions.iter().any(|session| self.is_presented(session, headers)) {
            true => Ok(()),
            false => Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "the dashboard needs its token",
                "sign in, or send `Authorization: Bearer TOKEN`",
            )),
        }
    }

    /// Returns the token, if `given` is it.
    async fn check_token(&self, given: &[u8]) -> Result<String, Refusal> {
        let token = self.token()?;
        if bool::from(token.as_bytes().trim_ascii().ct_eq(given.trim_ascii())) {
            return Ok(token);
        }
        tokio::time::sleep(PENALTY).await;
        let fix = "use the value of `dashboard.token`, or the one that was shown at the start";
        Err(Refusal::new(StatusCode::UNAUTHORIZED, "that is not the token", fix))
    }

    /// The cause goes only to the log, since the caller is not known yet.
    fn token(&self) -> Result<String, Refusal> {
        self.token.read().map_err(|cause| {
            if lock(&self.reported).admits(cause.clone(), Instant::now()) {
                log_line!(error, "the dashboard lets nobody in: {}", cause);
            }
            let status = StatusCode::SERVICE_UNAVAILABLE;
            Refusal::new(status, "the token's file cannot be read", "see the app's log")
        })
    }

    fn is_presented(&self, session: &Session, headers: &HeaderMap) -> bool {
        let lines = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes);
        let cookies = lines.flat_map(|line| line.split(|byte| *byte == b';'));
        let ids = cookies.filter_map(|it| it.trim_ascii().strip_prefix(self.cookie.as_bytes()));
        ids.filter_map(|it| it.strip_prefix(b"=")).any(|id| id.ct_eq(session.id.as_bytes()).into())
    }

    /// `Lax`, so that a link from a chat opens signed in. It has no `Path`, and so holds below the
    /// prefix that a proxy gives the dashboard.
    fn cookie(&self, id: &str, life: Duration, headers: &HeaderMap) -> String {
        let is_tls = text(headers, ORIGIN).is_some_and(|origin| origin.starts_with("https://"));
        let secure = if is_tls { "; Secure" } else { "" };
        format!("{}={id}; Max-Age={}; HttpOnly; SameSite=Lax{secure}", self.cookie, life.as_secs())
    }
}

/// A program that is no browser sends neither header. Another site may only link to a page.
fn is_from_other_site(headers: &HeaderMap, host: &str, only_reads: bool) -> bool {
    let is_own = |origin: &HeaderValue| {
        let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        authority.is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
    };
    let is_foreign_write =
        !only_reads && headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin");
    is_foreign_write || headers.get(ORIGIN).is_some_and(|origin| !is_own(origin))
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
