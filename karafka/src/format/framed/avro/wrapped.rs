//! Reads the records that stand for Avro decimals of any size.

use serde::de::{DeserializeSeed, Error, IgnoredAny, IntoDeserializer, MapAccess, Visitor};

use crate::schema::decimal;

/// What a type has asked for. They are numbers since an enum cannot be a const parameter.
pub(super) struct Hint;

impl Hint {
    pub const OTHER: u8 = 0;
    pub const SEQUENCE: u8 = 1;
    pub const INTEGER: u8 = 2;
    pub const FLOAT: u8 = 3;
    pub const IGNORED: u8 = 4;
}

/// Gives `visitor` the number if `map` stands for a decimal, and else calls `as_map`.
pub(super) fn visit_map<'de, V: Visitor<'de>, A: MapAccess<'de>>(
    visitor: V,
    hint: u8,
    mut map: A,
    as_map: impl FnOnce(V, Peeked<A>) -> Result<V::Value, A::Error>,
) -> Result<V::Value, A::Error> {
    if hint == Hint::IGNORED {
        return as_map(visitor, Peeked { first: None, map });
    }
    let field = match map.next_key::<String>()? {
        Some(field) if decimal::is_field(&field) => field,
        first => return as_map(visitor, Peeked { first: Some(first), map }),
    };
    let text = decimal::decode(&field, &map.next_value_seed(Bytes)?).map_err(Error::custom)?;
    if map.next_key::<IgnoredAny>()?.is_some() {
        return Err(Error::custom("a map has a key that is reserved for decimals"));
    }
    let (whole, places) = text.split_once('.').unwrap_or((&text, ""));
    let is_integer = hint == Hint::INTEGER && places.bytes().all(|it| it == b'0');
    match () {
        () if is_integer && let Ok(number) = whole.parse() => visitor.visit_i64(number),
        () if is_integer && let Ok(number) = whole.parse() => visitor.visit_u64(number),
        () if is_integer && let Ok(number) = whole.parse() => visitor.visit_i128(number),
        () if is_integer && let Ok(number) = whole.parse() => visitor.visit_u128(number),
        () if hint == Hint::FLOAT
            && let Ok(number) = text.parse() =>
        {
            visitor.visit_f64(number)
        }
        () => visitor.visit_str(&text),
    }
}

/// A map whose first key has been read.
pub(super) struct Peeked<A> {
    first: Option<Option<String>>,
    map: A,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Peeked<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let Some(first) = self.first.take() else { return self.map.next_key_seed(seed) };
        first.map(|key| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

/// Reads `bytes` or a `fixed`.
struct Bytes;

impl<'de> DeserializeSeed<'de> for Bytes {
    type Value = Vec<u8>;

    fn deserialize<D: serde::Deserializer<'de>>(self, from: D) -> Result<Vec<u8>, D::Error> {
        from.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Bytes {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the bytes of a decimal")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.into())
    }
}
