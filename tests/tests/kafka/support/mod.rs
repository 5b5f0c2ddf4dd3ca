//! The fixtures that the scenarios share.
//!
//! A [`Scene`] is a fresh topic and group. Its [`TestApp`] starts any number of [`Member`]s, whose
//! consumers follow the test's script and write to the scene's journal. Each member has a tokio
//! runtime of its own, so the tests themselves are plain blocking code.

mod access;
mod browser;
mod collector;
#[path = "../../../schemas/contracts.rs"]
pub mod contracts;
mod copying;
mod gate;
mod generated;
mod journal;
mod listeners;
mod member;
mod notes;
mod operator;
mod probes;
mod process;
mod reading;
mod scene;
pub mod scheduling;
mod scripted;
mod setup;
mod silence;
mod test_app;

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use karafka_tests::{RawRecord, Topic, eventually};

pub use self::access::Access;
pub use self::browser::Browser;
pub use self::collector::{Collector, ExportedSpan, runtime_under};
pub use self::copying::Copying;
pub use self::gate::Gate;
pub use self::generated::Generator;
pub use self::journal::Journal;
pub use self::member::Member;
pub use self::notes::Notes;
pub use self::operator::{Operator, column};
pub use self::probes::probed;
pub use self::process::Process;
pub use self::reading::Reading;
pub use self::scene::{Scene, quick_config};
pub use self::scripted::{Automatic, Call, Cast, Manual, Number, Numbers, raw_copy};
pub use self::setup::Setup;
pub(crate) use self::setup::{under_each_setup, with_and_without_lanes};
pub use self::silence::in_silence;
pub use self::test_app::TestApp;

/// Many commit intervals: long enough for what should not happen to have happened.
pub const A_WHILE: Duration = millis(500);
/// A timeout that a test waits out, and that requests which are not held up meet on a busy machine.
pub const SHORT_TIMEOUT_MS: u32 = 6000;

/// Longer than any test.
pub const NEVER: Duration = Duration::from_secs(3600);

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A numbered record whose payload has this many bytes.
pub fn padded(partition: i32, offset: i64, bytes: usize) -> RawRecord {
    let mut payload = vec![b' '; bytes];
    let number = offset.to_string();
    payload[..number.len()].copy_from_slice(number.as_bytes());
    RawRecord::new(partition, payload)
}

/// Runs `main`, while another thread does `background` again and again.
pub fn while_repeating(background: impl Fn() + Sync, main: impl FnOnce()) {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                background();
                thread::sleep(millis(20));
            }
        });
        let _also_on_panic = SetOnDrop(&done);
        main();
    });
}

/// Has the broker compact a topic until `check` gives `Ok`. `write` must append to it, since only a
/// write rolls a segment, and the cleaner leaves the last one alone.
#[track_caller]
pub fn compact_until<T, E: Debug>(
    topic: &Topic,
    write: impl Fn(),
    mut check: impl FnMut() -> Result<T, E>,
) -> T {
    const FORMAT: &str = "message.format.version";
    let format = topic.setting(FORMAT);
    let mut settings = vec![
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0.0"),
    ];
    // An old message format must outlast the change of settings.
    settings.extend(format.as_deref().map(|format| (FORMAT, format)));
    topic.configure(&settings);
    eventually(&format!("the compaction of {}", topic.name()), || {
        write();
        // Each segment costs the broker several writes to its disk, so they must not pile up.
        thread::sleep(A_WHILE);
        check()
    })
}

/// Asserts that no report has come more than twice a minute, however long the test has taken.
#[track_caller]
pub fn assert_few_repeats(reports: Vec<String>, since: Instant) {
    let most = 1 + since.elapsed().as_secs() as usize / 30;
    // Times and counts do not make a report another one.
    let kinds = Vec::from_iter(reports.iter().map(|it| it.replace(|c: char| c.is_numeric(), "")));
    for kind in &kinds {
        let count = kinds.iter().filter(|other| *other == kind).count();
        assert!(count <= most, "{count} times {kind:?} among {reports:#?}");
    }
}
