//! Finds out whether a group has members with ListGroups, which needs no group coordinator.

use std::time::Duration;

use super::AdminClient;
use super::request::{Operation, Request, array};
use crate::client::ClientError;
use crate::client::ffi::{self, rd_kafka_consumer_group_state_t as State};

const TIMEOUT: Duration = Duration::from_secs(10);

impl AdminClient {
    /// False also where the brokers do not say, as for a state that librdkafka has no name for.
    pub async fn is_known_to_have_members(&self, group: &str) -> Result<bool, ClientError> {
        let operation = Operation::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPS;
        // SAFETY: all pointers are live for the call.
        let request = Request::send(self.client(), operation, TIMEOUT, |call| unsafe {
            ffi::rd_kafka_ListConsumerGroups(call.client, call.options, call.results);
        });
        let event = request.answer().await?;
        // SAFETY: the event is this request's result, and owns all that is read from it here.
        unsafe {
            let result = ffi::rd_kafka_event_ListConsumerGroups_result(event.ptr());
            let groups =
                array(|count| ffi::rd_kafka_ListConsumerGroups_result_valid(result, count));
            Ok(groups.iter().any(|&listing| {
                ffi::string_at(ffi::rd_kafka_ConsumerGroupListing_group_id(listing)) == group
                    && matches!(
                        ffi::rd_kafka_ConsumerGroupListing_state(listing),
                        State::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE
                            | State::RD_KAFKA_CONSUMER_GROUP_STATE_PREPARING_REBALANCE
                            | State::RD_KAFKA_CONSUMER_GROUP_STATE_COMPLETING_REBALANCE
                    )
            }))
        }
    }
}
