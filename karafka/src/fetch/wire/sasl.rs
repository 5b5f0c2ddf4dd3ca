//! Logs a connection in, by PLAIN, SCRAM or OAUTHBEARER.

use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use super::connection::{Connection, refusal};
use super::token::TokenSource;
use crate::client::{ClientError, Code};
use crate::properties::Properties;

/// A password is looked up for each login, since its file may have changed.
pub(super) enum Mechanism {
    Plain(Properties),
    #[cfg(feature = "tls")]
    Scram(super::scram::Scram, Properties),
    OAuthBearer(TokenSource),
}

impl Mechanism {
    pub fn new(properties: &Properties) -> Result<Self, ClientError> {
        let name = properties.text("sasl.mechanisms", "GSSAPI").to_ascii_uppercase();
        #[cfg(feature = "tls")]
        if let Some(scram) = super::scram::Scram::new(&name) {
            return Ok(Self::Scram(scram, properties.clone()));
        }
        match &*name {
            "PLAIN" => Ok(Self::Plain(properties.clone())),
            "OAUTHBEARER" => TokenSource::new(properties).map(Self::OAuthBearer),
            _ => Err(ClientError::invalid(format!("the SASL mechanism {name} is not built in"))),
        }
    }

    pub async fn log_in(&self, connection: &mut Connection) -> Result<(), ClientError> {
        match self {
            Self::Plain(properties) => {
                let [username, password] = properties.login();
                let message = format!("\0{username}\0{password}");
                Exchange::begin(connection, "PLAIN").await?.send(&message).await.map(drop)
            }
            #[cfg(feature = "tls")]
            Self::Scram(scram, properties) => {
                let [username, password] = properties.login();
                let scram = scram.of_user(&username, &password);
                let mut exchange = Exchange::begin(connection, scram.name()).await?;
                let first = scram.first()?;
                let last = scram.last(&first, &exchange.send(&first.message()).await?)?;
                last.verify(&exchange.send(&last.message).await?)
            }
            Self::OAuthBearer(tokens) => {
                let token = tokens.get().await?;
                let pair = |(name, value): &(String, String)| format!("{name}={value}\x01");
                let extensions = String::from_iter(token.extensions.iter().map(pair));
                let message = format!("n,,\x01auth=Bearer {}\x01{extensions}\x01", token.value);
                let answer =
                    Exchange::begin(connection, "OAUTHBEARER").await?.send(&message).await?;
                // RFC 7628 has the server explain a refusal in a challenge.
                if answer.is_empty() {
                    Ok(())
                } else {
                    Err(refusal(&crate::text::excerpt(&answer)))
                }
            }
        }
    }
}

struct Exchange<'a> {
    connection: &'a mut Connection,
    began: Instant,
}

impl<'a> Exchange<'a> {
    async fn begin(
        connection: &'a mut Connection,
        name: &'static str,
    ) -> Result<Self, ClientError> {
        let (began, request) = (Instant::now(), SaslHandshakeRequest::default());
        let version = connection.version_of::<SaslHandshakeRequest>(1..=1)?;
        let response = connection.call(&request.with_mechanism(name.into()), version).await?;
        Code::of_broker(response.error_code).result().map_err(|error| error.explained(0))?;
        Ok(Self { connection, began })
    }

    async fn send(&mut self, message: &str) -> Result<Bytes, ClientError> {
        let version = self.connection.version_of::<SaslAuthenticateRequest>(0..=2)?;
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into());
        let response = self.connection.call(&request, version).await?;
        if let Err(error) = Code::of_broker(response.error_code).result() {
            return Err(refusal(response.error_message.as_deref().unwrap_or(&error.text)));
        }
        self.connection.logged_in(self.began, response.session_lifetime_ms);
        Ok(response.auth_bytes)
    }
}
