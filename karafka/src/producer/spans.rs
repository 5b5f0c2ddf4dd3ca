//! The spans of a producer's sends.

use super::{Delivery, Producer, SendError};
use crate::record::Record;
use crate::trace::SendSpan;

impl Producer {
    pub(super) fn span(&self, records: &mut [Record]) -> SendSpan {
        if self.0.is_traced { SendSpan::begin(records) } else { SendSpan::NONE }
    }

    pub(super) fn span_of_copy(&self, record: &Record) -> SendSpan {
        if self.0.is_traced { SendSpan::of_copy(record) } else { SendSpan::NONE }
    }
}

pub(super) fn end(
    span: SendSpan,
    result: Result<Delivery, SendError>,
) -> Result<Delivery, SendError> {
    match &result {
        Ok(delivery) => span.written(delivery.partition, delivery.offset),
        Err(error) => span.failed(error.code()),
    }
    result
}
