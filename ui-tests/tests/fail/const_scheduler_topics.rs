// The rules for a scheduler's topics hold for constants too.

#[path = "../support/sink.rs"]
mod sink;

const SCHEDULES: &str = "schedules";
const STORE: &str = "schedules.store";
const UNDERSCORED: &str = "schedules_states";
const LONG: &str = match str::from_utf8(&[b'x'; 242]) {
    Ok(name) => name,
    Err(_) => unreachable!(),
};

#[karafka::routes]
mod app {
    #[consumer_group("timers")]
    mod timers {
        #[scheduled_messages(crate::SCHEDULES)]
        struct Schedules;

        #[topic(crate::SCHEDULES)]
        type SameGroup = crate::sink::Sink;

        #[scheduled_messages(crate::STORE)]
        struct Nested;

        #[scheduled_messages(crate::LONG)]
        struct Long;
    }

    #[consumer_group("billing")]
    mod billing {
        #[scheduled_messages(crate::SCHEDULES)]
        struct Second;

        #[topic(crate::UNDERSCORED)]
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
