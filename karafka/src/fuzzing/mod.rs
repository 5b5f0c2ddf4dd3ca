//! What each parser must do with any bytes. The fuzz targets in `tests/fuzz` call these checks, and
//! the unit tests run them on damaged copies of the same seeds.

pub(crate) mod common;
mod records;
#[cfg(test)]
#[path = "../../../tests/fuzz/seeded.rs"]
pub(crate) mod seeded;
#[cfg(test)]
mod tests;
mod values;

pub use records::{commit_metadata, headers, schedule_envelope, store_record};
pub use values::values;

#[cfg(feature = "cli")]
pub use crate::cli::fuzzing::{arguments, dead_letter};
pub use crate::client::fuzzing::client_text;
pub use crate::config::fuzzing::{environment, settings_file};
#[cfg(fuzzing)]
pub use crate::fetch::fuzzing::BATCH_LIMIT;
pub use crate::fetch::fuzzing::fetch_response;
