//! Client quotas, for which librdkafka has no call.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::{Broker, DEADLINE};

const ALTER_CLIENT_QUOTAS: i16 = 49;

impl Broker {
    /// Limits what the clients with this id may fetch. The broker applies it a moment later.
    pub fn limit_fetches(&self, client_id: &str, bytes_per_second: u32) {
        let string = |text: &str| [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat();
        let (version, one, no) = ([0, 0], 1_i32.to_be_bytes(), [0]);
        let header = [&ALTER_CLIENT_QUOTAS.to_be_bytes()[..], &version, &one, &string("")].concat();
        let entity = [&one[..], &string("client-id"), &string(client_id)].concat();
        let rate = f64::from(bytes_per_second).to_be_bytes();
        let change = [&one[..], &string("consumer_byte_rate"), &rate, &no].concat();
        let request = [&header[..], &one, &entity, &change, &no].concat();

        let mut broker = TcpStream::connect(self.address()).expect("a connection");
        broker.set_read_timeout(Some(DEADLINE)).expect("a valid timeout");
        let frame = [&(request.len() as i32).to_be_bytes()[..], &request].concat();
        broker.write_all(&frame).expect("a sent request");
        // The length, the correlation id, the throttle time and the count come before the error.
        let mut answer = [0; 18];
        broker.read_exact(&mut answer).expect("an answer about the quota");
        assert_eq!(answer[16..], [0, 0], "the error code");
    }
}
