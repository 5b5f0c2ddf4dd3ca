//! Writes a message to its route's dead-letter topic. `docs/dead-letters.md` has the format.

use super::{Partition, guard};
use crate::chunk::{Parts, Run};
use crate::consumer::Host;
use crate::error::Error;
use crate::event::{Cause, Failure, PartitionId};
use crate::header::Headers;
use crate::machine::{Job, Outcome};
use crate::record::Record;
use crate::text::shortened;

/// Small, so that a message that fitted its own topic is likely to fit this one.
const ERROR_LIMIT: usize = 400;

/// On a transactional route, `host` is the job's transaction.
pub(super) async fn write(
    partition: &Partition,
    host: &dyn Host,
    job: &Job,
    run: &Run,
    reason: &Failure,
) -> Outcome {
    let queue = host.policy().options.dead_letter_queue.as_ref();
    let topic = &queue.expect("only a route with a dead-letter topic has dead letters").topic;
    let record = || letter(topic, host.id(), run.chunk.get(run.indices.start), reason);
    let written = async {
        // A broker that creates topics on demand would hide a misspelt name.
        partition.services.producer.require_topic(topic).await?;
        host.producer().resend(record).await
    };
    match written.await {
        Ok(_) => {
            partition.expect_large_records(false);
            Outcome::Done
        }
        Err(error) => {
            // A transaction cannot send a record again, so the retry gets another producer.
            if error.may_fit_alone() {
                partition.expect_large_records(true);
            }
            Outcome::Failed(guard::failure(job, Cause::Error, Error::transient(error)))
        }
    }
}

pub(crate) fn letter(
    topic: &str,
    source: &PartitionId,
    message: Parts<'_>,
    reason: &Failure,
) -> Record {
    let added = [
        ("karafka-source-topic", source.topic().to_owned()),
        ("karafka-source-partition", source.partition().to_string()),
        ("karafka-source-offset", message.offset.to_string()),
        ("karafka-source-group", source.group().to_owned()),
        ("karafka-error", shortened(reason.to_string(), ERROR_LIMIT)),
        ("karafka-attempts", reason.attempt().to_string()),
    ];
    // A replayed dead letter has these headers already, and they must not pile up. A
    // `karafka-version` header from the message would make the dead letter unreadable.
    let reserved = || added.iter().map(|(name, _)| *name).chain(["karafka-version"]);
    let kept = Headers::parse(message.headers)
        .filter(|header| reserved().all(|name| name.as_bytes() != header.raw_name()));
    let record = Record {
        key: message.key.map(Vec::from),
        payload: message.value.map(Vec::from),
        headers: kept
            .map(|header| (header.raw_name().into(), header.value().map(Vec::from)))
            .collect(),
        ..Record::new(topic)
    };
    added.iter().fold(record, |record, (name, value)| record.header(name, value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Hook;

    /// The headers are a stored format: released ones keep their names and meanings.
    #[test]
    fn a_letter_has_the_message_and_the_golden_headers_once() {
        let headers = crate::header::encode(&[
            (b"\xff", None),
            (b"karafka-error", Some(b"old")),
            (b"karafka-version", Some(b"2")),
        ]);
        let message = Parts { offset: 41, key: Some(b""), headers: &headers, ..Parts::default() };
        let source = PartitionId::new("billing".into(), "orders".into(), 3);
        let reason = Failure::new(Hook::Consume, 4, Cause::Error, "card\ndeclined".into());

        let mut golden = Record::new("orders.dlq").key("");
        golden.headers.push((b"\xff".into(), None));
        let golden = golden
            .header("karafka-source-topic", "orders")
            .header("karafka-source-partition", "3")
            .header("karafka-source-offset", "41")
            .header("karafka-source-group", "billing")
            .header("karafka-error", "card\\ndeclined")
            .header("karafka-attempts", "4");
        assert!(letter("orders.dlq", &source, message, &reason) == golden);
    }
}
