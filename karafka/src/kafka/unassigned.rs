//! Makes a classic group assign the partitions that it has missed.
//!
//! A static member that returns within its session gets its old partitions back with no rebalance,
//! even if partitions were added meanwhile. And an eager member that rejoins because a topic grew
//! causes none either, so a leader that does not read that topic never notices.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::setup::{MemberSetup, Subscribed};
use crate::client::{AdminClient, ClientError, ConsumerClient, Notice};

/// Between two rounds of a cooperative rebalance, some partitions have no owner for a moment.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(3);
const LISTING_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_JOIN: Duration = Duration::from_secs(60);
const JOIN_POLL: Duration = Duration::from_millis(20);

/// Blocks until all partitions of the member's topics have an owner, or it is no longer wanted.
pub(super) fn ensure_assigned(setup: &MemberSetup, is_wanted: impl Fn() -> bool) {
    let mut were_unassigned = false;
    while is_wanted() {
        match has_unassigned(setup, &is_wanted) {
            Ok(Some(false)) => return,
            Ok(Some(true)) if were_unassigned => {
                were_unassigned = false;
                let joined = join_and_leave(setup, &is_wanted);
                joined.unwrap_or_else(|it| setup.report_problem("cannot start a rebalance", &it));
            }
            Ok(found) => were_unassigned = found.is_some(),
            Err(_) if !is_wanted() => {}
            Err(error) => setup.report_problem("cannot look for unassigned partitions", &error),
        }
        std::thread::sleep(LOOK_AGAIN_AFTER);
    }
}

/// `None` while the group rebalances.
fn has_unassigned(
    setup: &MemberSetup,
    is_wanted: impl Fn() -> bool,
) -> Result<Option<bool>, ClientError> {
    let (admin, members) =
        AdminClient::new(&setup.consumer)?.members(setup.id.group(), is_wanted)?;
    let Some(members) = members else { return Ok(None) };
    let assigned = members.iter().flat_map(|member| &member.partitions);
    let assigned = HashSet::<_>::from_iter(assigned.map(|it| (&*it.topic, it.partition)));
    let mut sizes = admin.topic_sizes(LISTING_TIMEOUT)?.into_iter();
    Ok(Some(sizes.any(|(topic, size)| {
        setup.subscribed.iter().any(|subscribed| subscribed.matches(&topic))
            && (0..size).any(|number| !assigned.contains(&(&*topic, number)))
    })))
}

/// librdkafka has no call that asks for a rebalance, but a new member causes one.
fn join_and_leave(setup: &MemberSetup, is_wanted: impl Fn() -> bool) -> Result<(), ClientError> {
    let mut properties = setup.consumer.clone();
    properties.remove("group.instance.id");
    let topics = setup.subscribed.iter().map(Subscribed::for_broker);
    let client = ConsumerClient::new(&properties, topics, || ())?;
    let deadline = Instant::now() + LONGEST_JOIN;
    while is_wanted() && Instant::now() < deadline {
        match client.poll() {
            Some(Notice::Assign(_)) => break,
            Some(_) => {}
            None => std::thread::sleep(JOIN_POLL),
        }
    }
    client.leave()
}
