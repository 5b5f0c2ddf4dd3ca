//! The route model and its checks, shared by karafka's macros and its runtime.
//!
//! This crate is an implementation detail of `karafka`, with no stable API of its own.

mod effective;

pub use effective::{Effective, InitialOffset};
