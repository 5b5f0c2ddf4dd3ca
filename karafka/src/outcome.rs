//! Why an app did not start, or did not stop cleanly.

use std::fmt::Display;

use crate::client::ClientError;
use crate::config::ConfigError;
use crate::text::Escaped;

/// An app or a producer could not be started.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The settings or the routes are wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// librdkafka refused a combination of properties.
    #[error("librdkafka refuses these settings: {}", Escaped(.cause))]
    #[non_exhaustive]
    Refused {
        /// What librdkafka said.
        cause: String,
    },
    /// Something else went wrong, such as starting a thread.
    #[error("cannot start: {cause}")]
    #[non_exhaustive]
    Failed {
        /// The cause.
        cause: String,
    },
}

impl StartError {
    pub(crate) fn failed(cause: impl Display) -> Self {
        Self::Failed { cause: cause.to_string() }
    }

    pub(crate) fn refused(error: ClientError) -> Self {
        Self::Refused { cause: error.with_fix() }
    }

    /// Names the cluster that it concerns, unless that is the default one.
    pub(crate) fn on_cluster(mut self, cluster: Option<&str>) -> Self {
        if let (Self::Refused { cause } | Self::Failed { cause }, Some(name)) = (&mut self, cluster)
        {
            *cause = format!("on the cluster `{name}`: {cause}");
        }
        self
    }
}

/// An app stopped, but not cleanly. Nothing is lost, but messages may be delivered again.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StopError {
    /// The stop was forced, or it reached its deadline.
    #[error("the stop was forced: {}", Escaped(.cause))]
    #[non_exhaustive]
    Forced {
        /// What was left undone.
        cause: String,
    },
    /// The app could not go on, and stopped by itself.
    #[error("the app failed: {}", Escaped(.cause))]
    #[non_exhaustive]
    Failed {
        /// The cause, and what may fix it.
        cause: String,
    },
}
