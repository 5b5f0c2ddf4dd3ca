// Numbers and durations that are unreadable, out of range or in the wrong order.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    use crate::sink::Sink;

    #[topic("a")]
    #[batch(max = 0, min = -1, wait = "25h")]
    #[timeout("0s")]
    #[max_in_flight(99999999999999999999999)]
    type OutOfRange = Sink;

    #[topic("b")]
    #[batch(max = "100", wait = "30")]
    #[retry(backoff = 5s, max_backoff = "soon")]
    #[initial_offset(lastest)]
    type Unreadable = Sink;

    #[topic("c")]
    #[batch(min = 20, max = 10)]
    #[retry(backoff = "60s")]
    type WrongOrder = Sink;

    #[batch(min = 600)]
    mod inherited {
        #[topic("d")]
        type First = super::Sink;

        #[topic("e")]
        type ReportedOnce = super::Sink;

        #[topic("f")]
        #[batch(max = 1000)]
        type Fine = super::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
