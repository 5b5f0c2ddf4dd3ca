//! librdkafka's calls for transactions. They block.

use std::ptr::NonNull;
use std::time::{Duration, Instant};

use super::list::List;
use super::{ClientError, Code, ConsumerClient, Entry, ProducerClient, ffi};

/// A snapshot of the member id and generation. The broker refuses offsets sent with a stale one.
pub(crate) struct GroupMetadata(NonNull<ffi::rd_kafka_consumer_group_metadata_t>);

impl ConsumerClient {
    /// Fails unless it is a member of its group, as far as it knows.
    pub fn group_metadata(&self) -> Result<GroupMetadata, ClientError> {
        // SAFETY: the handle is live, and the result is null or ours.
        let ask = || unsafe { ffi::rd_kafka_consumer_group_metadata(self.native.ptr()) };
        let group_metadata = self.leave_state.unless_begun(ask).ok_or(Code::UNKNOWN_MEMBER_ID)?;
        // A broker would take offsets without a generation from anyone.
        let is_member = |group_metadata: &GroupMetadata| {
            let ptr = group_metadata.0.as_ptr();
            // SAFETY: the object is live, and its text is copied.
            unsafe {
                ffi::rd_kafka_consumer_group_metadata_generation_id(ptr) > 0
                    && !ffi::string_at(ffi::rd_kafka_consumer_group_metadata_member_id(ptr))
                        .is_empty()
            }
        };
        (NonNull::new(group_metadata).map(GroupMetadata))
            .filter(|group_metadata| is_member(group_metadata) && !self.assignment_lost())
            .ok_or(Code::UNKNOWN_MEMBER_ID.into())
    }
}

#[cfg(feature = "cli")]
impl GroupMetadata {
    /// For a group that never has members.
    pub fn of_non_member(group: &str) -> Result<Self, ClientError> {
        let group = super::code::c_string(group, "a group")?;
        // SAFETY: the name is live and is copied, and the result is ours.
        let group_metadata = unsafe { ffi::rd_kafka_consumer_group_metadata_new(group.as_ptr()) };
        NonNull::new(group_metadata).map(Self).ok_or(Code::FAILED.into())
    }
}

impl Drop for GroupMetadata {
    fn drop(&mut self) {
        // SAFETY: the object is ours.
        unsafe { ffi::rd_kafka_consumer_group_metadata_destroy(self.0.as_ptr()) }
    }
}

/// A commit that did not succeed.
pub(crate) struct CommitFailure {
    pub error: ClientError,
    /// The transaction had failed before, so nothing is committed.
    pub is_certain: bool,
}

/// librdkafka's text for a timeout asks for the call to be repeated, which no user can do.
fn reworded(error: ClientError) -> ClientError {
    match error.text.contains("retry call to resume") {
        true => ClientError::new(error.code, "timed out; check that the brokers can be reached"),
        false => error,
    }
}

impl ProducerClient {
    /// Fences earlier producers with this id, and ends their open transaction.
    pub fn init_transactions(&self, timeout: Duration) -> Result<(), ClientError> {
        let (auth, deadline) = (&self.native().auth, Instant::now() + timeout);
        loop {
            // A call that timed out can be resumed, which leaves room to notice a rejection.
            let left = deadline.saturating_duration_since(Instant::now());
            let step = if auth.was_granted() { left } else { left.min(Duration::from_secs(1)) };
            // SAFETY: the handle is live, and the error object is ours.
            let (can_resume, result) = unsafe {
                let error = ffi::rd_kafka_init_transactions(self.ptr(), ffi::millis(step));
                (
                    !error.is_null() && ffi::rd_kafka_error_is_retriable(error) != 0,
                    ClientError::take(error),
                )
            };
            match result {
                // Its code is that of the broker's last answer, if there was one.
                Err(_) if can_resume && step < left => {
                    auth.rejection().map_or(Ok(()), Err)?;
                }
                result => return result.map_err(|error| self.native().explain(reworded(error))),
            }
        }
    }

    pub fn begin_transaction(&self) -> Result<(), ClientError> {
        // SAFETY: the handle is live, and the error object is ours.
        unsafe { ClientError::take(ffi::rd_kafka_begin_transaction(self.ptr())) }?;
        *crate::sync::lock(&self.native().auth.denial) = None;
        Ok(())
    }

    /// What has made the open transaction fail, if anything has.
    pub fn transaction_failure(&self) -> Option<ClientError> {
        // librdkafka reveals it only in the error of a call, and a second begin always fails.
        self.begin_transaction().err().filter(|error| error.code != Code::WRONG_STATE)
    }

    pub fn send_offset(
        &self,
        offset: Entry,
        member: &GroupMetadata,
        timeout: Duration,
    ) -> Result<(), ClientError> {
        let (list, member) = (List::new(&[offset]), member.0.as_ptr());
        // SAFETY: all pointers are live for the call, and the error object is ours.
        unsafe {
            let timeout = ffi::millis(timeout);
            let error =
                ffi::rd_kafka_send_offsets_to_transaction(self.ptr(), list.ptr(), member, timeout);
            ClientError::take(error)
        }
    }

    pub fn commit_transaction(&self, timeout: Duration) -> Result<(), CommitFailure> {
        // SAFETY: the handle is live, and the error object is null or ours.
        unsafe {
            let error = ffi::rd_kafka_commit_transaction(self.ptr(), ffi::millis(timeout));
            let is_certain = !error.is_null() && ffi::rd_kafka_error_txn_requires_abort(error) != 0;
            ClientError::take(error)
                .map_err(|error| CommitFailure { error: reworded(error), is_certain })
        }
    }

    pub fn abort_transaction(&self, timeout: Duration) -> Result<(), ClientError> {
        // SAFETY: the handle is live, and the error object is ours.
        unsafe {
            ClientError::take(ffi::rd_kafka_abort_transaction(self.ptr(), ffi::millis(timeout)))
        }
    }
}
