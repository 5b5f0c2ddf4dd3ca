//! Writes Avro decimals exactly, or not at all.
//!
//! It follows a value through its schema, and hands the library each decimal as the record that
//! stands for it. Were it to lose its way, the library would refuse the value, and not mangle it.

use serde::ser::{self, Error, Serialize, SerializeStruct, Serializer};
use serde_avro_fast::schema::{RegularType, SchemaKey};

use crate::schema::avro::{AvroSchema, Wrapper, is_invalid_decimal};

type Name = &'static str;

/// A value, a serializer or a part of one, with its place in the schema.
pub(super) struct Exact<T>(T, Place);

#[derive(Clone, Copy)]
struct Place {
    schema: &'static AvroSchema,
    /// `None` where the value does not fit, which the library reports.
    key: Option<SchemaKey>,
}

impl<T> Exact<T> {
    pub fn root(value: T, schema: &'static AvroSchema) -> Self {
        Self(value, Place { schema, key: Some(SchemaKey::root()) })
    }
}

impl Place {
    fn kind(self) -> Option<&'static RegularType> {
        Some(&self.schema.tree[self.key?].type_)
    }

    fn wrapper(self) -> Option<&'static Wrapper> {
        self.schema.wrapper(self.key?)
    }

    /// Those of a union, or else the place itself.
    fn branches(self) -> impl Iterator<Item = Self> {
        let (own, keys) = match self.kind() {
            Some(RegularType::Union(union)) => (None, &union.variants[..]),
            _ => (self.key, &[][..]),
        };
        keys.iter().copied().chain(own).map(move |key| Self { key: Some(key), ..self })
    }

    /// What the library calls it as a branch, if it can hold a decimal.
    fn name(self) -> Option<Name> {
        match self.kind()? {
            _ if let Some(wrapper) = self.wrapper() => Some(&wrapper.name),
            RegularType::Array(_) => Some("Array"),
            RegularType::Map(_) => Some("Map"),
            other => Some(other.name()?.fully_qualified_name()),
        }
    }

    /// The branch that a type or a variant of this name selects, with its full name.
    fn named(self, name: Name) -> (Self, Name) {
        let is_short = |it: &Self| {
            it.name().is_some_and(|full| full.rsplit('.').next() == Some(name))
                || name == "Decimal" && it.wrapper().is_some()
        };
        let branch = self.branches().find(|it| it.name() == Some(name));
        let branch = branch.or_else(|| self.branches().filter(is_short).last());
        branch.map_or((self, name), |it| (it, it.name().unwrap_or(name)))
    }

    /// The one branch that is of such a kind.
    fn only(self, is_wanted: fn(&RegularType) -> bool) -> Self {
        let mut wanted = self.branches().filter(|it| it.kind().is_some_and(is_wanted));
        let key = wanted.next().filter(|_| wanted.next().is_none()).and_then(|it| it.key);
        Self { key, ..self }
    }

    fn record_or_map(self) -> Self {
        self.only(|it| matches!(it, RegularType::Record(_) | RegularType::Map(_)))
    }

    fn item(self) -> Self {
        match self.only(|it| matches!(it, RegularType::Array(_))).kind() {
            Some(RegularType::Array(array)) => Self { key: Some(array.items), ..self },
            _ => Self { key: None, ..self },
        }
    }

    fn field(self, name: &str) -> Self {
        let key = match self.kind() {
            Some(RegularType::Map(map)) => Some(map.values),
            Some(RegularType::Record(record)) => {
                record.fields.iter().find(|it| it.name == name).map(|it| it.type_)
            }
            _ => None,
        };
        Self { key, ..self }
    }

    /// The decimal that a scalar goes into, unless another branch is of a kind that `takes` it.
    fn decimal(self, takes: fn(&RegularType) -> bool) -> Result<Option<&'static Wrapper>, Name> {
        let is_invalid =
            |it: &Self| it.key.is_some_and(|key| is_invalid_decimal(&it.schema.tree[key]));
        let mut others = self.branches().filter(|it| it.wrapper().is_none() && !is_invalid(it));
        if others.any(|it| it.kind().is_some_and(takes)) {
            return Ok(None);
        }
        let mut decimals = self.branches().filter_map(Self::wrapper);
        match (decimals.next(), decimals.next()) {
            (Some(_), Some(_)) => {
                Err("could not serialize it to one of several decimals; use an enum that names it")
            }
            (None, _) if self.branches().any(|it| is_invalid(&it)) => {
                Err("could not serialize it to a decimal whose `precision` or `scale` is invalid; \
                 correct the schema")
            }
            (only, _) => Ok(only),
        }
    }
}

impl<T: Serialize + ?Sized> Serialize for Exact<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Exact(serializer, self.1))
    }
}

fn write<S: Serializer>(to: S, wrapper: &'static Wrapper, text: &str) -> Result<S::Ok, S::Error> {
    let bytes = wrapper.decimal.encode(text).map_err(Error::custom)?;
    let mut record = to.serialize_struct(&wrapper.name, 1)?;
    record.serialize_field(&wrapper.field, &bytes)?;
    record.end()
}

macro_rules! numbers {
    ($takes:pat => $($method:ident($type:ty))*) => {$(
        fn $method(self, value: $type) -> Result<S::Ok, S::Error> {
            use RegularType::*;
            match self.1.decimal(|it| matches!(it, $takes)).map_err(Error::custom)? {
                Some(wrapper) => write(self.0, wrapper, &value.to_string()),
                None => self.0.$method(value),
            }
        }
    )*};
}

macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
}

impl<S: Serializer> Serializer for Exact<S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = Exact<S::SerializeSeq>;
    type SerializeTuple = Exact<S::SerializeTuple>;
    type SerializeTupleStruct = Exact<S::SerializeTupleStruct>;
    type SerializeTupleVariant = Exact<S::SerializeTupleVariant>;
    type SerializeMap = Entries<S::SerializeMap>;
    type SerializeStruct = Exact<S::SerializeStruct>;
    type SerializeStructVariant = Exact<S::SerializeStruct>;

    numbers! { Int | Long =>
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128)
    }
    numbers!(Float | Double => serialize_f32(f32) serialize_f64(f64));
    numbers!(String | Bytes | Enum(_) | Fixed(_) => serialize_str(&str) serialize_char(char));

    forward! {
        serialize_bool(value: bool) serialize_bytes(value: &[u8]) serialize_none() serialize_unit()
        serialize_unit_struct(name: Name) serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let (place, name) = self.1.named(name);
        self.0.serialize_newtype_struct(name, &Exact(value, place))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.serialize_newtype_struct(variant, value)
    }

    fn serialize_seq(self, len: Option<usize>) -> Result<Self::SerializeSeq, S::Error> {
        Ok(Exact(self.0.serialize_seq(len)?, self.1.item()))
    }

    fn serialize_tuple(self, len: usize) -> Result<Self::SerializeTuple, S::Error> {
        Ok(Exact(self.0.serialize_tuple(len)?, self.1.item()))
    }

    fn serialize_tuple_struct(
        self,
        name: Name,
        len: usize,
    ) -> Result<Self::SerializeTupleStruct, S::Error> {
        Ok(Exact(self.0.serialize_tuple_struct(name, len)?, self.1.item()))
    }

    fn serialize_tuple_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        len: usize,
    ) -> Result<Self::SerializeTupleVariant, S::Error> {
        Ok(Exact(self.0.serialize_tuple_variant(name, index, variant, len)?, self.1.item()))
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Self::SerializeMap, S::Error> {
        let place = self.1.record_or_map();
        Ok(Entries { map: Exact(self.0.serialize_map(len)?, place), next: place.field("") })
    }

    fn serialize_struct(self, name: Name, len: usize) -> Result<Self::SerializeStruct, S::Error> {
        let place = self.1.named(name).0.record_or_map();
        Ok(Exact(self.0.serialize_struct(place.name().unwrap_or(name), len)?, place))
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        len: usize,
    ) -> Result<Self::SerializeStruct, S::Error> {
        self.serialize_struct(variant, len)
    }
}

macro_rules! sequences {
    ($($trait:ident::$method:ident)*) => {$(
        impl<S: ser::$trait> ser::$trait for Exact<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
                self.0.$method(&Exact(value, self.1))
            }

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

sequences! {
    SerializeSeq::serialize_element SerializeTuple::serialize_element
    SerializeTupleStruct::serialize_field SerializeTupleVariant::serialize_field
}

macro_rules! structs {
    ($($trait:ident)*) => {$(
        impl<S: SerializeStruct> ser::$trait for Exact<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<(), S::Error> {
                self.0.serialize_field(name, &Exact(value, self.1.field(name)))
            }

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

structs!(SerializeStruct SerializeStructVariant);

pub(super) struct Entries<S> {
    map: Exact<S>,
    /// That of the next value.
    next: Place,
}

impl<S: ser::SerializeMap> ser::SerializeMap for Entries<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), S::Error> {
        // A struct with `#[serde(flatten)]` writes its record as a map.
        if let Some(RegularType::Record(_)) = self.map.1.kind() {
            let name = serde_json::to_value(key).unwrap_or_default();
            self.next = self.map.1.field(name.as_str().unwrap_or_default());
        }
        self.map.0.serialize_key(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        self.map.0.serialize_value(&Exact(value, self.next))
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.map.0.end()
    }
}
