//! For how long a failure narrows a partition's lanes to one call at a time.

/// How much longer a collapse lasts than the one before it, if it comes soon after.
const GROWTH: usize = 4;

/// A collapse serves two kinds of failure. In an outage it retries one message, and must end as
/// soon as that succeeds. Where the lanes make each other fail, as in a deadlock, it prevents the
/// failure, and must last longer each time, or the partition would do little but back off.
#[derive(Debug, Default)]
pub(super) struct Collapse {
    /// While it is on, all messages below this offset are handled one call at a time.
    until: Option<i64>,
    /// A collapsed call has succeeded since it began, or since the last one failed.
    has_succeeded: bool,
    /// How many offsets past a failed message the next collapse lasts, if it comes soon.
    length: usize,
    /// A collapse counts as coming soon until this many more messages have succeeded in parallel.
    successes_needed: usize,
}

impl Collapse {
    pub fn is_on(&self) -> bool {
        self.until.is_some()
    }

    /// A call has failed beside others, with `first` unfinished. Returns whether a collapse begins.
    /// If the failure `is_repeated`, that message's next try must run collapsed.
    pub fn failed_in_parallel(&mut self, first: i64, is_repeated: bool, batch_max: usize) -> bool {
        let (begins, comes_soon) = (!self.is_on(), self.successes_needed > 0);
        if begins {
            self.length = if comes_soon { (self.length * GROWTH).clamp(1, batch_max) } else { 1 };
            (self.until, self.has_succeeded) = (Some(i64::MIN), false);
        }
        if comes_soon || is_repeated {
            self.until = self.until.max(Some(first.saturating_add(self.length as i64)));
        }
        begins
    }

    /// A collapsed call has failed, so parallel calls were not the cause. Retries get one message.
    pub fn failed_collapsed(&mut self) {
        (self.until, self.has_succeeded) = (Some(i64::MIN), false);
        (self.length, self.successes_needed) = (0, 0);
    }

    pub fn succeeded(&mut self, messages: usize, was_collapsed: bool) {
        match self.until {
            Some(_) => self.has_succeeded |= was_collapsed,
            None => self.successes_needed = self.successes_needed.saturating_sub(messages),
        }
    }

    /// The offset below which a collapsed call that starts at `first` must stay.
    pub fn end_of_call(&self, first: i64) -> Option<i64> {
        self.until.map(|until| until.max(first + 1))
    }

    /// Ends the collapse if it is over, and says so. `next` is the lowest offset that waits, or
    /// `None` if nothing is left.
    pub fn fans_out(&mut self, next: Option<i64>, batch_max: usize) -> bool {
        let is_over = |end: &mut i64| next.is_none_or(|next| self.has_succeeded && next >= *end);
        let fans_out = self.until.take_if(is_over).is_some();
        if fans_out && self.length > 0 {
            self.successes_needed = batch_max;
        }
        fans_out
    }

    /// After a seek, the offset at which the collapse was to end no longer applies.
    pub fn forget_offsets(&mut self) {
        self.until = self.until.map(|_| i64::MIN);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails at `first` beside other calls, and gives the end of the collapsed call from there.
    fn fail(collapse: &mut Collapse, first: i64) -> i64 {
        assert!(collapse.failed_in_parallel(first, false, 50));
        collapse.end_of_call(first).unwrap()
    }

    fn recover(collapse: &mut Collapse, next: i64) {
        assert!(!collapse.fans_out(Some(next), 50));
        collapse.succeeded(1, true);
        assert!(collapse.fans_out(Some(next), 50));
    }

    #[test]
    fn it_grows_while_the_lanes_keep_failing_and_starts_over_after_a_calm_batch() {
        let mut collapse = Collapse::default();
        let lengths = [0, 100, 200, 300, 400].map(|first| {
            let end = fail(&mut collapse, first);
            recover(&mut collapse, end);
            end - first
        });
        assert_eq!(lengths, [1, 4, 16, 50, 50]);
        collapse.succeeded(50, false);
        assert_eq!(fail(&mut collapse, 500), 501);
    }

    #[test]
    fn a_collapsed_call_that_fails_leaves_a_probe_of_one_message() {
        let mut collapse = Collapse::default();
        fail(&mut collapse, 0);
        recover(&mut collapse, 1);
        assert_eq!(fail(&mut collapse, 10), 14);
        collapse.failed_collapsed();
        assert_eq!(collapse.end_of_call(10), Some(11));
        recover(&mut collapse, 11);
    }
}
