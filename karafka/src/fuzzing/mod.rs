//! What each parser must do with any bytes. The fuzz targets in `tests/fuzz` call these checks, and
//! the unit tests run them on damaged copies of the same seeds.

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

/// Stands for a secret, which no message may show.
pub(crate) const SECRET: &str = "hunter2";

/// Nothing in `message` can drive a terminal.
pub(crate) fn assert_printable(message: &str) {
    let is_unsafe = |c| c != '\n' && crate::text::is_unsafe_to_show(c);
    assert!(!message.contains(is_unsafe), "{message:?}");
}
