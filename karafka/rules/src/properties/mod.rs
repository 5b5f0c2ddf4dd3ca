//! librdkafka's properties: which exist, what they take, and which a user may set.

mod catalog;
mod java;
mod kind;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use self::catalog::{ALIASES, PROPERTIES};
pub use self::java::java_property_hint;
use self::kind::Kind;
use crate::{Problem, closest, quoted};

/// The property that turns static membership on.
pub(crate) const INSTANCE_ID: &str = "group.instance.id";

/// The clients that a property applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Consumers only.
    Consumer,
    /// Producers only.
    Producer,
    /// Every client.
    Both,
}

/// A property that librdkafka knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Property {
    name: &'static str,
    scope: Scope,
    kind: Kind,
}

impl Property {
    /// The property with this name or alias.
    pub fn find(name: &str) -> Option<Self> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
        let index = PROPERTIES.binary_search_by_key(&name, |(name, ..)| name).ok()?;
        let (name, scope, kind) = PROPERTIES[index];
        Some(Self { name, scope, kind })
    }

    /// Every name and alias. Some have an underscore, so an environment variable has to be
    /// compared with these rather than have its underscores turned into dots.
    pub fn names() -> impl Iterator<Item = &'static str> {
        PROPERTIES.iter().map(|(name, ..)| *name).chain(ALIASES.iter().map(|(alias, _)| *alias))
    }

    /// Checks a property from the settings, for any client.
    pub fn check(name: &str, value: &str) -> Result<Self, Problem> {
        let property = Self::settable(name)?;
        property.check_value(name, value).map(|()| property)
    }

    /// The property with this name, if a user may set it.
    pub fn settable(name: &str) -> Result<Self, Problem> {
        let property = Self::find(name).ok_or_else(|| unknown(name))?;
        match property.reservation() {
            Some((reason, hint)) => Err(Problem::new(format!("`{name}` {reason}"), hint)),
            None => Ok(property),
        }
    }

    /// The property with this name, if a user may set it on a group's connections.
    pub fn settable_on_group(name: &str) -> Result<Self, Problem> {
        let property = Self::settable(name)?;
        if property.scope == Scope::Producer {
            return Err(Problem::new(
                format!(
                    "`{name}` is a producer's property, and a group's connections only consume"
                ),
                format!("set it for the whole app, in the settings or with `-X {name}=...`"),
            ));
        }
        Ok(property)
    }

    /// Checks a value. `name` is the name or alias that the user wrote.
    pub fn check_value(self, name: &str, value: &str) -> Result<(), Problem> {
        if value.contains('\0') {
            return Err(Problem::new(format!("the value of `{name}` has a NUL byte"), "remove it"));
        }
        let correction = match self.name {
            INSTANCE_ID => kind::instance_id_correction(value),
            name if let Some(hint) = java::correction(name, value) => Some(hint.to_owned()),
            _ => self.kind.correction(value),
        };
        // Any text is a valid secret, so none is quoted here.
        match correction {
            Some(hint) => Err(Problem::new(format!("`{name}` cannot be {}", quoted(value)), hint)),
            None => Ok(()),
        }
    }

    /// A value from the settings as librdkafka takes it, where that is no guess.
    pub fn normalized(self, value: &str) -> String {
        match self.kind {
            _ if self.is_password() => value.trim_end_matches(['\r', '\n']).to_owned(),
            // An env file has no other way to write a line end, and PEM has no backslash.
            _ if self.name.ends_with(".pem") => value.replace("\\r", "").replace("\\n", "\n"),
            _ if self.name == "sasl.mechanisms" => value.trim().to_ascii_uppercase(),
            Kind::Assignors => {
                let names = kind::list(value).map(|word| java::assignor(word).unwrap_or(word));
                Vec::from_iter(names).join(",")
            }
            _ => value.trim().to_owned(),
        }
    }

    /// Whether its value is a secret of which any character may be a part.
    pub fn is_password(self) -> bool {
        [".password", ".passphrase", ".secret"].iter().any(|end| self.name.ends_with(end))
    }

    /// Its canonical name.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The clients that it applies to.
    pub fn scope(self) -> Scope {
        self.scope
    }

    /// Whether its value must never be shown.
    pub fn is_secret(self) -> bool {
        self.kind == Kind::Secret
    }

    /// Whether the property of this name says how a client and a cluster come to trust each other.
    pub fn is_about_security(name: &str) -> bool {
        let name = name.strip_prefix("enable.").unwrap_or(name);
        ["security.", "sasl.", "ssl.", "https."].iter().any(|prefix| name.starts_with(prefix))
    }

    /// Why a user may not set it, and what to do instead.
    fn reservation(self) -> Option<(&'static str, &'static str)> {
        const OWNED: &str = "is set by karafka itself";
        const UNUSED: &str = "has no effect in karafka";
        const UNSUPPORTED: &str = "is not supported by karafka's fetcher";
        Some(match self.name {
            "group.id" => (OWNED, "name the group with `#[consumer_group(\"id\")]`"),
            "enable.auto.commit" | "enable.auto.offset.store" => (
                OWNED,
                "remove it; to decide when a message is finished, use `marking = manual` on the consumer",
            ),
            "auto.offset.reset" => {
                (OWNED, "write `#[initial_offset(earliest)]` or `#[initial_offset(latest)]`")
            }
            "enable.partition.eof" => {
                (OWNED, "remove it; a consumer's `eofed` is called at the end of a partition")
            }
            "statistics.interval.ms" => {
                (OWNED, "remove it; karafka reads the statistics to tell when a group is steady")
            }
            "metadata.broker.list" => {
                (OWNED, "use the `brokers` setting: `--brokers host:port` or `KARAFKA_BROKERS`")
            }
            "log.queue" | "enabled_events" | "transactional.id" | "delivery.report.only.error" => {
                (OWNED, "remove it")
            }
            "auto.commit.interval.ms" => (UNUSED, "use the setting `--commit-interval`"),
            "max.poll.records" => (UNUSED, "write `#[batch(max = 500)]`"),
            "queued.min.messages" | "queued.max.messages.kbytes" | "fetch.queue.backoff.ms" => {
                (UNUSED, "remove it; the setting `--max-buffered` limits what is fetched ahead")
            }
            "ssl.engine.location" | "ssl.engine.id" => {
                (UNSUPPORTED, "name an OpenSSL provider in `ssl.providers`")
            }
            "ssl.ca.certificate.stores" => (UNSUPPORTED, "write `ssl.ca.location` or `ssl.ca.pem`"),
            "share.acknowledgement.mode" => (UNUSED, "remove it"),
            _ if self.kind == Kind::Pointer => ("can only be set from C code", "remove it"),
            _ => return None,
        })
    }
}

fn unknown(name: &str) -> Problem {
    // What follows a mistyped separator, as in `sasl.password:hunter2`, may be a secret.
    let end = name.find(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
    let (shown, cut) = end.map_or((name, ""), |end| (&name[..end], "..."));
    let hint =
        java_property_hint(shown).unwrap_or_else(|| match closest(shown, Property::names()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "write a name from librdkafka's CONFIGURATION.md".to_owned(),
        });
    Problem::new(format!("unknown librdkafka property {}{cut}", quoted(shown)), hint)
}

fn canonical(name: &str) -> &str {
    Property::find(name).map_or(name, |property| property.name)
}

/// The properties of one level, unchecked and as they were written. `Debug` hides secrets.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Properties(Vec<(String, String)>);

impl Properties {
    /// Adds a property from the code, where the check reports one that is written twice.
    pub fn push(&mut self, name: &str, value: &str) {
        self.0.push((name.to_owned(), value.to_owned()));
    }

    /// Sets a property, replacing any value that it has under any of its names.
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|(other, _)| canonical(other) != canonical(name));
        self.push(name, value);
    }

    /// The names and values in the order that they were added.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The value of a property, under any of its names.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.find(name).map(|(_, value)| value)
    }

    /// What applies to one kind of client, by canonical name, so that maps of several levels can
    /// be laid over each other. [`Scope::Both`] selects only what every client takes.
    pub fn for_client(&self, client: Scope) -> BTreeMap<String, String> {
        self.iter()
            .filter_map(|(name, value)| Some((Property::find(name)?, value)))
            .filter(|(property, _)| property.scope == client || property.scope == Scope::Both)
            .map(|(property, value)| (property.name.to_owned(), value.to_owned()))
            .collect()
    }

    /// The position and value of the first entry for a property.
    pub(crate) fn find(&self, name: &str) -> Option<(usize, &str)> {
        self.iter()
            .enumerate()
            .find(|(_, (other, _))| canonical(other) == canonical(name))
            .map(|(index, (_, value))| (index, value))
    }

    /// Adds what `other` sets. Where the two disagree both stay, for the check to report.
    pub(crate) fn pool(&mut self, mut other: Self) {
        other.0.retain(|(name, value)| self.get(name) != Some(value));
        self.0.append(&mut other.0);
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An unknown name may be a misspelt secret.
        let public = |name| Property::find(name).is_some_and(|property| !property.is_secret());
        let entries =
            self.iter().map(|(name, value)| (name, if public(name) { value } else { "<hidden>" }));
        f.debug_map().entries(entries).finish()
    }
}
