//! OpenSSL frees its state when the process exits, which crashes a client whose threads still run.

use std::ffi::{c_int, c_void};

const NO_ATEXIT: u64 = 0x0008_0000;

unsafe extern "C" {
    fn OPENSSL_init_crypto(options: u64, settings: *const c_void) -> c_int;
}

/// OpenSSL heeds this only if nothing has used it before.
pub(super) extern "C" fn keep_at_exit() {
    // SAFETY: it may be called any number of times from any thread; null means default settings.
    unsafe { OPENSSL_init_crypto(NO_ATEXIT, std::ptr::null()) };
}

/// The app may use OpenSSL before it builds a client, for a database for instance.
// SAFETY: the section holds pointers to C functions, and this one needs nothing of Rust's runtime.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = keep_at_exit;
