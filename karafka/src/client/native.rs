//! A librdkafka handle.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::auth::AuthState;
use super::bearer::{self, Subscription};
use super::code::c_string;
use super::defaults::CONNECTION;
use super::ffi::{self, ErrorText};
use super::interceptor::Interceptor;
use super::limits::Limit;
use super::login::Login;
use super::{ClientError, Code};
use crate::credentials::Credentials;
use crate::properties::Properties;

/// Owns an `rd_kafka_t`. Its queues hold an `Arc` of it, as they must be freed first.
pub(super) struct Native {
    handle: NonNull<ffi::rd_kafka_t>,
    pub interceptor: Arc<Interceptor>,
    pub auth: Arc<AuthState>,
    tokens: Option<Subscription>,
    /// OpenSSL has a pointer to it.
    _credentials: Option<Arc<Credentials>>,
    /// It is a consumer without a `group.id`, so its events may be discarded.
    pub reads_offsets_only: bool,
    /// Whether the user has asked for librdkafka's debug lines.
    pub logs_debug: bool,
    /// When a producer saw that one of its topics had been recreated.
    pub topic_recreated_at: OnceLock<Instant>,
    /// A topic has got more partitions since this was last cleared.
    pub has_topic_grown: AtomicBool,
}

// SAFETY: librdkafka's handles are made to be used from any thread, and from several at once.
unsafe impl Send for Native {}
// SAFETY: as above.
unsafe impl Sync for Native {}

impl Native {
    pub fn consumer(properties: &Properties) -> Result<Arc<Self>, ClientError> {
        let events = ffi::RD_KAFKA_EVENT_REBALANCE
            | ffi::RD_KAFKA_EVENT_OFFSET_COMMIT
            | ffi::RD_KAFKA_EVENT_STATS;
        Self::new(ffi::rd_kafka_type_t::RD_KAFKA_CONSUMER, properties, events)
    }

    pub fn producer(properties: &Properties) -> Result<Arc<Self>, ClientError> {
        Self::new(ffi::rd_kafka_type_t::RD_KAFKA_PRODUCER, properties, ffi::RD_KAFKA_EVENT_DR)
    }

    fn new(
        kind: ffi::rd_kafka_type_t,
        properties: &Properties,
        events: c_int,
    ) -> Result<Arc<Self>, ClientError> {
        let properties = properties.refreshed();
        let built = Self::build(kind, &properties, events);
        #[cfg(feature = "tls")]
        if built.is_err()
            && let Some(bare) = super::handshake::without_files(&properties)
        {
            return Self::build(kind, &bare, events).or(built);
        }
        built
    }

    fn build(
        kind: ffi::rd_kafka_type_t,
        properties: &Properties,
        events: c_int,
    ) -> Result<Arc<Self>, ClientError> {
        super::check_version()?;
        super::exit::flush_log_at_exit();
        let provider = bearer::provider_for(properties)?;
        let auth = AuthState::new(properties);
        let interceptor = Interceptor::new(&auth, Login::new(properties));
        #[cfg(feature = "tls")]
        super::openssl::keep_at_exit();
        let conf = Conf::new();
        // SAFETY: `conf` is live, and both are dropped after it, or after the handle.
        unsafe {
            interceptor.install(conf.0);
            auth.watch_certificates(conf.0, properties);
        }
        CONNECTION.iter().try_for_each(|(name, value)| conf.set(name, value))?;
        for (name, value) in properties {
            conf.set(name, value)?;
        }
        if kind == ffi::rd_kafka_type_t::RD_KAFKA_PRODUCER {
            // Only a debug line says that a topic was recreated. The `+` keeps the user's contexts.
            conf.set("debug", "+metadata")?;
        }
        conf.set("log.queue", "true")?;
        let events = events | ffi::RD_KAFKA_EVENT_LOG | ffi::RD_KAFKA_EVENT_ERROR;
        let mut error = ErrorText::new();
        // SAFETY: `conf` is live, and the buffer has the size that is given.
        let create = || unsafe {
            ffi::rd_kafka_conf_set_events(conf.0, events);
            ffi::rd_kafka_new(kind, conf.0, error.as_mut_ptr(), ErrorText::SIZE)
        };
        #[cfg(feature = "tls")]
        // SAFETY: the credentials are dropped after the handle.
        let create = || unsafe { super::handshake::following(properties, create) };
        let handle = NonNull::new({ create }())
            .ok_or_else(|| ClientError::new(Code::FAILED, error.text()))?;
        // The handle owns it now.
        std::mem::forget(conf);
        // SAFETY: the handle is live; null stands for its main queue.
        unsafe { ffi::rd_kafka_set_log_queue(handle.as_ptr(), ptr::null_mut()) };
        let reads_offsets_only =
            kind == ffi::rd_kafka_type_t::RD_KAFKA_CONSUMER && !properties.contains_key("group.id");
        let mut native = Self {
            handle,
            interceptor,
            auth,
            tokens: None,
            _credentials: properties.credentials.clone(),
            reads_offsets_only,
            logs_debug: properties.contains_key("debug"),
            topic_recreated_at: OnceLock::new(),
            has_topic_grown: AtomicBool::new(false),
        };
        // A client that only validates properties has no brokers, and needs no tokens.
        if let Some(provider) = provider.filter(|_| properties.contains_key("bootstrap.servers")) {
            // SAFETY: `drop` ends the subscription before it destroys the handle.
            native.tokens = Some(unsafe { Subscription::new(provider, native.ptr()) }?);
        }
        Ok(Arc::new(native))
    }

    pub fn ptr(&self) -> *mut ffi::rd_kafka_t {
        self.handle.as_ptr()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.interceptor.is_in_doubt()
    }

    /// Replaces a timeout or a transport error with the reason why the client cannot connect.
    pub fn explain(&self, error: ClientError) -> ClientError {
        let is_effect = error.code.is_unreachable()
            || matches!(error.code, Code::TIMED_OUT | Code::SSL | Code::AUTHENTICATION);
        let cause = error.as_no_token().or_else(|| is_effect.then(|| self.obstacle())?);
        match cause {
            // The code still tells the caller what became of its request.
            Some(limit) if limit.code == Code::FAILED => ClientError { code: error.code, ..limit },
            cause => cause.unwrap_or(error),
        }
    }

    /// What keeps the client from connecting: no token, a refusal, or a limit of the system.
    pub fn obstacle(&self) -> Option<ClientError> {
        let lack =
            self.tokens.as_ref().and_then(|subscription| subscription.tokens.current().err());
        (lack.map(|reason| ClientError::no_token(&reason)))
            .or_else(|| self.auth.last_refusal())
            .or_else(|| Some(ClientError::new(Code::FAILED, Limit::reached()?.cause())))
    }

    /// The error after which this client is of no more use, if there was one.
    pub fn fatal_error(&self) -> Option<ClientError> {
        let mut text = ErrorText::new();
        // SAFETY: the handle is live, and the buffer has the size that is given.
        let code =
            unsafe { ffi::rd_kafka_fatal_error(self.ptr(), text.as_mut_ptr(), ErrorText::SIZE) };
        (code != Code::OK).then(|| ClientError::new(code, text.text()))
    }
}

/// Joins librdkafka's threads, so it may block: drop a handle on a thread that nobody waits for
/// without a deadline.
impl Drop for Native {
    fn drop(&mut self) {
        self.tokens = None;
        let flags = ffi::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE;
        // SAFETY: this is the last reference, so the handle's queues and messages are gone.
        unsafe { ffi::rd_kafka_destroy_flags(self.ptr(), flags) }
    }
}

struct Conf(*mut ffi::rd_kafka_conf_t);

impl Conf {
    fn new() -> Self {
        // SAFETY: it has no preconditions, and aborts rather than return null.
        Self(unsafe { ffi::rd_kafka_conf_new() })
    }

    fn set(&self, name: &str, value: &str) -> Result<(), ClientError> {
        let value = c_string(value, &format!("the value of `{name}`"))?;
        let name = c_string(name, "a property's name")?;
        let mut error = ErrorText::new();
        // SAFETY: all pointers are live for the call, which copies the strings.
        let result = unsafe {
            let (name, value) = (name.as_ptr(), value.as_ptr());
            ffi::rd_kafka_conf_set(self.0, name, value, error.as_mut_ptr(), ErrorText::SIZE)
        };
        match result {
            ffi::rd_kafka_conf_res_t::RD_KAFKA_CONF_OK => Ok(()),
            _ => Err(ClientError::new(Code::INVALID_ARGUMENT, error.text())),
        }
    }
}

impl Drop for Conf {
    fn drop(&mut self) {
        // SAFETY: no handle took ownership of it, or it would have been forgotten.
        unsafe { ffi::rd_kafka_conf_destroy(self.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(client: &Native, name: &std::ffi::CStr) -> String {
        let (mut value, mut size) = (ErrorText::new(), ErrorText::SIZE);
        // SAFETY: the handle is live, and the buffer has the size that is given.
        unsafe {
            let conf = ffi::rd_kafka_conf(client.ptr());
            ffi::rd_kafka_conf_get(conf, name.as_ptr(), value.as_mut_ptr(), &raw mut size);
        }
        value.text()
    }

    #[test]
    fn every_client_closes_an_idle_connection_before_a_firewall_does() {
        let own = Properties::from([("connections.max.idle.ms".into(), "9000".into())]);
        for build in [Native::producer, Native::consumer] {
            let client = build(&Properties::default()).unwrap();
            assert_eq!(setting(&client, c"connections.max.idle.ms"), "180000");
            assert_eq!(setting(&client, c"socket.keepalive.enable"), "true");
            assert_eq!(setting(&build(&own).unwrap(), c"connections.max.idle.ms"), "9000");
        }
    }

    #[test]
    fn a_producer_keeps_the_debug_contexts_of_the_user() {
        let client = Native::producer(&Properties::from([("debug".into(), "eos".into())]));
        assert_eq!(setting(&client.unwrap(), c"debug"), "metadata,eos");
    }
}
