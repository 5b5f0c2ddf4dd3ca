//! Filters: stale reminders and those of test accounts are dropped, and the rest are paced.

use std::time::{Duration, SystemTime};

use karafka::prelude::*;
use karafka::{Decision, Filter};

#[karafka::component]
struct NoTestAccounts;

impl Filter<String> for NoTestAccounts {
    fn decide(&mut self, message: Message<'_, String>) -> karafka::Result<Decision> {
        Ok(if message.payload()?.starts_with("test") { Decision::Drop } else { Decision::Pass })
    }
}

#[karafka::routes]
#[consumer_group("mail")]
mod mail {
    use super::*;

    #[topic("reminders")]
    #[expire("1h")]
    #[delay("500ms")]
    #[filter(NoTestAccounts)]
    #[throttle(limit = 1, per = "300ms")]
    #[karafka::consumer(payload = String, format = karafka::Text)]
    struct Remind;

    impl Consumer for Remind {
        async fn consume(&mut self, batch: &Batch<String>, ctx: &Ctx) -> karafka::Result {
            for message in batch {
                let age = ctx.now().duration_since(message.timestamp().ok_or("no timestamp")?)?;
                println!("reminded {} after {} ms", message.payload()?, age.as_millis());
            }
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let reminder = |account| Record::new("reminders").payload(account);
    let yesterday = SystemTime::now() - Duration::from_secs(24 * 3600);
    let mut records = vec![reminder("c-1").timestamp(yesterday)];
    records.extend(["c-2", "test-1", "c-3", "c-4"].map(reminder));
    crate::stage::play(mail::routes(), records, 5).await
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn stale_and_test_reminders_are_dropped_and_the_others_paced() {
    let app = karafka::testing::TestApp::new(mail::routes()).await;
    let (began, reminder) = (app.now(), |account| Record::new("reminders").payload(account));
    app.send(reminder("c-1").timestamp(began - Duration::from_secs(7200)));
    for account in ["c-2", "test-1", "c-3"] {
        app.send(reminder(account));
    }
    app.settle().await;
    let dropped = app.events().into_iter().map(|event| match event {
        karafka::Event::Filtered { count, .. } => count,
        _ => 0,
    });
    assert_eq!(dropped.sum::<usize>(), 2);
    assert!(app.now() >= began + Duration::from_millis(500 + 300 - 1));
}
