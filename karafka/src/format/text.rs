//! The `Text` format.

use std::num::ParseFloatError;
use std::str::FromStr;

use serde::de::value::Error as TextError;
use serde::de::{self, DeserializeOwned, Error as _, IntoDeserializer, Visitor};

use super::{BorrowedRaw, Deserializer, Raw, explained, foreign, without_mark, without_value};
use crate::error::Result;
use crate::state::FromState;

/// UTF-8 text; the default format of keys.
///
/// It gives a `String`, a number, a `bool`, an enum's unit variant, a newtype of one of those, or
/// any type that serde reads from a string. An `Option` of one takes a missing key.
///
/// A byte-order mark is passed over. So are white space and double quotes around the text, unless
/// the type takes them, as a `String` does.
#[derive(Debug, Default)]
pub struct Text;

impl<T: DeserializeOwned> Deserializer<T> for Text {
    const PREPARES: bool = false;

    fn decode(&self, raw: &Raw) -> Result<T> {
        self.decode_borrowed(raw.borrowed())
    }

    fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<T> {
        match raw.bytes() {
            Some(bytes) => from_text(without_mark(bytes)),
            None => T::deserialize(Scalar(None)).map_err(without_value),
        }
    }
}

fn from_text<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // Small binary numbers, Schema Registry framing and UTF-16 can all be valid UTF-8.
    if matches!(bytes, [0, ..] | [_, 0, _, 0, ..])
        && let Some(hint) = foreign::binary(bytes)
    {
        return Err(hint.into());
    }
    let failed = |error| explained(foreign::binary(bytes), error);
    let text = str::from_utf8(bytes).map_err(|error| failed(error.into()))?;
    T::deserialize(Scalar(Some(text))).or_else(|error| {
        // As `echo` and a JSON serializer write it.
        let bare = text.trim();
        let bare = bare.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(bare);
        T::deserialize(Scalar(Some(bare))).map_err(|_| failed(without_value(error)))
    })
}

impl<S> FromState<S> for Text {
    fn from_state(_: &S) -> Self {
        Self
    }
}

/// A text that becomes whichever simple type is asked of it.
struct Scalar<'a>(Option<&'a str>);

impl<'a> Scalar<'a> {
    fn text(&self) -> Result<&'a str, TextError> {
        self.0.ok_or_else(|| TextError::custom(super::IS_NULL))
    }

    /// `parse` alone gives infinity for a number that is too large.
    fn float<F: FromStr<Err = ParseFloatError> + Into<f64> + Copy>(&self) -> Result<F, TextError> {
        let text = self.text()?;
        let number: F = text.parse().map_err(TextError::custom)?;
        match number.into().is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
            true => Err(TextError::custom("number out of range")),
            false => Ok(number),
        }
    }
}

macro_rules! parsed {
    ($($deserialize:ident => $visit:ident,)*) => {$(
        fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TextError> {
            visitor.$visit(self.text()?.parse().map_err(TextError::custom)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Scalar<'_> {
    type Error = TextError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TextError> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TextError> {
        if self.0.is_some() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        visitor: V,
    ) -> Result<V::Value, TextError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        _variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, TextError> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TextError> {
        // Python and .NET write `True`.
        visitor.visit_bool(self.text()?.to_ascii_lowercase().parse().map_err(TextError::custom)?)
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TextError> {
        visitor.visit_f32(self.float()?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TextError> {
        visitor.visit_f64(self.float()?)
    }

    parsed! {
        deserialize_i8 => visit_i8,
        deserialize_i16 => visit_i16,
        deserialize_i32 => visit_i32,
        deserialize_i64 => visit_i64,
        deserialize_i128 => visit_i128,
        deserialize_u8 => visit_u8,
        deserialize_u16 => visit_u16,
        deserialize_u32 => visit_u32,
        deserialize_u64 => visit_u64,
        deserialize_u128 => visit_u128,
    }

    serde::forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct
        identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    struct CustomerId(u32);

    #[derive(Debug, Deserialize, PartialEq)]
    enum Region {
        North,
    }

    #[test]
    fn text_becomes_the_type_that_is_asked_for() {
        assert_eq!(String::deserialize(Scalar(Some("007"))).unwrap(), "007");
        assert_eq!(CustomerId::deserialize(Scalar(Some("7"))).unwrap(), CustomerId(7));
        assert_eq!(Region::deserialize(Scalar(Some("North"))).unwrap(), Region::North);
        assert_eq!(Option::<i64>::deserialize(Scalar(Some("-1"))).unwrap(), Some(-1));
        assert!(u8::deserialize(Scalar(Some("256"))).is_err());
    }

    #[test]
    fn only_an_option_takes_a_missing_key() {
        assert_eq!(Option::<String>::deserialize(Scalar(None)).unwrap(), None);
        assert!(String::deserialize(Scalar(None)).unwrap_err().to_string().contains("`Option`"));
    }
}
