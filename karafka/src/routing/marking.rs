//! Lets generated code ask how a consumer marks.

use std::marker::PhantomData;

use crate::consumer::Declared;

/// Has an `IS_MANUAL` for any type, so that one that is no consumer draws no second error.
#[derive(Debug)]
pub struct Marking<C>(PhantomData<C>);

impl<C: Declared> Marking<C> {
    /// Whether `C` has `marking = manual`.
    pub const IS_MANUAL: bool = C::MANUAL_MARKING;
}

/// What the compiler falls back to for a type that is no consumer.
pub trait NoMarking {
    /// It is not.
    const IS_MANUAL: bool = false;
}

impl<C> NoMarking for Marking<C> {}
