//! Tests that every attribute and option of an earlier release is still accepted.

use std::collections::BTreeSet;

use karafka_rules::{MultiplexingKey, Setting, ValueKind};

use super::vocabulary::{Attr, ItemKind};
use super::{attributes, consumer, contract, declare, fields, options, routes};

fn takes(kind: ValueKind) -> String {
    match kind {
        ValueKind::Count(least, most) => format!("{least} to {most}"),
        ValueKind::Duration(least, most) => format!("{least:?} to {most:?}"),
        ValueKind::OneOf(values) => {
            Vec::from_iter(values.iter().map(|it| it.to_string())).join(" or ")
        }
        ValueKind::Waits => kind.to_string(),
        ValueKind::Topic => "a topic".to_owned(),
        ValueKind::Cron | ValueKind::Zone => kind.to_string(),
    }
}

#[test]
fn the_attributes_are_the_promised_ones() {
    let mut lines = BTreeSet::new();
    for (host, name) in [(ItemKind::Module, "module"), (ItemKind::Type, "type")] {
        let attrs = Attr::all().filter(|attr| attr.fits(host));
        lines.extend(attrs.map(|attr| format!("{} on a {name}", attr.name())));
    }
    lines.extend(Setting::ALL.map(|it| format!("{} = {}", it.name(), takes(it.kind()))));
    lines.extend(MultiplexingKey::ALL.map(|it| format!("{} = {}", it.name(), takes(it.kind()))));
    lines.extend(consumer::KEYS.iter().map(|key| format!("consumer.{key}")));
    lines.extend(contract::KEYS.iter().map(|key| format!("contract.{key}")));
    lines.extend([
        format!("topic.{}", attributes::CONTRACT),
        format!("routes.{}", routes::STATE),
        format!("{} on a field", fields::STATE),
        format!("{} on a field", fields::LOOKUP),
        format!("from_state.{}", fields::SKIP),
        format!("topic.{}", attributes::PATTERN),
        format!("virtual_partitions.{}", options::BY),
        format!("declare.{}", declare::CONFIG),
    ]);
    let actual: String = lines.into_iter().map(|line| line + "\n").collect();
    let promised = include_str!("../../../karafka/api/attributes.txt");
    assert!(
        actual == promised,
        "attributes.txt may only grow, and the attributes are now:\n{actual}"
    );
}
