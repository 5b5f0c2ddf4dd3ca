//! The `BigEndian` format.

use super::{BorrowedRaw, Deserializer, IS_NULL, Raw, Serializer, Target};
use crate::error::Result;
use crate::state::FromState;

/// Numbers as Java's `LongSerializer` and its like write them.
///
/// `i16`, `i32`, `i64`, `f32` and `f64` stand for Short, Integer, Long, Float and Double. The
/// unsigned integers have the same sizes. An `Option` of one takes a missing key or a tombstone.
#[derive(Debug, Default)]
pub struct BigEndian;

impl<S> FromState<S> for BigEndian {
    fn from_state(_: &S) -> Self {
        Self
    }
}

fn exactly<const N: usize>(bytes: &[u8], number: &str) -> Result<[u8; N]> {
    let len = bytes.len();
    let wrong = |_| format!("it has {len} bytes, and a big-endian `{number}` has {N}").into();
    bytes.try_into().map_err(wrong)
}

macro_rules! numbers {
    ($($number:ident)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Deserializer<Option<$number>> for BigEndian {
            const PREPARES: bool = false;

            fn decode(&self, raw: &Raw) -> Result<Option<$number>> {
                self.decode_borrowed(raw.borrowed())
            }

            fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<Option<$number>> {
                let bytes = raw.bytes().map(|bytes| exactly(bytes, stringify!($number)));
                Ok(bytes.transpose()?.map($number::from_be_bytes))
            }
        }

        #[diagnostic::do_not_recommend]
        impl Deserializer<$number> for BigEndian {
            const PREPARES: bool = false;

            fn decode(&self, raw: &Raw) -> Result<$number> {
                self.decode_borrowed(raw.borrowed())
            }

            fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<$number> {
                let bytes = raw.bytes().ok_or(IS_NULL)?;
                exactly(bytes, stringify!($number)).map($number::from_be_bytes)
            }
        }

        #[diagnostic::do_not_recommend]
        impl Serializer<Option<$number>> for BigEndian {
            fn encode(&self, value: &Option<$number>, _: &Target) -> Result<Option<Vec<u8>>> {
                Ok(value.map(|number| number.to_be_bytes().into()))
            }
        }

        #[diagnostic::do_not_recommend]
        impl Serializer<$number> for BigEndian {
            fn encode(&self, value: &$number, target: &Target) -> Result<Option<Vec<u8>>> {
                self.encode(&Some(*value), target)
            }
        }
    )*};
}

numbers!(i16 i32 i64 u16 u32 u64 f32 f64);
