//! A state for routes that a test writes itself.

use std::sync::{Arc, Mutex};

use karafka_tests::eventually_eq;

/// What the app's code has done, a line each.
#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    pub fn add(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// Waits until there are exactly these lines, in any order.
    #[track_caller]
    pub fn wait_for<T: ToString>(&self, expected: impl IntoIterator<Item = T>) {
        let sorted = |mut lines: Vec<String>| {
            lines.sort();
            lines
        };
        let expected = sorted(expected.into_iter().map(|line| line.to_string()).collect());
        eventually_eq("the notes", expected, || sorted(self.all()));
    }
}
