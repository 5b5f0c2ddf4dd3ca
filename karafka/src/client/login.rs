//! Gives librdkafka the password that its file holds, just before each login.

use std::ffi::CString;
use std::sync::Mutex;

use super::ffi;
use crate::properties::Properties;
use crate::sync::lock;

pub(super) struct Login {
    properties: Properties,
    /// The user name and the password that the client has.
    given: Mutex<[String; 2]>,
}

impl Login {
    /// `None` if the client has no files. It must be built with these very `properties`.
    pub fn new(properties: &Properties) -> Option<Self> {
        properties.credentials.as_ref()?;
        let given = ["sasl.username", "sasl.password"].map(|it| properties.text(it, "").to_owned());
        Some(Self { properties: properties.clone(), given: Mutex::new(given) })
    }

    /// # Safety
    /// `client` must be live, and this thread must hold none of librdkafka's locks.
    pub unsafe fn renew(&self, client: *mut ffi::rd_kafka_t) {
        let mut given = lock(&self.given);
        let current = self.properties.login();
        if current == *given {
            return;
        }
        // A secret that was read from a file has no NUL.
        let [username, password] = current.clone().map(|it| CString::new(it).unwrap_or_default());
        // SAFETY: the caller vouches for `client`. The strings are copied, and as they are not null
        // there is no error to free.
        unsafe { ffi::rd_kafka_sasl_set_credentials(client, username.as_ptr(), password.as_ptr()) };
        *given = current;
    }
}
