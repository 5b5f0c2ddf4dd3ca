//! Confluent's wire format, which says what schema a key or a payload was written with.

use std::fmt;

use crate::header::Headers;

/// The bytes before the body: a zero, and the schema's id.
pub(crate) const PREFIX: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SchemaId {
    Number(u32),
    Guid([u8; 16]),
}

impl SchemaId {
    /// The magic byte and the id.
    pub fn to_bytes(self) -> Vec<u8> {
        match self {
            Self::Number(id) => [&[0][..], &id.to_be_bytes()].concat(),
            Self::Guid(guid) => [&[1][..], &guid].concat(),
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Guid(guid) => uuid::Uuid::from_bytes(*guid).fmt(f),
        }
    }
}

/// The header that may hold the id in place of the prefix.
pub(crate) fn header_name(is_key: bool) -> &'static str {
    if is_key { "__key_schema_id" } else { "__value_schema_id" }
}

pub(crate) struct Frame<'a> {
    pub id: SchemaId,
    /// What follows the id, if that came in a header.
    rest_of_header: Option<&'a [u8]>,
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// `headers` is the message's header section. The error says what is wrong.
    #[inline]
    pub fn of(bytes: &'a [u8], headers: &'a [u8], is_key: bool) -> Result<Self, &'static str> {
        let has_headers = headers.len() > 1;
        let header = has_headers.then(|| Headers::parse(headers).last_value(header_name(is_key)));
        let header = header.flatten();
        let (id, rest) = match header.unwrap_or(bytes) {
            // Registries count in signed numbers, and some answer others with an error.
            &[0, a @ ..0x80, b, c, d, ref rest @ ..] => {
                (SchemaId::Number(u32::from_be_bytes([a, b, c, d])), rest)
            }
            [1, rest @ ..] if let Some((guid, rest)) = rest.split_first_chunk() => {
                (SchemaId::Guid(*guid), rest)
            }
            _ if header.is_some() => return Err("its header holds no schema id"),
            _ => return Err("it does not begin with a zero byte and a schema's id"),
        };
        Ok(Self { id, rest_of_header: header.map(|_| rest), body: header.map_or(rest, |_| bytes) })
    }

    /// Takes the indexes that select a Protobuf message in its file, as they are on the wire.
    #[inline]
    pub fn take_message_path(&mut self) -> Option<&'a [u8]> {
        let bytes = self.rest_of_header.as_mut().unwrap_or(&mut self.body);
        // The count is a zigzag varint, and no schema nests so deep that it needs a second byte.
        let count = bytes.first().filter(|&&count| count < 0x80 && count % 2 == 0)? / 2;
        let mut ends = bytes.iter().enumerate().filter(|(_, byte)| **byte < 0x80);
        let path = bytes.split_off(..=ends.nth(count.into())?.0)?;
        Some(if path == [2, 0] { &[0] } else { path })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::header::encode;

    #[test]
    fn the_last_header_wins_over_the_prefix_and_takes_either_magic_byte() {
        let guid = [&[1][..], &[7; 16], &[4, 2, 0]].concat();
        let name = header_name(false).as_bytes();
        let headers = encode(&[(name, Some(b"\0\0\0\0\x09")), (name, Some(&guid))]);
        let mut frame = Frame::of(b"\0\0\0\0\x01", &headers, false).unwrap();
        assert_eq!(frame.take_message_path(), Some(&[4, 2, 0][..]));
        assert_eq!((frame.id, frame.body), (SchemaId::Guid([7; 16]), &b"\0\0\0\0\x01"[..]));
        assert_eq!(Frame::of(b"\0\0\0\0\x01", &headers, true).unwrap().id, SchemaId::Number(1));
    }

    #[test]
    fn a_path_is_split_from_its_body() {
        let split = |rest: &[u8]| {
            let bytes = [&[0, 0, 0, 0, 7], rest].concat();
            let mut frame = Frame::of(&bytes, &[], false).unwrap();
            Some((frame.take_message_path()?.to_vec(), frame.body.to_vec()))
        };
        assert_eq!(split(&[0, 8, 5]), Some((vec![0], vec![8, 5])));
        assert_eq!(split(&[2, 0, 8]), Some((vec![0], vec![8])));
        assert_eq!(split(&[4, 0x80, 1, 0]), Some((vec![4, 0x80, 1, 0], vec![])));
        for damaged in [&[][..], &[1], &[4, 2], &[0xfe, 0xff, 0xff, 0x7f]] {
            assert_eq!(split(damaged), None);
        }
    }

    #[test]
    fn short_and_foreign_bytes_have_no_frame() {
        for bytes in [&b""[..], b"\0\0\0\0", b"{\"a\":1}", b"\0\xff\0\0\0a", b"\x01short"] {
            assert!(Frame::of(bytes, &[], false).is_err(), "{bytes:?}");
        }
    }
}
