//! Describes a consumer group's members and their assignments.

use std::time::{Duration, Instant};

use super::AdminClient;
use super::request::{Operation, Request, only};
use crate::client::code::c_string;
use crate::client::list::entries_at;
use crate::client::{ClientError, Code, Entry, ffi};

/// The longest timeout that librdkafka takes. It must never pass: if a request times out before its
/// coordinator is found, librdkafka frees it twice once that is found, and aborts the process.
const NEVER: Duration = Duration::from_secs(3600);
/// Our own timeout, used instead. The pending request is then destroyed with its client.
const OWN_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct GroupMember {
    pub client_id: String,
    pub partitions: Vec<Entry>,
}

impl AdminClient {
    /// The group's members, or `None` while it is rebalancing. It blocks, but gives up once
    /// `is_wanted` is false. Only a client without an open request is given back.
    pub fn members(
        self,
        group: &str,
        is_wanted: impl Fn() -> bool,
    ) -> Result<(Self, Option<Vec<GroupMember>>), ClientError> {
        let deadline = Instant::now() + OWN_TIMEOUT;
        match self.describe(group, || is_wanted() && Instant::now() < deadline) {
            Ok(members) => Ok((self, members)),
            Err(_) if Instant::now() >= deadline => {
                Err(self.native.explain(Code::TIMED_OUT.into()))
            }
            Err(error) => Err(error),
        }
    }

    fn describe(
        &self,
        group: &str,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<Vec<GroupMember>>, ClientError> {
        let group = c_string(group, "a group")?;
        let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
        let request = Request::send(self.client(), operation, NEVER, |call| {
            let names = &mut group.as_ptr();
            // SAFETY: all pointers are live for the call, which copies the name.
            unsafe {
                ffi::rd_kafka_DescribeConsumerGroups(
                    call.client,
                    names,
                    1,
                    call.options,
                    call.results,
                )
            }
        });
        let event = request.wait(is_wanted)?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_DescribeConsumerGroups_result(event.ptr());
            let group =
                only(|count| ffi::rd_kafka_DescribeConsumerGroups_result_groups(result, count))?;
            ClientError::read(ffi::rd_kafka_ConsumerGroupDescription_error(group))?;
            use ffi::rd_kafka_consumer_group_state_t as State;
            let is_settled = matches!(
                ffi::rd_kafka_ConsumerGroupDescription_state(group),
                State::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE
                    | State::RD_KAFKA_CONSUMER_GROUP_STATE_EMPTY
                    | State::RD_KAFKA_CONSUMER_GROUP_STATE_DEAD
            );
            let member = |index| {
                let member = ffi::rd_kafka_ConsumerGroupDescription_member(group, index);
                let held = ffi::rd_kafka_MemberAssignment_partitions(
                    ffi::rd_kafka_MemberDescription_assignment(member),
                );
                GroupMember {
                    client_id: ffi::string_at(ffi::rd_kafka_MemberDescription_client_id(member)),
                    partitions: entries_at(held),
                }
            };
            let members =
                (0..ffi::rd_kafka_ConsumerGroupDescription_member_count(group)).map(member);
            Ok(is_settled.then(|| members.collect()))
        }
    }
}
