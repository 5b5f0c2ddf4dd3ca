//! Writes any Avro value as JSON.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_avro_fast::Schema;
use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};

use super::decode::hex;

/// A few bytes can stand for a great many nulls.
const LONGEST: usize = 16 << 20;

pub(super) fn to_json(schema: &Schema, body: &[u8]) -> Result<String, String> {
    let mut config = DeserializerConfig::new(schema);
    config.max_seq_size = body.len().max(1000);
    let (mut state, mut json) =
        (DeserializerState::with_config(SliceRead::new(body), config), String::new());
    Append(&mut json, "").deserialize(state.deserializer()).map_err(|error| error.to_string())?;
    Ok(json)
}

/// Appends the separator and then a value. A record's fields keep their order.
struct Append<'a>(&'a mut String, &'static str);

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.0.len() > LONGEST {
            return Err(de::Error::custom("it is too large to be shown as JSON"));
        }
        self.0.push_str(self.1);
        deserializer.deserialize_any(self)
    }
}

impl Append<'_> {
    fn scalar<E: de::Error>(self, value: impl serde::Serialize) -> Result<(), E> {
        self.0.push_str(&serde_json::to_string(&value).map_err(E::custom)?);
        Ok(())
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E: de::Error>(self, value: $type) -> Result<(), E> {
            self.scalar(value)
        })*
    };
}

impl<'de> Visitor<'de> for Append<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an Avro value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);
    scalars!(visit_f32: f32, visit_f64: f64, visit_str: &str);

    fn visit_bytes<E: de::Error>(self, value: &[u8]) -> Result<(), E> {
        self.scalar(hex(value))
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push('[');
        let mut separator = "";
        while items.next_element_seed(Append(self.0, separator))?.is_some() {
            separator = ",";
        }
        self.0.push(']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.0.push('{');
        let mut separator = "";
        while fields.next_key_seed(Append(self.0, separator))?.is_some() {
            fields.next_value_seed(Append(self.0, ":"))?;
            separator = ",";
        }
        self.0.push('}');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_of_value_is_shown_in_the_order_of_the_schema() {
        let schema = r#"{"type": "record", "name": "R", "fields": [
            {"name": "z", "type": "long"}, {"name": "b", "type": "bytes"},
            {"name": "u", "type": ["null", "string"]},
            {"name": "e", "type": {"type": "enum", "name": "E", "symbols": ["A", "B"]}},
            {"name": "l", "type": {"type": "array", "items": "null"}}]}"#;
        let schema = schema.parse().unwrap();
        let body = b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01\x02\xab\x02\x02\"\x02\x04\0";
        let json = r#"{"z":9223372036854775807,"b":"ab","u":"\"","e":"B","l":[null,null]}"#;
        assert_eq!(super::to_json(&schema, body).unwrap(), json);
        assert!(super::to_json(&schema, &body[..12]).is_err());
    }
}
