//! The built-in filters: `expire`, `delay` and `throttle`.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use karafka_rules::{Effective, Throttle};

use super::Partition;
use crate::chunk::Run;
use crate::event::PartitionId;
use crate::machine::{Job, Work};
use crate::sync::lock;
use crate::time;

/// Why a message goes no further.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Drop,
    Hold(Duration),
}

/// A message's age, which is at least the time since it was fetched: a producer's clock may be
/// years ahead, and that must not hold a partition for as long.
pub(super) fn age(timestamp: Option<SystemTime>, arrived: Instant) -> Duration {
    let by_timestamp = timestamp.and_then(|sent| time::wall().duration_since(sent).ok());
    by_timestamp.unwrap_or_default().max(time::now().saturating_duration_since(arrived))
}

pub(super) fn by_age(options: &Effective, age: impl FnOnce() -> Duration) -> Result<(), Stop> {
    let Some(age) = options.expire.or(options.delay).map(|_| age()) else { return Ok(()) };
    match (options.expire, options.delay) {
        (Some(expire), _) if age > expire => Err(Stop::Drop),
        (_, Some(delay)) if age < delay => Err(Stop::Hold(delay - age)),
        _ => Ok(()),
    }
}

/// Drops a call's messages that expired after passing the filters, while they waited for their key
/// or in a backoff. `None` if no message is left.
pub(super) fn without_expired(partition: &Partition, lane: usize, job: Job) -> Option<Job> {
    let (Some(expire), Work::Consume(runs)) = (partition.route.policy.options.expire, &job.work)
    else {
        return Some(job);
    };
    let (mut expired, mut kept) = (Vec::new(), Vec::new());
    for Run { chunk, indices } in &**runs {
        for index in indices.clone() {
            let age = age(time::from_millis(chunk.get(index).timestamp), chunk.arrived());
            let message = Run { chunk: chunk.clone(), indices: index..index + 1 };
            Run::append(if age > expire { &mut expired } else { &mut kept }, message);
        }
    }
    if expired.is_empty() {
        return Some(job);
    }
    partition.update(|coordinator, _| coordinator.expired(lane, job.epoch, &expired));
    (!kept.is_empty()).then(|| Job { work: Work::Consume(kept.into()), ..job })
}

/// The throttles of a route's partitions. They outlast an assignment, since a rebalance often gives
/// a partition straight back.
#[derive(Default)]
pub(super) struct Throttles(Mutex<HashMap<PartitionId, Arc<Mutex<Window>>>>);

impl Throttles {
    pub fn of(&self, partition: &PartitionId, throttle: Throttle) -> Arc<Mutex<Window>> {
        let (mut windows, now) = (lock(&self.0), time::now());
        windows.retain(|_, window| Arc::strong_count(window) > 1 || lock(window).count_at(now) > 0);
        let new = || Arc::new(Mutex::new(Window::new(throttle)));
        windows.entry(partition.clone()).or_insert_with(new).clone()
    }
}

/// Lets at most `limit` messages through in any period of length `per`.
pub(super) struct Window {
    throttle: Throttle,
    /// The messages passed in the last `per`, in buckets of `per / 1000` to bound memory.
    passed: VecDeque<Group>,
    count: usize,
}

struct Group {
    first: Instant,
    last: Instant,
    count: usize,
}

impl Window {
    fn new(throttle: Throttle) -> Self {
        Self { throttle, passed: VecDeque::new(), count: 0 }
    }

    /// How many have passed in the last `per`.
    fn count_at(&mut self, now: Instant) -> usize {
        let per = self.throttle.per;
        while let Some(old) = self.passed.pop_front_if(|group| now - group.last >= per) {
            self.count -= old.count;
        }
        self.count
    }

    /// Counts one message, if there is room for it.
    pub fn admit(&mut self, now: Instant) -> Result<(), Stop> {
        let Throttle { limit, per } = self.throttle;
        let is_full = self.count_at(now) >= limit;
        if let Some(oldest) = self.passed.front().filter(|_| is_full) {
            return Err(Stop::Hold(per - (now - oldest.last)));
        }
        self.count += 1;
        match self.passed.back_mut().filter(|group| now - group.first < per / 1000) {
            Some(group) => (group.last, group.count) = (now, group.count + 1),
            None => self.passed.push_back(Group { first: now, last: now, count: 1 }),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn no_stretch_has_more_than_the_limit_and_the_rate_is_reached() {
        let (mut window, start) =
            (Window::new(Throttle { limit: 50, per: SECOND }), Instant::now());
        let (mut random, mut now, mut passed) = (fastrand::Rng::with_seed(1), start, Vec::new());
        while now < start + 100 * SECOND {
            match window.admit(now) {
                Err(Stop::Hold(wait)) => now += wait,
                _ => passed.push(now),
            }
            now += Duration::from_micros(random.u64(0..3000));
        }
        assert!(passed.windows(51).all(|times| times[50] - times[0] >= SECOND));
        assert!(passed.len() > 4900);
    }

    #[test]
    fn a_message_is_held_while_young_and_dropped_when_old() {
        let options =
            Effective { delay: Some(5 * SECOND), expire: Some(9 * SECOND), ..Effective::default() };
        let verdicts = [2, 5, 9, 10].map(|seconds| by_age(&options, || seconds * SECOND));
        assert_eq!(verdicts, [Err(Stop::Hold(3 * SECOND)), Ok(()), Ok(()), Err(Stop::Drop)]);
    }

    #[test]
    fn a_timestamp_in_the_future_ages_from_its_arrival() {
        let future = SystemTime::now() + 1000 * SECOND;
        assert!(age(Some(future), Instant::now() - SECOND) >= SECOND);
    }
}
