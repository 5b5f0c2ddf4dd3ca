//! The settings of a cluster's schema registry.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use karafka_rules::{Problem, did_you_mean, quoted};

use super::secrets::{SUFFIX, Secret};
use super::{Config, Entry, Key, Mistake, Source, app, values};
use crate::schema::Writing;

pub(crate) const URL: &str = "url";

/// The keys below `schema_registry`.
pub(super) const OPTIONS: [&str; 16] = [
    URL,
    "username",
    "password",
    "password.file",
    "token",
    "token.file",
    "auto_register",
    "id_in_header",
    "timeout",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.key.password.file",
    "logical_cluster",
    "identity_pool",
];

#[derive(Clone, Default)]
#[cfg_attr(not(all(feature = "schema-registry", feature = "tls")), allow(dead_code))]
pub(crate) struct RegistryPlan {
    pub is_in_memory: bool,
    /// Empty if there is no registry.
    pub urls: Vec<RegistryUrl>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub token: Option<Secret>,
    pub writing: Writing,
    pub timeout: Duration,
    /// By the names of librdkafka's properties.
    pub tls: BTreeMap<String, String>,
    pub key_password: Option<Secret>,
    pub logical_cluster: Option<String>,
    pub identity_pool: Option<String>,
}

/// It displays without its credentials.
#[derive(Clone)]
#[cfg_attr(not(feature = "schema-registry"), allow(dead_code))]
pub(crate) struct RegistryUrl {
    pub is_tls: bool,
    /// `user:password`.
    pub credentials: Option<String>,
    /// The host, and the port if it is written.
    pub authority: String,
    pub host: String,
    pub port: u16,
    /// Without a slash at its end.
    pub path: String,
}

impl Config {
    /// The Schema Registry of the default cluster, which `Avro`, `Protobuf` and `JsonSchema` need:
    /// one URL, or several with commas between, which are tried in turn.
    pub fn schema_registry(self, url: impl AsRef<str>) -> Self {
        self.with("schema_registry", Key::Registry(None, URL), url.as_ref())
    }

    /// Sets a key of `[schema_registry]`, such as `"username"`, `"password.file"` or
    /// `"auto_register"`.
    pub fn schema_registry_option(self, option: impl AsRef<str>, value: impl Display) -> Self {
        self.try_with("schema_registry_option", key(None, option.as_ref()), value)
    }

    /// As [`schema_registry_option`](Self::schema_registry_option), for a
    /// [named cluster](Self::cluster_brokers), which takes none of the default cluster's. Its
    /// address is the option `"url"`.
    pub fn cluster_schema_registry_option(
        self,
        cluster: impl AsRef<str>,
        option: impl AsRef<str>,
        value: impl Display,
    ) -> Self {
        let key = key(Some(cluster.as_ref()), option.as_ref());
        self.try_with("cluster_schema_registry_option", key, value)
    }

    /// `entries` are those that took effect, weakest first.
    pub(super) fn registry_plan<'a>(
        &self,
        cluster: Option<&str>,
        entries: impl Iterator<Item = &'a Entry>,
        mistakes: &mut Vec<Mistake>,
    ) -> RegistryPlan {
        let mut plan = RegistryPlan { timeout: Duration::from_secs(10), ..RegistryPlan::default() };
        let mut sources = BTreeMap::new();
        for Entry { source, key, text, .. } in entries {
            if let Key::Registry(of, option) = key
                && of.as_deref() == cluster
            {
                let applied = plan.set(option, text);
                debug_assert!(applied.is_ok(), "entries are checked when they are added");
                sources.insert(option.trim_end_matches(SUFFIX), source);
            }
        }
        // As with brokers, `--embedded` lets the file of a real cluster work.
        let embedded = self.strongest(&app::EMBEDDED).filter(|_| self.app_values().embedded);
        let is_weaker = |url: &&Source| embedded.is_some_and(|it| url.rank() < it.source.rank());
        plan.is_in_memory = embedded.is_some() && sources.get(URL).is_none_or(is_weaker);
        if !plan.is_in_memory && !self.spares_registries {
            let problems = plan.problems().into_iter();
            mistakes
                .extend(problems.map(|(option, problem)| Mistake::at(sources[option], problem)));
        }
        plan
    }
}

pub(super) fn key(cluster: Option<&str>, option: &str) -> Result<Key, Problem> {
    let known = OPTIONS.into_iter().find(|known| *known == option).ok_or_else(|| {
        let message = format!("a schema registry has no setting {}", quoted(option));
        Problem::new(message, did_you_mean(option, &OPTIONS))
    })?;
    Ok(Key::Registry(cluster.map(str::to_owned), known))
}

pub(super) fn is_secret(option: &str) -> bool {
    matches!(option, "password" | "token" | "ssl.key.password")
}

impl RegistryPlan {
    pub fn is_set(&self) -> bool {
        self.is_in_memory || !self.urls.is_empty()
    }

    pub(super) fn set(&mut self, option: &'static str, text: &str) -> Result<(), Problem> {
        let secret = || Some(Secret::new(option, text));
        match option.trim_end_matches(SUFFIX) {
            URL => self.urls = urls(text)?,
            "username" if text.contains(':') => {
                let hint = "write the part behind the colon as `schema_registry.password`";
                return Err(Problem::new("a user's name cannot have a colon", hint));
            }
            "username" => self.username = Some(text.into()),
            "password" => self.password = secret(),
            "token" => self.token = secret(),
            "ssl.key.password" => self.key_password = secret(),
            "auto_register" => self.writing.auto_register = values::switch(text)?,
            "id_in_header" => self.writing.id_in_header = values::switch(text)?,
            "timeout" => self.timeout = values::period("schema_registry.timeout", text)?,
            "logical_cluster" => self.logical_cluster = Some(text.into()),
            "identity_pool" => self.identity_pool = Some(text.into()),
            _ => _ = self.tls.insert(option.into(), text.into()),
        }
        Ok(())
    }

    /// Each with the option that it is about.
    fn problems(&self) -> Vec<(&'static str, Problem)> {
        let secrets = [
            ("password", &self.password),
            ("token", &self.token),
            ("ssl.key.password", &self.key_password),
        ];
        let unread =
            secrets.into_iter().filter_map(|(name, it)| Some((name, it.as_ref()?.check().err()?)));
        let mut problems = Vec::from_iter(unread);
        if self.password.is_some() && self.username.is_none() {
            let message = "the schema registry has a password, and no user's name";
            problems.push(("password", Problem::new(message, "set its `username` too")));
        }
        if self.token.is_some() && self.username.is_some() {
            let message = "the schema registry has both a `token` and a `username`";
            problems.push(("token", Problem::new(message, "keep one of the two")));
        }
        problems
    }
}

#[cfg(not(feature = "schema-registry"))]
fn urls(_: &str) -> Result<Vec<RegistryUrl>, Problem> {
    Err(Problem::new(
        "a schema registry is set, but the app was built without its client",
        "turn on karafka's cargo feature `avro`, `protobuf` or `schema-registry`",
    ))
}

/// No problem quotes the text, which may hold a password.
#[cfg(feature = "schema-registry")]
fn urls(list: &str) -> Result<Vec<RegistryUrl>, Problem> {
    let refuse = |fault: &str| {
        Problem::new(
            format!("the schema registry's URL {fault}"),
            "write, for example, \"https://registry.example.com:8081\"",
        )
    };
    let url = |text: &str| {
        let uri: http::Uri = text.parse().map_err(|_| refuse("is not a URL"))?;
        let is_tls = match uri.scheme_str() {
            Some("https") if cfg!(not(feature = "tls")) => {
                Err(refuse("needs the cargo feature `tls`"))
            }
            Some(scheme @ ("http" | "https")) => Ok(scheme == "https"),
            _ => Err(refuse("does not begin with `http://` or `https://`")),
        }?;
        // An `@` in the path comes from a password with a slash, whose start would pass for a host.
        if text.contains(['?', '#']) || uri.path().contains('@') {
            return Err(refuse(
                "has a query, a fragment, or a password that is not percent-encoded",
            ));
        }
        let whole = uri.authority().map_or("", |authority| authority.as_str());
        let (credentials, authority) =
            whole.rsplit_once('@').map_or((None, whole), |it| (Some(it.0), it.1));
        let host = uri.host().unwrap_or_default();
        if host.is_empty() || host != authority && uri.port_u16().is_none() {
            return Err(refuse("has no host, or a port that is not a number up to 65535"));
        }
        let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into();
        Ok(RegistryUrl {
            is_tls,
            credentials: credentials.map(decoded),
            authority: authority.into(),
            host: host.trim_matches(['[', ']']).into(),
            port: uri.port_u16().unwrap_or(if is_tls { 443 } else { 80 }),
            path: uri.path().trim_end_matches('/').into(),
        })
    };
    let each = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|it| !it.is_empty());
    let urls = each.map(url).collect::<Result<Vec<_>, _>>()?;
    if urls.is_empty() { Err(refuse("is empty")) } else { Ok(urls) }
}

impl Display for RegistryUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http{}://{}{}", if self.is_tls { "s" } else { "" }, self.authority, self.path)
    }
}
