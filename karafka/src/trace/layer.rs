//! Finds the user's OpenTelemetry layer.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use opentelemetry::Context;
use opentelemetry::trace::Status;
use tracing::Span;
use tracing_opentelemetry::{OpenTelemetrySpanExt, SetParentError};

use crate::event::log_line;

static IS_KNOWN_ABSENT: AtomicBool = AtomicBool::new(false);

/// The subscriber is karafka's own, so there is no layer to look for, or to be of another version.
#[cfg(feature = "cli")]
pub(crate) fn expect_no_layer() {
    IS_KNOWN_ABSENT.store(true, Relaxed);
}

pub(super) fn may_exist() -> bool {
    !IS_KNOWN_ABSENT.load(Relaxed)
}

/// Gives a span that has not begun its parent, and returns whether the layer has the span.
pub(super) fn adopts(span: &Span, parent: Context) -> bool {
    // Without any subscriber, a span that goes to the `log` crate counts as enabled.
    let result = if span.id().is_some() { span.set_parent(parent) } else { return false };
    // A layer of another version has other types, so it looks just like none.
    if let Err(SetParentError::LayerNotFound) = result {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            log_line!(
                warn,
                "no trace is carried through Kafka, since the subscriber has no layer of \
                 tracing-opentelemetry 0.34; add one, with opentelemetry 0.33, or turn off karafka's \
                 `opentelemetry` feature. `cargo tree --duplicates` shows if you have other versions"
            );
        });
        return false;
    }
    true
}

/// The attributes that each messaging span has. `operation` is both its name and its type.
pub(super) fn describe(span: &Span, operation: &'static str, topic: Option<&str>, kind: &str) {
    let name = topic.map_or_else(|| operation.to_owned(), |topic| format!("{operation} {topic}"));
    span.record("otel.name", name).record("otel.kind", kind);
    span.set_attribute("messaging.system", "kafka");
    span.set_attribute("messaging.operation.name", operation);
    span.set_attribute("messaging.operation.type", operation);
    if let Some(topic) = topic {
        span.set_attribute("messaging.destination.name", topic.to_owned());
    }
}

pub(super) fn fail(span: &Span, error_type: String) {
    span.set_attribute("error.type", error_type);
    span.set_status(Status::error(""));
}

#[cfg(test)]
#[test]
fn the_warning_and_the_manual_name_the_versions_that_are_used() {
    let manifest: toml::Table = include_str!("../../../Cargo.toml").parse().unwrap();
    for name in ["opentelemetry", "tracing-opentelemetry"] {
        let version = manifest["workspace"]["dependencies"][name]["version"].as_str().unwrap();
        assert!(include_str!("layer.rs").contains(&format!(" {name} {version}")), "{name}");
        assert!(
            include_str!("../../../docs/tracing.md").contains(&format!("\n{name} = \"{version}\""))
        );
    }
}
