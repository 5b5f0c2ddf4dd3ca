//! Requests and responses as bytes.

use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{self, ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};

use crate::client::{ClientError, Code};

/// The most elements of one array.
const MOST_ELEMENTS: usize = 1 << 18;
/// The most bytes of a response that are not records or text. That is enough for the metadata of
/// 100,000 partitions.
const MOST_STRUCTURE: usize = 6 << 20;

/// The library has such a trait only together with the broker's side of all messages.
pub(in crate::fetch) trait Request: Encodable + HeaderVersion {
    const KEY: ApiKey;
    type Response: Decodable + HeaderVersion;
}

macro_rules! requests {
    ($($key:ident: $request:ident -> $response:ident,)*) => {$(
        impl Request for messages::$request {
            const KEY: ApiKey = ApiKey::$key;
            type Response = messages::$response;
        }
    )*};
}

requests! {
    ApiVersions: ApiVersionsRequest -> ApiVersionsResponse,
    Fetch: FetchRequest -> FetchResponse,
    ListOffsets: ListOffsetsRequest -> ListOffsetsResponse,
    Metadata: MetadataRequest -> MetadataResponse,
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest -> OffsetForLeaderEpochResponse,
    SaslAuthenticate: SaslAuthenticateRequest -> SaslAuthenticateResponse,
    SaslHandshake: SaslHandshakeRequest -> SaslHandshakeResponse,
}

/// A request, with its size in front.
pub(super) fn encode<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &StrBytes,
) -> Result<Vec<u8>, ClientError> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY as i16)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(client_id.clone()));
    let mut frame = vec![0; 4];
    let encoded = header.encode(&mut frame, R::header_version(version));
    encoded.and_then(|()| request.encode(&mut frame, version)).map_err(ClientError::invalid)?;
    let size = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&size.to_be_bytes());
    Ok(frame)
}

/// A response, which must answer the request with this correlation id.
pub(in crate::fetch) fn decode<R: Request>(
    frame: Bytes,
    version: i16,
    correlation_id: i32,
) -> Result<R::Response, ClientError> {
    let unreadable = |why: &dyn std::fmt::Display| {
        ClientError::new(Code::TRANSPORT, format!("its response cannot be read: {why}"))
    };
    let frame = &mut Bounded { rest: frame, structure_left: MOST_STRUCTURE };
    match ResponseHeader::decode(frame, R::Response::header_version(version)) {
        Ok(header) if header.correlation_id == correlation_id => {
            R::Response::decode(frame, version).map_err(|error| unreadable(&error))
        }
        _ => Err(unreadable(&"it does not answer the request")),
    }
}

/// The decoder allocates an array of as many elements as bytes remain, if a response asks for that,
/// and an element can take 200 bytes. So it is told of fewer bytes than there are.
struct Bounded {
    rest: Bytes,
    structure_left: usize,
}

impl Buf for Bounded {
    fn remaining(&self) -> usize {
        self.rest.len().min(self.structure_left).min(MOST_ELEMENTS)
    }

    fn chunk(&self) -> &[u8] {
        &self.rest[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.structure_left -= count;
        self.rest.advance(count);
    }
}

impl ByteBuf for Bounded {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.rest.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.rest.get_bytes(size)
    }

    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.rest.try_get_bytes(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_response_cannot_ask_for_an_array_of_its_own_size() {
        let mut frame = vec![0; 8 << 20];
        frame[8..12].copy_from_slice(&(7_i32 << 20).to_be_bytes());
        let error = decode::<messages::FetchRequest>(frame.into(), 4, 0).unwrap_err();
        assert!(error.text.contains("Array length"), "{error}");
    }
}
