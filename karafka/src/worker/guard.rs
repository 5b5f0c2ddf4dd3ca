//! Turns whatever the user's code does into an outcome.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::chunk::Run;
use crate::client::ClientError;
use crate::consumer::{CommitError, MetadataError};
use crate::error::{Blame, Error};
use crate::event::{Cause, Failure, PartitionId};
use crate::format::Undecodable;
use crate::machine::{Job, Outcome};
use crate::producer::TransactionError;
use crate::schema::lookup;
use crate::text::panic_message;
use crate::trace::CallSpan;

/// Runs `call` in its span, and makes a failure of a panic.
pub(crate) async fn catching(
    partition: &PartitionId,
    job: &Job,
    call: impl Future<Output = Outcome>,
) -> Outcome {
    let span = span(partition, job);
    let traced = CallSpan::begin(&span, partition, &job.work);
    let mut call = pin!(call.instrument(span));
    let outcome = poll_fn(|context| {
        catch_unwind(AssertUnwindSafe(|| call.as_mut().poll(context))).unwrap_or_else(|panic| {
            let error = format!("panicked: {}", panic_message(&*panic));
            Poll::Ready(Outcome::Failed(failure(job, Cause::Panic, error.into())))
        })
    })
    .await;
    traced.end(&outcome);
    outcome
}

/// Cancels `call` at the route's timeout, if it has one.
pub(crate) async fn within<T>(
    timeout: Option<Duration>,
    job: &Job,
    call: impl Future<Output = T>,
) -> Result<T, Failure> {
    let Some(limit) = timeout else {
        return Ok(call.await);
    };
    let call = std::pin::pin!(tokio::time::timeout(limit, call));
    let (result, has_waited) = lookup::watching(call).await;
    result.map_err(|_| {
        let text = format!("timed out after {}", karafka_rules::format_duration(limit));
        // The registry's time must not count against a message.
        let error = match has_waited {
            true => Error::transient(format!("{text}, having waited for the schema registry")),
            false => text.into(),
        };
        failure(job, Cause::Timeout, error)
    })
}

pub(crate) fn failure(job: &Job, cause: Cause, error: Error) -> Failure {
    Failure::new(job.work.hook(), job.attempt, cause, error)
}

/// Builds the failure for `error`. It names the message that did not decode, if any, and marks the
/// framework's own errors as transient, so that no message is blamed for them.
pub(super) fn blame(job: &Job, error: Error) -> Failure {
    let undecodable = error.downcast_ref::<Undecodable>().map(|it| (it.offset, it.blame));
    let is_ours = error.chain().any(|cause| {
        cause.is::<MetadataError>()
            || cause.is::<CommitError>()
            || cause.is::<TransactionError>()
            // Matches a `SendError` by its source, which stays visible when a wrapper hides it.
            || cause.downcast_ref::<ClientError>().is_some_and(|error| !error.code.blames_record())
    });
    let error =
        if is_ours && error.blame() == Blame::Unknown { Error::transient(error) } else { error };
    match undecodable {
        // An error that the consumer marked transient stays so, even if decoding failed.
        Some((offset, blame)) if !error.is_transient() => {
            failure(job, Cause::Error, error.blaming(blame)).naming(offset)
        }
        _ => failure(job, Cause::Error, error),
    }
}

/// Drops what may panic in its `Drop`.
pub(crate) fn discard<T>(value: T) {
    // The panic hook has shown it, and there is no call left to fail.
    let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
}

fn span(partition: &PartitionId, job: &Job) -> Span {
    let messages = job.work.messages();
    // At error level, so that warnings keep these fields under `RUST_LOG=warn`.
    tracing::error_span!(
        target: "karafka",
        "call",
        group = partition.group(),
        topic = partition.topic(),
        partition = partition.partition(),
        first_offset = messages.first().map(Run::first_offset),
        last_offset = messages.last().map(Run::last_offset),
        otel.name = Empty,
        otel.kind = Empty,
    )
}
