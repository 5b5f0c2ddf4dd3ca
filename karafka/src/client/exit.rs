//! Flushes the log when the process exits.

use std::sync::Once;

/// Lets queued log lines be written when `main` returns or `process::exit` is called.
pub(crate) fn flush_log_at_exit() {
    extern "C" fn flush() {
        crate::event::flush_log(None);
    }
    static ONCE: Once = Once::new();
    // SAFETY: `flush` uses only statics and a thread-local without a destructor, which outlast
    // `main`, and it does not unwind.
    ONCE.call_once(|| _ = unsafe { libc::atexit(flush) });
}
