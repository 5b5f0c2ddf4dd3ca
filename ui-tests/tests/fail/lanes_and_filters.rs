// Wrong options of virtual partitions, offset metadata and the built-in filters.

#[path = "../support/sink.rs"]
mod sink;

#[karafka::routes]
#[consumer_group("billing")]
mod app {
    use crate::sink::Sink;

    #[topic("a")]
    #[virtual_partitions(max = 16_385, keys_per_call = 0, on_failure = isolated)]
    #[throttle(limit = 0, per = "0s")]
    #[delay("2years")]
    type OutOfRange = Sink;

    #[topic("b")]
    #[virtual_partitions(by = "key", offset_metadata_strategy = "exact")]
    #[offset_metadata(cache = "false")]
    #[filter("Sample")]
    type Quoted = Sink;

    #[topic("c")]
    #[virtual_partition(16)]
    #[throttle(per = "1m")]
    type Incomplete = Sink;

    #[expire("1h")]
    mod fresh {
        #[topic("d")]
        #[delay("60m")]
        type NothingLeft = crate::sink::Sink;
    }
}

fn main() {
    let _ = app::routes();
}
