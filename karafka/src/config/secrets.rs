//! Secrets that are not written in the settings: those read from files, and OAUTHBEARER tokens.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use karafka_rules::{Problem, Property};

use super::{Config, Entry, Key, Mistake, Source};
use crate::properties::Properties;
use crate::token::{Token, Tokens};

/// After a secret property's name, it makes the value the path of a file that holds the secret.
pub(super) const SUFFIX: &str = ".file";

#[derive(Clone, Debug, Default)]
pub(super) struct Secrets {
    /// By cluster, where `None` is the default one.
    providers: BTreeMap<Option<String>, Arc<Tokens>>,
    /// Secret files that could not be used. That is a mistake only if the secret is needed.
    unread: Vec<(Key, Mistake)>,
}

impl Config {
    /// Sets where the tokens for SASL OAUTHBEARER come from, and makes that the default
    /// `sasl.mechanism`. It is used where `security.protocol` is `sasl_ssl` or `sasl_plaintext`.
    ///
    /// All clients that are built from these settings share one token. `provider` is called when
    /// the first one connects, and again after three quarters of each token's life, on a thread and
    /// a tokio runtime of its own. A call that fails, panics or takes 10 s is reported and
    /// repeated, while the last token stays in use.
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    ///
    /// let config = karafka::Config::new().kafka("security.protocol", "sasl_ssl").token_provider(
    ///     || async {
    ///         let token = std::fs::read_to_string("/run/secrets/kafka-token")?;
    ///         Ok(karafka::Token::new(token, SystemTime::now() + Duration::from_secs(300)))
    ///     },
    /// );
    /// ```
    pub fn token_provider<F>(mut self, provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = crate::Result<Token>> + Send + 'static,
    {
        self.secrets.providers.insert(None, Tokens::new(provider));
        self
    }

    /// As [`token_provider`](Self::token_provider), for a [named cluster](Self::cluster_brokers),
    /// which never gets the default cluster's tokens.
    pub fn cluster_token_provider<F>(
        mut self,
        cluster: impl AsRef<str>,
        provider: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = crate::Result<Token>> + Send + 'static,
    {
        self.secrets.providers.insert(Some(cluster.as_ref().into()), Tokens::new(provider));
        self
    }

    /// Takes a setting that names a secret's file, and returns whether it was one.
    pub(super) fn set_from_file(&mut self, source: &Source, key: &Key, path: &str) -> bool {
        let Key::Property(level, name) = key else { return false };
        let Some(name) = name.strip_suffix(SUFFIX).filter(|_| Property::find(name).is_none())
        else {
            return false;
        };
        let Some(property) = Property::find(name) else { return false };
        let key = Key::property(level.clone(), name);
        if !property.is_secret() {
            let message = format!("`{name}` is no secret, and only secrets are read from files");
            self.refuse(source, Problem::new(message, format!("set `{name}` itself")));
            return true;
        }
        match read(name, Path::new(path)) {
            Ok(secret) => {
                let index = self.entries.len();
                self.set(source.clone(), key, &secret);
                // A pipe gives its secret only once.
                let file = std::path::absolute(path).ok().filter(|it| it.is_file());
                self.entries.get_mut(index).into_iter().for_each(|it| it.file.clone_from(&file));
            }
            Err(problem) => self.secrets.unread.push((key, Mistake::at(source, problem))),
        }
        true
    }

    /// False for the embedded broker, and for a plan that is only inspected.
    pub(super) fn needs_secrets(&self) -> bool {
        !self.is_offline && !self.app_values().embedded
    }

    /// The mistakes of the secret files that could not be used.
    pub(super) fn unread_secrets(&self) -> Vec<Mistake> {
        self.secrets.unread.iter().map(|(_, mistake)| mistake.clone()).collect()
    }

    /// Gives a client its cluster's token provider.
    pub(super) fn give_tokens(&self, cluster: &Option<String>, client: &mut Properties) {
        client.tokens = self.secrets.providers.get(cluster).cloned();
        if client.tokens.is_some() && client.speaks("sasl") {
            client.entry("sasl.mechanisms".into()).or_insert_with(|| "OAUTHBEARER".into());
        }
    }
}

/// A secret of karafka's own. One in a file is read each time that it is used, so it may be replaced.
#[derive(Clone)]
pub(crate) enum Secret {
    Text(String),
    /// With the name of its setting.
    File(&'static str, PathBuf),
}

impl Secret {
    pub(super) fn new(setting: &'static str, text: &str) -> Self {
        match setting.strip_suffix(SUFFIX) {
            Some(name) => Self::File(name, text.into()),
            None => Self::Text(text.into()),
        }
    }

    pub(super) fn check(&self) -> Result<String, Problem> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::File(name, path) => read(name, path),
        }
    }

    #[cfg_attr(not(feature = "schema-registry"), allow(dead_code))]
    pub fn read(&self) -> Result<String, String> {
        self.check().map_err(|problem| format!("{}; {}", problem.message, problem.hint))
    }
}

impl Secrets {
    /// The named clusters that have a token provider.
    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        self.providers.keys().filter_map(Option::as_deref)
    }

    /// Forgets an unusable secret file for `key`, which now has a value from elsewhere.
    pub fn supersede(&mut self, key: &Key) {
        self.unread.retain(|(unread, _)| !unread.is_same(key));
    }

    pub fn overlay(&mut self, stronger: Self, entries: &[Entry]) {
        let keys = entries.iter().map(|entry| &entry.key);
        keys.chain(stronger.unread.iter().map(|(key, _)| key)).for_each(|key| self.supersede(key));
        self.unread.extend(stronger.unread);
        self.providers.extend(stronger.providers);
    }
}

/// The `.file` variant of each secret property's name.
pub(super) fn file_names() -> impl Iterator<Item = &'static str> {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
        let secrets = Property::names().filter(|name| crate::properties::is_secret(name));
        secrets.map(|name| format!("{name}{SUFFIX}")).collect()
    });
    NAMES.iter().map(String::as_str)
}

pub(super) fn read(name: &str, path: &Path) -> Result<String, Problem> {
    let refuse = |fault: &str, hint: &str| {
        Problem::new(format!("the file {path:?} for `{name}` {fault}"), hint)
    };
    let bytes = super::file::contents(path).map_err(|error| {
        refuse(&format!("cannot be read: {error}"), "name a file that this process may read")
    })?;
    // UTF-16 without a byte-order mark is valid UTF-8, with a NUL beside each letter.
    let text = (str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')))
        .ok_or_else(|| refuse("is not UTF-8 text", "save it as UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}');
    // Blank lines at the end go, but a password may end in a space.
    let end = text.trim_end().len();
    let secret = &text[..text[end..].find(['\r', '\n']).map_or(text.len(), |at| end + at)];
    if secret.trim().is_empty() {
        return Err(refuse("is empty", "write the secret into it"));
    }
    if secret.contains(['\r', '\n']) && !name.ends_with(".pem") {
        return Err(refuse("has several lines", "keep only the secret in it"));
    }
    Ok(secret.to_owned())
}
