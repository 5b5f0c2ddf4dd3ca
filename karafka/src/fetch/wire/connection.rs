//! One connection to a broker, with one request in flight.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::ApiVersionsRequest;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::protocol::StrBytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::frame::{self, Request};
use super::within;
use crate::client::{ClientError, Code};
use crate::time::after;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

/// What a client tells a broker of itself.
pub(super) struct Identity {
    pub client_id: StrBytes,
    pub software_name: StrBytes,
    pub software_version: StrBytes,
    /// For the ApiVersions request that carries it.
    pub timeout: Duration,
}

/// It must be dropped after a call that fails or is cancelled, since a response may be under way.
pub(in crate::fetch) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    client_id: StrBytes,
    size_limit: usize,
    correlation_id: i32,
    versions: Vec<ApiVersion>,
    log_in_again_at: Option<Instant>,
}

impl Connection {
    /// Asks which versions the broker speaks.
    pub(super) async fn open(
        stream: Box<dyn Stream>,
        identity: &Identity,
        size_limit: usize,
    ) -> Result<Self, ClientError> {
        let mut connection = Self {
            stream: BufReader::new(stream),
            client_id: identity.client_id.clone(),
            size_limit,
            correlation_id: 0,
            versions: Vec::new(),
            log_in_again_at: None,
        };
        let request = ApiVersionsRequest::default()
            .with_client_software_name(identity.software_name.clone())
            .with_client_software_version(identity.software_version.clone());
        let response = within(identity.timeout, async {
            let frame = connection.exchange(&request, 3).await?;
            // A refusal has the layout of another version, so only its error code is read. Version
            // 0 is known to all brokers, and has no software name that they could refuse.
            match frame.get(4..6) {
                Some([0, 0]) => {
                    frame::decode::<ApiVersionsRequest>(frame, 3, connection.correlation_id)
                }
                _ => connection.call(&request, 0).await,
            }
        });
        let response = response.await?;
        Code::of_broker(response.error_code).result()?;
        connection.versions = response.api_keys;
        Ok(connection)
    }

    /// The highest of our versions of a request that the broker speaks too.
    pub fn version_of<R: Request>(&self, ours: RangeInclusive<i16>) -> Result<i16, ClientError> {
        let theirs = self.versions.iter().find(|api| api.api_key == R::KEY as i16);
        let common =
            theirs.map(|api| api.min_version.max(*ours.start())..=api.max_version.min(*ours.end()));
        common.and_then(Iterator::max).ok_or_else(|| {
            let text = format!(
                "the broker takes no {:?} request of the versions {ours:?}; use Kafka 2.5 or later",
                R::KEY
            );
            ClientError::new(Code::UNSUPPORTED_FEATURE, text)
        })
    }

    pub async fn call<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, ClientError> {
        let frame = self.exchange(request, version).await?;
        frame::decode::<R>(frame, version, self.correlation_id)
    }

    /// Takes the `session_lifetime_ms` of a login that began at `began`. 0 means that it lasts.
    pub(super) fn logged_in(&mut self, began: Instant, lifetime_ms: i64) {
        // By then the provider of tokens, which is asked at 75% of a token's life, has given another.
        let lifetime = u64::try_from(lifetime_ms).ok().filter(|&millis| millis > 0);
        self.log_in_again_at = lifetime.map(|it| after(began, Duration::from_millis(it) / 20 * 17));
    }

    pub(super) fn must_log_in_again(&self) -> bool {
        self.log_in_again_at.is_some_and(|at| at <= Instant::now())
    }

    async fn exchange<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<Bytes, ClientError> {
        self.correlation_id = self.correlation_id.wrapping_add(1) & (i32::MAX >> 1);
        let request = frame::encode(request, version, self.correlation_id, &self.client_id)?;
        self.stream.write_all(&request).await?;
        let size = self.stream.read_u32().await? as usize;
        if size > self.size_limit {
            let text = format!(
                "its response has {size} bytes, and `receive.message.max.bytes` is {}; raise that \
                 if the topic has such batches, or else check `security.protocol`",
                self.size_limit
            );
            return Err(ClientError::new(Code::MESSAGE_TOO_LARGE, text));
        }
        let (mut frame, mut rest) =
            (Vec::with_capacity(size), (&mut self.stream).take(size as u64));
        while frame.len() < size {
            if rest.read_buf(&mut frame).await? == 0 {
                return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
            }
        }
        Ok(frame.into())
    }
}

/// A login that failed. It has librdkafka's wording, so that it gets the same explanation.
pub(super) fn refusal(why: &str) -> ClientError {
    let why = crate::text::shortened(why.to_owned(), 400);
    ClientError::new(Code::AUTHENTICATION, format!("SASL authentication error: {why}")).explained(0)
}
