//! Describes and creates topics.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::sync::Arc;
use std::time::Duration;

use super::AdminClient;
use super::request::{Operation, Request, array, only};
use crate::client::code::c_string;
use crate::client::ffi::{self, ErrorText, rd_kafka_ResourceType_t as Resource};
use crate::client::list::List;
use crate::client::native::Native;
use crate::client::queue::RawEvent;
use crate::client::{ClientError, Code, ConsumerClient, Entry, ProducerClient};

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// Changes when a topic is created anew. Zero where the brokers are too old to have ids.
pub(crate) type TopicId = [i64; 2];
pub(crate) type TopicSettings = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TopicShape {
    pub id: TopicId,
    pub partitions: i32,
    pub replication: i32,
    /// Whether each partition has a leader.
    pub is_online: bool,
}

impl AdminClient {
    /// `None` if the topic does not exist.
    pub async fn describe_topic(&self, topic: &str) -> Result<Option<TopicShape>, ClientError> {
        shape(self.client(), topic).await
    }

    /// Whether any broker responds to a Metadata request. It blocks while `is_wanted` is true.
    pub fn is_answered(
        &self,
        topic: &str,
        timeout: Duration,
        is_wanted: impl Fn() -> bool,
    ) -> bool {
        let request = describe(self.client(), [topic].into_iter(), timeout);
        request.is_ok_and(|request| request.wait(is_wanted).is_ok())
    }

    /// All of them, the broker's defaults included.
    pub async fn topic_settings(&self, topic: &str) -> Result<TopicSettings, ClientError> {
        karafka_rules::check_topic(topic).map_err(ClientError::invalid)?;
        self.settings_of(Resource::RD_KAFKA_RESOURCE_TOPIC, topic).await
    }

    /// The configs of an arbitrary broker, which hold the defaults for new topics.
    #[cfg(feature = "cli")]
    pub async fn broker_settings(&self) -> Result<TopicSettings, ClientError> {
        let broker = self.any_broker().await?.to_string();
        self.settings_of(Resource::RD_KAFKA_RESOURCE_BROKER, &broker).await
    }

    #[cfg(feature = "cli")]
    async fn any_broker(&self) -> Result<i32, ClientError> {
        let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER;
        // SAFETY: all pointers are live for the call.
        let request = Request::send(self.client(), operation, TIMEOUT, |call| unsafe {
            ffi::rd_kafka_DescribeCluster(call.client, call.options, call.results);
        });
        let event = request.answer().await?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_DescribeCluster_result(event.ptr());
            let node = only(|count| ffi::rd_kafka_DescribeCluster_result_nodes(result, count))?;
            Ok(ffi::rd_kafka_Node_id(node))
        }
    }

    async fn settings_of(&self, kind: Resource, name: &str) -> Result<TopicSettings, ClientError> {
        assert!(!name.is_empty(), "a topic's name is checked, and a broker's is a number");
        let name = c_string(name, "a topic")?;
        let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS;
        // SAFETY: all pointers are live for the calls, each of which copies what it is given. The
        // resource is not null, as its name is not empty.
        let request = Request::send(self.client(), operation, TIMEOUT, |call| unsafe {
            let mut resource = ffi::rd_kafka_ConfigResource_new(kind, name.as_ptr());
            ffi::rd_kafka_DescribeConfigs(
                call.client,
                &raw mut resource,
                1,
                call.options,
                call.results,
            );
            ffi::rd_kafka_ConfigResource_destroy(resource);
        });
        let event = request.answer().await?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_DescribeConfigs_result(event.ptr());
            let resource =
                only(|count| ffi::rd_kafka_DescribeConfigs_result_resources(result, count))?;
            ffi::rd_kafka_ConfigResource_error(resource).result()?;
            let entries = array(|count| ffi::rd_kafka_ConfigResource_configs(resource, count));
            let setting = |&entry| {
                let name = ffi::string_at(ffi::rd_kafka_ConfigEntry_name(entry));
                (name, ffi::string_at(ffi::rd_kafka_ConfigEntry_value(entry)))
            };
            Ok(entries.iter().map(setting).collect())
        }
    }

    /// -1 stands for the broker's default number. A topic that exists already is no error.
    pub async fn create_topic(
        &self,
        topic: &str,
        partitions: i32,
        replication: i32,
        settings: &TopicSettings,
    ) -> Result<(), ClientError> {
        let request = self.request_creation(topic, partitions, replication, settings)?;
        let event = request.answer().await?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_CreateTopics_result(event.ptr());
            let topic = only(|count| ffi::rd_kafka_CreateTopics_result_topics(result, count))?;
            let text = ffi::string_at(ffi::rd_kafka_topic_result_error_string(topic));
            match ffi::rd_kafka_topic_result_error(topic) {
                Code::OK | Code::TOPIC_ALREADY_EXISTS => Ok(()),
                code => Err(ClientError::new(code, text)),
            }
        }
    }

    fn request_creation(
        &self,
        topic: &str,
        partitions: i32,
        replication: i32,
        settings: &TopicSettings,
    ) -> Result<Request, ClientError> {
        let (name, mut error) = (c_string(topic, "a topic")?, ErrorText::new());
        let settings = c_settings(settings)?;
        // SAFETY: all pointers are live for the calls, each of which copies what it is given.
        unsafe {
            let (text, size) = (error.as_mut_ptr(), ErrorText::SIZE);
            let mut new =
                ffi::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replication, text, size);
            if new.is_null() {
                return Err(ClientError::invalid(error.text()));
            }
            for (name, value) in &settings {
                ffi::rd_kafka_NewTopic_set_config(new, name.as_ptr(), value.as_ptr());
            }
            let operation = Operation::RD_KAFKA_ADMIN_OP_CREATETOPICS;
            let request = Request::send(self.client(), operation, TIMEOUT, |call| {
                ffi::rd_kafka_CreateTopics(
                    call.client,
                    &raw mut new,
                    1,
                    call.options,
                    call.results,
                );
            });
            ffi::rd_kafka_NewTopic_destroy(new);
            Ok(request)
        }
    }

    /// The high watermark, which lies beyond transactions that are still open.
    pub async fn end_offset(&self, topic: &str, partition: i32) -> Result<i64, ClientError> {
        let operation = Operation::RD_KAFKA_ADMIN_OP_LISTOFFSETS;
        let request = Request::send(self.client(), operation, TIMEOUT, |call| {
            let list = List::new(&[Entry::new(topic.into(), partition, ConsumerClient::LATEST)]);
            // An admin call reads uncommitted, whatever the client's `isolation.level`.
            // SAFETY: all pointers are live for the call, which copies the list.
            unsafe {
                ffi::rd_kafka_ListOffsets(call.client, list.ptr(), call.options, call.results)
            }
        });
        let event = request.answer().await?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_ListOffsets_result(event.ptr());
            let info = only(|count| ffi::rd_kafka_ListOffsets_result_infos(result, count))?;
            let entry = ffi::rd_kafka_ListOffsetsResultInfo_topic_partition(info);
            ffi::code_at(&raw const (*entry).err).result()?;
            Some((*entry).offset).filter(|&end| end >= 0).ok_or(Code::UNKNOWN_PARTITION.into())
        }
    }
}

impl ConsumerClient {
    /// The error code of each of these topics that has one. It blocks while `is_wanted` is true.
    pub fn topic_errors<'a>(
        &self,
        topics: impl Iterator<Item = &'a str>,
        timeout: Duration,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Vec<(String, Code)>, ClientError> {
        let request = describe(&self.native, topics, timeout)?;
        let shapes = shapes(&request.wait(is_wanted)?).into_iter();
        Ok(shapes.filter_map(|(name, shape)| Some((name, shape.err()?.code))).collect())
    }
}

impl ProducerClient {
    /// `None` if the topic does not exist. Unlike a send, it makes no broker create it.
    pub async fn describe_topic(&self, topic: &str) -> Result<Option<TopicShape>, ClientError> {
        shape(self.native(), topic).await
    }
}

async fn shape(client: &Arc<Native>, topic: &str) -> Result<Option<TopicShape>, ClientError> {
    let request = describe(client, [topic].into_iter(), TIMEOUT)?;
    match shapes(&request.answer().await?).pop().map(|(_, shape)| shape) {
        Some(Err(error)) if error.code.is_unknown_topic() => Ok(None),
        shape => shape.transpose(),
    }
}

pub(super) fn c_settings(settings: &TopicSettings) -> Result<Vec<(CString, CString)>, ClientError> {
    let pair = |name, value| Ok((c_string(name, "a setting")?, c_string(value, "a setting")?));
    settings.iter().map(|(name, value)| pair(name, value)).collect()
}

fn describe<'a>(
    client: &Arc<Native>,
    topics: impl Iterator<Item = &'a str>,
    timeout: Duration,
) -> Result<Request, ClientError> {
    let topics =
        topics.map(|topic| c_string(topic, "a topic")).collect::<Result<Vec<CString>, _>>()?;
    let mut names: Vec<*const c_char> = topics.iter().map(|topic| topic.as_ptr()).collect();
    let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
    // SAFETY: all pointers are live for the calls, each of which copies what it is given.
    Ok(Request::send(client, operation, timeout, |call| unsafe {
        let topics = ffi::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        ffi::rd_kafka_DescribeTopics(call.client, topics, call.options, call.results);
        ffi::rd_kafka_TopicCollection_destroy(topics);
    }))
}

/// Reads the result of [`describe`].
fn shapes(event: &RawEvent<'_>) -> Vec<(String, Result<TopicShape, ClientError>)> {
    // SAFETY: the event is that request's result, and owns all that is read from it here.
    unsafe {
        let shape = |topic| {
            ClientError::read(ffi::rd_kafka_TopicDescription_error(topic))?;
            let id = ffi::rd_kafka_TopicDescription_topic_id(topic);
            let partitions = array(|count| ffi::rd_kafka_TopicDescription_partitions(topic, count));
            let replicas =
                |&of| array(|count| ffi::rd_kafka_TopicPartitionInfo_replicas(of, count)).len();
            let has_leader = |&of| !ffi::rd_kafka_TopicPartitionInfo_leader(of).is_null();
            Ok(TopicShape {
                id: [
                    ffi::rd_kafka_Uuid_most_significant_bits(id),
                    ffi::rd_kafka_Uuid_least_significant_bits(id),
                ],
                partitions: partitions.len() as i32,
                // The minimum, since a partition has extra replicas during a reassignment.
                replication: partitions.iter().map(replicas).min().unwrap_or(0) as i32,
                is_online: partitions.iter().all(has_leader),
            })
        };
        let result = ffi::rd_kafka_event_DescribeTopics_result(event.ptr());
        let topics = array(|count| ffi::rd_kafka_DescribeTopics_result_topics(result, count));
        let name = |topic| ffi::string_at(ffi::rd_kafka_TopicDescription_name(topic));
        topics.iter().map(|&topic| (name(topic), shape(topic))).collect()
    }
}
