//! Describes a `Deserialize` type as a JSON Schema, for the AsyncAPI document.
//!
//! serde tells what a type wants only by deserializing one. So each question is a run of its own,
//! which follows a path into the type, notes what is asked for there, and fails. No value is ever
//! made up, so types that validate theirs are described too.

use std::cell::Cell;

use serde::de::value::Error;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess,
    SeqAccess, Visitor,
};
use serde_json::{Map, Value, json};

type Name = &'static str;

/// The deepest path that is followed.
const DEEPEST: usize = 16;

#[derive(Clone, Copy, Default)]
enum Asked {
    #[default]
    Anything,
    Scalar(Name),
    Option,
    Sequence,
    Map,
    Struct(Name, &'static [Name]),
}

pub(super) fn of<T: DeserializeOwned>() -> Value {
    describe(&mut Vec::new(), &mut Vec::new(), &|path| {
        let asked = Cell::default();
        let _ = T::deserialize(Tracer { path, asked: &asked });
        asked.get()
    })
}

/// A step of `path` is a field's name, or empty for the inside of another container.
fn describe(path: &mut Vec<Name>, around: &mut Vec<Name>, ask: &dyn Fn(&[Name]) -> Asked) -> Value {
    let asked = if path.len() < DEEPEST { ask(path) } else { Asked::Anything };
    let mut inside = |step, around: &mut Vec<Name>| {
        path.push(step);
        let inner = describe(path, around, ask);
        path.pop();
        inner
    };
    match asked {
        Asked::Anything => json!({}),
        Asked::Scalar(name) => json!({ "type": name }),
        Asked::Option => json!({ "anyOf": [inside("", around), { "type": "null" }] }),
        Asked::Sequence => json!({ "type": "array", "items": inside("", around) }),
        Asked::Map => json!({ "type": "object", "additionalProperties": inside("", around) }),
        Asked::Struct(name, _) if around.contains(&name) => {
            json!({ "type": "object", "title": name })
        }
        Asked::Struct(name, fields) => {
            around.push(name);
            let fields = Map::from_iter(fields.iter().map(|&it| (it.into(), inside(it, around))));
            around.pop();
            json!({ "type": "object", "title": name, "properties": fields })
        }
    }
}

#[derive(Clone, Copy)]
struct Tracer<'a> {
    path: &'a [Name],
    asked: &'a Cell<Asked>,
}

impl Tracer<'_> {
    /// Notes what is asked for, if this is the path's end.
    fn arrive(self, asked: Asked) -> Result<Self, Error> {
        if self.path.is_empty() {
            self.asked.set(asked);
            return Err(Error::custom("traced"));
        }
        Ok(self)
    }

    fn inner(self) -> Self {
        Self { path: &self.path[1..], ..self }
    }
}

macro_rules! leaves {
    ($($asked:expr => $($method:ident($($type:ty),*))+;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* _: V) -> Result<V::Value, Error> {
            self.arrive($asked).and(Err(Error::custom("nothing is inside")))
        }
    )+)*};
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    leaves! {
        Asked::Scalar("boolean") => deserialize_bool();
        Asked::Scalar("integer") =>
            deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
            deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128();
        Asked::Scalar("number") => deserialize_f32() deserialize_f64();
        Asked::Scalar("string") => deserialize_char() deserialize_str() deserialize_string();
        Asked::Scalar("null") => deserialize_unit() deserialize_unit_struct(Name);
        Asked::Scalar("array") => deserialize_tuple(usize) deserialize_tuple_struct(Name, usize);
        Asked::Anything => deserialize_any() deserialize_bytes() deserialize_byte_buf()
            deserialize_identifier() deserialize_ignored_any() deserialize_enum(Name, &'static [Name]);
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: Name, v: V) -> Result<V::Value, Error> {
        v.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self.arrive(Asked::Option)?.inner())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.arrive(Asked::Sequence)?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.arrive(Asked::Map)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(self.arrive(Asked::Struct(name, fields))?)
    }
}

impl<'de> SeqAccess<'de> for Tracer<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        seed.deserialize(self.inner()).and(Err(Error::custom("traced")))
    }
}

impl<'de> MapAccess<'de> for Tracer<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        seed.deserialize(self.path[0].into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.inner()).and(Err(Error::custom("traced")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_that_contains_itself_and_checks_its_values_is_described() {
        #[derive(serde::Deserialize)]
        struct Id(#[expect(dead_code)] u64);

        #[derive(serde::Deserialize)]
        #[expect(dead_code)]
        struct Node {
            address: std::net::Ipv4Addr,
            id: Option<Id>,
            children: Vec<Node>,
        }
        let properties = json!({
            "address": { "type": "string" },
            "id": { "anyOf": [{ "type": "integer" }, { "type": "null" }] },
            "children": { "type": "array", "items": { "type": "object", "title": "Node" } },
        });
        assert_eq!(of::<Node>()["properties"], properties);
    }
}
