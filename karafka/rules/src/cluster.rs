//! The clusters other than the default one.

use crate::{Properties, Property};

/// The cluster that a consumer group is on.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// Its name in the settings.
    pub name: String,
    /// What the settings give it.
    pub properties: Properties,
}

impl Cluster {
    /// A cluster without properties of its own.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), properties: Properties::default() }
    }

    /// Its properties over those of the app, whose credentials are for another cluster.
    pub(crate) fn over(&self, app: &Properties) -> Properties {
        let mut properties = Properties::default();
        let shared = app.iter().filter(|(name, _)| !Property::is_about_security(name));
        for (name, value) in shared.chain(self.properties.iter()) {
            properties.set(name, value);
        }
        properties
    }
}
