//! Settings for lanes, dead letters and the built-in filters.

use karafka_rules::{Effective, Setting};

use super::{assert_complaint, from_file, from_variables};
use crate::{Config, ConfigError};

#[karafka::routes]
#[consumer_group("billing")]
#[virtual_partitions]
mod shop {
    #[topic("orders")]
    #[dead_letter_queue("orders.dlq")]
    #[throttle(limit = 5)]
    #[delay("1s")]
    #[expire("1h")]
    type Orders = super::super::Idle;

    #[topic("retries")]
    #[dead_letter_queue("graveyard")]
    type Retries = super::super::Idle;
}

fn options_of_orders(config: Config) -> Result<Effective, ConfigError> {
    let mut plan = config.embedded().plan(shop::routes().bind(()))?;
    Ok(plan.subscriptions.remove(0).routes.remove(0).options)
}

#[test]
fn every_source_changes_every_option_of_a_feature_that_the_route_has() {
    for (name, text) in [
        ("virtual_partitions.max", "200"),
        ("virtual_partitions.keys_per_call", "3"),
        ("virtual_partitions.on_failure", "isolate"),
        ("virtual_partitions.offset_metadata_strategy", "current"),
        ("dead_letter_queue.topic", "staging.dlq"),
        ("dead_letter_queue.max_retries", "0"),
        ("offset_metadata.cache", "false"),
        ("throttle.limit", "7"),
        ("throttle.per", "1m"),
        ("delay", "5m"),
        ("expire", "30d"),
    ] {
        let variable = format!("KARAFKA_GROUPS_BILLING_TOPICS_ORDERS_{}", name.replace('.', "_"));
        for config in [
            from_file(format!("[groups.billing.topics.orders]\n{name} = {text:?}")),
            from_variables(&[(&variable.to_uppercase(), text)]),
            Config::new().route_option("billing", "orders", name, text),
        ] {
            let value = Setting::named(name).unwrap().get(&options_of_orders(config).unwrap());
            assert_eq!(value.unwrap().to_string(), text);
        }
    }
}

#[test]
fn the_sample_in_the_manual_is_right() {
    let (_, rest) = include_str!("../../../../docs/settings.md").rsplit_once("```toml\n").unwrap();
    let options = options_of_orders(from_file(rest.split_once("```").unwrap().0)).unwrap();
    assert_eq!(options.virtual_partitions.unwrap().max, 64);
    assert_eq!(options.dead_letter_queue.unwrap().topic, "staging.orders.dlq");
}

#[test]
fn a_setting_does_not_add_a_feature() {
    for setting in Setting::ALL.into_iter().filter(|setting| setting.feature().is_some()) {
        let text = setting.example().trim_matches('"');
        let config = Config::new().route_option("billing", "orders", setting.name(), text);
        assert_complaint(config, &[&format!("which has no `#[{}]`", setting.attribute())]);
    }
}

#[test]
fn a_cycle_that_renames_close_names_each_of_them() {
    let config = from_file("groups.billing.topics.retries.dead_letter_queue.topic = 'orders'")
        .rename_dead_letter_queue("billing", "orders", "retries");
    let complaint = options_of_orders(config).unwrap_err().to_string();
    assert!(complaint.starts_with("karafka.toml:1 and Config::rename_dead_letter_queue: "));
    assert!(complaint.contains(r#"cycle: "retries" -> "orders" -> "retries""#), "{complaint}");
}

#[test]
fn changed_values_pass_the_rules_of_the_attributes() {
    for (config, part) in [
        (Config::new().rename_topic("billing", "orders", "orders.dlq"), "the route's own topic"),
        (Config::new().rename_dead_letter_queue("billing", "orders", "a b"), "has a character"),
        (Config::new().route_option("billing", "orders", "delay", "1h"), "is not below `expire`"),
    ] {
        let complaint = options_of_orders(config).unwrap_err().to_string();
        assert!(complaint.starts_with("Config::") && complaint.contains(part), "{complaint}");
    }
}
