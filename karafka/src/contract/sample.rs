//! A made-up message, with which `schemas plan` tries a contract's type on a schema.

use std::sync::Arc;

use crate::chunk::{Chunk, Parts};
use crate::error::Result;
use crate::format::{BorrowedRaw, Deserializer, Part};
use crate::schema::ParsedSchema;
use crate::schema::frame::SchemaId;
use crate::state::FromState;

/// What follows the schema's id in a message, and that schema.
pub struct Sample<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) writer: &'a Arc<ParsedSchema>,
}

impl Sample<'_> {
    pub(crate) fn decode<F: Deserializer<T> + FromState<()>, T>(&self) -> Result<T> {
        const ID: SchemaId = SchemaId::Number(1);
        let format = F::from_state(&());
        format.writer_schemas().inspect(|schemas| schemas.pin(ID, self.writer));
        let value = [&ID.to_bytes(), self.bytes].concat();
        let run = Chunk::of_one("sample", 0, Parts { value: Some(&value), ..Parts::default() });
        format.decode_borrowed(BorrowedRaw { chunk: &run.chunk, index: 0, part: Part::Payload })
    }
}
