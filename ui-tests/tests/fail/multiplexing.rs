// Numbers of connections that are misplaced, missing, out of range or out of order.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod misplaced {
    #[consumer_group("billing")]
    mod billing {
        #[topic("orders")]
        #[multiplexing(max = 4)]
        type Orders = crate::sink::Sink;

        #[multiplexing(max = 4)]
        mod no_group {
            #[topic("refunds")]
            type Refunds = crate::sink::Sink;

            #[topic("payouts")]
            type Payouts = crate::sink::Sink;
        }
    }
}

#[karafka::routes]
#[consumer_group("billing")]
mod values {
    #[subscription_group("no max")]
    #[multiplexing(min = 2)]
    mod a {
        #[topic("a")]
        type Route = crate::sink::Sink;
    }

    #[subscription_group("no key")]
    #[multiplexing(4)]
    mod b {
        #[topic("b")]
        type Route = crate::sink::Sink;
    }

    #[subscription_group("misspelt")]
    #[multiplexing(max = 4, scale_dealy = "5s")]
    #[multiplexing(min = 1)]
    mod c {
        #[topic("c")]
        type Route = crate::sink::Sink;
    }

    #[subscription_group("ranges")]
    #[multiplexing(max = 65, min = 0, boot = 2, scale_delay = "99ms")]
    mod d {
        #[topic("d")]
        type Route = crate::sink::Sink;
    }

    #[subscription_group("min above max")]
    #[multiplexing(max = 4, min = 5, boot = 4)]
    mod e {
        #[topic("e")]
        type Route = crate::sink::Sink;
    }

    #[subscription_group("boot above max")]
    #[multiplexing(max = 4, min = 1, boot = 5)]
    mod f {
        #[topic("f")]
        type Route = crate::sink::Sink;
    }

    #[subscription_group("boot below min")]
    #[multiplexing(max = 4, min = 3, boot = 2)]
    mod g {
        #[topic("g")]
        type Route = crate::sink::Sink;
    }

    #[subscription_group("boot below a fixed number")]
    #[multiplexing(max = 4, boot = 2)]
    mod h {
        #[topic("h")]
        type Route = crate::sink::Sink;
    }
}

fn main() {
    let _ = (misplaced::routes(), values::routes());
}
