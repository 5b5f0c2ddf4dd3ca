//! Dead letters: of five messages, the two that are at fault go to another topic.

use karafka::prelude::*;

#[karafka::routes]
#[consumer_group("billing")]
mod billing {
    use super::*;

    #[topic("amounts")]
    #[dead_letter_queue("amounts.dlq")]
    #[karafka::consumer(payload = i64)]
    struct Charge;

    impl Consumer for Charge {
        async fn consume(&mut self, batch: &Batch<i64>, ctx: &Ctx) -> karafka::Result {
            for message in batch {
                match message.payload()? {
                    ..0 => return Err(Error::permanent("the amount is negative")),
                    cents => println!("charged {cents}"),
                }
                ctx.mark(message);
            }
            Ok(())
        }
    }

    #[topic("amounts.dlq")]
    #[karafka::consumer]
    struct Review;

    impl Consumer for Review {
        async fn consume(&mut self, batch: &Batch, _: &Ctx) -> karafka::Result {
            for letter in batch {
                let header =
                    |name| String::from_utf8_lossy(letter.header(name).unwrap_or_default());
                let (offset, error) = (header("karafka-source-offset"), header("karafka-error"));
                println!("dead letter from offset {offset}: {error}");
            }
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let records =
        ["100", "ten", "200", "-5", "300"].map(|text| Record::new("amounts").payload(text));
    crate::stage::play(billing::routes(), records.into(), 5 + 2).await
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn only_the_messages_at_fault_are_set_aside() {
    let app = karafka::testing::TestApp::new(billing::routes()).await;
    for text in ["100", "ten", "200", "-5"] {
        app.send(Record::new("amounts").payload(text));
    }
    app.settle().await;
    let letters = app.dead_letters();
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| letter.text())), ["ten", "-5"]);
    assert_eq!(letters[1].header("karafka-error"), Some("the amount is negative"));
}
