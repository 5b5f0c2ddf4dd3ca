//! What a member must know to leave its group safely. `leave.rs` says why.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::properties::Properties;
use crate::sync::lock;

pub(super) struct LeaveState {
    /// The member has no static id, and uses the classic protocol.
    pub is_classic_dynamic: bool,
    /// How many rebalance events have been polled, and still await an assign or unassign.
    unanswered: AtomicUsize,
    has_begun: Mutex<bool>,
}

impl LeaveState {
    pub fn new(properties: &Properties) -> Self {
        let is_classic_dynamic =
            super::is_classic(properties) && !properties.contains_key("group.instance.id");
        Self { is_classic_dynamic, unanswered: AtomicUsize::new(0), has_begun: Mutex::new(false) }
    }

    pub fn note_request(&self) {
        self.unanswered.fetch_add(1, SeqCst);
    }

    pub fn note_answer(&self) {
        let _ = self.unanswered.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }

    pub fn owes_answer(&self) -> bool {
        self.unanswered.load(SeqCst) > 0
    }

    pub fn note_all_answered(&self) {
        self.unanswered.store(0, SeqCst);
    }

    /// Marks the close as begun, and returns whether this is the first time.
    pub fn begin(&self) -> bool {
        !std::mem::replace(&mut *lock(&self.has_begun), true)
    }

    /// Runs `call` unless the close has begun, and keeps it from beginning meanwhile.
    pub fn unless_begun<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        let has_begun = lock(&self.has_begun);
        (!*has_begun).then(call)
    }
}
