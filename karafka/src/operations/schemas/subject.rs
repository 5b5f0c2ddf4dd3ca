//! Compares the keys or the payloads of one contract with their subject.

use std::sync::Arc;

use serde::Serialize;

use super::Use;
use super::fit::{self, Finding};
use crate::contract::PartSpec;
use crate::schema::{Registry, RegistryError, Schema};

type Result<T = ()> = std::result::Result<T, RegistryError>;

#[derive(Serialize)]
pub struct SubjectPlan {
    pub cluster: Option<String>,
    pub topic: String,
    pub contract: &'static str,
    /// "key" or "payload".
    pub part: &'static str,
    /// `None` where it takes the name of a schema that the contract does not have.
    pub subject: Option<String>,
    pub state: SubjectState,
    /// The version that the contract's schema is registered as.
    pub version: Option<u32>,
    /// The subject's rule, if the schema is new.
    pub compatibility: Option<String>,
    /// Each one fails the command.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    registry: Arc<Registry>,
    #[serde(skip)]
    schema: Option<&'static Schema>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SubjectState {
    /// The app only reads it.
    Read,
    Registered,
    /// `apply` would register it.
    New,
    Incompatible,
}

impl SubjectPlan {
    pub(super) async fn of(
        registry: &Arc<Registry>,
        used: &Use<'_>,
        part: &PartSpec,
    ) -> Result<Self> {
        let mut plan = Self {
            cluster: used.cluster.clone(),
            topic: used.topic.into(),
            contract: used.spec.name,
            part: part.role(),
            subject: part.subject(used.topic),
            state: SubjectState::Read,
            version: None,
            compatibility: None,
            problems: Vec::new(),
            warnings: Vec::new(),
            registry: registry.clone(),
            schema: part.schema,
        };
        let Some(subject) = plan.subject.clone() else {
            plan.warnings.push("without a `schema`, its subject is not known".into());
            return Ok(plan);
        };
        let type_name = part.type_name;
        if let Some(schema) = part.schema {
            let findings = fit::own(part, &used.spec.target(part.is_key), schema, used.is_written);
            plan.note(&format!("`{type_name}` does not fit its schema"), findings);
        }
        if let Some(schema) = part.schema.filter(|_| used.is_written) {
            plan.compare(&subject, schema).await?;
        }
        if used.is_read {
            let versions = registry.versions(&subject).await?;
            if versions.is_empty() && !used.is_written {
                plan.warnings.push("the subject has no versions to try the type on".into());
            }
            for version in versions {
                let findings = fit::reading(part, registry.version(&subject, version).await?);
                plan.note(&format!("`{type_name}` cannot read version {version}"), findings);
            }
        }
        Ok(plan)
    }

    fn note(&mut self, failure: &str, findings: Vec<Finding>) {
        for finding in findings {
            let (list, text) = match finding {
                Finding::Misfit(why) => (&mut self.problems, format!("{failure}: {why}")),
                Finding::Doubt(why) => (&mut self.warnings, why),
            };
            if !list.contains(&text) {
                list.push(text);
            }
        }
    }

    /// Checks each file that the registry lacks against the rule of its subject.
    async fn compare(&mut self, own_subject: &str, schema: &Schema) -> Result {
        let mut versions = Vec::<Option<u32>>::new();
        self.state = SubjectState::Registered;
        for (index, file) in schema.files.iter().enumerate() {
            let is_own = index + 1 == schema.files.len();
            let subject = if is_own { own_subject } else { file.name };
            let has_references = file.references.iter().all(|&it| versions[it].is_some());
            let body =
                has_references.then(|| schema.request_body(index, |it| versions[it].unwrap_or(0)));
            let found = match &body {
                Some(body) => self.registry.look_up(subject, body).await?,
                None => None,
            };
            versions.push(found.map(|registered| registered.version));
            if versions[index].is_none() {
                let rule = self.check_rule(subject, body).await?;
                self.compatibility = rule.filter(|_| is_own);
            }
        }
        self.version = versions.pop().flatten();
        Ok(())
    }

    /// Gives the rule, unless the subject is new. Without a `body`, the schema's references are new.
    async fn check_rule(
        &mut self,
        subject: &str,
        body: Option<serde_json::Value>,
    ) -> Result<Option<String>> {
        if self.state == SubjectState::Registered {
            self.state = SubjectState::New;
        }
        let mut versions = self.registry.versions(subject).await?;
        let Some(&latest) = versions.iter().max() else { return Ok(None) };
        let rule = self.registry.compatibility(subject).await?;
        if rule == "NONE" {
            self.warnings.push(format!("`{subject}` has the rule NONE, so any change passes"));
        } else if let Some(body) = body {
            versions.retain(|&version| version == latest || rule.ends_with("_TRANSITIVE"));
            for version in versions {
                if let Some(why) = self.registry.incompatibility(subject, version, &body).await? {
                    self.state = SubjectState::Incompatible;
                    self.problems.push(format!(
                        "it breaks the rule {rule} of `{subject}` against version {version}: {why}"
                    ));
                }
            }
        } else {
            self.warnings.push(format!(
                "the registry can check `{subject}` only once its new references are registered"
            ));
        }
        Ok(Some(rule))
    }

    pub(super) async fn register(&self) -> Result {
        match (self.state, &self.subject, self.schema) {
            (SubjectState::New, Some(subject), Some(schema)) => {
                self.registry.locate(subject, schema, true).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
