//! The `send` span.

use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;
use tracing::Span;
use tracing::field::Empty;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::{layer, w3c};
use crate::client::Code;
use crate::record::Record;

/// The span ends when this is dropped.
pub(crate) struct SendSpan {
    span: Option<Span>,
    /// What its records get.
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl SendSpan {
    pub const NONE: Self = Self { span: None, headers: Vec::new() };

    /// One span for all `records`. Those without a context get the span's.
    pub fn begin(records: &mut [Record]) -> Self {
        if records.is_empty() || !layer::may_exist() {
            return Self::NONE;
        }
        let span = open(records, !records.iter().all(w3c::is_stamped));
        // Where a filter has turned the span off, the trace goes on from the one around it.
        let contexts = span.iter().cloned().chain(std::iter::once_with(Span::current));
        let mut contexts = contexts.map(|span| span.context().span().span_context().clone());
        let headers = contexts.find(|it| it.is_valid()).as_ref().map(w3c::headers);
        let this = Self { span, headers: headers.unwrap_or_default() };
        records.iter_mut().for_each(|record| this.stamp(record));
        this
    }

    /// For the copy of a message, which keeps the headers that it has.
    pub fn of_copy(record: &Record) -> Self {
        let span = layer::may_exist().then(|| open(std::slice::from_ref(record), false));
        Self { span: span.flatten(), ..Self::NONE }
    }

    /// Gives `record` the span's context, unless it has one.
    pub fn stamp(&self, record: &mut Record) {
        if !self.headers.is_empty() && !w3c::is_stamped(record) {
            record.headers.extend_from_slice(&self.headers);
        }
    }

    pub fn written(&self, partition: i32, offset: i64) {
        let Some(span) = &self.span else { return };
        span.set_attribute("messaging.destination.partition.id", partition.to_string());
        if offset >= 0 {
            span.set_attribute("messaging.kafka.offset", offset);
        }
    }

    pub fn failed(&self, code: Code) {
        self.span.iter().for_each(|span| layer::fail(span, code.name()));
    }
}

/// `gives_context` is whether any of the records will have the span's context.
fn open(records: &[Record], gives_context: bool) -> Option<Span> {
    let span = tracing::info_span!(target: "karafka", "send", otel.name = Empty, otel.kind = Empty);
    // A span of OpenTelemetry's own API may be current, where none of `tracing` is.
    let parent = Some(Context::current()).filter(|it| it.span().span_context().is_valid());
    let parent = parent.unwrap_or_else(|| Span::current().context());
    if !layer::adopts(&span, parent) {
        return None;
    }
    let topic =
        Some(&*records[0].topic).filter(|&first| records.iter().all(|it| it.topic == first));
    layer::describe(&span, "send", topic, if gives_context { "producer" } else { "client" });
    match records {
        [record] if record.payload.is_none() => {
            span.set_attribute("messaging.kafka.message.tombstone", true);
        }
        [_] => {}
        _ => span.set_attribute("messaging.batch.message_count", records.len() as i64),
    }
    records.iter().filter_map(w3c::of_record).for_each(|own| span.add_link(own));
    // That begins it, also where nobody asks for its context.
    drop(span.context());
    Some(span)
}
