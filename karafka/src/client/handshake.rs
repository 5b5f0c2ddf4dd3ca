//! Gives each of librdkafka's TLS handshakes the certificates that their files hold.
//!
//! librdkafka builds one `SSL_CTX` for a client's life, and does not hand it out. A new client would
//! cost a rebalance, or the order of queued records. But OpenSSL calls whoever has an index for
//! extra data when it creates a context, and the context's info callback as a handshake starts.
//! There the connection is moved to the current context. It keeps what librdkafka has set on it:
//! the host's name, the verify mode and its callback.

use std::cell::Cell;
use std::ffi::{c_int, c_long, c_void};
use std::ptr;
use std::sync::{Arc, LazyLock};

use foreign_types::ForeignType;
use openssl::error::ErrorStack;

use crate::credentials::{Credentials, TLS_FILES};
use crate::event::log_line;
use crate::properties::Properties;

const CRYPTO_EX_INDEX_SSL_CTX: c_int = 1;
const SSL_CB_HANDSHAKE_START: c_int = 0x10;

type Opaque = *mut c_void;
type OnNew = unsafe extern "C" fn(Opaque, Opaque, Opaque, c_int, c_long, Opaque);

unsafe extern "C" {
    fn CRYPTO_get_ex_new_index(
        class: c_int,
        number: c_long,
        pointer: Opaque,
        on_new: OnNew,
        on_copy: Opaque,
        on_free: Opaque,
    ) -> c_int;
    fn CRYPTO_set_ex_data(data: Opaque, index: c_int, value: Opaque) -> c_int;
    fn SSL_CTX_get_ex_data(context: Opaque, index: c_int) -> Opaque;
    fn SSL_CTX_set_info_callback(context: Opaque, call: unsafe extern "C" fn(Opaque, c_int, c_int));
    fn SSL_get_SSL_CTX(connection: Opaque) -> Opaque;
    fn SSL_set_SSL_CTX(connection: Opaque, context: Opaque) -> Opaque;
}

static INDEX: LazyLock<c_int> = LazyLock::new(|| {
    let null = ptr::null_mut();
    // SAFETY: the callback has the signature of `CRYPTO_EX_new`, and the others may be null.
    unsafe { CRYPTO_get_ex_new_index(CRYPTO_EX_INDEX_SSL_CTX, 0, null, on_context, null, null) }
});

thread_local! {
    /// What the next context that this thread creates is to follow.
    static NEXT: Cell<*const Credentials> = const { Cell::new(ptr::null()) };
}

/// Makes the client that `create` builds follow the files of `properties`.
///
/// # Safety
/// `properties.credentials` must outlive the client.
pub(super) unsafe fn following<T>(
    properties: &Properties,
    create: impl FnOnce() -> *mut T,
) -> *mut T {
    let Some(credentials) = properties.credentials.as_ref().filter(|_| properties.speaks("ssl"))
    else {
        return create();
    };
    LazyLock::force(&INDEX);
    NEXT.set(Arc::as_ptr(credentials));
    let client = create();
    if !NEXT.replace(ptr::null()).is_null() && !client.is_null() {
        log_line!(
            warn,
            "librdkafka uses another OpenSSL than karafka, so it will not see new certificates; \
             link both to one, or restart the app when they change"
        );
    }
    client
}

/// The properties of a client that gets its certificates at each handshake, and so can be built while
/// their files are half replaced. `None` if there are no earlier ones to give it.
pub(super) fn without_files(properties: &Properties) -> Option<Properties> {
    properties.credentials.as_ref().filter(|it| it.has_context())?;
    let mut bare = properties.clone();
    bare.retain(|name, _| !TLS_FILES.contains(&&**name) && !name.ends_with(".pem"));
    // A folder without certificates, or else its own context would trust the system's authorities.
    bare.insert("ssl.ca.location".into(), "/".into());
    Some(bare)
}

unsafe extern "C" fn on_context(
    context: Opaque,
    _: Opaque,
    data: Opaque,
    index: c_int,
    _: c_long,
    _: Opaque,
) {
    let credentials = NEXT.get();
    // SAFETY: OpenSSL gives a context that it is building, and that context's extra data.
    unsafe {
        if !credentials.is_null()
            && CRYPTO_set_ex_data(data, index, credentials.cast_mut().cast()) == 1
        {
            SSL_CTX_set_info_callback(context, on_progress);
            NEXT.set(ptr::null());
        }
    }
}

unsafe extern "C" fn on_progress(connection: Opaque, step: c_int, _: c_int) {
    if step != SSL_CB_HANDSHAKE_START {
        return;
    }
    // SAFETY: the connection is live, and this is its thread. Its context has no extra data, or the
    // pointer from `following`. The connection takes a reference of its own to the new context.
    unsafe {
        let credentials = SSL_CTX_get_ex_data(SSL_get_SSL_CTX(connection), *INDEX);
        if let Some(Ok(context)) =
            credentials.cast::<Credentials>().as_ref().map(Credentials::context)
        {
            SSL_set_SSL_CTX(connection, context.as_ptr().cast());
        }
    }
    // librdkafka would take an error that is left on this thread for the handshake's.
    drop(ErrorStack::get());
}
