//! Checks contracts against their registries, and registers the schemas of those that are written.

mod fit;
mod subject;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

#[cfg(feature = "protobuf")]
pub use self::fit::protobuf::{descriptors, own_messages};
pub use self::subject::{SubjectPlan, SubjectState};
use super::selection::select_named;
use super::{Deadline, OperationError, Result};
use crate::contract::Spec;
use crate::plan::{Plan, registry_hint};
use crate::schema::{Registry, RegistryError};

#[derive(Serialize)]
pub struct SchemasPlan {
    pub subjects: Vec<SubjectPlan>,
    /// The contracts with a schema that the app neither reads nor says that it writes.
    pub unused: Vec<&'static str>,
}

/// A contract as the app uses it on one cluster.
struct Use<'a> {
    cluster: &'a Option<String>,
    spec: &'static Spec,
    topic: &'a str,
    is_written: bool,
    is_read: bool,
}

fn uses(plan: &Plan) -> Vec<Use<'_>> {
    let read = plan
        .routes()
        .filter_map(|(it, route)| Some((&it.cluster, route.contract?, &route.topic, false)));
    let written = plan.all_outputs().map(|(cluster, it)| (cluster, it.spec, &it.topic, true));
    let mut uses = Vec::<Use<'_>>::new();
    for (cluster, spec, topic, is_written) in written.chain(read) {
        match uses
            .iter_mut()
            .find(|it| it.cluster == cluster && it.spec.is(spec) && it.topic == topic)
        {
            Some(known) => known.is_read |= !is_written,
            None => uses.push(Use { cluster, spec, topic, is_written, is_read: !is_written }),
        }
    }
    uses
}

/// Looks at the contracts of the named topics, or at all if none is named.
pub async fn plan(plan: &Plan, names: &[String], deadline: Deadline) -> Result<SchemasPlan> {
    let uses = uses(plan);
    let is_unused = |spec: &&Spec| {
        spec.parts().any(|part| part.schema.is_some()) && uses.iter().all(|it| !it.spec.is(spec))
    };
    let mut unused = Vec::from_iter(Spec::all().filter(is_unused).map(|spec| spec.name));
    unused.sort_unstable();
    let uses = select_named("topic", "contract's topic", names, uses, |it| it.topic)?;
    let compare = async {
        let (mut registries, mut subjects) = (BTreeMap::new(), Vec::new());
        for used in &uses {
            for part in used.spec.parts().filter(|part| part.framing.is_some()) {
                if !registries.contains_key(used.cluster) {
                    registries.insert(used.cluster, connect(plan, used.cluster)?);
                }
                let compared = SubjectPlan::of(&registries[used.cluster], used, part).await;
                subjects.push(compared.map_err(failed)?);
            }
        }
        Ok(subjects)
    };
    let subjects = deadline.bound("the schema registry has not answered", compare).await?;
    Ok(SchemasPlan { subjects, unused })
}

fn connect(plan: &Plan, cluster: &Option<String>) -> Result<Arc<Registry>> {
    let registry = crate::registry::connect(&plan.clusters[cluster].registry);
    let registry = registry.map_err(|why| OperationError::invalid(why, "correct that setting"))?;
    registry
        .ok_or_else(|| OperationError::invalid("no schema registry is set", registry_hint(cluster)))
}

fn failed(error: RegistryError) -> OperationError {
    match error {
        RegistryError::Refused(_) => {
            OperationError::failed(error, "change the schema so that it fits")
        }
        _ => OperationError::failed(error, "try again once the registry answers"),
    }
}

impl SchemasPlan {
    pub fn changes(&self) -> usize {
        self.subjects.iter().filter(|it| it.state == SubjectState::New).count()
    }

    pub fn problems(&self) -> usize {
        self.subjects.iter().map(|it| it.problems.len()).sum()
    }

    /// Fails if anything stands in the way of a deployment.
    pub fn verdict(&self) -> Result {
        match self.problems() {
            0 => Ok(()),
            _ => Err(OperationError::failed(
                "the contracts do not fit their schemas, and nothing was registered",
                "change the schema or the Rust type, as the plan says",
            )),
        }
    }

    pub async fn apply(&self, deadline: Deadline) -> Result {
        let register = async {
            for subject in &self.subjects {
                subject.register().await.map_err(failed)?;
            }
            Ok(())
        };
        deadline
            .bound("not all schemas are registered; `schemas plan` shows what is left", register)
            .await
    }
}
