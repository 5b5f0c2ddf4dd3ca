//! Records that a call sends are never lost, or blamed on another.
