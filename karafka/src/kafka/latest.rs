//! Where a route with `initial_offset(latest)` starts.
//!
//! `latest` skips only what exists when the route first runs in its group, and Kafka does not say
//! when that was. So the first member commits the latest offsets of all the route's partitions, its
//! own or not, in one request. A partition without a commit must then have been added later.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::client::{ClientError, ConsumerClient, Entry};

/// Names the route that reads a topic, if that route starts at `latest`.
pub(crate) type LatestRoute = Arc<dyn Fn(&str) -> Option<Arc<str>> + Send + Sync>;

/// Returns the commits of all the route's partitions, and makes the first ones if there are none.
/// `sizes_at_start` has the partition counts from when this member started, which identifies new
/// partitions while nothing is committed yet. `check` can refuse each commit.
pub(super) fn begin(
    client: &ConsumerClient,
    is_of_route: impl Fn(&str) -> bool,
    sizes_at_start: &HashMap<String, i32>,
    check: impl Fn(&Entry) -> Result<(), ClientError>,
    timeout: Duration,
) -> Result<Vec<Entry>, ClientError> {
    let sizes = client.topic_sizes(timeout)?.into_iter().filter(|(topic, _)| is_of_route(topic));
    let partitions = Vec::from_iter(sizes.flat_map(|(topic, size)| {
        let topic = Arc::<str>::from(topic);
        (0..size).map(move |number| Entry::new(topic.clone(), number, ConsumerClient::LATEST))
    }));
    let committed = || {
        let commits = client.committed(&partitions, timeout).and_then(without_errors)?;
        Ok::<_, ClientError>(commits.iter().any(|it| it.offset >= 0).then_some(commits))
    };
    if let Some(commits) = committed()? {
        return Ok(commits);
    }
    let mut starts = without_errors(client.offsets_at(&partitions, timeout)?)?;
    for start in &mut starts {
        if sizes_at_start.get(&*start.topic).is_none_or(|&size| start.partition >= size) {
            (start.offset, start.leader_epoch) = (0, None);
        }
    }
    // Another member may have been quicker, and may have handled messages since.
    match committed()? {
        Some(commits) => Ok(commits),
        None => {
            starts.iter().try_for_each(check)?;
            client.commit_and_wait(&starts, timeout).map(|()| starts)
        }
    }
}

fn without_errors(answers: Vec<Entry>) -> Result<Vec<Entry>, ClientError> {
    answers.iter().try_for_each(|answer| answer.code.result()).map(|()| answers)
}
