//! Questions to the cluster through librdkafka's admin calls. They block.

use std::ffi::{CString, c_char};
use std::sync::Arc;
use std::time::Duration;

use super::code::c_string;
use super::ffi::{self, ErrorText, rd_kafka_admin_op_t as Operation};
use super::native::Native;
use super::queue::RawEvent;
use super::{ClientError, Code, ConsumerClient, Queue};
use crate::plan::Properties;

/// librdkafka can abort the process when a request to a group's coordinator times out just as that
/// broker goes away. So this is long, and the request is made only when the brokers have been steady.
const GROUP_TIMEOUT: Duration = Duration::from_secs(60);

/// A client that belongs to no group.
pub(crate) struct AdminClient {
    events: Queue,
    native: Arc<Native>,
}

pub(crate) struct GroupMember {
    pub client_id: String,
    pub partitions: usize,
}

impl AdminClient {
    /// Connects as a consumer with these properties would.
    pub fn new(consumer: &Properties) -> Result<Self, ClientError> {
        let mut properties = consumer.clone();
        properties.retain(|name, _| {
            !matches!(&**name, "group.id" | "group.instance.id" | "statistics.interval.ms")
        });
        let native = Native::consumer(&properties)?;
        Ok(Self { events: Queue::events(&native), native })
    }

    /// The group's members, or `None` while it is rebalancing. Gives up once `is_wanted` is false.
    pub fn members(
        &self,
        group: &str,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<Vec<GroupMember>>, ClientError> {
        // The listeners report the same connection errors.
        while self.events.poll(Duration::ZERO).is_some() {}
        let group = c_string(group, "a group")?;
        let request = Request::new(
            &self.native,
            Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS,
            GROUP_TIMEOUT,
        );
        let (client, mut name) = (self.native.ptr(), group.as_ptr());
        // SAFETY: all pointers are live for the call, which copies the name and the options.
        unsafe {
            ffi::rd_kafka_DescribeConsumerGroups(
                client,
                &raw mut name,
                1,
                request.options,
                request.results.ptr(),
            )
        };
        let event = request.wait(is_wanted)?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_DescribeConsumerGroups_result(event.ptr());
            let groups =
                array(|count| ffi::rd_kafka_DescribeConsumerGroups_result_groups(result, count));
            let group = *groups.first().ok_or(Code::FAILED)?;
            ClientError::read(ffi::rd_kafka_ConsumerGroupDescription_error(group))?;
            let stable = ffi::rd_kafka_consumer_group_state_t::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE;
            let member = |index| {
                let member = ffi::rd_kafka_ConsumerGroupDescription_member(group, index);
                let held = ffi::rd_kafka_MemberAssignment_partitions(
                    ffi::rd_kafka_MemberDescription_assignment(member),
                );
                GroupMember {
                    client_id: ffi::string_at(ffi::rd_kafka_MemberDescription_client_id(member)),
                    partitions: held.as_ref().map_or(0, |list| list.cnt.try_into().unwrap_or(0)),
                }
            };
            let members =
                (0..ffi::rd_kafka_ConsumerGroupDescription_member_count(group)).map(member);
            Ok((ffi::rd_kafka_ConsumerGroupDescription_state(group) == stable)
                .then(|| members.collect()))
        }
    }
}

impl ConsumerClient {
    /// The ids of those of these topics that exist, where the brokers are new enough to have ids.
    pub fn topic_ids<'a>(
        &self,
        topics: impl Iterator<Item = &'a str>,
        timeout: Duration,
    ) -> Result<Vec<(String, [i64; 2])>, ClientError> {
        let topics =
            topics.map(|topic| c_string(topic, "a topic")).collect::<Result<Vec<CString>, _>>()?;
        let mut names: Vec<*const c_char> = topics.iter().map(|topic| topic.as_ptr()).collect();
        let request =
            Request::new(&self.native, Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, timeout);
        // SAFETY: all pointers are live for the calls, each of which copies what it is given.
        unsafe {
            let collection =
                ffi::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            ffi::rd_kafka_DescribeTopics(
                self.native.ptr(),
                collection,
                request.options,
                request.results.ptr(),
            );
            ffi::rd_kafka_TopicCollection_destroy(collection);
        }
        let event = request.wait(|| true)?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_DescribeTopics_result(event.ptr());
            let topics = array(|count| ffi::rd_kafka_DescribeTopics_result_topics(result, count));
            let ids = topics.iter().filter_map(|&topic| {
                ClientError::read(ffi::rd_kafka_TopicDescription_error(topic)).ok()?;
                let id = ffi::rd_kafka_TopicDescription_topic_id(topic);
                let id = [
                    ffi::rd_kafka_Uuid_most_significant_bits(id),
                    ffi::rd_kafka_Uuid_least_significant_bits(id),
                ];
                (id != [0, 0])
                    .then(|| (ffi::string_at(ffi::rd_kafka_TopicDescription_name(topic)), id))
            });
            Ok(ids.collect())
        }
    }
}

/// One admin call's options, and the queue for its result.
struct Request {
    options: *mut ffi::rd_kafka_AdminOptions_t,
    results: Queue,
}

impl Request {
    fn new(client: &Arc<Native>, operation: Operation, timeout: Duration) -> Self {
        // SAFETY: the handle is live, the operation is a known one, and the buffer has its size.
        let options = unsafe {
            let (options, mut error) =
                (ffi::rd_kafka_AdminOptions_new(client.ptr(), operation), ErrorText::new());
            ffi::rd_kafka_AdminOptions_set_request_timeout(
                options,
                ffi::millis(timeout),
                error.as_mut_ptr(),
                ErrorText::SIZE,
            );
            options
        };
        Self { options, results: Queue::private(client) }
    }

    /// A result always comes, at the request's timeout if not before.
    fn wait(&self, is_wanted: impl Fn() -> bool) -> Result<RawEvent<'_>, ClientError> {
        while is_wanted() {
            if let Some(event) = self.results.poll(Duration::from_millis(100)) {
                let error = event.error();
                return if error.code == Code::OK { Ok(event) } else { Err(error) };
            }
        }
        Err(ClientError::new(Code::FAILED, "the answer is no longer needed"))
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: the options are ours.
        unsafe { ffi::rd_kafka_AdminOptions_destroy(self.options) }
    }
}

/// # Safety
/// `get` must give an array that lives for all of `'a`, and store its length.
unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut len = 0;
    let first = get(&raw mut len);
    // SAFETY: the caller vouches for a length above zero.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, len) } }
}
