//! The stored form of a parked message, version 1. `docs/retry-later.md` describes it.

use std::time::Duration;

use bytes::Buf;

use crate::chunk::Parts;
use crate::cluster::own_topics;
use crate::event::PartitionId;
use crate::header::Headers;
use crate::machine::parked::{Failures, MessageId};
use crate::record::Record;
use crate::text::shortened;

const VERSION: &str = "1";
const ERROR_LIMIT: usize = 400;

/// The name of the topic in which `group` parks the messages of `topic`.
pub(crate) fn store_topic(group: &str, topic: &str) -> String {
    own_topics::name(&format!("{topic}.{group}"), ".parked")
}

/// A record of the store that is no tombstone.
pub(crate) struct Parked<'a> {
    pub id: MessageId,
    /// As it was in its own topic.
    pub message: Parts<'a>,
    pub failures: u32,
    /// When it last failed, in milliseconds since 1970.
    pub failed_at: i64,
    pub retry_after: Option<Duration>,
    pub error: &'a str,
}

pub(super) fn tombstone(topic: &str, source: &PartitionId, id: MessageId) -> Record {
    let key = format!("{}:{:08x}", id.offset, id.checksum);
    Record::new(topic).partition(source.partition()).key(key)
}

/// The failures come with the time of the last one, in milliseconds since 1970.
pub(super) fn write(
    topic: &str,
    source: &PartitionId,
    message: Parts<'_>,
    failures: Option<(&Failures, i64)>,
) -> Record {
    let mut value = Vec::with_capacity(16 + message.bytes());
    value.extend(message.timestamp.to_be_bytes());
    for part in [message.key, message.value] {
        value.extend(part.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        value.extend(part.unwrap_or_default());
    }
    value.extend(message.headers);
    let mut record =
        Record { payload: Some(value), ..tombstone(topic, source, MessageId::of(message)) }
            .header("karafka-version", VERSION)
            .header("karafka-source-topic", source.topic())
            .header("karafka-source-group", source.group());
    if let Some((Failures { count, last, .. }, failed_at)) = failures {
        record = record
            .header("karafka-failures", count.to_string())
            .header("karafka-failed-at", failed_at.to_string())
            .header("karafka-error", shortened(last.to_string(), ERROR_LIMIT));
        if let Some(wait) = last.retry_after() {
            let millis = u64::try_from(wait.as_micros().div_ceil(1000)).unwrap_or(u64::MAX);
            record = record.header("karafka-retry-after", millis.to_string());
        }
    }
    record
}

/// `None` unless this release can read it, and `group` has parked it from `topic`.
pub(crate) fn read<'a>(record: Parts<'a>, group: &str, topic: &str) -> Option<Parked<'a>> {
    let text = |name| str::from_utf8(Headers::parse(record.headers).last_value(name)?).ok();
    let origin = ["karafka-version", "karafka-source-group", "karafka-source-topic"].map(text);
    if origin != [VERSION, group, topic].map(Some) {
        return None;
    }
    let number = |name| text(name).map(str::parse::<u64>).transpose().ok();
    let (offset, checksum) = str::from_utf8(record.key?).ok()?.split_once(':')?;
    let offset = offset.parse().ok().filter(|offset| (0..i64::MAX).contains(offset))?;
    let mut rest = record.value?;
    let timestamp = rest.try_get_i64().ok()?;
    let mut part = || match rest.try_get_i32().ok()? {
        -1 => Some(None),
        len => rest.split_off(..usize::try_from(len).ok()?).map(Some),
    };
    let (key, value) = (part()?, part()?);
    let message = Parts { offset, timestamp, key, value, headers: rest };
    let id = MessageId::of(message);
    (u32::from_str_radix(checksum, 16) == Ok(id.checksum)).then_some(Parked {
        id,
        message,
        failures: number("karafka-failures")?.unwrap_or(0).try_into().ok()?,
        failed_at: number("karafka-failed-at")?.unwrap_or(0).try_into().ok()?,
        retry_after: number("karafka-retry-after")?.map(Duration::from_millis),
        error: text("karafka-error").unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::error::Error;
    use crate::event::{Cause, Failure, Hook};
    use crate::memory::Written;

    /// A stored format: this sample must keep its meaning.
    fn golden() -> Record {
        Record::new("orders.billing.parked")
            .partition(3)
            .key("41:bf52ce9d")
            .payload(*b"\0\0\x01\x8b\xcf\xe5\x68\0\0\0\0\x03ann\xff\xff\xff\xff\x02\x02h\x02v")
            .header("karafka-version", "1")
            .header("karafka-source-topic", "orders")
            .header("karafka-source-group", "billing")
            .header("karafka-failures", "2")
            .header("karafka-failed-at", "1700000009000")
            .header("karafka-error", "busy")
            .header("karafka-retry-after", "1500")
    }

    const MESSAGE: Parts<'_> = Parts {
        offset: 41,
        timestamp: 1_700_000_000_000,
        key: Some(b"ann"),
        value: None,
        headers: b"\x02\x02h\x02v",
    };

    #[test]
    fn the_golden_record_is_written_and_read() {
        let wait = Duration::from_millis(1500);
        let last = Failure::new(Hook::Consume, 2, Cause::Error, Error::retry_after(wait, "busy"));
        let failures = Failures { count: 2, last, last_at: Instant::now() };
        let source = PartitionId::new("billing".into(), "orders".into(), 3);
        let topic = store_topic("billing", "orders");
        assert!(write(&topic, &source, MESSAGE, Some((&failures, 1_700_000_009_000))) == golden());

        let stored = Written::new(&golden(), 3, 0, 0);
        let it = read(stored.parts(), "billing", "orders").unwrap();
        assert_eq!(format!("{:?}", it.message), format!("{MESSAGE:?}"));
        assert_eq!((it.failures, it.failed_at, it.retry_after), (2, 1_700_000_009_000, Some(wait)));
    }

    #[test]
    fn a_record_that_is_cut_foreign_or_newer_is_not_read() {
        let is_read =
            |record, group| read(Written::new(&record, 3, 0, 0).parts(), group, "orders").is_some();
        let value = golden().payload.unwrap();
        assert!((0..19).all(|len| !is_read(golden().payload(&value[..len]), "billing")));
        assert!(!is_read(golden(), "shipping"));
        assert!(!is_read(golden().header("karafka-version", "2"), "billing"));
        assert!(!is_read(golden().key("41:00000000"), "billing"));
    }

    #[test]
    fn any_group_gets_a_legal_name_of_its_own() {
        let long = "g".repeat(300);
        let names =
            ["a b", "a/b", "é", &long, &long[1..]].map(|group| store_topic(group, "orders"));
        assert!(names.iter().all(|name| karafka_rules::check_topic(name).is_ok()));
        assert_eq!(std::collections::BTreeSet::from_iter(&names).len(), names.len());
        assert_eq!(names[0], "orders.a-b-57447ac2.parked");
    }
}
