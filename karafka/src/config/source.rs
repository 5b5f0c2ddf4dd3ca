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

impl Source {
    /// A source wins over those of a lower rank.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::Code(_) => 0,
            Self::File(..) => 1,
            Self::Variable(_) => 2,
            Self::Flag(_) => 3,
        }
    }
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
