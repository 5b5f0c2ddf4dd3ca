//! The `Text` format.

use serde::de::value::Error as TextError;
use serde::de::{self, DeserializeOwned, Error as _, IntoDeserializer, Visitor};

use super::{BorrowedRaw, Deserializer, Raw, without_value};
use crate::error::Result;
use crate::state::FromState;

/// Decodes UTF-8 text; the default format of keys.
///
/// It gives a `String`, a number, a `bool`, an enum's unit variant, a newtype of one of those, or
/// any type that serde reads from a string. An `Option` of one takes a missing key.
#[derive(Debug, Default)]
pub struct Text;

impl<T: DeserializeOwned> Deserializer<T> for Text {
    const PREPARES: bool = false;

    fn decode(&self, raw: &Raw) -> Result<T> {
        self.decode_borrowed(raw.borrowed())
    }

    fn decode_borrowed(&self, raw: BorrowedRaw<'_>) -> Result<T> {
        let text = raw.bytes().map(str::from_utf8).transpose()?;
        T::deserialize(Scalar(text)).map_err(without_value)
    }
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
        self.0.ok_or_else(|| TextError::custom("it is null; declare an `Option` to accept that"))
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

    parsed! {
        deserialize_bool => visit_bool,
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
        deserialize_f32 => visit_f32,
        deserialize_f64 => visit_f64,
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
