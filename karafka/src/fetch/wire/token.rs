//! Where the fetcher's OAUTHBEARER tokens come from.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde_json::json;

use crate::client::{ClientError, Code};
use crate::properties::Properties;
use crate::token::{Bearer, Token, Tokens};

/// How long a login waits for the provider's first token, and how often it looks.
const FIRST_TOKEN_WAIT: (u32, Duration) = (50, Duration::from_millis(20));

pub(super) enum TokenSource {
    /// The provider is asked only while a bearer is attached.
    Provider(Arc<Tokens>, Arc<dyn Bearer>),
    /// Unsigned tokens for development, by this `sasl.oauthbearer.config`.
    Unsecured(String),
}

/// It takes nothing, since a login asks for the current token.
struct Attached;

impl Bearer for Attached {
    fn take(&self, _: &Token) {}
    fn set_failure(&self, _: &str) {}
}

impl TokenSource {
    pub fn new(properties: &Properties) -> Result<Self, ClientError> {
        if properties.switch("enable.sasl.oauthbearer.unsecure.jwt", false) {
            return Ok(Self::Unsecured(properties.text("sasl.oauthbearer.config", "").to_owned()));
        }
        let tokens = properties.tokens.clone();
        let tokens = tokens.ok_or_else(|| ClientError::no_token("the app has none"))?;
        let bearer: Arc<dyn Bearer> = Arc::new(Attached);
        let attached = tokens.attach(bearer.clone());
        attached.map_err(|error| ClientError::new(Code::FAILED, error.to_string()))?;
        Ok(Self::Provider(tokens, bearer))
    }

    pub async fn get(&self) -> Result<Token, ClientError> {
        let tokens = match self {
            Self::Provider(tokens, _) => tokens,
            Self::Unsecured(config) => return Ok(unsecured(config, SystemTime::now())),
        };
        let (tries, pause) = FIRST_TOKEN_WAIT;
        for _ in 0..tries {
            match tokens.current() {
                Ok(token) => return Ok(token),
                Err(_) => tokio::time::sleep(pause).await,
            }
        }
        tokens.current().map_err(|reason| ClientError::no_token(&reason))
    }
}

impl Drop for TokenSource {
    fn drop(&mut self) {
        if let Self::Provider(tokens, bearer) = self {
            tokens.detach(bearer);
        }
    }
}

fn unsecured(config: &str, now: SystemTime) -> Token {
    let pairs = || config.split(' ').filter_map(|pair| pair.split_once('='));
    let get = |name, default| pairs().find(|(key, _)| *key == name).map_or(default, |it| it.1);
    let life = get("lifeSeconds", "").parse().unwrap_or(3600_u32);
    let issued = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let mut claims = json!({ "iat": issued, "exp": issued + f64::from(life) });
    claims[get("principalClaimName", "sub")] = get("principal", "").into();
    let scopes = Vec::from_iter(get("scope", "").split(',').filter(|scope| !scope.is_empty()));
    if !scopes.is_empty() {
        claims[get("scopeClaimName", "scope")] = scopes.into();
    }
    let [header, claims] =
        [json!({ "alg": "none" }), claims].map(|it| BASE64.encode(it.to_string()));
    let token = Token::new(format!("{header}.{claims}."), now + Duration::from_secs(life.into()));
    let extensions =
        pairs().filter_map(|(key, value)| Some((key.strip_prefix("extension_")?, value)));
    extensions.fold(token, |token, (name, value)| token.extension(name, value))
}
