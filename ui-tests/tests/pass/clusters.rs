//! What would clash on one cluster compiles on two, as literals and as constants.

#[karafka::consumer]
struct Sink;

impl karafka::Consumer for Sink {
    async fn consume(&mut self, _: &karafka::Batch, _: &karafka::Ctx) -> karafka::Result {
        Ok(())
    }
}

macro_rules! table {
    ($name:ident, $retries:expr, $schedules:expr) => {
        #[karafka::routes]
        mod $name {
            #[consumer_group("near")]
            mod near {
                #[topic("orders")]
                #[dead_letter_queue("retries")]
                #[declare]
                type Orders = super::super::Sink;

                #[scheduled_messages("schedules")]
                struct Schedules;
            }

            #[consumer_group("far")]
            #[cluster("far")]
            mod far {
                #[topic($retries)]
                #[dead_letter_queue("orders")]
                type Retries = super::super::Sink;

                #[topic(pattern = "r.+")]
                #[dead_letter_queue("orders")]
                type Others = super::super::Sink;

                #[scheduled_messages($schedules)]
                struct Schedules;
            }
        }
    };
}

table!(literals, "retries", "schedules");
table!(constants, concat!("re", "tries"), concat!("sched", "ules"));

#[test]
fn each_cluster_has_its_own_topics() {
    for routes in [literals::routes(), constants::routes()] {
        super::assert_topics(routes, &["orders", "schedules", "retries", "r.+", "schedules"]);
    }
}
