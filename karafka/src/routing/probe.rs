//! Lets generated code use a route's type without a second error if that is no consumer.
//!
//! The compiler prefers the inherent items of [`Probe`], and takes those of [`NoConsumer`] where
//! their bound does not hold.

use std::marker::PhantomData;

use crate::consumer::Consumer;
use crate::contract::Contract;

/// What is known about `C`.
#[derive(Debug)]
pub struct Probe<C>(PhantomData<C>);

impl<C: Consumer> Probe<C> {
    /// Whether `C` has `marking = manual`.
    pub const MARKS_MANUALLY: bool = C::MANUAL_MARKING;
    /// Whether `C` has `offset_metadata = ..`.
    pub const CHECKPOINTS: bool = C::CHECKPOINTS;

    /// The route as it is.
    pub fn pass<R>(route: R) -> R {
        route
    }
}

/// The stand-ins, for a build that fails anyway.
pub trait NoConsumer {
    /// It does not.
    const MARKS_MANUALLY: bool = false;
    /// It does not.
    const CHECKPOINTS: bool = false;

    /// Hides the route's type, so that the calls on it go unchecked.
    fn pass<R, Unknown>(_: R) -> Unknown {
        unreachable!("a route to a type that is no consumer does not compile")
    }
}

impl<C> NoConsumer for Probe<C> {}

/// As [`Probe`], for what a route names as a contract.
#[derive(Debug)]
pub struct ContractProbe<C>(PhantomData<C>);

impl<C: Contract> ContractProbe<C> {
    /// The route as it is.
    pub fn pass<R>(route: R) -> R {
        route
    }
}

impl<C> NoConsumer for ContractProbe<C> {}
