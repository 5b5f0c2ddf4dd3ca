//! How fast a backlog is copied to another topic, with and without transactions.

use anyhow::{Result, ensure};

use super::Workload;
use super::drain::Drain;
use crate::contestants::Contestant;
use crate::job::Work;
use crate::order::PARTITIONS;
use crate::output::Follower;
use crate::report::Figure;
use crate::tally::Tally;

pub struct Transactions<'a>(pub Drain<'a>);

impl Workload for Transactions<'_> {
    fn title(&self) -> String {
        self.0.title()
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let Drain { broker, written, .. } = &self.0;
        let copies = broker.topic(PARTITIONS);
        let figures = self.0.run_with(contestant, Work::CopyTo(copies.name().to_owned()))?;
        let count = |tally: &mut Tally, order| tally.record(&order, None);
        let tally = Follower::start(broker, &copies, Tally::default(), count)?.finish()?;
        ensure!(tally.has_exactly(written), "the copies of `{}` are wrong", contestant.label());
        copies.delete();
        Ok(figures)
    }
}
