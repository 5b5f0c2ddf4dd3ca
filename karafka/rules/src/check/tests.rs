use crate::*;

fn table(groups: &[(&str, &[&str])]) -> Table<()> {
    let groups = groups.iter().map(|(id, topics)| {
        let mut group = ConsumerGroup::new(id);
        topics.iter().for_each(|topic| group.add_route(Route::new(topic, ())));
        group
    });
    Table { groups: groups.collect() }
}

fn findings(table: &Table<()>, app: &Properties) -> Vec<(Place, String)> {
    table.check(app).into_iter().map(|found| (found.place, found.problem.message)).collect()
}

fn places(table: &Table<()>) -> Vec<Place> {
    findings(table, &Properties::default()).into_iter().map(|(place, _)| place).collect()
}

#[test]
fn every_mistake_is_reported_in_the_order_of_the_table() {
    let table = table(&[("a", &["x", "x", "p.q"]), ("a", &["x", "p_q", "?", "?"]), ("", &[])]);
    assert_eq!(
        places(&table),
        [
            Place::Route(0, 0, 1),
            Place::Group(1),
            Place::Route(1, 0, 1),
            Place::Route(1, 0, 2),
            Place::Route(1, 0, 3),
            Place::Group(2),
            Place::Group(2),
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
            (Place::Group(0), "`batch.min` (600) is above `batch.max` (500 by default)".into()),
            (Place::Route(0, 0, 2), "`batch.min` (600) is above `batch.max` (5)".into()),
        ]
    );
}

#[test]
fn a_value_out_of_range_is_not_also_out_of_order() {
    let mut table = table(&[("a", &["x"])]);
    table.groups[0].defaults.set(Setting::BatchMax, Value::Count(0));
    assert_eq!(places(&table), [Place::Group(0)]);
}

#[test]
fn renames_are_checked_and_keep_the_declared_address() {
    let mut table = table(&[("a", &["x", "y"])]);
    table.group_mut("a").unwrap().route_mut("x").unwrap().topic = "y".into();
    assert_eq!(places(&table), [Place::Route(0, 0, 1)]);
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
    assert_eq!(findings(&table, &app), [(Place::Group(0), message.into())]);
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
    assert_eq!(places(&merged), [Place::Group(0)]);

    let mut merged = table(&[("a", &["x"])]);
    merged.merge(table(&[("a", &["y"]), ("a", &["z"])]));
    assert_eq!(places(&merged), [Place::Group(1)]);
}
