//! A place where consumers wait until the test lets them on.

use karafka_tests::eventually;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, Default)]
struct State {
    open: bool,
    arrivals: usize,
}

/// Closed at first. It is leaked, and so `Copy`, which spares every script a row of clones.
#[derive(Clone, Copy)]
pub struct Gate(&'static watch::Sender<State>);

impl Gate {
    pub fn new() -> Self {
        Self(Box::leak(Box::default()))
    }

    pub fn open(self) {
        self.0.send_modify(|state| state.open = true);
    }

    pub fn is_open(self) -> bool {
        self.0.borrow().open
    }

    /// Fails until the gate is open.
    pub fn check(self) -> karafka::Result {
        if self.is_open() { Ok(()) } else { Err("the gate is closed".into()) }
    }

    /// Waits until the gate is open.
    pub async fn pass(self) {
        self.0.send_modify(|state| state.arrivals += 1);
        let _ = self.0.subscribe().wait_for(|state| state.open).await;
    }

    /// Waits without ever yielding, as code that cannot be cancelled does.
    pub fn pass_blocking(self) {
        self.0.send_modify(|state| state.arrivals += 1);
        // A worker that merely blocked would also hold up the tasks in its own queue.
        tokio::task::block_in_place(|| eventually("the gate to open", || self.check()));
    }

    /// Waits until at least `count` calls have come to the gate.
    #[track_caller]
    pub fn wait_for_arrivals(self, count: usize) {
        eventually(&format!("{count} arrivals at the gate"), || {
            let state = *self.0.borrow();
            if state.arrivals >= count { Ok(()) } else { Err(state) }
        });
    }
}
