//! Changes whom a running broker lets in.

use std::ffi::CString;
use std::ptr;

use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::bindings as ffi;
use rdkafka::client::DefaultClientContext;

use super::client_config;
use crate::{DEADLINE, SecuredBroker, block_on};

impl SecuredBroker {
    /// Has the `SaslTls` door use [renewed certificates](Self::renew_certificates), and no others.
    /// The broker applies it a moment later.
    pub fn load_certificates(&self) {
        let [keystore, authority] = ["keystore.pem", "ca.pem"].map(|it| self.file(it));
        let change = AlterConfig::new(ResourceSpecifier::Broker(0))
            .set("listener.name.sasltls.ssl.keystore.location", &keystore)
            .set("listener.name.sasltls.ssl.truststore.location", &authority);
        let options = AdminOptions::new().request_timeout(Some(DEADLINE));
        let results = block_on(self.admin().alter_configs([&change], &options));
        results.expect("an answer").remove(0).expect("changed settings");
    }

    /// Replaces the SCRAM-SHA-512 password of [`USER`](Self::USER). The broker applies it a moment
    /// later.
    #[allow(unsafe_code)]
    pub fn set_password(&self, password: &str) {
        let (admin, user) = (self.admin(), CString::new(Self::USER).unwrap());
        let client = admin.inner().native_ptr();
        // SAFETY: the client and the strings outlive the block, the event is checked for null before
        // it is used, and all objects are freed before the client. Without a salt, one is made.
        unsafe {
            let mut change = ffi::rd_kafka_UserScramCredentialUpsertion_new(
                user.as_ptr(),
                ffi::rd_kafka_ScramMechanism_t::RD_KAFKA_SCRAM_MECHANISM_SHA_512,
                4096,
                password.as_ptr(),
                password.len(),
                ptr::null(),
                0,
            );
            let results = ffi::rd_kafka_queue_new(client);
            ffi::rd_kafka_AlterUserScramCredentials(
                client,
                &raw mut change,
                1,
                ptr::null(),
                results,
            );
            let event = ffi::rd_kafka_queue_poll(results, DEADLINE.as_millis() as i32);
            assert!(!event.is_null(), "an answer about the password");
            let code = ffi::rd_kafka_event_error(event);
            ffi::rd_kafka_event_destroy(event);
            ffi::rd_kafka_queue_destroy(results);
            ffi::rd_kafka_UserScramCredentialAlteration_destroy(change);
            assert_eq!(code, ffi::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR);
        }
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        client_config(&self.address()).create().expect("valid settings")
    }
}
