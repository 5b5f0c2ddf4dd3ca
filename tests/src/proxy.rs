//! A loopback proxy that plays a bad network between clients and one broker.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::eventually;

const PRODUCE: i16 = 0;
const FETCH: i16 = 1;
const LIST_OFFSETS: i16 = 2;
const METADATA: i16 = 3;
const OFFSET_COMMIT: i16 = 8;
const FIND_COORDINATOR: i16 = 10;
const JOIN_GROUP: i16 = 11;
const SASL_HANDSHAKE: i16 = 17;
const INIT_PRODUCER_ID: i16 = 22;
const END_TXN: i16 = 26;
const CONSUMER_GROUP_HEARTBEAT: i16 = 68;

/// Forwards until the process ends. It puts its own address in the broker's answers, so clients
/// that start here stay here, and others can use the same broker undisturbed.
#[derive(Clone)]
pub struct Proxy(Arc<Shared>);

struct Shared {
    address: SocketAddr,
    broker: SocketAddr,
    /// Each broker's endpoint, and that of its proxy.
    detours: Vec<(Vec<u8>, Vec<u8>)>,
    round_trip: Mutex<Duration>,
    is_stalled: AtomicBool,
    decoy: Mutex<Option<SocketAddr>>,
    hides_controller: AtomicBool,
    clients: Mutex<Vec<Weak<TcpStream>>>,
    traps: Mutex<Vec<Trap>>,
    replacements: Mutex<Vec<(Vec<u8>, Vec<u8>)>>,
    fetches: Mutex<Fetches>,
}

/// What a [`Proxy`] has seen of fetching.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fetches {
    /// The size of all answers.
    pub bytes: usize,
    /// The longest time for which an answer has throttled its client.
    pub longest_throttle: Duration,
    /// The most SASL logins that a connection has made before a fetch.
    pub most_logins: usize,
}

/// The requests that a [`Trap`] catches.
#[derive(Clone, Copy, Debug)]
pub enum Request {
    /// The next one that commits a transaction.
    NextCommit,
    /// The next one that commits offsets outside a transaction.
    NextOffsets,
    /// The next one by which a producer starts.
    NextInit,
    /// All by which a member could join its group again.
    EveryJoin,
    /// All that ask which broker coordinates a group.
    EveryCoordinatorLookup,
    /// All that ask for records.
    EveryFetch,
    /// All that ask where a log begins or ends.
    EveryOffsetLookup,
    /// All that ask for metadata.
    EveryMetadata,
    /// All that ask for the metadata of all topics.
    EveryListing,
    /// All by which karafka's fetcher asks for metadata, on Kafka 4.
    EveryTopicCheck,
}

/// Holds requests or their answers up, and all that follows them on their connections.
#[derive(Clone)]
pub struct Trap {
    request: Request,
    holds_answer: bool,
    state: Arc<Mutex<TrapState>>,
}

#[derive(Default)]
struct TrapState {
    /// The connection of each request.
    caught: Vec<Weak<TcpStream>>,
    answered: usize,
    is_released: bool,
}

/// What the way back knows of a request: its API, its version, and who caught it.
type Sent = (i16, i16, Option<Trap>);

impl Proxy {
    /// Listens on a free loopback port, for the plaintext broker at `broker`.
    pub fn start(broker: SocketAddr) -> io::Result<Self> {
        Ok(Self::start_for_each(&[broker])?.remove(0))
    }

    /// One for each broker of a cluster. Clients that start at one of them stay with these.
    pub fn start_for_each(brokers: &[SocketAddr]) -> io::Result<Vec<Self>> {
        let (mut listeners, mut detours) = (Vec::new(), Vec::new());
        for &broker in brokers {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let address = listener.local_addr()?;
            detours.push((endpoint(broker), endpoint(address)));
            listeners.push((listener, address, broker));
        }
        let start = |(listener, address, broker): (TcpListener, _, _)| {
            let shared = Shared {
                address,
                broker,
                detours: detours.clone(),
                round_trip: Mutex::default(),
                is_stalled: AtomicBool::default(),
                decoy: Mutex::default(),
                hides_controller: AtomicBool::default(),
                clients: Mutex::default(),
                traps: Mutex::default(),
                replacements: Mutex::default(),
                fetches: Mutex::default(),
            };
            let proxy = Self(Arc::new(shared));
            let this = proxy.clone();
            // A client that cannot be connected sees its connection close, and tries again.
            thread::spawn(move || {
                listener.incoming().flatten().for_each(|it| _ = this.connect(it))
            });
            proxy
        };
        Ok(listeners.into_iter().map(start).collect())
    }

    /// The `host:port` for clients.
    pub fn address(&self) -> String {
        self.0.address.to_string()
    }

    /// What it has seen of fetching so far.
    pub fn fetches(&self) -> Fetches {
        *self.0.fetches.lock().unwrap()
    }

    /// Adds this to each round trip from now on, and no limit on bandwidth.
    pub fn delay(&self, round_trip: Duration) {
        *self.0.round_trip.lock().unwrap() = round_trip;
    }

    /// While it is stalled, connections stay open and nothing passes. It all arrives afterwards.
    pub fn stall(&self, is_stalled: bool) {
        self.0.is_stalled.store(is_stalled, Ordering::Relaxed);
    }

    /// Closes the clients' connections. What they have sent is still on its way to the broker.
    pub fn cut(&self) {
        close(&std::mem::take(&mut *self.0.clients.lock().unwrap()));
    }

    /// Gives this loopback address as the broker's from now on, or with `None` its own again.
    pub fn misdirect(&self, decoy: Option<SocketAddr>) {
        *self.0.decoy.lock().unwrap() = decoy;
    }

    /// While this is on, a single broker names a controller that nobody can reach.
    pub fn hide_controller(&self, is_hidden: bool) {
        self.0.hides_controller.store(is_hidden, Ordering::Relaxed);
    }

    /// From now on, replaces each first text with its second, of the same length, in requests and
    /// in answers.
    pub fn rewrite(&self, replacements: &[(&[u8], &[u8])]) {
        let owned = replacements.iter().map(|(old, new)| (old.to_vec(), new.to_vec()));
        *self.0.replacements.lock().unwrap() = owned.collect();
    }

    /// Keeps requests from the broker. They arrive at the release, even if their client is gone.
    pub fn hold(&self, request: Request) -> Trap {
        self.set(Trap { request, holds_answer: false, state: Arc::default() })
    }

    /// Lets requests through, and keeps their answers from the client.
    pub fn hold_answer(&self, request: Request) -> Trap {
        self.set(Trap { request, holds_answer: true, state: Arc::default() })
    }

    fn set(&self, trap: Trap) -> Trap {
        self.0.traps.lock().unwrap().push(trap.clone());
        trap
    }

    fn connect(&self, client: TcpStream) -> io::Result<()> {
        let (client, broker) = (Arc::new(client), Arc::new(TcpStream::connect(self.0.broker)?));
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        self.0.clients.lock().unwrap().push(Arc::downgrade(&client));
        let (sent, unanswered) = mpsc::channel::<Sent>();

        let (this, sender) = (self.clone(), Arc::downgrade(&client));
        let mut logins = 0;
        self.forward(client.clone(), broker.clone(), move |request| {
            let api = i16::from_be_bytes([request[4], request[5]]);
            let version = i16::from_be_bytes([request[6], request[7]]);
            logins += usize::from(api == SASL_HANDSHAKE);
            if api == FETCH {
                let mut fetches = this.0.fetches.lock().unwrap();
                fetches.most_logins = fetches.most_logins.max(logins);
            }
            let traps = this.0.traps.lock().unwrap().clone();
            let trap = traps.into_iter().find(|trap| trap.catches(api, request, &sender));
            let _ = sent.send((api, version, trap.clone()));
            trap.iter().filter(|trap| !trap.holds_answer).for_each(Trap::wait_for_release);
        });
        // Answers come in the order of their requests. Clients with `acks=0` would upset that.
        let (detours, shared) = (self.0.detours.clone(), self.0.clone());
        self.forward(broker, client, move |answer| {
            let Ok((api, version, trap)) = unanswered.recv() else { return };
            if api == FETCH {
                shared.fetches.lock().unwrap().count(answer, version);
            }
            // A broker that no longer leads a partition names the one that does.
            let may_redirect = detours.len() > 1 && matches!(api, PRODUCE | FETCH);
            if may_redirect || matches!(api, METADATA | FIND_COORDINATOR) {
                detours.iter().for_each(|(theirs, ours)| replace(answer, theirs, ours));
                if let Some(decoy) = *shared.decoy.lock().unwrap() {
                    replace(answer, &endpoint(shared.address), &endpoint(decoy));
                }
            }
            if api == METADATA && shared.hides_controller.load(Ordering::Relaxed) {
                rename_controller(answer, &endpoint(shared.address));
            }
            trap.iter().for_each(|trap| trap.state.lock().unwrap().answered += 1);
            trap.iter().for_each(Trap::wait_for_release);
        });
        Ok(())
    }

    fn forward(
        &self,
        from: Arc<TcpStream>,
        to: Arc<TcpStream>,
        mut pass: impl FnMut(&mut [u8]) + Send + 'static,
    ) {
        let (this, (sender, in_transit)) = (self.clone(), mpsc::channel());
        thread::spawn(move || {
            while let Ok((began, frame)) = read_frame(&from)
                && sender.send((began + *this.0.round_trip.lock().unwrap() / 2, frame)).is_ok()
            {
            }
        });
        let this = self.clone();
        thread::spawn(move || {
            let _ = in_transit.iter().try_for_each(|(due, mut frame): (Instant, Vec<u8>)| {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                while this.0.is_stalled.load(Ordering::Relaxed) {
                    thread::sleep(Duration::from_millis(100));
                }
                pass(&mut frame);
                for (old, new) in this.0.replacements.lock().unwrap().iter() {
                    replace(&mut frame, old, new);
                }
                (&*to).write_all(&frame)
            });
            // Only this way, so that a late request is still answered.
            let _ = to.shutdown(Shutdown::Write);
        });
    }
}

impl Fetches {
    fn count(&mut self, answer: &[u8], version: i16) {
        // From version 12 on, the header ends with tagged fields, of which brokers send none.
        let body = &answer[if version >= 12 { 9 } else { 8 }..];
        let throttle = u32::from_be_bytes(*body.first_chunk().expect("a throttle time"));
        self.longest_throttle = self.longest_throttle.max(Duration::from_millis(throttle.into()));
        self.bytes += answer.len();
    }
}

impl Trap {
    /// Waits until it has caught a request.
    #[track_caller]
    pub fn wait_for_catch(&self) {
        self.wait_for("a request to be caught", |state| !state.caught.is_empty());
    }

    /// Waits until it has caught this many, each within the usual deadline.
    #[track_caller]
    pub fn wait_for_catches(&self, count: usize) {
        for count in 1..=count {
            self.wait_for(&format!("request {count}"), |state| state.caught.len() >= count);
        }
    }

    /// Waits until the broker has answered all that was caught.
    #[track_caller]
    pub fn wait_for_answers(&self) {
        self.wait_for("the answers", |state| state.answered >= state.caught.len().max(1));
    }

    /// Like [`Proxy::cut`], for only the connections that it holds up.
    pub fn cut(&self) {
        close(&self.state.lock().unwrap().caught);
    }

    /// Lets what was caught go on, and catches no more.
    pub fn release(&self) {
        self.state.lock().unwrap().is_released = true;
    }

    #[track_caller]
    fn wait_for(&self, what: &str, is_met: impl Fn(&TrapState) -> bool) {
        eventually(what, || is_met(&self.state.lock().unwrap()).then_some(()).ok_or(self.request));
    }

    fn wait_for_release(&self) {
        while !self.state.lock().unwrap().is_released {
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn catches(&self, api: i16, request: &[u8], sender: &Weak<TcpStream>) -> bool {
        let mut state = self.state.lock().unwrap();
        let catches = !state.is_released
            && match self.request {
                // In the versions that librdkafka speaks, the last byte tells a commit from an abort.
                Request::NextCommit => {
                    state.caught.is_empty() && api == END_TXN && request.ends_with(&[1])
                }
                Request::NextOffsets => state.caught.is_empty() && api == OFFSET_COMMIT,
                Request::NextInit => state.caught.is_empty() && api == INIT_PRODUCER_ID,
                Request::EveryCoordinatorLookup => api == FIND_COORDINATOR,
                Request::EveryFetch => api == FETCH,
                Request::EveryOffsetLookup => api == LIST_OFFSETS,
                Request::EveryMetadata => api == METADATA,
                Request::EveryListing => {
                    // The client's id and the header's tags come before the topics, which are null.
                    let id = usize::from(u16::from_be_bytes([request[12], request[13]]));
                    api == METADATA && request.get(15 + id) == Some(&0)
                }
                // librdkafka speaks a later version.
                Request::EveryTopicCheck => api == METADATA && request[6..8] == [0, 12],
                Request::EveryJoin => matches!(api, JOIN_GROUP | CONSUMER_GROUP_HEARTBEAT),
            };
        state.caught.extend(catches.then(|| sender.clone()));
        catches
    }
}

fn close(clients: &[Weak<TcpStream>]) {
    clients.iter().filter_map(Weak::upgrade).for_each(|it| _ = it.shutdown(Shutdown::Both));
}

/// A request or an answer with its length, and when it began to arrive.
fn read_frame(mut from: &TcpStream) -> io::Result<(Instant, Vec<u8>)> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let (began, mut frame) = (Instant::now(), vec![0; 4 + u32::from_be_bytes(length) as usize]);
    frame[..4].copy_from_slice(&length);
    from.read_exact(&mut frame[4..])?;
    Ok((began, frame))
}

/// A host and a port, as the protocol writes them.
fn endpoint(address: SocketAddr) -> Vec<u8> {
    [address.ip().to_string().as_bytes(), &i32::from(address.port()).to_be_bytes()].concat()
}

/// After the last broker's endpoint come its rack and tags, both empty, and the cluster's id.
fn rename_controller(metadata: &mut [u8], last_broker: &[u8]) {
    let broker = metadata.windows(last_broker.len()).position(|it| it == last_broker);
    let cluster_id = broker.expect("metadata names the broker") + last_broker.len() + 2;
    let controller = cluster_id + usize::from(metadata[cluster_id]);
    metadata[controller..][..4].copy_from_slice(&i32::MAX.to_be_bytes());
}

fn replace(mut bytes: &mut [u8], old: &[u8], new: &[u8]) {
    while let Some(at) = bytes.windows(old.len()).position(|it| it[0] == old[0] && it == old) {
        let (found, rest) = bytes[at..].split_at_mut(old.len());
        found.copy_from_slice(new);
        bytes = rest;
    }
}
