//! A loopback proxy that makes a broker seem far away.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Forwards to `target` until the process ends, adding `round_trip` and no limit on bandwidth.
pub fn start(target: SocketAddr, round_trip: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let connect = move |client: TcpStream| {
        let broker = TcpStream::connect(target)?;
        forward(client.try_clone()?, broker.try_clone()?, round_trip / 2)?;
        forward(broker, client, round_trip / 2)
    };
    // A client that cannot be connected sees its connection close, and tries again.
    thread::spawn(move || listener.incoming().for_each(|client| drop(client.and_then(connect))));
    Ok(address)
}

fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, in_transit) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(len @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..len].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let _ = in_transit.iter().try_for_each(|(due, bytes): (Instant, Vec<u8>)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        let _ = to.shutdown(Shutdown::Both);
    });
    Ok(())
}
