//! How a member leaves its group.
//!
//! A call that reaches librdkafka's group handler just as that terminates gets no reply, and blocks
//! for ever. So once the close has begun, the handler is called only while it waits for us to
//! respond to a rebalance event, which keeps it alive.

use std::ptr;
use std::time::{Duration, Instant};

use super::{ClientError, ConsumerClient, ffi};

/// How long a client keeps trying to leave its group. librdkafka gives up sooner, at the session
/// timeout, unless that is very long.
const LONGEST_LEAVE: Duration = Duration::from_secs(120);
/// librdkafka raises no event when a client has left its group.
const POLL: Duration = Duration::from_millis(5);

impl ConsumerClient {
    /// Leaves the group, which can take a session timeout. From now on, nothing else may poll,
    /// assign or unassign. It fails after a fatal error, and does nothing a second time. It can
    /// hang, so wait for it only with a deadline: under an eager assignor, the close does not wait
    /// for the response to a rebalance event raised just before it.
    pub fn leave(&self) -> Result<(), ClientError> {
        if !self.leave_state.begin() {
            return Ok(());
        }
        self.native.interceptor.listings.stop();
        let deadline = Instant::now() + LONGEST_LEAVE;
        self.close()?;
        while !self.has_left() && Instant::now() < deadline {
            if self.owes_answer() {
                // The close may raise a rebalance event. This call returns only after it has.
                self.is_cooperative();
                self.answer_all();
            }
            std::thread::sleep(POLL);
        }
        self.native.fatal_error().map_or(Ok(()), Err)
    }

    pub fn is_leaving(&self) -> bool {
        self.leave_state.unless_begun(|| ()).is_none()
    }

    fn close(&self) -> Result<(), ClientError> {
        let (client, events) = (self.native.ptr(), self.events.ptr());
        // Under an eager assignor, the close forgets a pending rebalance event, so respond first.
        // The rebalance protocol is known only once there is such an event.
        if self.owes_answer() && !self.is_cooperative() {
            self.answer_all();
        }
        // A cooperative member that closes while it holds nothing does not tell the group, whose
        // next rebalance then waits a session timeout for it. One that unsubscribes does.
        if self.leave_state.is_classic_dynamic && self.holds_nothing() {
            // SAFETY: the handle is live.
            unsafe { ffi::rd_kafka_unsubscribe(client) };
        }
        // SAFETY: the handle and the queue are live, and the error object is ours.
        unsafe { ClientError::take(ffi::rd_kafka_consumer_close_queue(client, events)) }
    }

    fn owes_answer(&self) -> bool {
        self.discard_notices();
        self.leave_state.owes_answer()
    }

    /// Unassigns all partitions, which settles every pending rebalance event under any protocol.
    fn answer_all(&self) {
        self.discard_notices();
        self.leave_state.note_all_answered();
        // SAFETY: the handle is live; null means all.
        unsafe { ffi::rd_kafka_assign(self.native.ptr(), ptr::null_mut()) };
    }

    fn discard_notices(&self) {
        while self.poll().is_some() {}
    }

    fn holds_nothing(&self) -> bool {
        let mut list = ptr::null_mut();
        // SAFETY: the handle is live. The list stays null on failure, and is otherwise ours.
        unsafe {
            ffi::rd_kafka_assignment(self.native.ptr(), &raw mut list);
            let is_empty = list.as_ref().is_some_and(|list| list.cnt == 0);
            if !list.is_null() {
                ffi::rd_kafka_topic_partition_list_destroy(list);
            }
            is_empty
        }
    }

    fn has_left(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { ffi::rd_kafka_consumer_closed(self.native.ptr()) != 0 }
    }
}

/// Leaves first. With a commit or a LeaveGroup pending, destroying the handle would take just as
/// long, with a thread in a busy loop.
impl Drop for ConsumerClient {
    fn drop(&mut self) {
        let _ = self.leave();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::client::{Code, EmbeddedBroker, Entry, Notice};
    use crate::properties::Properties;

    const DEADLINE: Duration = Duration::from_secs(60);
    const PROTOCOLS: [(&str, &str); 3] = [
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("partition.assignment.strategy", "range"),
        ("group.protocol", "consumer"),
    ];

    fn join(address: &str, group: &str, protocol: (&str, &str)) -> (ConsumerClient, Vec<Entry>) {
        let properties = [("bootstrap.servers", address), ("group.id", group), protocol];
        let properties = Properties::from(properties.map(|(k, v)| (k.to_owned(), v.to_owned())));
        let client = ConsumerClient::new(&properties, ["orders".into()], || ()).unwrap();
        let deadline = Instant::now() + DEADLINE;
        loop {
            assert!(Instant::now() < deadline, "the group should assign partitions");
            match client.poll() {
                Some(Notice::Assign(partitions)) => return (client, partitions),
                _ => std::thread::sleep(POLL),
            }
        }
    }

    fn join_and_leave(address: &str, group: &str, protocol: (&str, &str), answers: bool) {
        let (client, partitions) = join(address, group, protocol);
        if answers {
            client.assign(&partitions).unwrap();
        }

        client.leave().unwrap();

        assert!(client.has_left());
        assert_eq!(client.group_metadata().err().map(|it| it.code), Some(Code::UNKNOWN_MEMBER_ID));
    }

    #[test]
    fn an_answer_that_fails_is_still_owed() {
        let broker = EmbeddedBroker::start(["orders"]).unwrap();
        let (client, partitions) = join(&broker.address(), "billing", PROTOCOLS[0]);

        assert!(client.unassign(&partitions).is_err());

        assert!(client.owes_answer());
    }

    #[test]
    fn a_member_leaves_whether_or_not_it_has_answered_its_assignment() {
        let broker = EmbeddedBroker::start(["orders"]).unwrap();
        let (done, results) = mpsc::channel();
        let cases = PROTOCOLS.into_iter().flat_map(|it| [(it, false), (it, true)]);
        let cases: Vec<_> = cases.cycle().take(60).collect();
        for (number, &(protocol, answers)) in cases.iter().enumerate() {
            let (address, done) = (broker.address(), done.clone());
            std::thread::spawn(move || {
                join_and_leave(&address, &format!("group-{number}"), protocol, answers);
                done.send(()).unwrap();
            });
        }
        drop(done);

        for _ in cases {
            results.recv_timeout(DEADLINE).expect("every member should leave");
        }
    }
}
