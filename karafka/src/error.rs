//! The error that a consumer's hooks return.

use std::error::Error as StdError;
use std::time::Duration;
use std::{fmt, io};

/// What a hook returns.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// A hook's failure, and who is to blame for it.
///
/// `?` converts any error into one, `anyhow::Error` and strings included, and keeps its source
/// chain. If that has an [`io::Error`] of the network, such as a refused connection, the error is
/// [transient](Self::transient). Otherwise it blames nobody in particular; the constructors say more.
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
    Transient { retry_after: Option<Duration> },
}

impl Error {
    /// The message is at fault: trying it again will not help.
    pub fn permanent(error: impl Into<Error>) -> Self {
        error.into().blaming(Blame::Message)
    }

    /// Something outside the message is at fault, such as a database that is down.
    pub fn transient(error: impl Into<Error>) -> Self {
        error.into().blaming(Blame::Transient { retry_after: None })
    }

    /// Like [`transient`](Self::transient), retried after `wait` instead of the route's backoff.
    pub fn retry_after(wait: Duration, error: impl Into<Error>) -> Self {
        error.into().blaming(Blame::Transient { retry_after: Some(wait) })
    }

    /// Whether this error blames the message.
    pub fn is_permanent(&self) -> bool {
        self.blame == Blame::Message
    }

    /// Whether this error blames something outside the message.
    pub fn is_transient(&self) -> bool {
        matches!(self.blame, Blame::Transient { .. })
    }

    /// The wrapped error, then its source, then that one's source, and so on.
    pub fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.source;
        // The limit ends a chain that loops.
        std::iter::successors(Some(first), |&error| cause_of(error)).take(64)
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
        let error = Self { blame: Blame::Unknown, source: error.into() };
        let is_transient = error.chain().any(is_of_network);
        if is_transient { error.blaming(Blame::Transient { retry_after: None }) } else { error }
    }
}

/// `io::Error::source` skips the error that it wraps.
fn cause_of<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a (dyn StdError + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

/// Whether this is an `io::Error` that says that a peer could not be reached, or has gone.
fn is_of_network(error: &(dyn StdError + 'static)) -> bool {
    use io::ErrorKind::*;
    let text = error.to_string();
    // `anyhow`, `Arc` and `#[error(transparent)]` hide an error's type, and keep its exact text.
    let hidden = || {
        let (_, code) = text.strip_suffix(')')?.rsplit_once("(os error ")?;
        Some(io::Error::from_raw_os_error(code.parse().ok()?)).filter(|it| it.to_string() == text)
    };
    let kind = error.downcast_ref().map(io::Error::kind).or_else(|| Some(hidden()?.kind()));
    // A peer that hangs up gives this kind. So does parsing a payload that was cut short, with
    // the standard library's blocking reader or with serde_json.
    let has_hung_up = kind == Some(UnexpectedEof)
        && text != "failed to fill whole buffer"
        && !text.starts_with("EOF while parsing");
    // The standard library has no kind for a name that does not resolve.
    has_hung_up
        || text.starts_with("failed to lookup address information: ")
        || matches!(
            kind,
            Some(
                ConnectionRefused
                    | ConnectionReset
                    | ConnectionAborted
                    | NotConnected
                    | BrokenPipe
                    | TimedOut
                    | HostUnreachable
                    | NetworkUnreachable
                    | NetworkDown
                    | AddrNotAvailable
            )
        )
}

/// Shows the whole chain, joined by colons.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::new();
        for error in self.chain() {
            let text = error.to_string();
            // Many errors quote their source already.
            if !shown.contains(&text) {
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
            Blame::Transient { .. } => "Error::transient",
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
    fn a_network_error_is_transient_however_it_is_wrapped() {
        #[derive(Debug, thiserror::Error)]
        enum StoreError {
            #[error("cannot connect")]
            Connect(#[source] io::Error),
            #[error(transparent)]
            Io(io::Error),
        }
        let refused = || io::Error::from_raw_os_error(libc::ECONNREFUSED);
        let unresolved = "failed to lookup address information: Name or service not known";
        let errors: [Error; 8] = [
            refused().into(),
            io::Error::from(io::ErrorKind::TimedOut).into(),
            io::Error::other(refused()).into(),
            io::Error::other(unresolved).into(),
            StoreError::Connect(refused()).into(),
            StoreError::Io(refused()).into(),
            anyhow::Error::from(refused()).into(),
            std::sync::Arc::new(refused()).into(),
        ];
        for error in errors {
            assert!(error.is_transient(), "{error:?}");
        }
        assert!(Error::from(io::Error::from(io::ErrorKind::UnexpectedEof)).is_transient());
        assert!(Error::permanent(refused()).is_permanent());
    }

    #[test]
    fn other_io_errors_and_quoted_ones_blame_nobody() {
        let quoted = format!("bad status: {}", io::Error::from_raw_os_error(libc::ECONNREFUSED));
        let errors: [Error; 3] = [
            io::Read::read_exact(&mut &b""[..], &mut [0]).unwrap_err().into(),
            io::Error::from_raw_os_error(libc::ENOENT).into(),
            quoted.into(),
        ];
        for error in errors {
            assert!(!error.is_transient(), "{error:?}");
        }
    }

    #[test]
    fn the_outermost_blame_wins() {
        let error = Error::transient(Error::permanent("no"));
        assert!(error.is_transient() && !error.is_permanent());
        assert_eq!(error.to_string(), "no");
    }
}
