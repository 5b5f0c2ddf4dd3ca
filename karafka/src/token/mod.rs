//! OAUTHBEARER tokens, and how they get from the user's provider to the clients.

mod supply;

use std::fmt;
use std::time::{Duration, SystemTime};

pub(crate) use supply::{Bearer, Tokens};

/// A bearer token, as a [token provider](crate::Config::token_provider) gives it. `Debug` hides it.
#[derive(Clone)]
#[must_use]
pub struct Token {
    pub(crate) value: String,
    pub(crate) expires: SystemTime,
    pub(crate) extensions: Vec<(String, String)>,
}

impl Token {
    /// A token that brokers accept until `expires`. White space around `value` is dropped.
    pub fn new(value: impl AsRef<str>, expires: SystemTime) -> Self {
        Self { value: value.as_ref().trim().to_owned(), expires, extensions: Vec::new() }
    }

    /// Adds a SASL extension, such as the `logicalCluster` that some hosted clusters ask for.
    pub fn extension(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.extensions.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// `None` once it has expired.
    fn time_left(&self) -> Option<Duration> {
        self.expires.duration_since(SystemTime::now()).ok()
    }

    /// Refuses what librdkafka would refuse, since its own error messages quote the token.
    fn check(&self) -> Result<(), &'static str> {
        let is_text = |text: &str| text.chars().all(|c| c.is_ascii_graphic() || c == ' ');
        let is_name = |name: &str| {
            !matches!(name, "" | "auth") && name.chars().all(|c| c.is_ascii_alphabetic())
        };
        if self.value.is_empty() {
            Err("it gave an empty token")
        } else if !is_text(&self.value) {
            Err("it gave a token that is not one line of printable ASCII")
        } else if self.time_left().is_none() {
            Err("it gave a token that has expired, by this machine's clock")
        } else if !self.extensions.iter().all(|(name, value)| is_name(name) && is_text(value)) {
            Err(
                "it gave a wrong extension: a name is ASCII letters and not `auth`, and a value is \
                 printable ASCII",
            )
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("expires", &self.expires).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_no_broker_could_take_is_refused_and_none_is_shown() {
        let later = SystemTime::now() + Duration::from_secs(60);
        let good = Token::new("hunter2\n", later).extension("pool", "hunter2");
        assert_eq!(good.check(), Ok(()));
        assert!(!format!("{good:?}").contains("hunter2"));
        for (token, fault) in [
            (Token::new("\n", later), "empty"),
            (Token::new("a\0b", later), "printable"),
            (Token::new("a", SystemTime::UNIX_EPOCH), "expired"),
            (good.clone().extension("auth", "a"), "extension"),
            (good.extension("pool", "\u{1}"), "extension"),
        ] {
            assert!(token.check().unwrap_err().contains(fault), "{fault}");
        }
    }
}
