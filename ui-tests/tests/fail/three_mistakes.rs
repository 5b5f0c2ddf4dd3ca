// One build shows every mistake, the compiler's own findings too.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    mod billing {
        #[topic("new orders")]
        type Orders = crate::sink::Sink;

        #[topic("refunds")]
        #[retry(backof = "5s")]
        type Refunds = crate::sink::Sink;

        #[topic("invoices")]
        type Invoices = String;
    }
}

fn main() {
    let _ = app::routes();
}
