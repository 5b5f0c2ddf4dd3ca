//! Scheduled messages: of three reminders, one is put off and one is cancelled.

use std::time::{Duration, SystemTime};

use karafka::prelude::*;

#[karafka::routes]
#[consumer_group("carts")]
mod carts {
    use super::*;

    #[scheduled_messages("schedules")]
    struct Schedules;

    #[topic("reminders")]
    #[karafka::consumer(payload = String)]
    struct Remind;

    impl Consumer for Remind {
        async fn consume(&mut self, batch: &Batch<String>, _: &Ctx) -> karafka::Result {
            for reminder in batch {
                crate::stage::show(format!("reminded {}", reminder.payload()?));
            }
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let app = crate::stage::start(carts::routes()).await?;
    let producer = app.producer();
    let remind = async |customer: &str, seconds| {
        let at = SystemTime::now() + Duration::from_secs(seconds);
        let reminder = Record::new("reminders").json(&format!("{customer} after {seconds} s"))?;
        anyhow::Ok(producer.schedule("schedules", customer, at, reminder).await?)
    };
    for customer in ["c-1", "c-2", "c-3"] {
        remind(customer, 3).await?;
    }
    // The same id replaces its schedule.
    remind("c-1", 4).await?;
    producer.cancel_schedule("schedules", "c-2").await?;

    crate::stage::await_lines(2).await?;
    crate::stage::stop(app).await
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_reminder_comes_the_next_day_unless_it_is_cancelled() {
    let app = karafka::testing::TestApp::new(carts::routes()).await;
    let day = Duration::from_secs(24 * 3600);
    for customer in ["c-1", "c-2"] {
        let reminder = Record::new("reminders").json(customer).unwrap();
        app.producer().schedule("schedules", customer, app.now() + day, reminder).await.unwrap();
    }
    app.advance(day / 2).await;
    app.producer().cancel_schedule("schedules", "c-2").await.unwrap();
    assert_eq!(app.records("reminders"), []);
    app.advance(day).await;
    assert_eq!(
        Vec::from_iter(app.records("reminders").iter().map(|it| it.json::<String>())),
        ["c-1"]
    );
}
