//! Builds the client of a cluster's schema registry.

#[cfg(feature = "schema-registry")]
mod http;

use std::sync::Arc;

use crate::config::RegistryPlan;
use crate::schema::Registry;

/// Nothing is connected yet. The error says which setting is of no use.
pub(crate) fn connect(plan: &RegistryPlan) -> Result<Option<Arc<Registry>>, String> {
    Ok(match plan {
        RegistryPlan { is_in_memory: true, .. } => {
            Some(Arc::new(Registry::in_memory(plan.writing)))
        }
        #[cfg(feature = "schema-registry")]
        RegistryPlan { urls, .. } if !urls.is_empty() => {
            Some(Arc::new(Registry::new(http::Http::new(plan.clone())?, plan.writing)))
        }
        _ => None,
    })
}
