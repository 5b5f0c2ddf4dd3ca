//! Faults that a test can plant in the state machines, to show that the checkers catch them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Planted {
    /// The listener takes lost partitions for revoked ones.
    CommitAfterLoss,
    /// A drain does not wait for its commit.
    ReleaseBeforeCommit,
    /// A drain sets no timer.
    MissedDeadline,
    /// A message goes to a lane although its key is parked.
    Overtaking,
}

#[cfg(test)]
thread_local! {
    pub(crate) static PLANTED: std::cell::Cell<Option<Planted>> = const { std::cell::Cell::new(None) };
}

#[cfg(test)]
pub(super) fn is(fault: Planted) -> bool {
    PLANTED.get() == Some(fault)
}

#[cfg(feature = "fault-injection")]
static OVERTAKES: std::sync::OnceLock<()> = std::sync::OnceLock::new();

/// From now on, this process hands out messages whose key is parked.
#[cfg(feature = "fault-injection")]
pub fn plant_overtaking() {
    OVERTAKES.get_or_init(|| ());
}

#[cfg(not(test))]
pub(super) fn is(_fault: Planted) -> bool {
    #[cfg(feature = "fault-injection")]
    return _fault == Planted::Overtaking && OVERTAKES.get().is_some();
    #[cfg(not(feature = "fault-injection"))]
    false
}
