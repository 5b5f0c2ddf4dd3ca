//! Bounds the number and the life of connections, which axum leaves open for ever.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::serve::Listener;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use crate::sync::BoxFuture;

/// Beyond these the oldest is closed, so that idle clients can neither keep a probe out nor use up
/// the descriptors that the Kafka clients need.
const MOST_CONNECTIONS: usize = 64;

pub(crate) struct LimitedListener {
    socket: TcpListener,
    longest_connection: Duration,
    /// Oldest first. Dropping one closes its connection.
    open: VecDeque<oneshot::Sender<()>>,
}

impl LimitedListener {
    pub fn new(socket: TcpListener, longest_connection: Duration) -> Self {
        Self { socket, longest_connection, open: VecDeque::new() }
    }
}

impl Listener for LimitedListener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        // Yield, so that a burst does not evict earlier connections before they are served.
        tokio::task::yield_now().await;
        let (stream, client) = Listener::accept(&mut self.socket).await;
        self.open.retain(|connection| !connection.is_closed());
        if self.open.len() == MOST_CONNECTIONS {
            self.open.pop_front();
        }
        let (keep, dropped) = oneshot::channel();
        self.open.push_back(keep);
        let end = tokio::time::timeout(self.longest_connection, dropped);
        let end = Box::pin(async { _ = end.await });
        (Connection { stream, end: Some(end) }, client)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

pub(crate) struct Connection {
    stream: TcpStream,
    /// Completes at the deadline or on eviction, and is `None` after that.
    end: Option<BoxFuture<'static, ()>>,
}

impl Connection {
    fn stream(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        self.end.take_if(|end| end.as_mut().poll(context).is_ready());
        match self.end {
            Some(_) => Ok(Pin::new(&mut self.stream)),
            None => Err(io::ErrorKind::TimedOut.into()),
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream(context)?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_shutdown(context)
    }
}
