// Routes without a group, and groups that are empty, repeated or nested.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[topic("orders")]
    type Homeless = crate::sink::Sink;

    #[subscription_group("urgent")]
    mod homeless {
        #[topic("orders")]
        type Orders = crate::sink::Sink;
    }

    #[consumer_group("idle")]
    mod idle {}

    #[consumer_group("")]
    mod unnamed {
        #[topic("orders")]
        type Orders = crate::sink::Sink;
    }

    #[consumer_group("billing")]
    mod billing {
        #[topic("orders")]
        type Orders = crate::sink::Sink;

        #[subscription_group("urgent")]
        mod urgent {
            #[topic("orders")]
            type Twice = crate::sink::Sink;

            #[subscription_group("inner")]
            mod nested {
                #[topic("refunds")]
                type Refunds = crate::sink::Sink;
            }
        }

        #[subscription_group("urgent")]
        mod repeated {
            #[topic("invoices")]
            type Invoices = crate::sink::Sink;
        }

        #[subscription_group("idle")]
        mod idle {}

        #[consumer_group("inner")]
        mod nested {
            #[topic("orders")]
            type Orders = crate::sink::Sink;
        }
    }

    #[consumer_group("billing")]
    mod repeated {
        #[cfg(true)]
        #[topic("orders")]
        type Orders = crate::sink::Sink;

        #[cfg(false)]
        #[topic("orders")]
        type NotInThisBuild = crate::sink::Sink;

        #[cfg(not(false))]
        #[topic("orders")]
        type InThisBuildToo = crate::sink::Sink;
    }
}

#[karafka::routes]
mod empty {}

fn main() {
    let _ = app::routes();
}
