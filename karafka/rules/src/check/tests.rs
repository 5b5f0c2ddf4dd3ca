use crate::*;

fn table(groups: &[(&str, &[&str])]) -> Table<()> {
    let groups = groups.iter().map(|(id, topics)| {
        let mut group = ConsumerGroup::new(id);
        topics.iter().for_each(|topic| group.add_route(Route::new(topic, ())));
        group
    });
    Table { groups: groups.collect() }
}

fn findings(table: &Table<()>, app: &Properties) -> Vec<(TableLevel, String)> {
    table.check(app).into_iter().map(|found| (found.place, found.problem.message)).collect()
}

fn places(table: &Table<()>) -> Vec<TableLevel> {
    findings(table, &Properties::default()).into_iter().map(|(place, _)| place).collect()
}

#[test]
fn every_mistake_is_reported_in_the_order_of_the_table() {
    let table = table(&[("a", &["x", "x", "p.q"]), ("a", &["x", "p_q", "?", "?"]), ("", &[])]);
    assert_eq!(
        places(&table),
        [
            TableLevel::Route(0, 0, 1),
            TableLevel::Group(1),
            TableLevel::Route(1, 0, 1),
            TableLevel::Route(1, 0, 2),
            TableLevel::Route(1, 0, 3),
            TableLevel::Group(2),
            TableLevel::Group(2),
        ]
    );
}

#[test]
fn the_nearer_of_two_options_is_blamed_once() {
    let mut table = table(&[("a", &["x", "y", "z"])]);
    let group = &mut table.groups[0];
    group.defaults.set(Setting::BatchMin, Value::Count(600));
    group.route_mut("z").unwrap().options.set(Setting::BatchMax, Value::Count(5));
    assert_eq!(
        findings(&table, &Properties::default()),
        [
            (
                TableLevel::Group(0),
                "`batch.min` (600) is above `batch.max` (500 by default)".into()
            ),
            (TableLevel::Route(0, 0, 2), "`batch.min` (600) is above `batch.max` (5)".into()),
        ]
    );
}

#[test]
fn a_value_out_of_range_is_not_also_out_of_order() {
    let mut table = table(&[("a", &["x"])]);
    table.groups[0].defaults.set(Setting::BatchMax, Value::Count(0));
    assert_eq!(places(&table), [TableLevel::Group(0)]);
}

#[test]
fn renames_are_checked_and_keep_the_declared_address() {
    let mut table = table(&[("a", &["x", "y"])]);
    table.group_mut("a").unwrap().route_mut("x").unwrap().topic = "y".into();
    assert_eq!(places(&table), [TableLevel::Route(0, 0, 1)]);
    table.group_mut("a").unwrap().route_mut("y").unwrap().topic = "x".into();
    assert_eq!(places(&table), []);
    assert_eq!(table.group_mut("A").unwrap_err().hint, "did you mean `a`?");
}

#[test]
fn the_apps_protocol_applies_to_a_group_that_names_none() {
    let mut table = table(&[("a", &["x"]), ("b", &["x"])]);
    let mut app = Properties::default();
    app.set("group.protocol", "consumer");
    table.groups.iter_mut().for_each(|group| group.properties.push("session.timeout.ms", "9000"));
    table.groups[1].properties.push("group.protocol", "classic");
    let message = "`session.timeout.ms` cannot be set with `group.protocol=consumer`";
    assert_eq!(findings(&table, &app), [(TableLevel::Group(0), message.into())]);
}

#[test]
fn merging_reports_disagreement_and_hides_no_repeat() {
    let with_rack = |topic, rack| {
        let mut table = table(&[("a", &[topic])]);
        table.groups[0].properties.push("client.rack", rack);
        table
    };
    let mut merged = with_rack("x", "east");
    merged.merge(with_rack("y", "east"));
    assert_eq!(places(&merged), []);
    merged.merge(with_rack("z", "west"));
    assert_eq!(places(&merged), [TableLevel::Group(0)]);

    let mut merged = table(&[("a", &["x"])]);
    merged.merge(table(&[("a", &["y"]), ("a", &["z"])]));
    assert_eq!(places(&merged), [TableLevel::Group(1)]);
}

/// A consumer group for each route, given as its topic and its dead-letter topic.
fn dead_lettering(routes: &[(&str, &str)]) -> Table<()> {
    let groups = routes.iter().enumerate().map(|(number, (topic, target))| {
        let mut group = ConsumerGroup::new(&number.to_string());
        group.defaults.set(Setting::DeadLetterTopic, Value::Topic((*target).into()));
        group.add_route(Route::new(topic, ()));
        group
    });
    Table { groups: groups.collect() }
}

#[track_caller]
fn assert_one_finding(table: &Table<()>, place: TableLevel, part: &str) {
    let found = findings(table, &Properties::default());
    assert!(matches!(&found[..], [(at, text)] if *at == place && text.contains(part)), "{found:?}");
}

#[test]
fn dead_letter_topics_may_be_shared_and_chained() {
    let table = dead_lettering(&[("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("d", "e")]);
    assert_eq!(places(&table), []);
}

#[test]
fn a_dead_letter_topic_is_a_legal_name_of_its_own() {
    for (routes, place, part) in [
        (&[("a", "a b")][..], TableLevel::Group(0), "has a character"),
        (&[("a", "a")], TableLevel::Route(0, 0, 0), "the route's own topic"),
        (&[("a", "b.c"), ("b_c", "d")], TableLevel::Route(0, 0, 0), "only in `.` against `_`"),
        (&[("a", "c.d"), ("b", "c_d")], TableLevel::Route(1, 0, 0), "only in `.` against `_`"),
    ] {
        assert_one_finding(&dead_lettering(routes), place, part);
    }
}

#[test]
fn a_cycle_is_found_past_dead_ends_and_reported_once() {
    let table = dead_lettering(&[("b", "x"), ("c", "a"), ("y", "c"), ("b", "c"), ("a", "b")]);
    assert_one_finding(&table, TableLevel::Route(4, 0, 0), r#"cycle: "a" -> "b" -> "c" -> "a""#);
}

#[test]
fn a_long_cycle_of_long_names_is_shown_with_a_gap() {
    let names: Vec<_> = (0..100).map(|number| format!("{number:x<249}")).collect();
    let routes: Vec<_> = (0..100).map(|at| (&*names[at], &*names[(at + 1) % 100])).collect();
    assert_one_finding(&dead_lettering(&routes), TableLevel::Route(99, 0, 0), " -> ... -> ");
}

#[test]
fn manual_marking_refuses_even_an_inherited_dead_letter_topic() {
    let mut table = dead_lettering(&[("a", "dead"), ("b", "dead")]);
    table.groups[1].route_mut("b").unwrap().manual_marking = true;
    assert_one_finding(&table, TableLevel::Route(1, 0, 0), "`marking = manual`");
}

#[test]
fn a_delay_must_end_before_the_expiry() {
    let with_delay = |delay| {
        let mut table = table(&[("a", &["x"])]);
        for (setting, text) in [(Setting::Delay, delay), (Setting::Expire, "1m")] {
            table.groups[0].defaults.set(setting, setting.parse(text).unwrap());
        }
        table
    };
    assert_eq!(places(&with_delay("59s 999ms")), []);
    for delay in ["1m", "2m"] {
        assert_one_finding(
            &with_delay(delay),
            TableLevel::Group(0),
            "every message would be dropped",
        );
    }
}

#[test]
fn half_a_feature_is_refused() {
    for (setting, text) in [(Setting::MaxRetries, "0"), (Setting::ThrottlePer, "1m")] {
        let mut table = table(&[("a", &["x"])]);
        table.groups[0].defaults.set(setting, setting.parse(text).unwrap());
        assert_one_finding(&table, TableLevel::Group(0), "is set without");
    }
}
