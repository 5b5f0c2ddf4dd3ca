// The rules for names hold for a `const` too.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    mod billing {
        use crate::sink::Sink;

        const ILLEGAL: &str = "new orders";
        const ORDERS: &str = "orders";
        const REFUNDS: &str = "refunds.eu";

        #[topic(ILLEGAL)]
        type Illegal = Sink;

        #[topic(ORDERS)]
        type SameAsALiteral = Sink;

        #[topic("orders")]
        type Literal = Sink;

        #[topic(REFUNDS)]
        type Refunds = Sink;

        mod private {
            const ALSO_REFUNDS: &str = "refunds.eu";

            #[topic(ALSO_REFUNDS)]
            type SameAsAConst = super::Sink;
        }
    }

    #[consumer_group("reports")]
    mod reports {
        const ORDERS: &str = "orders";
        const REFUNDS: &str = "refunds_eu";

        #[topic(ORDERS)]
        type FineInAnotherGroup = crate::sink::Sink;

        #[topic(REFUNDS)]
        type Collides = crate::sink::Sink;
    }
}

#[karafka::routes]
#[consumer_group("billing")]
mod mistyped {
    const NUMBER: u32 = 7;

    #[topic(NUMBER)]
    type Number = crate::sink::Sink;
}

fn main() {
    let _ = app::routes();
}
