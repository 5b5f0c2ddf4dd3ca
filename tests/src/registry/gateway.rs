//! An HTTP server in front of the registry, which a test can make fail.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod, SslVerifyMode};

use super::Registry;

/// What the gateway does with a request.
pub enum Reply {
    /// It hands it to the shared registry.
    Forward,
    /// It answers with this status and body.
    With(u16, String),
    /// It keeps the connection and says nothing, as a frozen process does.
    Silence,
}

/// Gets a request's first line without its version, and its header lines.
type Rule = dyn Fn(&str, &[String]) -> Reply + Send + Sync;

/// It stops when this is dropped.
pub struct Gateway {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    rule: Mutex<Arc<Rule>>,
    requests: Mutex<Vec<String>>,
    tls: Option<SslAcceptor>,
}

impl Gateway {
    /// It forwards everything.
    pub fn start() -> Self {
        Self::with(None).expect("a free port")
    }

    /// Over TLS, for clients with a certificate from `authority`. All three are paths of PEM files.
    pub fn over_tls(certificate: &str, key: &str, authority: &str) -> anyhow::Result<Self> {
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        tls.set_certificate_chain_file(certificate)?;
        tls.set_private_key_file(key, SslFiletype::PEM)?;
        tls.set_ca_file(authority)?;
        tls.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        Ok(Self::with(Some(tls.build()))?)
    }

    fn with(tls: Option<SslAcceptor>) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let rule = Mutex::new(Arc::new(|_: &str, _: &[String]| Reply::Forward) as Arc<Rule>);
        let shared = Arc::new(Shared { rule, requests: Mutex::default(), tls });
        let (address, weak) = (listener.local_addr()?, Arc::downgrade(&shared));
        thread::spawn(move || accept(&listener, &weak));
        Ok(Self { address, shared })
    }

    /// What to set as `schema_registry.url`.
    pub fn url(&self) -> String {
        format!("http{}://{}", if self.shared.tls.is_some() { "s" } else { "" }, self.address)
    }

    /// Decides on all later requests.
    pub fn set_rule(&self, rule: impl Fn(&str, &[String]) -> Reply + Send + Sync + 'static) {
        *self.shared.rule.lock().unwrap() = Arc::new(rule);
    }

    /// The requests so far, such as `GET /schemas/ids/1`.
    pub fn requests(&self) -> Vec<String> {
        self.shared.requests.lock().unwrap().clone()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        // The thread that accepts ends at its next connection once nothing else holds the state.
        let address = self.address;
        thread::spawn(move || TcpStream::connect(address));
    }
}

fn accept(listener: &TcpListener, shared: &Weak<Shared>) {
    while let Ok((socket, _)) = listener.accept()
        && let Some(shared) = shared.upgrade()
    {
        thread::spawn(move || match &shared.tls {
            Some(tls) => tls.accept(socket).ok().and_then(|it| shared.serve(it).ok()),
            None => shared.serve(socket).ok(),
        });
    }
}

impl Shared {
    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let Some((first, headers)) = head.split_first() else { return Ok(()) };
        let request = first.trim_end_matches(" HTTP/1.1");
        let len = headers.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        stream.by_ref().take(len.unwrap_or(0)).read_to_string(&mut body)?;
        self.requests.lock().unwrap().push(request.to_owned());

        let rule = self.rule.lock().unwrap().clone();
        let (status, body) = match rule(request, headers) {
            Reply::Forward => {
                Registry::shared().forward(request, &body).map(|it| (it.status, it.body))?
            }
            Reply::With(status, body) => (status, body),
            Reply::Silence => return stream.read_to_string(&mut body).map(drop),
        };
        let len = body.len();
        write!(stream.get_mut(), "HTTP/1.1 {status} -\r\nContent-Length: {len}\r\n\r\n{body}")
    }
}
