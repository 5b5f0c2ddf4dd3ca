//! Tells a registry's verdict from an outage.

use serde::Deserialize;
use serde_json::Value;

use crate::text::shortened;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RegistryError {
    /// It has no such subject, version, schema or setting.
    #[error("the schema registry does not have it")]
    Missing,
    /// It does not take a schema, which is invalid or incompatible.
    #[error("the schema registry refuses it: {0}")]
    Refused(String),
    /// It says nothing of what was asked. The text has the cause and the fix.
    #[error("{text}")]
    Outage { status: Option<u16>, text: String },
}

#[derive(Default, Deserialize)]
struct ErrorBody {
    error_code: u32,
    #[serde(default)]
    message: String,
}

impl RegistryError {
    pub fn outage(text: impl Into<String>) -> Self {
        Self::Outage { status: None, text: text.into() }
    }

    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Outage { .. })
    }

    /// Reads the response of the registry at `url`. Only a refusal quotes the body, since a proxy's
    /// error page may echo credentials.
    pub fn unless_ok(url: &str, status: u16, body: &[u8]) -> Result<Value, Self> {
        let error = || serde_json::from_slice::<ErrorBody>(body).unwrap_or_default();
        const PATH: &str = "check the path in `schema_registry.url`";
        let (what, fix) = match status {
            200 if let Ok(value) = serde_json::from_slice(body) => return Ok(value),
            404 if matches!(error().error_code, 40401..=40403 | 40408) => {
                return Err(Self::Missing);
            }
            409 | 422 if error().error_code != 0 => {
                return Err(Self::Refused(shortened(error().message, 2000)));
            }
            200 => (" with something that is not JSON", PATH),
            404 | 405 => (" for a path that a registry has", PATH),
            300..=399 => (", a redirect", "write the final address in `schema_registry.url`"),
            401 => ("", "check `schema_registry.username` and `password`, or its `token`"),
            403 => ("", "give these credentials access to the subject"),
            _ => ("", "see its log"),
        };
        let text = format!("the schema registry at {url} answered {status}{what}; {fix}");
        Err(Self::Outage { status: Some(status), text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_registrys_own_codes_say_that_something_is_missing() {
        let read = |status, body: &str| RegistryError::unless_ok("u", status, body.as_bytes());
        assert_eq!(read(404, r#"{"error_code":40403}"#), Err(RegistryError::Missing));
        for (status, body) in [
            (404, r#"{"error_code":0,"message":"hunter2"}"#),
            (404, r#"{"error_code":404}"#),
            (404, "hunter2"),
            (200, "<html>hunter2"),
            (401, "hunter2"),
            (409, "hunter2"),
            (429, ""),
            (500, r#"{"error_code":40403}"#),
        ] {
            let error = read(status, body).unwrap_err();
            assert!(error.is_outage() && !error.to_string().contains("hunter2"), "{error}");
        }
    }
}
