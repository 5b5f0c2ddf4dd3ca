//! Loopback ports that nobody else can take.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// A free loopback port, bound but not listening: connections to it are refused, and the system
/// hands it to nobody else.
#[derive(Debug)]
pub struct HeldPort {
    address: SocketAddr,
    socket: Option<Socket>,
}

impl HeldPort {
    /// Takes any free port.
    pub fn new() -> io::Result<Self> {
        Self::at(0)
    }

    pub(crate) fn at(port: u16) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
        let address = socket.local_addr()?.as_socket().expect("an IPv4 address");
        Ok(Self { address, socket: Some(socket) })
    }

    /// Lets a server listen on the port. Linux allows that beside our socket, so there the port
    /// stays ours while the server restarts.
    pub fn for_server(mut self) -> Self {
        self.socket.take_if(|_| !cfg!(target_os = "linux"));
        self
    }

    /// `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
