//! The headers `traceparent` and `tracestate` of W3C Trace Context.
//!
//! OpenTelemetry's global propagator is not used, since it does nothing unless the user sets one.

use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId};

use crate::header::Headers;
use crate::record::Record;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
/// What the standard asks to be passed on. A longer one would be copied to each record that follows.
const LONGEST_STATE: usize = 512;

/// `headers` are a message's, in Kafka's wire format.
pub(super) fn of_message(headers: &[u8]) -> Option<SpanContext> {
    let value = |name| Headers::parse(headers).last_value(name);
    parse(value(PARENT)?, value(STATE))
}

pub(super) fn of_record(record: &Record) -> Option<SpanContext> {
    let value =
        |name: &str| record.headers.iter().rfind(|it| it.0 == name.as_bytes())?.1.as_deref();
    parse(value(PARENT)?, value(STATE))
}

/// Whether the record has a `traceparent`, valid or not.
pub(super) fn is_stamped(record: &Record) -> bool {
    record.headers.iter().any(|(name, _)| name == PARENT.as_bytes())
}

/// The headers that stand for `context`.
pub(super) fn headers(context: &SpanContext) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
    let (trace, span, flags) =
        (context.trace_id(), context.span_id(), u8::from(context.is_sampled()));
    let values = [
        (PARENT, format!("00-{trace}-{span}-{flags:02x}")),
        (STATE, context.trace_state().header()),
    ];
    let set = values.into_iter().filter(|(_, value)| !value.is_empty());
    set.map(|(name, value)| (name.into(), Some(value.into()))).collect()
}

fn parse(parent: &[u8], state: Option<&[u8]>) -> Option<SpanContext> {
    let mut fields = parent.trim_ascii().split(|&byte| byte == b'-');
    let mut hex = |digits: usize| {
        let field = fields.next().filter(|it| it.len() == digits)?;
        field.iter().try_fold(0_u128, |number, &digit| {
            let value = char::from(digit).to_digit(16).filter(|_| !digit.is_ascii_uppercase())?;
            Some(number << 4 | u128::from(value))
        })
    };
    let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    // Later versions may add fields.
    if version == 0xff || version == 0 && fields.next().is_some() {
        return None;
    }
    // OpenTelemetry would take control characters, which no HTTP header further on can hold.
    let is_text = |byte: &u8| byte.is_ascii_graphic() || matches!(byte, b' ' | b'\t');
    let state = state.filter(|it| it.len() <= LONGEST_STATE && it.iter().all(is_text));
    let state = state.and_then(|it| str::from_utf8(it).ok()?.parse().ok()).unwrap_or_default();
    let flags = TraceFlags::new(flags as u8) & TraceFlags::SAMPLED;
    let context =
        SpanContext::new(TraceId::from(trace), SpanId::from(span as u64), flags, true, state);
    context.is_valid().then_some(context)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

    #[test]
    fn a_context_is_written_as_it_was_read() {
        let unsampled = SAMPLE.replace("-01", "-00");
        for record in [
            Record::new("orders").header(PARENT, SAMPLE).header(STATE, "rojo=00f0,congo=t61r"),
            Record::new("orders").header(PARENT, unsampled),
        ] {
            assert_eq!(headers(&of_record(&record).unwrap()), record.headers);
        }
    }

    #[test]
    fn a_wrong_parent_is_none_and_a_wrong_state_is_dropped() {
        for wrong in [
            String::new(),
            SAMPLE[..54].to_owned(),
            SAMPLE.to_uppercase(),
            format!("{SAMPLE}-more"),
            SAMPLE.replacen("00", "ff", 1),
            SAMPLE.replacen("4b", "+b", 1),
            SAMPLE.replacen("4b", "é", 1),
            SAMPLE.replace("00f067aa0ba902b7", "0000000000000000"),
        ] {
            assert_eq!(parse(wrong.as_bytes(), None), None, "{wrong}");
        }
        let plain = parse(SAMPLE.as_bytes(), None);
        assert!(plain.is_some());
        assert_eq!(parse(format!("01{}-more", &SAMPLE[2..]).as_bytes(), None), plain);
        let long = vec![format!("a={}", "b".repeat(200)); 3].join(",");
        for state in [&b"\xff"[..], b"no pair", b"a=b\r\nc", long.as_bytes()] {
            assert_eq!(parse(SAMPLE.as_bytes(), Some(state)), plain);
        }
    }
}
