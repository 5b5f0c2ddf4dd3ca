//! Record headers, kept in Kafka's wire format and parsed only when someone asks.

use std::borrow::Cow;
use std::fmt;
use std::iter::FusedIterator;

/// One header of a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    name: &'a [u8],
    value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// The name, with bytes that are not UTF-8 replaced by U+FFFD.
    pub fn name(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.name)
    }

    /// The name as it was written.
    pub fn raw_name(&self) -> &'a [u8] {
        self.name
    }

    /// The value, which Kafka allows to be null.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }
}

/// Leaves out the value, which may be confidential.
impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Header")
            .field("name", &self.name())
            .field("value_len", &self.value.map(<[u8]>::len))
            .finish_non_exhaustive()
    }
}

/// The headers of a message, in the order they were written. Names may repeat.
#[derive(Clone)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Headers<'a> {
    wire: &'a [u8],
}

impl<'a> Headers<'a> {
    /// `wire` is a record's header section: a count, then length-prefixed names and values.
    pub(crate) fn parse(wire: &'a [u8]) -> Self {
        let mut headers = Self { wire };
        // The section's end tells as much as its count, and cannot lie.
        headers.varint();
        headers
    }

    /// The value of the last header of this name, as Java's `lastHeader` has it.
    pub(crate) fn last_value(self, name: &str) -> Option<&'a [u8]> {
        self.filter(|header| header.name == name.as_bytes()).last()?.value
    }

    fn varint(&mut self) -> Option<i64> {
        read_varint(&mut self.wire)
    }

    fn nullable_bytes(&mut self) -> Option<Option<&'a [u8]>> {
        match usize::try_from(self.varint()?) {
            Ok(len) => self.wire.split_off(..len).map(Some),
            Err(_) => Some(None),
        }
    }

    fn header(&mut self) -> Option<Header<'a>> {
        let name = self.nullable_bytes()?.unwrap_or_default();
        Some(Header { name, value: self.nullable_bytes()? })
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        let header = self.header();
        if header.is_none() {
            self.wire = &[];
        }
        header
    }
}

impl FusedIterator for Headers<'_> {}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// Writes headers in the form that [`Headers::parse`] reads.
#[allow(dead_code, reason = "only some features use it")]
pub(crate) fn encode(headers: &[(&[u8], Option<&[u8]>)]) -> Vec<u8> {
    let mut wire = Vec::new();
    write_varint(&mut wire, headers.len() as i64);
    for bytes in headers.iter().flat_map(|&(name, value)| [Some(name), value]) {
        write_varint(&mut wire, bytes.map_or(-1, |bytes| bytes.len() as i64));
        wire.extend_from_slice(bytes.unwrap_or_default());
    }
    wire
}

#[inline]
pub(crate) fn read_varint(wire: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *wire.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        }
    }
    None
}

pub(crate) fn write_varint(wire: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        wire.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    wire.push(zigzag as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_read_from_the_wire_format() {
        let wire = b"\x06\x02a\x021\x04\xff\0\x01\x02a\x00";
        let read: Vec<_> = Headers::parse(wire).map(|h| (h.raw_name(), h.value())).collect();
        let expected: [(&[u8], Option<&[u8]>); 3] =
            [(b"a", Some(b"1")), (b"\xff\0", None), (b"a", Some(b""))];
        assert_eq!(read, expected);
        assert_eq!(encode(&expected), wire);
        assert_eq!(Headers::parse(wire).last_value("a"), Some(&b""[..]));
    }

    #[test]
    fn debug_shows_names_and_no_values() {
        let wire = encode(&[(b"authorization", Some(b"hunter2"))]);
        let shown = format!("{:?}", Headers::parse(&wire));
        assert_eq!(shown, r#"[Header { name: "authorization", value_len: Some(7), .. }]"#);
    }

    #[test]
    fn a_cut_section_gives_the_whole_headers_before_the_cut() {
        let long = [7; 300];
        let wire = encode(&[(b"first", Some(b"1")), (b"second", Some(&long))]);
        for end in 0..wire.len() {
            assert_eq!(Headers::parse(&wire[..end]).count(), usize::from(end >= 9));
        }
        assert_eq!(Headers::parse(&[0xff; 40]).count(), 0);
    }
}
