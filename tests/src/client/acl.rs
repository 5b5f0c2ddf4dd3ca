//! ACLs, for which the rdkafka crate has no safe calls.

use std::ffi::CString;
use std::ptr;

use rdkafka::admin::AdminClient;
use rdkafka::bindings::{
    self as ffi, rd_kafka_AclOperation_t as Operation, rd_kafka_AclPermissionType_t as Permission,
    rd_kafka_ResourceType_t as Resource,
};
use rdkafka::client::DefaultClientContext;

use super::client_config;
use crate::{DEADLINE, SecuredBroker};

/// An operation on the resources whose names have a prefix.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Right {
    DescribeTopic,
    ReadTopic,
    WriteTopic,
    ReadGroup,
    WriteTransactionalId,
}

impl SecuredBroker {
    /// Gives [`GUEST`](Self::GUEST) a right. The broker applies it a moment later.
    pub fn allow(&self, right: Right, prefix: &str) {
        self.add_acl(right, prefix, Permission::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW);
    }

    /// Takes a right away, whatever has allowed it.
    pub fn deny(&self, right: Right, prefix: &str) {
        self.add_acl(right, prefix, Permission::RD_KAFKA_ACL_PERMISSION_TYPE_DENY);
    }

    #[allow(unsafe_code)]
    fn add_acl(&self, right: Right, prefix: &str, permission: Permission) {
        let resource = match right {
            Right::ReadGroup => Resource::RD_KAFKA_RESOURCE_GROUP,
            Right::WriteTransactionalId => Resource::RD_KAFKA_RESOURCE_TRANSACTIONAL_ID,
            _ => Resource::RD_KAFKA_RESOURCE_TOPIC,
        };
        let operation = match right {
            Right::DescribeTopic => Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE,
            Right::ReadTopic | Right::ReadGroup => Operation::RD_KAFKA_ACL_OPERATION_READ,
            _ => Operation::RD_KAFKA_ACL_OPERATION_WRITE,
        };
        let admin: AdminClient<DefaultClientContext> =
            client_config(&self.address()).create().expect("valid settings");
        let client = admin.inner().native_ptr();
        let [name, principal] = [prefix.to_owned(), format!("User:{}", Self::GUEST)]
            .map(|it| CString::new(it).unwrap());
        // SAFETY: the client and the strings outlive the block, each object is checked for null
        // before it is used, and all are freed before the client.
        unsafe {
            let mut acl = ffi::rd_kafka_AclBinding_new(
                resource,
                name.as_ptr(),
                ffi::rd_kafka_ResourcePatternType_t::RD_KAFKA_RESOURCE_PATTERN_PREFIXED,
                principal.as_ptr(),
                c"*".as_ptr(),
                operation,
                permission,
                ptr::null_mut(),
                0,
            );
            assert!(!acl.is_null(), "a valid ACL");
            let results = ffi::rd_kafka_queue_new(client);
            ffi::rd_kafka_CreateAcls(client, &raw mut acl, 1, ptr::null(), results);
            let event = ffi::rd_kafka_queue_poll(results, DEADLINE.as_millis() as i32);
            assert!(!event.is_null(), "an answer about the ACL");
            let code = ffi::rd_kafka_event_error(event);
            ffi::rd_kafka_event_destroy(event);
            ffi::rd_kafka_queue_destroy(results);
            ffi::rd_kafka_AclBinding_destroy(acl);
            assert_eq!(code, ffi::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR);
        }
    }
}
