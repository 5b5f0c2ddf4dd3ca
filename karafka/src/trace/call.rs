//! Makes the span of a call that has messages a part of their traces.

use opentelemetry::trace::TraceContextExt;
use opentelemetry::{Context, KeyValue};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::{layer, w3c};
use crate::chunk::Run;
use crate::event::{Cause, PartitionId};
use crate::machine::{Outcome, Work};

const OFFSET: &str = "messaging.kafka.offset";

pub(crate) struct CallSpan(Option<Span>);

impl CallSpan {
    /// `span` has the empty fields `otel.name` and `otel.kind`, and has not been entered.
    pub fn begin(span: &Span, partition: &PartitionId, work: &Work) -> Self {
        let (Work::Consume(runs) | Work::DeadLetter(runs, _)) = work else { return Self(None) };
        if !layer::may_exist() || !layer::adopts(span, Context::new()) {
            return Self(None);
        }
        let messages =
            || runs.iter().flat_map(|run| run.indices.clone().map(|it| run.chunk.get(it)));
        let count: usize = runs.iter().map(Run::len).sum();
        // A span has one parent, so a batch only links to its messages.
        let only = messages().next().filter(|_| count == 1);
        if let Some(sender) = only.and_then(|message| w3c::of_message(message.headers)) {
            layer::adopts(span, Context::new().with_remote_span_context(sender));
        }
        if let Work::DeadLetter(..) = work {
            span.record("otel.name", format!("dead-letter {}", partition.topic()));
            return Self(Some(span.clone()));
        }

        layer::describe(span, "process", Some(partition.topic()), "consumer");
        span.set_attribute("messaging.consumer.group.name", partition.group().to_owned());
        span.set_attribute("messaging.destination.partition.id", partition.partition().to_string());
        span.set_attribute("messaging.batch.message_count", count as i64);
        if let Some(message) = only {
            span.set_attribute(OFFSET, message.offset);
            if message.value.is_none() {
                span.set_attribute("messaging.kafka.message.tombstone", true);
            }
        }
        // The sampler decides first, so that a batch that is not sampled costs nothing per message.
        let context = span.context();
        if context.span().is_recording() {
            for message in messages() {
                if let Some(sender) = w3c::of_message(message.headers) {
                    context.span().add_link(sender, vec![KeyValue::new(OFFSET, message.offset)]);
                }
            }
        }
        Self(Some(span.clone()))
    }

    pub fn end(self, outcome: &Outcome) {
        if let (Some(span), Outcome::Failed(failure)) = (self.0, outcome) {
            let error_type = match failure.cause {
                Cause::Error => "error",
                Cause::Panic => "panic",
                Cause::Timeout => "timeout",
            };
            layer::fail(&span, error_type.into());
        }
    }
}
