//! How much is fetched more than once, when consumers are slower than the broker.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use karafka_tests::{Broker, Proxy};

use super::drain::Drain;
use super::{Workload, peak_memory};
use crate::contestants::Contestant;
use crate::job::{Entrance, Work};
use crate::report::Figure;

/// The partitions of each input, and the units of its two figures.
const INPUTS: [(i32, [&str; 2]); 2] = [
    (64, ["bytes fetched a byte, of 64", "peak RSS MiB, of 64"]),
    (256, ["bytes fetched a byte, of 256", "peak RSS MiB, of 256"]),
];
/// What all partitions together handle in a second, at most.
const RATE: u32 = 250_000;

pub struct Slow<'a> {
    inputs: [Drain<'a>; 2],
    received: Arc<AtomicU64>,
}

impl<'a> Slow<'a> {
    pub fn new(broker: &'a Broker, messages: Option<u64>) -> Result<Self> {
        let received = Arc::default();
        let entrance = Entrance::plaintext(meter(broker, &received)?.to_string());
        // Without compression the log is larger than the default `max_buffered`.
        let messages = messages.unwrap_or(Drain::MESSAGES);
        let input = |(count, _)| Drain::compressed("none", count, broker, messages);
        Ok(Self { inputs: INPUTS.map(|it| input(it).at(entrance.clone())), received })
    }
}

impl Workload for Slow<'_> {
    fn title(&self) -> String {
        format!("slow, {} messages over 64 partitions and over 256", self.inputs[0].written.count)
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let mut figures = Vec::new();
        for (input, (partitions, [fetched, memory])) in self.inputs.iter().zip(INPUTS) {
            self.received.store(0, Relaxed);
            let each = Duration::from_secs(partitions as u64) / RATE;
            let outcome = input.outcome(contestant, Work::Dawdle(each))?;
            let value = self.received.load(Relaxed) as f64 / log_bytes(input)? as f64;
            figures.push(Figure { unit: fetched, decimals: 2, value });
            figures.push(Figure { unit: memory, ..peak_memory(&outcome) });
        }
        Ok(figures)
    }
}

/// The size of the topic's segments on the broker's disk.
fn log_bytes(input: &Drain<'_>) -> io::Result<u64> {
    let mut bytes = 0;
    for partition in input.topic.partitions() {
        let folder = format!("data/{}-{partition}", input.topic.name());
        for file in fs::read_dir(input.broker.folder().join(folder))? {
            let file = file?.path();
            if file.extension().is_some_and(|it| it == "log") {
                bytes += file.metadata()?.len();
            }
        }
    }
    Ok(bytes)
}

/// An address for the broker's clients, which counts every byte that they receive.
fn meter(broker: &Broker, received: &Arc<AtomicU64>) -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let proxy = Proxy::start(broker.address().parse()?)?;
    proxy.misdirect(Some(address));
    let received = received.clone();
    let connect = move |client: TcpStream| -> io::Result<()> {
        let server = TcpStream::connect(proxy.address())?;
        relay(client.try_clone()?, server.try_clone()?, Arc::default());
        relay(server, client, received.clone());
        Ok(())
    };
    thread::spawn(move || listener.incoming().flatten().try_for_each(connect));
    Ok(address)
}

fn relay(mut from: TcpStream, mut to: TcpStream, count: Arc<AtomicU64>) {
    thread::spawn(move || {
        let (mut buffer, _) = (vec![0; 1 << 16], to.set_nodelay(true));
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && to.write_all(&buffer[..length]).is_ok()
        {
            count.fetch_add(length as u64, Relaxed);
        }
        to.shutdown(Shutdown::Write)
    });
}
