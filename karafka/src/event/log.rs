//! The log line of each event.

use tracing::{Level, debug, error, info, warn};

use super::{Closed, Event, Hook, ScaleReason, defer};
use crate::text::Escaped;

/// Logs with the three fields that name a partition.
macro_rules! about {
    ($log:ident, $id:expr, $($rest:tt)*) => {
        $log!(
            target: "karafka",
            group = $id.group(),
            topic = $id.topic(),
            partition = $id.partition(),
            $($rest)*
        )
    };
}

/// Whether the log takes the lines about single batches.
pub(super) fn wants_batches() -> bool {
    tracing::enabled!(target: "karafka", Level::DEBUG)
}

pub(super) fn log(event: &Event) {
    // These come with each batch or commit, and must cost nothing unless their level is on.
    let is_frequent = matches!(
        event,
        Event::BatchEnqueued { .. }
            | Event::BatchStarted { .. }
            | Event::BatchFinished { .. }
            | Event::Filtered { .. }
            | Event::Committed { .. }
            | Event::Dispatched { .. }
    );
    if !is_frequent || wants_batches() {
        let event = event.clone();
        defer(move || write(&event));
    }
}

fn write(event: &Event) {
    match event {
        Event::ListenerChanged { listener, state } => {
            info!(target: "karafka", listener = listener.to_string(), ?state, "listener changed");
        }
        Event::FetchLoopStarted { listener } => {
            debug!(target: "karafka", listener = listener.to_string(), "fetch loop started");
        }
        Event::FetchLoopEnded { listener } => {
            debug!(target: "karafka", listener = listener.to_string(), "fetch loop ended");
        }
        Event::Scaled { listener, reason } => {
            let change = match reason {
                ScaleReason::Sharing => {
                    "adding a connection: one holds several partitions of a topic"
                }
                ScaleReason::Idle => "removing a connection: it holds no partition",
                ScaleReason::Yielding => {
                    "removing a connection: another process holds no partition"
                }
            };
            info!(target: "karafka", listener = listener.to_string(), "{change}");
        }
        Event::TopicRecreated { listener, topic } => warn!(
            target: "karafka",
            listener = listener.to_string(),
            topic,
            "the topic `{topic}` was deleted and created again; it is read from its start"
        ),
        Event::ClientError { listener, cause } => {
            warn!(target: "karafka", listener = listener.to_string(), "{}", Escaped(cause));
        }
        Event::TopicMissing { listener, topic } => warn!(
            target: "karafka",
            group = listener.group(),
            topic,
            "the topic `{topic}` does not exist; create it, or correct its name in the route or \
             the settings. The route goes on when the topic appears"
        ),
        Event::Assigned { partition } => about!(info, partition, "assigned"),
        Event::Revoked { partition, reason: Closed::Lost } => about!(
            warn,
            partition,
            "lost; its next owner repeats what finished after the last commit"
        ),
        Event::Revoked { partition, reason } => about!(info, partition, ?reason, "released"),
        Event::BatchEnqueued { partition, offsets, attempt } => {
            about!(debug, partition, ?offsets, attempt, "batch enqueued");
        }
        Event::BatchStarted { partition, offsets, attempt } => {
            about!(debug, partition, ?offsets, attempt, "batch started");
        }
        Event::BatchFinished { partition, offsets, attempt, succeeded } => {
            about!(debug, partition, ?offsets, attempt, succeeded, "batch finished");
        }
        Event::Failed { partition, failure, retry_in } => about!(
            error,
            partition,
            offset = failure.offset(),
            attempt = failure.attempt(),
            retry_in_ms = retry_in.map(|wait| wait.as_millis() as u64),
            "{} failed: {failure}",
            failure.hook()
        ),
        Event::DeadLettered { partition, offset, failure } => {
            about!(
                warn,
                partition,
                offset,
                attempts = failure.attempt(),
                "dead-lettered: {failure}"
            );
        }
        Event::Filtered { partition, count } => {
            about!(debug, partition, count, "dropped by a filter")
        }
        Event::Collapsed { partition } => about!(info, partition, "collapsed to one lane"),
        Event::FannedOut { partition } => about!(info, partition, "fanned out again"),
        Event::Cancelled { partition, hook: Hook::DeadLetter } => about!(
            warn,
            partition,
            "the dead-letter topic did not answer before the deadline, so the message will be \
             delivered again; check that the topic's brokers are up"
        ),
        Event::Cancelled { partition, hook } => about!(
            warn,
            partition,
            "{hook} was cancelled at the deadline, and its unmarked messages will be delivered \
             again; use `ctx.check_stop()?` in long calls, or raise `drain_timeout`"
        ),
        Event::Committed { partition, offset } => about!(debug, partition, offset, "committed"),
        Event::CommitFailed { partition, offset, cause, routine: true } => {
            about!(debug, partition, offset, "commit put off: {}", Escaped(cause));
        }
        Event::CommitFailed { partition, offset, cause, routine: false } => {
            about!(warn, partition, offset, "commit failed: {}", Escaped(cause));
        }
        Event::RetentionGap { partition, offsets } => about!(
            warn,
            partition,
            from = offsets.start(),
            to = offsets.end(),
            "the broker removed {} offsets before they were read; raise the topic's retention if \
             the group must be able to fall this far behind",
            offsets.end() - offsets.start() + 1
        ),
        Event::OffsetReset { partition, from, to } => about!(
            warn,
            partition,
            from,
            to,
            "the log was truncated or created anew after it was read up to offset {from}; reading \
             continues at {to}"
        ),
        Event::Stalled { partition, offset, duration, cause } => about!(
            warn,
            partition,
            offset,
            "no progress for {}s: {}",
            duration.as_secs(),
            Escaped(cause)
        ),
        Event::SchedulerChanged { partition, state } => {
            about!(info, partition, ?state, "scheduler changed")
        }
        Event::Dispatched { partition, count, lateness } => {
            about!(
                debug,
                partition,
                count,
                lateness_ms = lateness.as_millis() as u64,
                "dispatched"
            );
        }
        Event::SchedulerProblem { partition, kind, cause } => {
            about!(warn, partition, ?kind, "{}", Escaped(cause));
        }
        Event::TableLoaded { topic, rows, duration } => {
            let duration_ms = duration.as_millis() as u64;
            info!(target: "karafka", topic, rows, duration_ms, "table loaded");
        }
        Event::TableProblem { topic, cause } => {
            warn!(target: "karafka", topic, "{}", Escaped(cause))
        }
        Event::TaskRan { partition, task, due } => {
            let due = crate::time::rfc3339(crate::time::to_millis(*due).unwrap_or(0));
            about!(info, partition, task, due, "task ran");
        }
        Event::EventsDropped { count } => {
            warn!(target: "karafka", count, "the `on_event` handlers are too slow, and missed events");
        }
    }
}
