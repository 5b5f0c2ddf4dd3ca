//! Passes OAUTHBEARER tokens to a librdkafka handle.

use std::ffi::CString;
use std::sync::Arc;

use super::ffi::{self, ErrorText};
use super::{ClientError, Code};
use crate::properties::Properties;
use crate::token::{Bearer, Token, Tokens};

/// The provider that a client with these properties needs, if it needs one.
pub(super) fn provider_for(properties: &Properties) -> Result<Option<&Arc<Tokens>>, ClientError> {
    let makes_its_own = properties.switch("enable.sasl.oauthbearer.unsecure.jwt", false)
        || properties.is("sasl.oauthbearer.method", "oidc");
    if !properties.speaks("sasl")
        || !properties.is("sasl.mechanisms", "OAUTHBEARER")
        || makes_its_own
    {
        return Ok(None);
    }
    properties.tokens.as_ref().map(Some).ok_or_else(|| {
        ClientError::invalid(
            "`sasl.mechanism` is OAUTHBEARER, and nothing provides tokens; call \
             `Config::token_provider`, or `Config::cluster_token_provider` for a named cluster",
        )
    })
}

/// While this lives, a handle gets each new token.
pub(super) struct Subscription {
    pub tokens: Arc<Tokens>,
    bearer: Arc<dyn Bearer>,
}

impl Subscription {
    /// # Safety
    /// `client` must be live until the result is dropped.
    pub unsafe fn new(
        tokens: &Arc<Tokens>,
        client: *mut ffi::rd_kafka_t,
    ) -> Result<Self, ClientError> {
        let bearer: Arc<dyn Bearer> = Arc::new(Handle(client));
        tokens.attach(bearer.clone()).map_err(|error| {
            ClientError::new(Code::FAILED, format!("cannot run the token provider: {error}"))
        })?;
        Ok(Self { tokens: tokens.clone(), bearer })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.tokens.detach(&self.bearer);
    }
}

/// Live for as long as it is attached.
struct Handle(*mut ffi::rd_kafka_t);

// SAFETY: librdkafka's handles are made to be used from any thread, and from several at once.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Bearer for Handle {
    fn take(&self, token: &Token) {
        // A checked token has no NUL.
        let text = |text: &String| CString::new(text.as_str()).unwrap_or_default();
        let pairs = token.extensions.iter().flat_map(|(name, value)| [text(name), text(value)]);
        let (value, extensions) = (text(&token.value), Vec::from_iter(pairs));
        let mut pointers = Vec::from_iter(extensions.iter().map(|text| text.as_ptr()));
        let expires = crate::time::to_millis(token.expires).unwrap_or(i64::MAX);
        // It refuses only a token that has expired since its check, and the next is due by then.
        // SAFETY: the handle is attached, and all other pointers are live for the call, which
        // copies the strings. The principal is only for librdkafka's log.
        unsafe {
            ffi::rd_kafka_oauthbearer_set_token(
                self.0,
                value.as_ptr(),
                expires.min(crate::time::LATEST),
                c"karafka".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                ErrorText::new().as_mut_ptr(),
                ErrorText::SIZE,
            )
        };
    }

    fn set_failure(&self, reason: &str) {
        let reason = CString::new(reason).unwrap_or_default();
        // SAFETY: the handle is attached, and the text is copied.
        unsafe { ffi::rd_kafka_oauthbearer_set_token_failure(self.0, reason.as_ptr()) };
    }
}
