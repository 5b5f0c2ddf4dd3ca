//! The fixtures that the scenarios share.
//!
//! A [`Scene`] is a fresh topic and group. Its [`TestApp`] starts any number of [`Member`]s, whose
//! consumers follow the test's script and write to the scene's journal. Each member has a tokio
//! runtime of its own, so the tests themselves are plain blocking code.

mod access;
mod copying;
mod gate;
mod journal;
mod listeners;
mod member;
mod notes;
mod operator;
mod probes;
mod process;
mod scene;
pub mod scheduling;
mod scripted;
mod setup;
mod test_app;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

pub use self::access::Access;
pub use self::copying::Copying;
pub use self::gate::Gate;
pub use self::journal::Journal;
pub use self::member::Member;
pub use self::notes::Notes;
pub use self::operator::{Operator, column};
pub use self::probes::probed;
pub use self::process::Process;
pub use self::scene::{Scene, quick_config};
pub use self::scripted::{Automatic, Call, Cast, Manual, Number, Numbers};
pub use self::setup::Setup;
pub(crate) use self::setup::{under_each_setup, with_and_without_lanes};
pub use self::test_app::TestApp;

/// Many commit intervals: long enough for what should not happen to have happened.
pub const A_WHILE: Duration = millis(500);
/// Longer than any test.
pub const NEVER: Duration = Duration::from_secs(3600);

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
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
