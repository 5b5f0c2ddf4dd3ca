//! Where a setting was written.

use std::fmt;

use crate::text::Escaped;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// A setter of `Config`.
    Code(&'static str),
    /// A file, and a line of it unless the whole file is meant.
    File(String, Option<usize>),
    Variable(String),
    /// With its dashes.
    Flag(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(method) => write!(f, "Config::{method}"),
            Self::File(path, Some(line)) => write!(f, "{}:{line}", Escaped(path)),
            Self::File(name, None) | Self::Variable(name) | Self::Flag(name) => {
                Escaped(name).fmt(f)
            }
        }
    }
}
