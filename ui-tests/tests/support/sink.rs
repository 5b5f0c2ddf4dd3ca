//! A correct consumer, for the cases whose mistake is elsewhere.

use karafka::prelude::*;

#[karafka::consumer]
pub struct Sink;

impl Consumer for Sink {
    async fn consume(&mut self, _: &Batch<()>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}
