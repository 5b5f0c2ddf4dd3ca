// A scheduler's topics are its own, and need legal names.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("timers")]
    mod timers {
        #[scheduled_messages("schedules")]
        struct Schedules;

        #[topic("schedules")]
        type SameGroup = crate::sink::Sink;

        #[scheduled_messages("schedules.store")]
        struct Nested;

        #[scheduled_messages(
            "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\
             xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\
             xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
        )]
        struct Long;
    }

    #[consumer_group("billing")]
    mod billing {
        #[scheduled_messages("schedules")]
        struct Second;

        #[topic("schedules_states")]
        type Lookalike = crate::sink::Sink;

        #[topic("a")]
        #[dead_letter_queue("schedules")]
        type IntoTheInbox = crate::sink::Sink;

        #[topic("b")]
        #[dead_letter_queue("schedules.invalid")]
        type IntoItsOwn = crate::sink::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
