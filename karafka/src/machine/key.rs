//! The key that orders messages on lanes, and among parked ones.

/// Stands for the key that orders a message: a hash of it, with a random seed. Two keys with one
/// hash would only wait for each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KeyId(pub u64);
