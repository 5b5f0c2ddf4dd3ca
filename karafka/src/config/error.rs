//! What is wrong with the settings.

use std::fmt::{self, Display};

use karafka_rules::Problem;

use crate::text::Escaped;

/// Everything that is wrong with an app's settings and routes.
///
/// It displays each problem with its source (a file and line, a variable, a flag or a route), its
/// cause and its fix. It never shows a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigError {
    mistakes: Vec<Mistake>,
}

/// A problem and where to look for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Mistake {
    /// Empty if something is missing everywhere.
    place: String,
    problem: Problem,
}

impl Mistake {
    pub fn at(place: impl Display, problem: Problem) -> Self {
        let place = place.to_string();
        Self { place, problem }
    }
}

impl ConfigError {
    /// Each problem comes with where to look for it.
    pub(crate) fn unless_none(problems: Vec<(String, Problem)>) -> Result<(), Self> {
        Self::unless_empty(problems.into_iter().map(|(at, it)| Mistake::at(at, it)).collect())
    }

    pub(super) fn unless_empty(mistakes: Vec<Mistake>) -> Result<(), Self> {
        if mistakes.is_empty() { Ok(()) } else { Err(Self { mistakes }) }
    }
}

impl Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.place.is_empty() {
            write!(f, "{}: ", self.place)?;
        }
        let Problem { message, hint } = &self.problem;
        write!(f, "{}\n  help: {}", Escaped(message), Escaped(hint))
    }
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = self.mistakes.as_slice() {
            return only.fmt(f);
        }
        let count = self.mistakes.len();
        write!(f, "{count} problems in the settings or the routes")?;
        (self.mistakes.iter()).try_for_each(|mistake| write!(f, "\n\n{mistake}"))
    }
}

/// As `Display`, since this is what `unwrap` and a `main` that returns a `Result` print.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for ConfigError {}
