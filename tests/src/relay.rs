//! A way to a server that a test can cut. Unlike a `Proxy`, it reads nothing, so TLS passes.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

/// Passes bytes on, for as long as the process lives.
#[derive(Debug)]
pub struct Relay {
    address: SocketAddr,
    open: Arc<Mutex<Vec<Weak<TcpStream>>>>,
}

impl Relay {
    /// Listens on a free loopback port.
    pub fn start(server: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let this = Self { address: listener.local_addr()?, open: Arc::default() };
        let open = this.open.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(server) else { continue };
                let (client, server) = (Arc::new(client), Arc::new(server));
                open.lock().unwrap().push(Arc::downgrade(&client));
                for (from, to) in [(client.clone(), server.clone()), (server, client)] {
                    thread::spawn(move || {
                        let _ =
                            to.set_nodelay(true).and_then(|()| io::copy(&mut &*from, &mut &*to));
                        to.shutdown(Shutdown::Both)
                    });
                }
            }
        });
        Ok(this)
    }

    /// The `host:port` for clients.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// Ends all connections. New ones are taken.
    pub fn cut(&self) {
        for client in self.open.lock().unwrap().drain(..).filter_map(|it| it.upgrade()) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }
}
