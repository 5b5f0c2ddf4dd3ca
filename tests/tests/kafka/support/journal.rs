//! What the consumers of all members of a test did, in order.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use karafka::{Closed, Hook};
use karafka_tests::{Topic, eventually};

/// One call of a hook.
#[derive(Clone, Debug)]
pub struct CallRecord {
    pub member: usize,
    /// Counts the consumers that were built, from 0.
    pub instance: usize,
    pub partition: i32,
    pub hook: Hook,
    pub attempt: u32,
    pub collapsed: bool,
    pub errors: Vec<String>,
    /// The batch of a `consume`.
    pub offsets: Vec<i64>,
    pub keys: Vec<Vec<u8>>,
    /// The argument of a `closed`.
    pub reason: Option<Closed>,
    pub started: Instant,
    /// When it returned, panicked or was cancelled.
    pub ended: Option<Instant>,
}

/// A message whose work was done.
#[derive(Clone, Debug)]
pub struct Handled {
    pub member: usize,
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
}

#[derive(Default)]
struct Entries {
    calls: Vec<CallRecord>,
    /// Indexes into `calls`.
    running: Vec<usize>,
    overlaps: Vec<(CallRecord, CallRecord)>,
    handled: Vec<Handled>,
    instances: usize,
    members: usize,
}

/// Leaked, and so `Copy`, like a [`Gate`](super::Gate).
#[derive(Clone, Copy)]
pub struct Journal(&'static Mutex<Entries>);

/// Ends a call's record, however the call ends.
pub(super) struct RunningCall {
    journal: Journal,
    index: usize,
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        let mut entries = self.journal.entries();
        entries.calls[self.index].ended = Some(Instant::now());
        entries.running.retain(|index| *index != self.index);
    }
}

impl Journal {
    pub fn new() -> Self {
        Self(Box::leak(Box::default()))
    }

    pub(super) fn next_member(self) -> usize {
        let mut entries = self.entries();
        entries.members += 1;
        entries.members - 1
    }

    pub(super) fn next_instance(self) -> usize {
        let mut entries = self.entries();
        entries.instances += 1;
        entries.instances - 1
    }

    pub(super) fn begin(self, call: CallRecord) -> RunningCall {
        let mut entries = self.entries();
        let rival = entries.running.iter().map(|&index| &entries.calls[index]).find(|other| {
            (other.member, other.partition) == (call.member, call.partition)
                && other.keys.iter().any(|key| call.keys.contains(key))
        });
        if let Some(rival) = rival.cloned() {
            entries.overlaps.push((rival, call.clone()));
        }
        let index = entries.calls.len();
        entries.calls.push(call);
        entries.running.push(index);
        RunningCall { journal: self, index }
    }

    pub(super) fn add_handled(self, handled: Handled) {
        self.entries().handled.push(handled);
    }

    /// The calls of every hook, in the order of their start.
    pub fn all_calls(self) -> Vec<CallRecord> {
        self.entries().calls.clone()
    }

    pub fn calls(self, hook: Hook) -> Vec<CallRecord> {
        self.entries().calls.iter().filter(|call| call.hook == hook).cloned().collect()
    }

    pub fn calls_on(self, partition: i32, hook: Hook) -> Vec<CallRecord> {
        self.calls(hook).into_iter().filter(|call| call.partition == partition).collect()
    }

    pub fn hooks_of_instance(self, instance: usize) -> Vec<Hook> {
        self.calls_of_instance(instance).map(|call| call.hook).collect()
    }

    /// The offsets of all batches of an instance, in the order of delivery.
    pub fn given_to_instance(self, instance: usize) -> Vec<i64> {
        self.calls_of_instance(instance).flat_map(|call| call.offsets).collect()
    }

    fn calls_of_instance(self, instance: usize) -> impl Iterator<Item = CallRecord> {
        self.all_calls().into_iter().filter(move |call| call.instance == instance)
    }

    /// Waits until at least `count` calls of `hook` have begun, and gives all of them.
    #[track_caller]
    pub fn wait_for_calls(self, hook: Hook, count: usize) -> Vec<CallRecord> {
        eventually(&format!("{count} calls of {hook}"), || {
            let calls = self.calls(hook);
            if calls.len() >= count { Ok(calls) } else { Err(calls) }
        })
    }

    /// The offsets of each `consume`.
    pub fn batches(self) -> Vec<Vec<i64>> {
        self.calls(Hook::Consume).into_iter().map(|call| call.offsets).collect()
    }

    pub fn close_reasons(self) -> Vec<Closed> {
        self.calls(Hook::Closed).into_iter().filter_map(|call| call.reason).collect()
    }

    pub fn all_handled(self) -> Vec<Handled> {
        self.entries().handled.clone()
    }

    /// The offsets that were handled, in the order of handling, with repeats.
    pub fn handled(self, partition: i32) -> Vec<i64> {
        let entries = self.entries();
        entries.handled.iter().filter(|h| h.partition == partition).map(|h| h.offset).collect()
    }

    /// For scenarios that must also hold where only each key's order is promised.
    pub fn handled_sorted(self, partition: i32) -> Vec<i64> {
        let mut handled = self.handled(partition);
        handled.sort();
        handled
    }

    /// Waits until as many messages were handled as `expected` has, which must be those.
    #[track_caller]
    pub fn wait_for_handled(self, partition: i32, expected: impl IntoIterator<Item = i64>) {
        let expected: Vec<i64> = expected.into_iter().collect();
        let handled = eventually(&format!("partition {partition} to handle {expected:?}"), || {
            let handled = self.handled(partition);
            if handled.len() >= expected.len() { Ok(handled) } else { Err(handled) }
        });
        assert_eq!(handled, expected, "the handled offsets of partition {partition}");
    }

    /// Like [`wait_for_handled`](Self::wait_for_handled) on partition 0, in any order.
    #[track_caller]
    pub fn wait_for_handled_in_any_order(self, expected: impl IntoIterator<Item = i64>) {
        let expected: Vec<i64> = expected.into_iter().collect();
        eventually(&format!("{} messages to be handled", expected.len()), || {
            let count = self.handled(0).len();
            if count >= expected.len() { Ok(()) } else { Err(count) }
        });
        assert_eq!(self.handled_sorted(0), expected, "the handled offsets");
    }

    /// How often each offset below `end` was handled.
    fn counts(self, partition: i32, end: i64) -> Vec<u32> {
        let mut counts = vec![0; end as usize];
        for offset in self.handled(partition).into_iter().filter(|offset| *offset < end) {
            counts[offset as usize] += 1;
        }
        counts
    }

    /// Says which messages below these offsets, one for each partition, have not been handled.
    pub fn check_handled_below(self, ends: &[i64]) -> Result<(), String> {
        (0..).zip(ends).try_for_each(|(partition, &end)| {
            match runs_where(&self.counts(partition, end), |count| count == 0).as_slice() {
                [] => Ok(()),
                runs => Err(format!("{runs:?} unhandled below {end} in partition {partition}")),
            }
        })
    }

    #[track_caller]
    pub fn assert_handled_below(self, ends: &[i64]) {
        assert_eq!(self.check_handled_below(ends), Ok(()));
    }

    /// Asserts that the whole topic was handled once, with each key in order and never twice at
    /// a time. That is what every kind of route promises when nothing fails.
    #[track_caller]
    pub fn assert_handled_once_in_order(self, topic: &Topic) {
        let ends = topic.end_offsets();
        self.assert_handled_below(&ends);
        for (partition, &end) in (0..).zip(&ends) {
            let repeated = runs_where(&self.counts(partition, end), |count| count > 1);
            assert!(repeated.is_empty(), "{repeated:?} repeated in partition {partition}");
        }
        let mut last_by_key = HashMap::new();
        for handled in self.all_handled() {
            let previous =
                last_by_key.insert((handled.partition, handled.key.clone()), handled.offset);
            assert!(previous < Some(handled.offset), "{handled:?} came after {previous:?}");
        }
        self.assert_no_key_ran_twice_at_once();
    }

    #[track_caller]
    pub fn assert_no_key_ran_twice_at_once(self) {
        let overlap = self.entries().overlaps.first().cloned();
        assert!(overlap.is_none(), "two calls of one member shared a key: {overlap:?}");
    }

    fn entries(self) -> MutexGuard<'static, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The ranges of indexes whose counts match, since a list of thousands of offsets is unreadable.
fn runs_where(counts: &[u32], matches: impl Fn(u32) -> bool) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for index in (0..counts.len()).filter(|&index| matches(counts[index])) {
        match runs.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => runs.push(index..index + 1),
        }
    }
    runs
}
