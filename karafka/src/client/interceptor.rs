//! Sees how each of a client's requests ends, for what librdkafka does not report.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::auth::AuthState;
use super::ffi::{self, rd_kafka_resp_err_t as Known};
use super::heartbeat::Heartbeats;
use super::listing_guard::{ListingGuard, is_coordinators_thread};
use super::login::Login;
use super::silence::Silence;
use crate::sync::lock;

const NAME: &CStr = c"karafka";
/// SaslHandshake, ApiVersions and SaslAuthenticate, which a broker answers for anyone.
const GREETINGS: [i16; 3] = [17, 18, 36];
const METADATA: i16 = 3;
const JOIN_GROUP: i16 = 11;
const HEARTBEAT: i16 = 12;
const SYNC_GROUP: i16 = 14;
const SASL_HANDSHAKE: i16 = 17;
const API_VERSIONS: i16 = 18;
const END_TXN: i16 = 26;
const TXN_OFFSET_COMMIT: i16 = 28;
const CONSUMER_GROUP_HEARTBEAT: i16 = 68;

pub(super) struct Interceptor {
    auth: Arc<AuthState>,
    is_in_doubt: AtomicBool,
    is_member: AtomicBool,
    heartbeats: Heartbeats,
    login: Option<Login>,
    pub listings: ListingGuard,
    /// When a classic member's Heartbeat or SyncGroup was last answered.
    pub last_heartbeat: Mutex<Option<Instant>>,
}

impl Interceptor {
    pub fn new(auth: &Arc<AuthState>, login: Option<Login>) -> Arc<Self> {
        let (is_in_doubt, is_member, heartbeats, listings, last_heartbeat) = Default::default();
        let auth = auth.clone();
        Arc::new(Self { auth, is_in_doubt, is_member, heartbeats, login, listings, last_heartbeat })
    }

    /// # Safety
    /// `conf` must be live, and this must outlive it and the handle that is made of it.
    pub unsafe fn install(self: &Arc<Self>, conf: *mut ffi::rd_kafka_conf_t) {
        let this = Arc::as_ptr(self).cast_mut().cast();
        // SAFETY: the caller vouches for `conf`, and for the life of what `this` points to.
        unsafe {
            ffi::rd_kafka_conf_interceptor_add_on_new(conf, NAME.as_ptr(), Some(on_new), this)
        };
    }

    /// Stays true once an EndTxn or TxnOffsetCommit has got no response. librdkafka silently
    /// retries it, and the first copy may still reach the broker during a later transaction.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt.load(SeqCst)
    }

    /// Returns whether to shut down the request's socket.
    fn sent(&self, api: i16, correlation_id: i32, size: usize) -> bool {
        if matches!(api, JOIN_GROUP | CONSUMER_GROUP_HEARTBEAT) {
            self.is_member.store(true, SeqCst);
        }
        match api {
            API_VERSIONS => {
                self.listings.connected();
                Silence::of_this_thread(Silence::connected);
            }
            JOIN_GROUP => self.listings.join_sent(),
            METADATA => {
                self.listings.metadata_request_sent(correlation_id, size);
                // A request may rightly wait behind a JoinGroup, or behind another client's writes.
                return self.is_member.load(SeqCst)
                    && !is_coordinators_thread()
                    && Silence::of_this_thread(|it| it.asked(Instant::now()));
            }
            CONSUMER_GROUP_HEARTBEAT => return self.heartbeats.take_cut(),
            _ => {}
        }
        false
    }

    fn see(&self, api: i16, correlation_id: i32, result: Known) {
        let is_answered = result == Known::RD_KAFKA_RESP_ERR_NO_ERROR;
        if is_answered && !GREETINGS.contains(&api) {
            self.auth.grant();
        } else if !is_answered && matches!(api, END_TXN | TXN_OFFSET_COMMIT) {
            self.is_in_doubt.store(true, SeqCst);
        } else if api == CONSUMER_GROUP_HEARTBEAT {
            self.heartbeats.ended_with(result);
        }
        if is_answered && matches!(api, HEARTBEAT | SYNC_GROUP) {
            *lock(&self.last_heartbeat) = Some(Instant::now());
            self.listings.group_answered();
        } else if is_answered && api == METADATA {
            self.listings.metadata_answered();
        } else if result == Known::RD_KAFKA_RESP_ERR__NOENT {
            self.listings.answer_dropped(correlation_id);
        }
        if is_answered {
            Silence::of_this_thread(|it| it.answered(Instant::now()));
        }
    }
}

unsafe extern "C" fn on_new(
    client: *mut ffi::rd_kafka_t,
    _conf: *const ffi::rd_kafka_conf_t,
    interceptor: *mut c_void,
    _error: *mut c_char,
    _error_size: usize,
) -> Known {
    let name = NAME.as_ptr();
    // SAFETY: librdkafka gives a live handle, and takes interceptors during this very call.
    unsafe {
        ffi::rd_kafka_interceptor_add_on_request_sent(client, name, Some(on_sent), interceptor);
        ffi::rd_kafka_interceptor_add_on_response_received(client, name, Some(on_end), interceptor)
    }
}

unsafe extern "C" fn on_sent(
    _client: *mut ffi::rd_kafka_t,
    #[cfg_attr(not(unix), expect(unused_variables))] socket: c_int,
    _broker_name: *const c_char,
    _broker_id: i32,
    api: i16,
    _version: i16,
    correlation_id: i32,
    size: usize,
    interceptor: *mut c_void,
) -> Known {
    // SAFETY: this is the pointer from `install`, which outlives the handle.
    let interceptor = unsafe { &*interceptor.cast::<Interceptor>() };
    if interceptor.sent(api, correlation_id, size) {
        // SAFETY: this runs on the thread that owns the socket, which stays open for it to close.
        #[cfg(unix)]
        unsafe {
            libc::shutdown(socket, libc::SHUT_RDWR)
        };
    }
    Known::RD_KAFKA_RESP_ERR_NO_ERROR
}

/// Runs before librdkafka parses the response or retries, so `result` is never a broker's code.
unsafe extern "C" fn on_end(
    client: *mut ffi::rd_kafka_t,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker_id: i32,
    api: i16,
    _version: i16,
    correlation_id: i32,
    _size: usize,
    _round_trip: i64,
    result: Known,
    interceptor: *mut c_void,
) -> Known {
    // SAFETY: this is the pointer from `install`, which outlives the handle.
    let interceptor = unsafe { &*interceptor.cast::<Interceptor>() };
    interceptor.see(api, correlation_id, result);
    if let Some(login) = &interceptor.login
        && (api, result) == (SASL_HANDSHAKE, Known::RD_KAFKA_RESP_ERR_NO_ERROR)
    {
        // SAFETY: librdkafka gives a live handle, and holds no lock while it takes a response.
        unsafe { login.renew(client) };
    }
    Known::RD_KAFKA_RESP_ERR_NO_ERROR
}
