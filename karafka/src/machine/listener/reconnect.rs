//! Decides what follows a failed connection: a backoff and a new client, or stopping the app.

use std::time::{Duration, Instant};

use super::context::{Context, Notice};
use super::protocol::{ConnectionError, ConnectionErrorKind};
use crate::event::{Event, ListenerState};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// How long a crashed process may still hold a static id under `group.protocol=consumer`: the
/// brokers' default session timeout, which they do not tell, and a little more.
const STATIC_ID_HELD_FOR: Duration = Duration::from_secs(48);

#[derive(Default)]
pub(super) struct Reconnect {
    /// The wait after the last failure, unless a connection has lasted since.
    last_wait: Option<Duration>,
    static_id_in_use_since: Option<Instant>,
}

impl Reconnect {
    /// Handles the failure of a connection opened at `began`. Returns when to reconnect, if at all.
    pub fn after(
        &mut self,
        error: ConnectionError,
        began: Instant,
        cx: &mut Context,
    ) -> Option<Instant> {
        use ConnectionErrorKind::{Other, StaticIdFenced, StaticIdInUse};
        if cx.now - began > LONGEST_WAIT {
            *self = Self::default();
        }
        let since = self.static_id_in_use_since.take().unwrap_or(cx.now);
        let (wait, cause) = match &error.kind {
            StaticIdInUse(id) if cx.now - since < STATIC_ID_HELD_FOR => {
                self.static_id_in_use_since = Some(since);
                let cause = format!(
                    "the static id `{id}` is still in use; trying for {}s, in case its holder has \
                     crashed",
                    STATIC_ID_HELD_FOR.as_secs()
                );
                (FIRST_WAIT, cx.is_report_due("static id").then_some(cause))
            }
            StaticIdInUse(id) | StaticIdFenced(id) => {
                cx.tell(Notice::Fatal(format!(
                    "another member of the group `{}` has the static id `{id}`; give each process \
                     a `group.instance.id` of its own",
                    cx.id().group()
                )));
                return None;
            }
            Other => {
                let wait = self.last_wait.map_or(FIRST_WAIT, |last| (last * 2).min(LONGEST_WAIT));
                (
                    wait,
                    Some(format!("{}; a new client starts in {}s", error.advice, wait.as_secs())),
                )
            }
        };
        if cx.app.goal.is_stop() {
            cx.tell(Notice::Unclean(error.cause));
            return None;
        }
        self.last_wait = Some(wait);
        cx.enter(ListenerState::Starting);
        cx.tell(Notice::Broken(error.advice));
        if let Some(cause) = cause {
            cx.report(Event::ClientError { listener: cx.id(), cause });
        }
        Some(cx.now + wait)
    }
}
