//! TLS through OpenSSL, set up by the same `ssl.*` properties as librdkafka's.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;

use openssl::ssl::{Ssl, SslContext};
use openssl::x509::X509VerifyResult;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio_openssl::SslStream;

use crate::client::{AdminClient, ClientError, Code};
use crate::credentials::{Credentials, build_context};
use crate::properties::Properties;
use crate::sync::Detached;

/// OpenSSL reads each record's header and body apart, which would be two system calls for 16 KiB.
const READ_BUFFER: usize = 128 << 10;

pub(crate) struct Tls {
    context: Context,
    verifies_host: bool,
    /// A client that connects nowhere. librdkafka keeps `ssl.providers` loaded while it lives.
    _providers: Option<Detached<AdminClient>>,
}

enum Context {
    Fixed(SslContext),
    Rotating(Arc<Credentials>),
}

impl Context {
    fn current(&self) -> Result<SslContext, ClientError> {
        match self {
            Self::Fixed(context) => Ok(context.clone()),
            Self::Rotating(credentials) => credentials.context().map_err(refusal),
        }
    }
}

fn refusal(text: String) -> ClientError {
    ClientError::new(Code::SSL, text)
}

impl Tls {
    pub fn new(properties: &Properties) -> Result<Self, ClientError> {
        let mut offline = properties.clone();
        offline.remove("bootstrap.servers");
        let providers =
            properties.contains_key("ssl.providers").then(|| AdminClient::new(&offline));
        let _providers = providers.transpose()?.map(Detached::new);
        let context = match &properties.credentials {
            Some(credentials) => Context::Rotating(credentials.clone()),
            None => Context::Fixed(build_context(properties).map_err(refusal)?),
        };
        context.current()?;
        let verifies_host = !properties.is("ssl.endpoint.identification.algorithm", "none");
        Ok(Self { context, verifies_host, _providers })
    }

    /// The inner error is a failed handshake, with OpenSSL's verdict on the server's certificate.
    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        host: &str,
        socket: S,
    ) -> Result<Result<SslStream<BufReader<S>>, (String, X509VerifyResult)>, ClientError> {
        // A certificate names no root of the DNS, and no zone of an IPv6 address.
        let host = host.split('%').next().unwrap_or(host).trim_end_matches('.');
        let (mut ssl, ip) = (Ssl::new(&*self.context.current()?)?, host.parse::<IpAddr>());
        if ip.is_err() {
            ssl.set_hostname(host)?;
        }
        match ip {
            _ if !self.verifies_host => {}
            Ok(ip) => ssl.param_mut().set_ip(ip)?,
            Err(_) => ssl.param_mut().set_host(host)?,
        }
        let socket = BufReader::with_capacity(READ_BUFFER, socket);
        let mut stream = SslStream::new(ssl, socket)?;
        Ok(match Pin::new(&mut stream).connect().await {
            Ok(()) => Ok(stream),
            Err(error) => Err((format!("TLS failed: {error}"), stream.ssl().verify_result())),
        })
    }
}
