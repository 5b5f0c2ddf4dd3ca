//! Faults that a test can plant in the listener, to show that the simulation catches them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Planted {
    /// It takes lost partitions for revoked ones.
    CommitAfterLoss,
    /// A drain does not wait for its commit.
    ReleaseBeforeCommit,
    /// A drain sets no timer.
    MissedDeadline,
}

#[cfg(test)]
thread_local! {
    pub(crate) static PLANTED: std::cell::Cell<Option<Planted>> = const { std::cell::Cell::new(None) };
}

#[cfg(test)]
pub(super) fn is(fault: Planted) -> bool {
    PLANTED.get() == Some(fault)
}

#[cfg(not(test))]
pub(super) fn is(_: Planted) -> bool {
    false
}
