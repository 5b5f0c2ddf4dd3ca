// What `#[transactional]` does not take, and does not go with.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    mod billing {
        #[topic("a")]
        #[transactional(true)]
        type Argument = crate::sink::Sink;

        #[topic("b")]
        #[transactional = "yes"]
        type Assigned = crate::sink::Sink;

        #[topic("c")]
        #[transactionl]
        type Misspelt = crate::sink::Sink;

        #[topic("d")]
        #[virtual_partitions(max = 4)]
        #[transactional]
        type Both = crate::sink::Sink;

        #[transactional]
        mod atomic {
            #[topic("e")]
            #[virtual_partitions]
            type OwnLanes = crate::sink::Sink;

            #[virtual_partitions(max = 4)]
            mod parallel {
                #[topic("f")]
                type InheritsBoth = crate::sink::Sink;
            }
        }

        #[transactional]
        fn helper() {}
    }

    #[consumer_group("dirty")]
    #[kafka("isolation.level" = "read_uncommitted")]
    #[transactional]
    mod dirty {
        #[topic("a")]
        type First = crate::sink::Sink;

        #[topic("b")]
        type Second = crate::sink::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
