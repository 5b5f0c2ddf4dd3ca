//! Carries events to the log and to the user's handlers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use super::{Event, flush_log, log, log_line};
use crate::text::{Escaped, panic_message};

/// How far the handlers may fall behind before they miss events.
const BACKLOG: usize = 16_384;

pub(crate) type EventHandler = Box<dyn Fn(&Event) + Send + Sync>;

enum Mail {
    Event(Event),
    /// Dropped once everything before it is handled.
    Receipt(#[expect(dead_code)] mpsc::Sender<()>),
}

/// Logs events, and queues them for the handlers, which run on a thread of their own so that a
/// slow one holds up no listener and no consumer.
#[derive(Clone, Default)]
pub(crate) struct Reporter {
    handlers: Option<SyncSender<Mail>>,
    dropped: Arc<AtomicU64>,
    /// Called at once, so that a test never waits for another thread.
    inline: Option<Arc<EventHandler>>,
}

impl Reporter {
    pub fn start(
        handlers: Vec<EventHandler>,
        runtime: tokio::runtime::Handle,
    ) -> std::io::Result<Self> {
        let mut reporter = Self::default();
        if !handlers.is_empty() {
            let (sender, mailbox) = mpsc::sync_channel(BACKLOG);
            let dropped = reporter.dropped.clone();
            std::thread::Builder::new().name("karafka-events".into()).spawn(move || {
                let _lets_handlers_spawn = runtime.enter();
                deliver(&mailbox, &handlers, &dropped);
            })?;
            reporter.handlers = Some(sender);
        }
        Ok(reporter)
    }

    #[cfg(feature = "testing")]
    pub fn inline(handler: EventHandler) -> Self {
        Self { inline: Some(Arc::new(handler)), ..Self::default() }
    }

    /// Whether anyone would see the events of single batches.
    pub fn wants_batches(&self) -> bool {
        self.handlers.is_some() || self.inline.is_some() || log::wants_batches()
    }

    pub fn report(&self, event: Event) {
        log::log(&event);
        self.inline.iter().for_each(|handler| handler(&event));
        if let Some(handlers) = &self.handlers
            && handlers.try_send(Mail::Event(event)).is_err()
        {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Waits until the handlers and the log have seen the events so far, or until `deadline`.
    pub fn flush(&self, deadline: Instant) {
        self.flush_handlers(deadline);
        flush_log(Some(deadline));
    }

    fn flush_handlers(&self, deadline: Instant) {
        let Some(handlers) = &self.handlers else {
            return;
        };
        let (receipt, handled) = mpsc::channel();
        // A bounded channel cannot send with a timeout.
        while let Err(mpsc::TrySendError::Full(_)) =
            handlers.try_send(Mail::Receipt(receipt.clone()))
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        drop(receipt);
        let _ = handled.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}

fn deliver(mailbox: &Receiver<Mail>, handlers: &[EventHandler], dropped: &AtomicU64) {
    let handle = |event: &Event| {
        for handler in handlers {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| handler(event))) {
                let message = Escaped(panic_message(&*panic));
                log_line!(error, "an `on_event` handler panicked: {message}");
            }
        }
    };
    let next = || {
        mailbox.try_recv().or_else(|_| {
            // Only once it has caught up, so that this report does not add to the backlog.
            if let count @ 1.. = dropped.swap(0, Relaxed) {
                let event = Event::EventsDropped { count };
                log::log(&event);
                handle(&event);
            }
            mailbox.recv()
        })
    };
    while let Ok(mail) = next() {
        if let Mail::Event(event) = &mail {
            handle(event);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::event::PartitionId;

    #[tokio::test]
    async fn a_stuck_handler_blocks_nobody_and_learns_what_it_missed() {
        let gate = Arc::new(Mutex::new(()));
        let closed = gate.lock().unwrap();
        let (seen, events) = mpsc::channel();
        let handler_gate = gate.clone();
        let handlers: Vec<EventHandler> = vec![Box::new(move |event| {
            drop(handler_gate.lock());
            seen.send(event.clone()).unwrap();
        })];
        let reporter = Reporter::start(handlers, tokio::runtime::Handle::current()).unwrap();
        let partition = PartitionId::new("billing".into(), "orders".into(), 0);
        for _ in 0..BACKLOG + 100 {
            reporter.report(Event::Assigned { partition: partition.clone() });
        }
        drop((closed, reporter));
        let accounted = events.iter().map(|event| match event {
            Event::EventsDropped { count } => count as usize,
            _ => 1,
        });
        assert_eq!(accounted.sum::<usize>(), BACKLOG + 100);
    }
}
