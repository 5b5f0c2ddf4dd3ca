//! Connections to brokers: TCP, TLS, the agreement on versions, and SASL.

mod connection;
mod frame;
mod sasl;
#[cfg(feature = "tls")]
mod scram;
mod token;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use tokio::net::{TcpSocket, TcpStream};

pub(super) use connection::Connection;
#[cfg(any(test, fuzzing))]
pub(super) use frame::decode;

use self::connection::{Identity, Stream};
use self::sasl::Mechanism;
use crate::client::{ClientError, Code};
use crate::properties::Properties;

/// Opens connections as librdkafka would with the same properties.
pub(super) struct Connector {
    identity: Identity,
    #[cfg(feature = "tls")]
    tls: Option<crate::tls::Tls>,
    mechanism: Option<Mechanism>,
    /// `Some(true)` for IPv4 alone, and `Some(false)` for IPv6 alone.
    wants_ipv4: Option<bool>,
    keepalive: bool,
    no_delay: bool,
    /// 0 leaves the size to the system.
    send_buffer: u32,
    receive_buffer: u32,
    pub setup_timeout: Duration,
    pub request_timeout: Duration,
    /// The most bytes of a response, and of a batch when it is unpacked.
    pub size_limit: usize,
}

impl Connector {
    pub fn new(properties: &Properties) -> Result<Self, ClientError> {
        #[cfg(not(feature = "tls"))]
        if properties.speaks("ssl") {
            return Err(ClientError::invalid("TLS needs karafka's `tls` feature"));
        }
        let text = |name, default| StrBytes::from(properties.text(name, default).to_owned());
        let family = ["v4", "v6"].map(|family| properties.is("broker.address.family", family));
        // librdkafka raises its default to fit the largest fetch.
        let largest_fetch = properties.number("fetch.max.bytes", 0) + 512;
        Ok(Self {
            identity: Identity {
                client_id: text("client.id", "karafka"),
                software_name: text("client.software.name", "karafka"),
                software_version: text("client.software.version", env!("CARGO_PKG_VERSION")),
                timeout: properties.duration("api.version.request.timeout.ms", 10_000),
            },
            #[cfg(feature = "tls")]
            tls: properties.speaks("ssl").then(|| crate::tls::Tls::new(properties)).transpose()?,
            mechanism: properties.speaks("sasl").then(|| Mechanism::new(properties)).transpose()?,
            wants_ipv4: family.contains(&true).then_some(family[0]),
            keepalive: properties.switch("socket.keepalive.enable", false),
            no_delay: properties.switch("socket.nagle.disable", true),
            send_buffer: properties.number("socket.send.buffer.bytes", 0) as u32,
            receive_buffer: properties.number("socket.receive.buffer.bytes", 0) as u32,
            setup_timeout: properties.duration("socket.connection.setup.timeout.ms", 30_000),
            request_timeout: properties.duration("socket.timeout.ms", 60_000),
            size_limit: properties
                .number("receive.message.max.bytes", largest_fetch.max(100_000_000)),
        })
    }

    /// Whether `connection` takes requests as it is.
    pub fn is_ready(connection: &Option<Connection>) -> bool {
        connection.as_ref().is_some_and(|connection| !connection.must_log_in_again())
    }

    /// Makes `connection` ready for a request: opens it, or renews its login (KIP-368).
    pub async fn prepare<'a>(
        &self,
        connection: &'a mut Option<Connection>,
        address: &str,
        timeout: Duration,
    ) -> Result<&'a mut Connection, ClientError> {
        let (is_ready, old) = (Self::is_ready(connection), connection.take());
        let prepared = within(timeout.min(self.setup_timeout), async {
            let mut connection = match old {
                Some(connection) => connection,
                None => self.connect(address, timeout.min(self.setup_timeout)).await?,
            };
            if let Some(mechanism) = self.mechanism.as_ref().filter(|_| !is_ready) {
                mechanism.log_in(&mut connection).await?;
            }
            Ok(connection)
        });
        Ok(connection.insert(prepared.await.map_err(|error| error.about(address))?))
    }

    async fn connect(&self, address: &str, timeout: Duration) -> Result<Connection, ClientError> {
        let (host, port) = host_and_port(address);
        let found = tokio::net::lookup_host((host, port)).await;
        let found = found.map_err(|error| ClientError::new(Code::RESOLVE, error.to_string()))?;
        let is_wanted = |it: &SocketAddr| self.wants_ipv4.is_none_or(|v4| v4 == it.is_ipv4());
        let found = Vec::from_iter(found.filter(is_wanted));
        let mut socket = Err(ClientError::new(Code::RESOLVE, "its name has no address to use"));
        for &address in &found {
            // An address that swallows packets must leave time for the others.
            let share = timeout / found.len() as u32;
            socket = within(share, async { Ok(self.open_socket(address).await?) }).await;
            if socket.is_ok() {
                break;
            }
        }
        let stream: Box<dyn Stream> = Box::new(socket?);
        #[cfg(feature = "tls")]
        let stream = match &self.tls {
            Some(tls) => {
                Box::new(tls.connect(host, stream).await?.map_err(|(text, verdict)| {
                    ClientError::new(Code::TRANSPORT, text).explained(verdict.as_raw())
                })?)
            }
            None => stream,
        };
        Connection::open(stream, &self.identity, self.size_limit).await
    }

    async fn open_socket(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_keepalive(self.keepalive)?;
        socket.set_nodelay(self.no_delay)?;
        if self.send_buffer > 0 {
            socket.set_send_buffer_size(self.send_buffer)?;
        }
        if self.receive_buffer > 0 {
            socket.set_recv_buffer_size(self.receive_buffer)?;
        }
        socket.connect(address).await
    }
}

/// Splits `host:port`, and takes the brackets off an IPv6 address.
pub(super) fn host_and_port(address: &str) -> (&str, u16) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host.trim_matches(['[', ']']), port.parse().unwrap_or(9092))
}

/// Gives `work` a deadline. A connection that it has used is of no more use after a failure.
pub(super) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, ClientError>>,
) -> Result<T, ClientError> {
    tokio::time::timeout(timeout, work).await.unwrap_or_else(|_| {
        let text = format!("no answer within {}", karafka_rules::format_duration(timeout));
        Err(ClientError::new(Code::TRANSPORT, text))
    })
}

/// A broker that throttles answers at once, and then ignores the connection for this long (KIP-219).
pub(super) fn throttle(time_ms: i32) -> Duration {
    Duration::from_millis(time_ms.try_into().unwrap_or(0))
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::new(Code::TRANSPORT, "the broker hung up"),
            _ => Self::new(Code::TRANSPORT, error.to_string()).explained(0),
        }
    }
}
