//! Asks an HTTP server on this machine.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

/// What the server answered.
#[derive(Debug)]
pub struct Answer {
    /// Such as 200.
    pub status: u16,
    /// The status line and the headers.
    pub head: String,
    /// All that follows them.
    pub body: String,
}

/// Sends one request, such as `GET /live`, and reads to the connection's end.
pub fn request(server: SocketAddr, method_and_path: &str) -> io::Result<Answer> {
    request_with(server, method_and_path, &["Host: app"], "")
}

/// The same, with header lines and a body. Under HTTP/1.0 no answer comes in chunks.
pub fn request_with(
    server: SocketAddr,
    method_and_path: &str,
    headers: &[&str],
    body: &str,
) -> io::Result<Answer> {
    let (mut stream, mut text) = (TcpStream::connect(server)?, String::new());
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    let (headers, len) = (headers.join("\r\n"), body.len());
    let request =
        format!("{method_and_path} HTTP/1.0\r\n{headers}\r\nContent-Length: {len}\r\n\r\n{body}");
    stream.write_all(request.as_bytes())?;
    stream.read_to_string(&mut text)?;
    let answer = text.split_once("\r\n\r\n").and_then(|(head, body)| {
        let status = head.split(' ').nth(1)?.parse().ok()?;
        Some(Answer { status, head: head.to_owned(), body: body.to_owned() })
    });
    answer.ok_or_else(|| io::Error::other(format!("not an HTTP answer: {text:?}")))
}
