//! The error that a consumer's hooks return.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

/// What a hook returns.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// A hook's failure, and who is to blame for it.
///
/// `?` converts any error into one, `anyhow::Error` and strings included, and keeps its source
/// chain. Such an error blames nobody in particular; the constructors say more.
///
/// ```
/// use karafka::Error;
/// use std::time::Duration;
///
/// fn check(status: u16) -> karafka::Result {
///     match status {
///         200 => Ok(()),
///         400 => Err(Error::permanent("the gateway rejected the order")),
///         429 => Err(Error::retry_after(Duration::from_secs(5), "rate limited")),
///         _ => Err(Error::transient(format!("the gateway answered {status}"))),
///     }
/// }
/// ```
pub struct Error {
    blame: Blame,
    source: BoxError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blame {
    Unknown,
    Message,
    World { retry_after: Option<Duration> },
}

impl Error {
    /// The message is at fault: trying it again will not help.
    pub fn permanent(error: impl Into<Error>) -> Self {
        error.into().blaming(Blame::Message)
    }

    /// Something outside the message is at fault, such as a database that is down.
    pub fn transient(error: impl Into<Error>) -> Self {
        error.into().blaming(Blame::World { retry_after: None })
    }

    /// Like [`transient`](Self::transient), retried after `wait` instead of the route's backoff.
    pub fn retry_after(wait: Duration, error: impl Into<Error>) -> Self {
        error.into().blaming(Blame::World { retry_after: Some(wait) })
    }

    /// Whether this error blames the message.
    pub fn is_permanent(&self) -> bool {
        self.blame == Blame::Message
    }

    /// Whether this error blames something outside the message.
    pub fn is_transient(&self) -> bool {
        matches!(self.blame, Blame::World { .. })
    }

    /// The wrapped error, then its source, then that one's source, and so on.
    pub fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.source;
        // The limit ends a chain that loops.
        std::iter::successors(Some(first), |&error| error.source()).take(64)
    }

    /// The first error of type `E` in the [`chain`](Self::chain).
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.chain().find_map(|error| error.downcast_ref())
    }

    /// The wrapped error.
    pub fn into_inner(self) -> Box<dyn StdError + Send + Sync> {
        self.source
    }

    pub(crate) fn blame(&self) -> Blame {
        self.blame
    }

    pub(crate) fn blaming(self, blame: Blame) -> Self {
        Self { blame, ..self }
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Error {
    fn from(error: E) -> Self {
        Self { blame: Blame::Unknown, source: error.into() }
    }
}

/// Shows the whole chain, joined by colons.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::new();
        for error in self.chain() {
            let text = error.to_string();
            // Many errors quote their source already.
            if !shown.ends_with(&text) {
                if !shown.is_empty() {
                    shown.push_str(": ");
                }
                shown.push_str(&text);
            }
        }
        f.write_str(&shown)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.blame {
            Blame::Unknown => "Error",
            Blame::Message => "Error::permanent",
            Blame::World { .. } => "Error::transient",
        };
        f.debug_tuple(name).field(&self.to_string()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyhow::Context;

    #[test]
    fn an_anyhow_error_keeps_its_chain() {
        fn hook() -> Result {
            "x".parse::<u8>().context("reading the amount")?;
            Ok(())
        }
        let error = hook().unwrap_err();
        assert_eq!(error.to_string(), "reading the amount: invalid digit found in string");
        assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
        assert!(!error.is_permanent() && !error.is_transient());
    }

    #[test]
    fn the_outermost_blame_wins() {
        let error = Error::transient(Error::permanent("no"));
        assert!(error.is_transient() && !error.is_permanent());
        assert_eq!(error.to_string(), "no");
    }
}
