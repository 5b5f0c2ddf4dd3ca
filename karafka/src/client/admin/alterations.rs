//! Changes topics that exist.

use super::AdminClient;
use super::request::{Operation, Request, only};
use super::topics::{TIMEOUT, TopicSettings, c_settings};
use crate::client::code::c_string;
use crate::client::ffi::{self, ErrorText};
use crate::client::{ClientError, Code};

impl AdminClient {
    /// Adds partitions, up to this many in all.
    pub async fn grow_topic(&self, topic: &str, partitions: i32) -> Result<(), ClientError> {
        let request = self.request_growth(topic, partitions)?;
        let event = request.answer().await?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_CreatePartitions_result(event.ptr());
            let topic = only(|count| ffi::rd_kafka_CreatePartitions_result_topics(result, count))?;
            let text = ffi::string_at(ffi::rd_kafka_topic_result_error_string(topic));
            outcome(ffi::rd_kafka_topic_result_error(topic), text)
        }
    }

    fn request_growth(&self, topic: &str, partitions: i32) -> Result<Request, ClientError> {
        let (name, mut error) = (c_string(topic, "a topic")?, ErrorText::new());
        let total = usize::try_from(partitions).map_err(ClientError::invalid)?;
        let operation = Operation::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS;
        // SAFETY: all pointers are live for the calls, each of which copies what it is given.
        unsafe {
            let (text, size) = (error.as_mut_ptr(), ErrorText::SIZE);
            let mut new = ffi::rd_kafka_NewPartitions_new(name.as_ptr(), total, text, size);
            if new.is_null() {
                return Err(ClientError::invalid(error.text()));
            }
            let request = Request::send(self.client(), operation, TIMEOUT, |call| {
                let list = &raw mut new;
                ffi::rd_kafka_CreatePartitions(call.client, list, 1, call.options, call.results);
            });
            ffi::rd_kafka_NewPartitions_destroy(new);
            Ok(request)
        }
    }

    /// Sets all of these or none, and keeps the topic's other settings.
    pub async fn configure_topic(
        &self,
        topic: &str,
        settings: &TopicSettings,
    ) -> Result<(), ClientError> {
        let request = self.request_settings(topic, settings)?;
        let event = request.answer().await?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_IncrementalAlterConfigs_result(event.ptr());
            let resource = only(|count| {
                ffi::rd_kafka_IncrementalAlterConfigs_result_resources(result, count)
            })?;
            let text = ffi::string_at(ffi::rd_kafka_ConfigResource_error_string(resource));
            outcome(ffi::rd_kafka_ConfigResource_error(resource), text)
        }
    }

    fn request_settings(
        &self,
        topic: &str,
        settings: &TopicSettings,
    ) -> Result<Request, ClientError> {
        karafka_rules::check_topic(topic).map_err(ClientError::invalid)?;
        let (name, settings) = (c_string(topic, "a topic")?, c_settings(settings)?);
        let operation = Operation::RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS;
        let kind = ffi::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
        let set = ffi::rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
        // SAFETY: all pointers are live for the calls, each of which copies what it is given. The
        // resource is not null, as its name is not empty. An error object is ours to free.
        unsafe {
            let mut resource = ffi::rd_kafka_ConfigResource_new(kind, name.as_ptr());
            let added = settings.iter().try_for_each(|(name, value)| {
                let (name, value) = (name.as_ptr(), value.as_ptr());
                ClientError::take(ffi::rd_kafka_ConfigResource_add_incremental_config(
                    resource, name, set, value,
                ))
            });
            let request = added.map(|()| {
                Request::send(self.client(), operation, TIMEOUT, |call| {
                    let (list, options) = (&raw mut resource, call.options);
                    ffi::rd_kafka_IncrementalAlterConfigs(
                        call.client,
                        list,
                        1,
                        options,
                        call.results,
                    );
                })
            });
            ffi::rd_kafka_ConfigResource_destroy(resource);
            request
        }
    }
}

/// Prefers the broker's error message to the generic text of the code.
fn outcome(code: Code, text: String) -> Result<(), ClientError> {
    code.result()
        .map_err(|error| if text.is_empty() { error } else { ClientError::new(code, text) })
}
