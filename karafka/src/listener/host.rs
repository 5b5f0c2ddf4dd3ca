//! Connects a listener's state machine to the app: its routes, workers, `Control` and log.

use std::sync::Arc;
use std::time::Instant;

use karafka_rules::RouteKind;

use super::Listener;
use super::driver::{Connected, Host};
use super::figures::PartitionFigures;
use crate::cluster::Connection;
use crate::event::log_line;
use crate::event::{Event, PartitionId};
use crate::machine::Partition as _;
use crate::machine::listener::protocol::{AssignmentId, ConnectionError};
use crate::machine::listener::{self as machine, AppState, Assignment, Notice};
use crate::sync::lock;
use crate::time::{self, Throttle};
use crate::worker::Partition;

pub(crate) struct AppHost(pub Arc<Listener>);

impl Host for AppHost {
    type Partition = Arc<Partition>;

    fn now(&self) -> Instant {
        time::now()
    }

    fn app_state(&self) -> AppState {
        self.0.control.app_state(&self.0.id)
    }

    fn connect(&mut self) -> Result<Connected<Self::Partition>, ConnectionError> {
        let (listener, wakeups) = (self.0.clone(), self.0.wakeups.clone());
        let connection = listener.connector.connect(Arc::new(move || wakeups.wake()))?;
        let transactions = connection.transactions();
        let mut unrouted = Throttle::default();
        let open = move |assignment: AssignmentId, id: &PartitionId| {
            let Some(route) = listener.route_of(id.topic()) else {
                // A subscription cannot exclude a topic from a pattern, so it is held unread.
                let patterns = listener.routes.iter().filter_map(|route| route.pattern.as_ref());
                let is_left_out = patterns.into_iter().any(|pattern| pattern.matches(id.topic()));
                if !is_left_out && unrouted.admits(id.topic().to_owned(), time::now()) {
                    let cause = format!(
                        "cannot read `{}`: the group has assigned it, but no route matches it; give \
                         all members of the group the same routes",
                        id.topic()
                    );
                    listener.report(Event::ClientError { listener: listener.id.clone(), cause });
                }
                return None;
            };
            let (services, wakeups) = (listener.services.clone(), listener.wakeups.clone());
            let wake = move || wakeups.wake_for(assignment);
            let partition = Partition::new(id.clone(), route, services, transactions.clone(), wake);
            listener.group.held.add(&partition);
            Some(partition)
        };
        Ok((connection, Box::new(open)))
    }

    fn notify(&mut self, notice: Notice) {
        let Listener { id, control, health, .. } = &*self.0;
        match notice {
            Notice::Event(Event::ListenerChanged { state, .. }) => self.0.enter(state),
            Notice::Event(event) => {
                match &event {
                    Event::Assigned { partition } => control.set_holds(id, partition, true),
                    Event::Revoked { partition, .. } => control.set_holds(id, partition, false),
                    _ => {}
                }
                self.0.report(event);
            }
            Notice::Warning(text) => {
                log_line!(warn, listener = id.to_string(), "{text}")
            }
            Notice::Unclean(cause) => control.note_unclean_if_stopping(cause),
            Notice::Broken(cause) => lock(health).breakdown = Some(cause),
            Notice::Fatal(cause) => control.fail(cause),
        }
    }

    fn publish_figures(
        &mut self,
        listener: &machine::Listener<Self::Partition>,
        connection: &dyn Connection,
    ) {
        let (control, now) = (&self.0.control, time::now());
        let figures = |assignment: &Assignment<Self::Partition>| {
            let partition = assignment.partition();
            partition.close_idle_producer();
            PartitionFigures {
                id: partition.id().clone(),
                figures: assignment.figures(control.limits.stall_after, now),
                high_watermark: connection.high_watermark(assignment.id()),
                is_denied: assignment.is_denied(),
                buffered_bytes: partition.reservation().held()
                    + partition.reservation().source().fetched(),
                timings: partition.meter.timings.clone(),
                schedules: (partition.route.policy.options.kind == RouteKind::Scheduler)
                    .then(|| partition.meter.schedules().clone()),
                task: partition.meter.task().clone(),
                awaited_table: partition.awaited_table().map(|table| table.spec.name),
            }
        };
        control.publish(&self.0.id, listener.assignments().map(figures).collect(), now);
    }
}
