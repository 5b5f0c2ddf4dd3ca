//! Lets Avro read two common types that its library does not: a newtype such as `OrderId(u64)`,
//! and a plain `Vec<u8>` or `[u8; N]` from `bytes` or `fixed`.

use std::fmt;

use serde::de::value::SeqDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::wrapped::{self, Hint};

/// Wraps a deserializer and everything that it hands out, which is how it gets to nested values.
/// With `UNWRAPS`, it reads the records that stand for decimals as those.
pub(super) struct Lenient<T, const UNWRAPS: bool>(pub T);

/// The visitor of a type that has asked for what the [`Hint`] says.
struct LenientVisitor<V, const HINT: u8, const UNWRAPS: bool>(V);

type Name = &'static str;

macro_rules! deserialize {
    ($hint:ident: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.0.$method($($name,)* LenientVisitor::<V, { Hint::$hint }, U>(visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>, const U: bool> Deserializer<'de> for Lenient<D, U> {
    type Error = D::Error;

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_newtype_struct(self)
    }

    deserialize!(SEQUENCE: deserialize_seq() deserialize_tuple(len: usize));
    deserialize!(FLOAT: deserialize_f32() deserialize_f64());
    deserialize!(IGNORED: deserialize_ignored_any());

    deserialize! { INTEGER:
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
    }

    deserialize! { OTHER:
        deserialize_any() deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
        deserialize_bytes() deserialize_byte_buf() deserialize_unit_struct(name: Name)
        deserialize_option() deserialize_unit() deserialize_map() deserialize_identifier()
        deserialize_tuple_struct(name: Name, len: usize)
        deserialize_struct(name: Name, fields: &'static [Name])
        deserialize_enum(name: Name, variants: &'static [Name])
    }
}

macro_rules! visit_scalars {
    ($($method:ident($($value:ident: $type:ty)?))*) => {$(
        #[inline]
        fn $method<E: Error>(self, $($value: $type)?) -> Result<V::Value, E> {
            self.0.$method($($value)?)
        }
    )*};
}

macro_rules! visit_nested {
    ($($method:ident($access:ident))*) => {$(
        #[inline]
        fn $method<A: $access<'de>>(self, access: A) -> Result<V::Value, A::Error> {
            self.0.$method(Lenient::<_, U>(access))
        }
    )*};
}

impl<'de, V: Visitor<'de>, const HINT: u8, const U: bool> Visitor<'de>
    for LenientVisitor<V, HINT, U>
{
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<V::Value, E> {
        match HINT == Hint::SEQUENCE {
            true => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(self.0),
            false => self.0.visit_bytes(bytes),
        }
    }

    visit_scalars! {
        visit_bool(value: bool) visit_str(value: &str) visit_none() visit_unit()
        visit_i32(value: i32) visit_i64(value: i64) visit_i128(value: i128)
        visit_u32(value: u32) visit_u64(value: u64) visit_u128(value: u128)
        visit_f32(value: f32) visit_f64(value: f64)
    }

    visit_nested! { visit_some(Deserializer) visit_seq(SeqAccess) visit_enum(EnumAccess) }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        if U {
            let as_map = |visitor: V, map| visitor.visit_map(Lenient::<_, U>(map));
            return wrapped::visit_map(self.0, HINT, access, as_map);
        }
        self.0.visit_map(Lenient::<_, U>(access))
    }
}

impl<'de, S: DeserializeSeed<'de>, const U: bool> DeserializeSeed<'de> for Lenient<S, U> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Lenient::<_, U>(deserializer))
    }
}

macro_rules! seeded {
    ($($method:ident($($reference:tt)*) -> $output:ty;)*) => {$(
        #[inline]
        fn $method<S: DeserializeSeed<'de>>(self: $($reference)* Self, seed: S) -> Result<$output, A::Error> {
            self.0.$method(Lenient::<_, U>(seed))
        }
    )*};
}

impl<'de, A: SeqAccess<'de>, const U: bool> SeqAccess<'de> for Lenient<A, U> {
    type Error = A::Error;

    seeded!(next_element_seed(&mut) -> Option<S::Value>;);
}

impl<'de, A: MapAccess<'de>, const U: bool> MapAccess<'de> for Lenient<A, U> {
    type Error = A::Error;

    seeded! {
        next_key_seed(&mut) -> Option<S::Value>;
        next_value_seed(&mut) -> S::Value;
    }
}

impl<'de, A: EnumAccess<'de>, const U: bool> EnumAccess<'de> for Lenient<A, U> {
    type Error = A::Error;
    type Variant = Lenient<A::Variant, U>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        self.0.variant_seed(seed).map(|(variant, access)| (variant, Lenient::<_, U>(access)))
    }
}

impl<'de, A: VariantAccess<'de>, const U: bool> VariantAccess<'de> for Lenient<A, U> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.0.unit_variant()
    }

    seeded!(newtype_variant_seed() -> S::Value;);

    deserialize!(OTHER: tuple_variant(len: usize) struct_variant(fields: &'static [Name]));
}
