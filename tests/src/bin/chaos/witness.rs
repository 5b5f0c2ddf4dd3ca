//! The app's journal, and the lines of the runtime's log that go into it.
//!
//! Events reach `on_event` later, on another thread. The log is written at once, so its lines keep
//! their order among the handlers', and a kill loses none.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Once};
use std::{env, fmt, io, panic};

use karafka_tests::chaos::journal::{Connection, Journal, Note};
use karafka_tests::chaos::workload::{JOURNAL_VARIABLE, Place, Route};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer};

/// No topic has a retention, so the runtime has no cause to say this.
const ALARM: &str = "the broker removed";
const REWOUND: [&str; 2] = ["was truncated or created anew", "deleted and created again"];
const UNKNOWN_CUT: &str = "so the log may be cut below offset";
const OVERDUE: [&str; 2] = ["did not acknowledge the last commit", "cancelled at the deadline"];

pub fn note(note: Note) {
    static JOURNAL: LazyLock<Journal> = LazyLock::new(|| {
        let path = env::var_os(JOURNAL_VARIABLE).expect("a journal from the run");
        Journal::create(path).expect("a writable journal")
    });
    JOURNAL.write(note);
}

pub fn install() {
    let wanted = format!("info,{}", env::var("RUST_LOG").unwrap_or_default());
    let log = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(io::stderr);
    tracing_subscriber::registry()
        .with(log.with_filter(EnvFilter::builder().parse_lossy(wanted)))
        .with(Witness.with_filter(Targets::new().with_target("karafka", Level::INFO)))
        .init();
    karafka::__private::log_inline();
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        print(panic);
        note(Note::Alarm(panic.to_string()));
    }));
}

struct Witness;

impl<S: Subscriber> Layer<S> for Witness {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        static UP: Once = Once::new();
        UP.call_once(|| note(Note::Up));
        let mut fields = Fields::default();
        event.record(&mut fields);
        fields.note().into_iter().for_each(note);
    }
}

/// Each connection logs its assignments on a thread of its own.
fn this_connection() -> Connection {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    thread_local!(static NUMBER: Connection = NEXT.fetch_add(1, Ordering::Relaxed));
    NUMBER.with(|number| *number)
}

#[derive(Default)]
struct Fields(HashMap<&'static str, String>);

impl Fields {
    fn note(&self) -> Option<Note> {
        let message = self.0.get("message")?;
        let connection = this_connection();
        let has_any = |texts: &[&str]| texts.iter().any(|text| message.contains(text));
        Some(match message.split([';', ':']).next()? {
            "assigned" => Note::Assigned(self.place()?, connection),
            "released" => Note::Released { place: self.place()?, connection, is_lost: false },
            "lost" => Note::Released { place: self.place()?, connection, is_lost: true },
            "signal" => Note::Stopping,
            "adding a connection" | "removing a connection" => Note::Scaled,
            _ if has_any(&OVERDUE) => {
                let group = self.0.get("group").or(self.0.get("listener"))?.split('#').next()?;
                Note::Overdue { group: group.to_owned() }
            }
            _ if has_any(&REWOUND) => Note::Rewound(Route::of(self.0.get("topic")?)?),
            _ if message.contains(UNKNOWN_CUT) => {
                Note::UnknownCut(self.place()?, self.0.get("cut")?.parse().ok()?)
            }
            _ if message.contains(ALARM) => Note::Alarm(message.clone()),
            _ => return None,
        })
    }

    fn place(&self) -> Option<Place> {
        Some(Place(Route::of(self.0.get("topic")?)?, self.0.get("partition")?.parse().ok()?))
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}
