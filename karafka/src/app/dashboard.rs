//! Serves the dashboard beside a running app.

use super::clusters::{ClusterAccess, PerCluster};
use crate::monitor::Server;
use crate::outcome::StartError;
use crate::plan::Plan;

/// `plan` has all of the app's routes, also those that this process does not run.
#[cfg(feature = "dashboard")]
pub(super) fn start(
    plan: Option<Plan>,
    links: &PerCluster<ClusterAccess>,
) -> Result<Option<Server>, StartError> {
    let Some(mut plan) = plan else { return Ok(None) };
    for (name, cluster) in &mut plan.clusters {
        let embedded = links.get(name).filter(|link| link.cluster.is_embedded);
        cluster.embedded_at = embedded.map(|link| link.cluster.addresses.clone());
    }
    plan.dashboard.listen.map(|address| crate::dashboard::start(plan, address)).transpose()
}

/// Without the feature, the setting is refused.
#[cfg(not(feature = "dashboard"))]
pub(super) fn start(
    _: Option<Plan>,
    _: &PerCluster<ClusterAccess>,
) -> Result<Option<Server>, StartError> {
    Ok(None)
}
