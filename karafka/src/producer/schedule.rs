//! Asks a scheduler to send a record later.

use std::time::SystemTime;

use super::{Delivery, Producer, SendError, spans};
use crate::client::ClientError;
use crate::record::Record;
use crate::schedule::Envelope;

impl Producer {
    /// Has the `#[scheduled_messages]` route of `schedules_topic` send `record` at the time `at`,
    /// or at once if that has passed. It replaces an earlier schedule with this id.
    ///
    /// It returns when the broker has the schedule. The id must not be empty, and the time must lie
    /// before the year 10000.
    pub fn schedule<T: AsRef<str>, I: AsRef<str>, R: Into<Record>>(
        &self,
        schedules_topic: T,
        id: I,
        at: SystemTime,
        record: R,
    ) -> impl Future<Output = Result<Delivery, SendError>> + Send + use<'_, T, I, R> {
        // The payload comes later. Without one, the span would call this a tombstone.
        let mut keyed = Record::new(schedules_topic).key(id.as_ref()).payload([]);
        let mut record = record.into();
        async move {
            self.bind(&mut record).await?;
            let span = self.span(std::slice::from_mut(&mut keyed));
            span.stamp(&mut record);
            let envelope = super::check(&record)
                .map_err(|why| format!("the record to be scheduled is wrong: {why}"))
                .and_then(|timestamp| Envelope::seal(at, &record, timestamp));
            spans::end(span, self.write_schedule(keyed, envelope.map(Some)).await)
        }
    }

    /// Removes the schedule with this id, if there is one. A cancellation that returns before the
    /// schedule is due always wins.
    pub fn cancel_schedule<T: AsRef<str>, I: AsRef<str>>(
        &self,
        schedules_topic: T,
        id: I,
    ) -> impl Future<Output = Result<Delivery, SendError>> + Send + use<'_, T, I> {
        let mut keyed = Record::new(schedules_topic).key(id.as_ref());
        async move {
            let span = self.span(std::slice::from_mut(&mut keyed));
            spans::end(span, self.write_schedule(keyed, Ok(None)).await)
        }
    }

    async fn write_schedule(
        &self,
        keyed: Record,
        payload: Result<Option<Vec<u8>>, String>,
    ) -> Result<Delivery, SendError> {
        let refusal = |why: &str| self.refuse(&keyed.topic, ClientError::invalid(why));
        if keyed.key.as_ref().is_none_or(Vec::is_empty) {
            return Err(refusal("a schedule's id is empty; give it one that you can cancel it by"));
        }
        let payload = payload.map_err(|why| refusal(&why))?;
        self.send_as_it_is(&Record { payload, needs_java_partitioner: true, ..keyed }).await
    }
}
