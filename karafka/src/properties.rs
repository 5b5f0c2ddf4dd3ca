//! What a client is built with.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use karafka_rules::Property;

use crate::credentials::Credentials;
use crate::token::Tokens;

/// librdkafka properties by name, and what goes with them that is no text. Derive one client's from
/// another's with `clone`, which keeps both. `Debug` hides secrets.
#[derive(Clone, Default)]
pub(crate) struct Properties {
    values: BTreeMap<String, String>,
    /// Where OAUTHBEARER tokens come from.
    pub tokens: Option<Arc<Tokens>>,
    /// Its secrets and certificates that are in files.
    pub credentials: Option<Arc<Credentials>>,
    /// Whether a broker has ever served a client with these properties, or with a clone of them.
    pub have_worked: Arc<AtomicBool>,
}

/// Whether a property's value must never be shown. An unknown name may be a misspelt secret.
pub(crate) fn is_secret(name: &str) -> bool {
    Property::find(name).is_none_or(Property::is_secret)
}

impl Properties {
    /// The same, with the secrets that their files hold now.
    pub fn refreshed(&self) -> Self {
        let mut fresh = self.clone();
        fresh.extend(self.credentials.iter().flat_map(|it| it.secrets()));
        fresh
    }

    /// The user name and the password for a login that begins now.
    pub fn login(&self) -> [String; 2] {
        let fresh = self.refreshed();
        ["sasl.username", "sasl.password"].map(|name| fresh.text(name, "").to_owned())
    }

    /// Whether `security.protocol` has this layer: `"sasl"` or `"ssl"`.
    pub fn speaks(&self, layer: &str) -> bool {
        self.get("security.protocol").is_some_and(|name| name.to_ascii_lowercase().contains(layer))
    }

    pub fn text<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.get(name).map_or(default, String::as_str)
    }

    /// Whether it is set to this word, in any case.
    pub fn is(&self, name: &str, word: &str) -> bool {
        self.text(name, "").eq_ignore_ascii_case(word)
    }

    pub fn switch(&self, name: &str, default: bool) -> bool {
        self.get(name).map_or(default, |value| value.starts_with(['t', 'T', '1']))
    }

    pub fn number(&self, name: &str, default: usize) -> usize {
        self.text(name, "").parse().unwrap_or(default)
    }

    pub fn duration(&self, name: &str, default_millis: usize) -> Duration {
        Duration::from_millis(self.number(name, default_millis) as u64)
    }
}

impl Deref for Properties {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.values
    }
}

impl DerefMut for Properties {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.values
    }
}

impl<T: Into<BTreeMap<String, String>>> From<T> for Properties {
    fn from(values: T) -> Self {
        Self { values: values.into(), ..Self::default() }
    }
}

impl<'a> IntoIterator for &'a Properties {
    type Item = (&'a String, &'a String);
    type IntoIter = std::collections::btree_map::Iter<'a, String, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.values.iter()
    }
}

#[cfg(test)]
impl PartialEq for Properties {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for (name, value) in self {
            map.entry(name, &if is_secret(name) { "<hidden>" } else { value });
        }
        map.finish()
    }
}
