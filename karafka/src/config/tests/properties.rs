use karafka_rules::Property;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::config::fuzzing::judge;
use crate::config::key::variable_for;
use crate::config::values::memory;
use crate::fuzzing::common::SECRET;
use crate::fuzzing::seeded::for_all;

#[test]
fn the_file_the_environment_and_the_code_agree_on_any_option() {
    let value = prop_oneof![
        "[0-9]{1,4}",
        "[0-9]{1,3}(ms|s|m|h)",
        "true|false|latest|isolate|current|[a-z.]{0,5}",
    ];
    for_all(40, (select(&Setting::ALL[..]), value), |(setting, value)| {
        let name = setting.name();
        let variable = variable_for(&["groups", "billing", "topics", "orders", name]);
        let [file, environment, code] = [
            from_file(format!("groups.billing.topics.orders.{name} = '{value}'")),
            from_variables(&[(&variable, &value)]),
            Config::new().route_option("billing", "orders", name, &value),
        ]
        .map(|config| crate::config::fuzzing::plan(config).ok())
        .map(|plan| plan.map(|it| it.subscriptions[0].routes[0].options.clone()));
        assert!(file == code && environment == code, "{file:?}\n{environment:?}\n{code:?}");
    });
}

#[test]
fn no_secret_is_shown_however_its_line_is_mistyped() {
    let secrets = Vec::from_iter(Property::names().filter(|it| crate::properties::is_secret(it)));
    let tables = ["", "[kafka]\n", "[groups.billing.kafka]\n", "[clusters.analytics]\n"];
    let name = (select(tables.to_vec()), select(secrets), "s?");
    let value = ("( = |=|: | | == )", r#"["'\[{]{0,2}"#, "[ -~&&[^f\\\\]]{0,3}", r#"["'\]}]{0,2}"#);
    for_all(150, (name, value), |((table, name, slip), (sign, open, junk, close))| {
        let config = from_file(format!("{table}{name}{slip}{sign}{open}{junk}{SECRET}{close}\n"));
        let shown = format!("{config:?}{}", judge(config.clone()));
        assert!(!shown.contains(SECRET), "{shown}");
    });
}

#[test]
fn a_size_is_its_number_times_its_unit_or_is_refused() {
    const UNITS: &[(&str, u64)] =
        &[("", 1), ("KiB", 1 << 10), (" mib", 1 << 20), ("GB", 1_000_000_000)];
    for_all(
        500,
        (prop_oneof![0..2000_u64, 0..1_u64 << 31], select(UNITS)),
        |(number, (unit, bytes))| {
            let expected = Some(number * bytes).filter(|it| (1 << 20..=1 << 40).contains(it));
            assert_eq!(
                memory("size", &format!("{number}{unit}")).ok().map(|it| it as u64),
                expected
            );
        },
    );
}

#[test]
fn deep_nesting_is_refused_without_exhausting_the_stack() {
    for (open, close) in [("[", "]"), ("{a=", "}")] {
        let text = format!("kafka.a = {}1{}", open.repeat(20_000), close.repeat(20_000));
        assert!(complaint(from_file(text)).contains("karafka.toml:1"));
    }
    for text in ["kafka$ = 1", "[kafka$]\nb = 1"] {
        let text = text.replace('$', &".a".repeat(20_000));
        assert!(complaint(from_file(text)).contains("karafka.toml:"));
    }
}

#[test]
fn a_long_file_of_another_kind_gets_a_short_complaint() {
    let complaint = complaint(from_file("7,some,row\n".repeat(5000)));
    assert!(complaint.contains("karafka.toml:1:") && complaint.len() < 5000, "{complaint}");
}
