//! What is left of the spans without the `opentelemetry` feature: nothing.

use tracing::Span;

use crate::client::Code;
use crate::event::PartitionId;
use crate::machine::{Outcome, Work};
use crate::record::Record;

pub(crate) struct SendSpan;

impl SendSpan {
    pub const NONE: Self = Self;

    pub fn begin(_: &mut [Record]) -> Self {
        Self
    }

    pub fn of_copy(_: &Record) -> Self {
        Self
    }

    pub fn stamp(&self, _: &mut Record) {}

    pub fn written(&self, _partition: i32, _offset: i64) {}

    pub fn failed(&self, _: Code) {}
}

pub(crate) struct CallSpan;

impl CallSpan {
    pub fn begin(_: &Span, _: &PartitionId, _: &Work) -> Self {
        Self
    }

    pub fn end(self, _: &Outcome) {}
}
