//! Tracks whether the brokers accept a client's TLS and SASL settings. librdkafka gives the cause
//! of a failed connection only in a log or error event, and lets waiting requests time out.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::limits::Limit;
use super::refusal::{Cause, Certainty};
use super::{ClientError, ffi};
use crate::properties::Properties;
use crate::sync::lock;

/// How often a waiting request checks whether its client has been refused.
pub(super) const AUTH_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// How long other brokers get to serve a client that one has refused.
const SECOND_OPINION: Duration = Duration::from_secs(2);
/// A refusal expires after this long. librdkafka reports a lasting failure again every 30 s.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

pub(super) struct AuthState {
    was_granted: Arc<AtomicBool>,
    has_tls: bool,
    has_sasl: bool,
    /// The last one since a broker served this client.
    refusal: Mutex<Option<RefusedLogin>>,
    /// OpenSSL's `X509_V_ERR_*` code for the last broker certificate that it rejected.
    verdict: AtomicI32,
    /// The topic that the current transaction may not write to, which librdkafka only logs.
    pub denial: Mutex<Option<String>>,
}

struct RefusedLogin {
    error: ClientError,
    certainty: Certainty,
    first: Instant,
    last: Instant,
}

impl AuthState {
    pub fn new(properties: &Properties) -> Arc<Self> {
        let was_granted = properties.have_worked.clone();
        let (refusal, verdict, denial) = Default::default();
        let (has_tls, has_sasl) = (properties.speaks("ssl"), properties.speaks("sasl"));
        Arc::new(Self { was_granted, has_tls, has_sasl, refusal, verdict, denial })
    }

    /// Takes note of why certificates are turned down.
    ///
    /// # Safety
    /// `conf` must be live, and this must outlive it and the handle that is made of it.
    pub unsafe fn watch_certificates(
        self: &Arc<Self>,
        conf: *mut ffi::rd_kafka_conf_t,
        properties: &Properties,
    ) {
        let opaque = Arc::as_ptr(self).cast_mut().cast();
        if self.has_tls && properties.switch("enable.ssl.certificate.verification", true) {
            // SAFETY: the caller vouches for `conf`, and for the life of what `opaque` points to.
            unsafe {
                ffi::rd_kafka_conf_set_opaque(conf, opaque);
                ffi::rd_kafka_conf_set_ssl_cert_verify_cb(conf, Some(on_certificate));
            }
        }
    }

    /// Records that a broker has served a request, which clears any refusal.
    pub fn grant(&self) {
        self.was_granted.store(true, SeqCst);
        *lock(&self.refusal) = None;
    }

    pub fn was_granted(&self) -> bool {
        self.was_granted.load(SeqCst)
    }

    /// Classifies and records librdkafka's message about a failed connection.
    pub fn note_error(&self, text: &str) {
        Limit::note_error(text);
        let guess = || Cause::of_hang_up(text, self.has_tls, self.has_sasl);
        let Some(cause) = Cause::of(text, self.verdict.load(SeqCst)).or_else(guess) else { return };
        let (mut refusal, now, certainty) = (self.refusal(), Instant::now(), cause.certainty);
        let knows_better = refusal.as_ref().is_some_and(|it| it.certainty > certainty);
        // Brokers hang up for many reasons, and a protocol that has worked is not the wrong one.
        if knows_better || (certainty == Certainty::Guess && self.was_granted()) {
            return;
        }
        let first =
            refusal.as_ref().filter(|it| it.certainty == certainty).map_or(now, |it| it.first);
        *refusal = Some(RefusedLogin { error: cause.error(text), certainty, first, last: now });
    }

    pub fn last_refusal(&self) -> Option<ClientError> {
        self.refusal().as_ref().map(|refusal| refusal.error.clone())
    }

    /// A refusal that is not temporary, and has stood for `SECOND_OPINION` with no request served.
    pub fn lasting_refusal(&self) -> Option<ClientError> {
        self.lasting(|certainty| certainty != Certainty::Temporary)
    }

    /// A lasting refusal, beyond doubt, of settings that have never worked: waiting will not help.
    pub fn rejection(&self) -> Option<ClientError> {
        self.lasting(|certainty| certainty == Certainty::Final && !self.was_granted())
    }

    fn lasting(&self, counts: impl Fn(Certainty) -> bool) -> Option<ClientError> {
        let refusal = self.refusal();
        let lasting = refusal.as_ref().filter(|it| it.first.elapsed() >= SECOND_OPINION);
        lasting.filter(|it| counts(it.certainty)).map(|it| it.error.clone())
    }

    fn refusal(&self) -> MutexGuard<'_, Option<RefusedLogin>> {
        let mut refusal = lock(&self.refusal);
        refusal.take_if(|refusal| refusal.last.elapsed() > FORGOTTEN_AFTER);
        refusal
    }
}

/// Records OpenSSL's result unchanged, since librdkafka gives one error for all bad certificates.
unsafe extern "C" fn on_certificate(
    _client: *mut ffi::rd_kafka_t,
    _broker_name: *const c_char,
    _broker_id: i32,
    verdict: *mut c_int,
    _depth: c_int,
    _certificate: *const c_char,
    _size: usize,
    _error: *mut c_char,
    _error_size: usize,
    auth: *mut c_void,
) -> c_int {
    // SAFETY: librdkafka lends the verdict, and `auth` is the
    // pointer from `watch_certificates`, which outlives the handle.
    unsafe {
        if *verdict != 0 {
            (*auth.cast::<AuthState>()).verdict.store(*verdict, SeqCst);
        }
        c_int::from(*verdict == 0)
    }
}
