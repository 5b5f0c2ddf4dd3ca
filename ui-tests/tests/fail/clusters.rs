// `#[cluster]` stands on a consumer group, and the rules for topics hold within each cluster.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[cluster("far")]
    mod around {
        #[consumer_group("a")]
        mod a {
            #[topic("a")]
            #[cluster("far")]
            type OnRoute = crate::sink::Sink;

            #[subscription_group("slow")]
            #[cluster("far")]
            mod slow {
                #[topic("b")]
                type B = crate::sink::Sink;
            }
        }
    }

    #[consumer_group("b")]
    #[cluster(far)]
    mod unquoted {
        #[topic("c")]
        type C = crate::sink::Sink;
    }

    #[consumer_group("c")]
    #[cluster("far")]
    mod first {
        #[scheduled_messages("schedules")]
        struct Schedules;
    }

    #[consumer_group("d")]
    #[cluster("far")]
    mod second {
        #[scheduled_messages("schedules")]
        struct Schedules;
    }
}

fn main() {
    let _ = app::routes();
}
