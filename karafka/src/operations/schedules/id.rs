//! A schedule's id, which may be any bytes, as text.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::text::Escaped;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ScheduleId {
    /// With `\xff` for a byte that is not UTF-8.
    id: String,
    /// Only if there is such a byte.
    #[serde(skip_serializing_if = "Option::is_none")]
    id_hex: Option<String>,
}

impl ScheduleId {
    pub fn new(bytes: &[u8]) -> Self {
        let text =
            bytes.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()));
        let hex = || bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        Self { id: text.collect(), id_hex: str::from_utf8(bytes).is_err().then(hex) }
    }
}

impl Display for ScheduleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(&self.id).fmt(f)
    }
}
