//! A consumer group's offsets, as the broker has them.

use std::ffi::{CStr, CString, c_char};
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use super::{REQUEST_TIMEOUT, bystander, client_config};
use crate::{Topic, eventually, eventually_eq, fresh_name};

/// What a group has stored for a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// The next offset to read.
    pub offset: i64,
    /// The text beside it; empty if there is none.
    pub metadata: String,
}

/// A member of a group, as the broker describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMember {
    /// It lasts as long as the membership.
    pub id: String,
    /// Its `client.id`.
    pub client_id: String,
    /// Its `group.instance.id`; empty if it has none.
    pub static_id: String,
    /// How many partitions it has.
    pub partitions: usize,
}

/// A consumer group, seen from outside.
pub struct Group {
    address: String,
    id: String,
    bystander: BaseConsumer,
}

impl Group {
    /// The group with this id on the broker at `address`.
    pub fn new(address: &str, id: &str) -> Self {
        Self { address: address.to_owned(), id: id.to_owned(), bystander: bystander(address, id) }
    }

    /// The id on the broker.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What is stored for each partition of `topic`.
    #[track_caller]
    pub fn commits(&self, topic: &Topic) -> Vec<Option<Commit>> {
        let stored = eventually(&format!("the offsets of group {}", self.id), || {
            let mut partitions = TopicPartitionList::new();
            partitions.add_partition_range(topic.name(), 0, topic.partitions().end - 1);
            let stored = self.bystander.committed_offsets(partitions, REQUEST_TIMEOUT)?;
            stored.elements().iter().try_for_each(|partition| partition.error()).map(|()| stored)
        });
        let commits = stored.elements().into_iter().map(|partition| {
            let offset = partition.offset().to_raw().filter(|offset| *offset >= 0)?;
            Some(Commit { offset, metadata: partition.metadata().to_owned() })
        });
        commits.collect()
    }

    /// The committed offset of each partition, with 0 where there is none: nothing has been passed.
    #[track_caller]
    pub fn offsets(&self, topic: &Topic) -> Vec<i64> {
        let commits = self.commits(topic).into_iter();
        commits.map(|commit| commit.map_or(0, |commit| commit.offset)).collect()
    }

    /// Waits until exactly these offsets are committed, one for each partition.
    #[track_caller]
    pub fn wait_for_offsets(&self, topic: &Topic, offsets: &[i64]) {
        eventually_eq("the committed offsets", offsets.to_vec(), || self.offsets(topic));
    }

    /// Waits until the group has committed the present end of every partition.
    #[track_caller]
    pub fn wait_for_no_lag(&self, topic: &Topic) {
        self.wait_for_offsets(topic, &topic.end_offsets());
    }

    /// Waits until the broker calls the group stable, with this many members.
    #[track_caller]
    pub fn wait_for_members(&self, count: usize) {
        let members = || stable_members(&self.bystander, &self.id).map(|members| members.len());
        eventually_eq("the members of the stable group", Some(count), members);
    }

    /// Waits until the group is stable with `count` members that each have some of the
    /// `partitions`, and all of them together. Gives them in the order of their client ids.
    #[track_caller]
    pub fn wait_for_sharing(&self, count: usize, partitions: usize) -> Vec<GroupMember> {
        eventually(&format!("{count} members to share {partitions} partitions"), || {
            let mut members = stable_members(&self.bystander, &self.id).unwrap_or_default();
            members.sort_by(|a, b| a.client_id.cmp(&b.client_id));
            let shares = members.iter().map(|member| member.partitions);
            let is_shared =
                shares.clone().all(|share| share > 0) && shares.sum::<usize>() == partitions;
            if members.len() == count && is_shared { Ok(members) } else { Err(members) }
        })
    }

    /// How many members it has, or 0 while it is rebalancing.
    pub fn member_count(&self) -> usize {
        stable_members(&self.bystander, &self.id).unwrap_or_default().len()
    }

    /// Stores an offset, as an earlier program would have. The group must have no members.
    #[track_caller]
    pub fn commit(&self, topic: &Topic, partition: i32, offset: i64, metadata: &str) {
        let list = entry(topic, partition, offset, metadata);
        eventually("a commit", || self.bystander.commit(&list, CommitMode::Sync));
    }

    /// The same, with a leader epoch and no metadata.
    #[track_caller]
    #[allow(unsafe_code)]
    pub fn commit_in_epoch(&self, topic: &Topic, partition: i32, offset: i64, epoch: i32) {
        let list = entry(topic, partition, offset, "");
        // SAFETY: the list is live, and has one element.
        unsafe { sys::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems, epoch) };
        eventually("a commit", || self.bystander.commit(&list, CommitMode::Sync));
    }

    /// Stores an offset behind the back of the partition's owner. The broker takes that from any
    /// member, so this joins the cooperative group for a moment, with a topic of its own.
    #[track_caller]
    pub fn commit_as_member(&self, topic: &Topic, partition: i32, offset: i64, metadata: &str) {
        let own = Topic::create(&self.address, &fresh_name(), 1);
        let member: BaseConsumer = client_config(&self.address)
            .set("group.id", &self.id)
            .set("enable.auto.commit", "false")
            .set("partition.assignment.strategy", "cooperative-sticky")
            .create()
            .expect("valid consumer settings");
        member.subscribe(&[own.name()]).expect("a subscription");
        let list = entry(topic, partition, offset, metadata);
        eventually_eq("a member's commit", true, || {
            let _ = member.poll(Duration::from_millis(50));
            member.assignment().is_ok_and(|assigned| assigned.count() > 0)
                && member.commit(&list, CommitMode::Sync).is_ok()
        });
    }
}

fn entry(topic: &Topic, partition: i32, offset: i64, metadata: &str) -> TopicPartitionList {
    let list = topic.at(partition, offset);
    list.elements()[0].set_metadata(metadata);
    list
}

/// rdkafka's own `fetch_group_list` does not see groups of the consumer protocol.
#[allow(unsafe_code)]
fn stable_members(consumer: &BaseConsumer, id: &str) -> Option<Vec<GroupMember>> {
    const STABLE: sys::rd_kafka_consumer_group_state_t =
        sys::rd_kafka_consumer_group_state_t::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE;
    let id = CString::new(id).expect("a group id without NUL");
    let client = consumer.client().native_ptr();

    // SAFETY: `consumer` outlives the queue, and the request copies `id`. The request's own timeout
    // ends the poll with an event, which is this request's result since the queue has no other
    // use. The description is read only if there is one, and before its event is destroyed.
    // Its texts are null or end with NUL, and each member has an assignment with a list.
    unsafe {
        let queue = sys::rd_kafka_queue_new(client);
        let mut ids = [id.as_ptr()];
        sys::rd_kafka_DescribeConsumerGroups(client, ids.as_mut_ptr(), 1, std::ptr::null(), queue);
        let event = sys::rd_kafka_queue_poll(queue, -1);
        let result = sys::rd_kafka_event_DescribeConsumerGroups_result(event);
        let mut described = 0;
        let groups = sys::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut described);
        let text = |text: *const c_char| match text.is_null() {
            true => String::new(),
            false => CStr::from_ptr(text).to_string_lossy().into_owned(),
        };
        let member = |index| {
            let member = sys::rd_kafka_ConsumerGroupDescription_member(*groups, index);
            let assignment = sys::rd_kafka_MemberDescription_assignment(member);
            GroupMember {
                id: text(sys::rd_kafka_MemberDescription_consumer_id(member)),
                client_id: text(sys::rd_kafka_MemberDescription_client_id(member)),
                static_id: text(sys::rd_kafka_MemberDescription_group_instance_id(member)),
                partitions: (*sys::rd_kafka_MemberAssignment_partitions(assignment)).cnt as usize,
            }
        };
        let count = (described == 1
            && sys::rd_kafka_ConsumerGroupDescription_state(*groups) == STABLE)
            .then(|| sys::rd_kafka_ConsumerGroupDescription_member_count(*groups));
        let members = count.map(|count| (0..count).map(member).collect());
        sys::rd_kafka_event_destroy(event);
        sys::rd_kafka_queue_destroy(queue);
        members
    }
}
