//! `server --only` and `--except`, through an app's binary.

use karafka_tests::{Broker, Group};

use crate::support::Operator;

#[test]
fn processes_share_out_the_topics_of_a_group() {
    let broker = Broker::shared();
    let address = broker.address();
    let operator = Operator::of_estate(&format!(
        "brokers = [\"{address}\"]\nclusters.cold.brokers = [\"{address}\"]\n\
         kafka.\"heartbeat.interval.ms\" = 200"
    ));
    let [carts, visits, prices, receipts] = ["carts", "visits", "prices", "receipts"].map(|name| {
        let topic = broker.named_topic(&operator.name(name), 1);
        topic.produce(0, 2);
        topic
    });
    let [sales, archive] = ["sales", "archive"].map(|id| Group::new(&address, &operator.name(id)));

    let except = format!("slow,{}/{}", sales.id(), visits.name());
    let first = operator.serve_with(&["server", "--only", sales.id(), "--except", &except]);
    sales.wait_for_offsets(&carts, &[2]);
    assert_eq!([sales.member_count(), archive.member_count()], [1, 0]);
    assert!([&visits, &prices].iter().all(|topic| sales.commits(topic)[0].is_none()));

    let second =
        operator.serve_with(&["server", "--only", visits.name(), "--only", receipts.name()]);
    sales.wait_for_offsets(&visits, &[2]);
    archive.wait_for_offsets(&receipts, &[2]);
    carts.produce(0, 1);
    sales.wait_for_offsets(&carts, &[3]);
    assert!(sales.commits(&prices)[0].is_none());
    for mut server in [first, second] {
        server.kill().and_then(|()| server.wait()).unwrap();
    }
}

#[test]
fn a_selection_that_is_misspelt_empty_or_unsafe_is_refused() {
    let operator = Operator::of_estate("");
    let server = |flags: &[&str]| operator.run(&[&["server", "--embedded"], flags].concat());
    let sales = operator.name("sales");
    let misspelt = format!("slow,{}", operator.name("sals"));
    server(&["--only", &misspelt]).assert_fails(2, &format!("did you mean `{sales}`?"));
    server(&["--only", ""]).assert_fails(2, "no group or topic \"\"");
    server(&["--only", "slow", "--except", &sales]).assert_fails(2, "leaves no route to run");

    operator.replace_setting(&operator.name("visits"), "estate-eu.visits");
    server(&["--except", "estate-eu.visits"]).assert_fails(2, "could consume its messages");
    // A dead-letter topic, which the pattern would hold and not read.
    operator.replace_setting("estate-eu.visits", "estate-eu.dlq");
    server(&["--except", "estate-eu.dlq"]).assert_fails(2, "could consume its messages");
}
