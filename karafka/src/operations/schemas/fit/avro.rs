//! Makes up a value of an Avro schema.

use serde_avro_fast::schema::{LogicalType, RegularType, SchemaKey, SchemaMut};

use super::{Choices, Place, TEXTS};
use crate::header::write_varint;
use crate::schema::avro::is_invalid_decimal;

pub(super) fn sample(schema: &SchemaMut, choices: &mut Choices) -> Vec<u8> {
    let mut writer = Writer { schema, choices, bytes: Vec::new() };
    writer.value(SchemaKey::root(), Place::ROOT);
    writer.bytes
}

struct Writer<'a> {
    schema: &'a SchemaMut,
    choices: &'a mut Choices,
    bytes: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn value(&mut self, key: SchemaKey, place: Place<'a>) {
        let (schema, must_end) = (self.schema, self.choices.must_end(place.depth));
        match (&schema[key].type_, &schema[key].logical_type) {
            // A schema whose every branch recurs has no value, and the decoder will say so.
            _ if place.depth > 64 => {}
            (RegularType::Null, _) => {}
            (RegularType::Boolean, _) => self.bytes.push(1),
            (RegularType::Int | RegularType::Long, _) => self.number(1),
            (RegularType::Float, _) => self.bytes.extend(1_f32.to_le_bytes()),
            (RegularType::Double, _) => self.bytes.extend(1_f64.to_le_bytes()),
            (RegularType::Bytes, Some(LogicalType::BigDecimal)) => self.sized(&[2, 1, 0]),
            // A `String` refuses this, which it should: it would get the bytes, and not the number.
            (RegularType::Bytes, _) if is_invalid_decimal(&schema[key]) => self.sized(&[0xff]),
            (RegularType::Bytes, _) => self.sized(&[1]),
            (RegularType::String, Some(LogicalType::Uuid)) => self.sized(TEXTS[1].as_bytes()),
            (RegularType::String, _) => self.sized(self.choices.text(place.field).as_bytes()),
            // Its last place is not zero, so that an integer type refuses a fraction.
            (RegularType::Fixed(fixed), Some(LogicalType::Decimal(_))) => {
                self.bytes.extend((0..fixed.size.min(1 << 20)).rev().map(|it| u8::from(it == 0)));
            }
            (RegularType::Fixed(fixed), _) => self.bytes.extend(vec![0; fixed.size.min(1 << 20)]),
            (RegularType::Enum(it), _) => {
                let symbol = self.choices.pick(it.symbols.len(), place.within);
                self.number(symbol);
            }
            (RegularType::Array(_) | RegularType::Map(_), _) if must_end => self.number(0),
            (RegularType::Array(array), _) => self.block(None, array.items, place),
            (RegularType::Map(map), _) => self.block(Some(b"1"), map.values, place),
            (RegularType::Record(record), _) => {
                record.fields.iter().for_each(|it| self.value(it.type_, place.in_field(&it.name)));
            }
            (RegularType::Union(union), _) => {
                let mut branches = union.variants.iter();
                let flat =
                    branches.position(|&it| !matches!(schema[it].type_, RegularType::Record(_)));
                let count = union.variants.len();
                let branch = flat
                    .filter(|_| must_end)
                    .unwrap_or_else(|| self.choices.pick(count, place.within));
                self.number(branch);
                union.variants.get(branch).inspect(|&&it| self.value(it, place.in_branch(count)));
            }
        }
    }

    /// An array or a map with one entry.
    fn block(&mut self, key: Option<&[u8]>, value: SchemaKey, place: Place<'a>) {
        self.number(1);
        key.into_iter().for_each(|key| self.sized(key));
        self.value(value, place);
        self.number(0);
    }

    fn number(&mut self, number: usize) {
        write_varint(&mut self.bytes, number as i64);
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.bytes.extend(bytes);
    }
}
