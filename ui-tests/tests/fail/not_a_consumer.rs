// Routes to types that lack the attribute, the trait or both.

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    #[topic("orders")]
    struct Neither;

    #[topic("refunds")]
    #[karafka::consumer]
    struct WithoutImpl;

    #[topic("invoices")]
    #[init(|_| 7)]
    type Number = u32;
}

fn main() {
    let _ = app::routes();
}
