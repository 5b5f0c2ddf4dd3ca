//! A recurring task: a report every two seconds, whose first try fails.

use std::time::{SystemTime, UNIX_EPOCH};

use karafka::prelude::*;

#[karafka::routes]
#[consumer_group("reports")]
mod reports {
    use super::*;

    #[recurring("sales", cron = "*/2 * * * * *")]
    #[retry(backoff = "200ms")]
    #[karafka::component]
    struct Sales {
        tries: u32,
    }

    impl Task for Sales {
        async fn run(&mut self, due: SystemTime, ctx: &Ctx) -> karafka::Result {
            self.tries += 1;
            if self.tries == 1 {
                return Err("the warehouse does not answer".into());
            }
            let second = due.duration_since(UNIX_EPOCH)?.as_secs() % 60;
            crate::stage::show(format!("report on attempt {}, for second {second}", ctx.attempt()));
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let app = crate::stage::start(reports::routes()).await?;
    crate::stage::await_lines(2).await?;
    crate::stage::stop(app).await
}
