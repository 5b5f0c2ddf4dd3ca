// `#[recurring]` needs a name, a cron expression and a task, and takes few options.

use karafka::prelude::*;

#[recurring("outside", cron = "0 3 * * *")]
struct Outside;

#[karafka::component]
pub struct Report;

impl Task for Report {
    async fn run(&mut self, _: std::time::SystemTime, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

#[karafka::routes]
#[consumer_group("jobs")]
mod app {
    #[recurring(cron = "0 3 * * *")]
    type Nameless = super::Report;

    #[recurring("no time")]
    type Timeless = super::Report;

    #[recurring("a", cron = "0 3 * *")]
    type FourFields = super::Report;

    #[recurring("b", cron = "0 0 30 2 *")]
    type Never = super::Report;

    #[recurring("c", cron = "0 3 * * *", zone = "Europe/Warsow")]
    type Nowhere = super::Report;

    #[recurring("d", cron = "0 3 * * *")]
    #[batch(max = 5)]
    #[topic("orders")]
    type WithOptions = super::Report;

    #[recurring("d", cron = "0 4 * * *")]
    type Twin = super::Report;

    #[recurring("e", cron = "0 3 * * *")]
    #[karafka::component]
    struct NoTask;
}

fn main() {}
