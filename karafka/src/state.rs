//! Dependencies that come from the app's state.

/// A value that can be taken from the app's state `S`.
pub trait FromState<S> {
    /// Takes the value from `state`.
    fn from_state(state: &S) -> Self;
}

impl<S: Clone> FromState<S> for S {
    fn from_state(state: &S) -> Self {
        state.clone()
    }
}
