//! The number of connections, from the attribute, the builder and the settings to the plan.

use std::time::Duration;

use super::{Idle, assert_complaint, from_file, from_variables};
use crate::routing::{ConsumerGroup, Multiplexing, Route, SubscriptionGroup};
use crate::{Config, Routes};

#[karafka::routes]
#[multiplexing(max = 3)]
mod shop {
    #[consumer_group("billing")]
    #[multiplexing(max = 8, min = 1, scale_delay = "5s")]
    mod billing {
        #[topic("orders")]
        type Orders = crate::config::tests::Idle;

        #[subscription_group("inherits")]
        mod inherits {
            #[topic("refunds")]
            type Refunds = crate::config::tests::Idle;
        }

        #[multiplexing(max = 6, min = 2, boot = 5)]
        mod around {
            #[subscription_group("own")]
            mod own {
                #[topic("payouts")]
                type Payouts = crate::config::tests::Idle;
            }
        }
    }

    #[consumer_group("reports")]
    mod reports {
        #[topic("orders")]
        type Orders = crate::config::tests::Idle;
    }
}

/// `min`, `boot`, `max` and the seconds of `scale_delay` of each subscription group.
fn planned(routes: Routes, config: Config) -> Result<Vec<(usize, usize, usize, u64)>, String> {
    let plan = config.embedded().plan(routes.bind(())).map_err(|error| error.to_string())?;
    let all = plan.subscriptions.iter().map(|each| each.multiplexing);
    Ok(all.map(|it| (it.min, it.boot, it.max, it.scale_delay.as_secs())).collect())
}

/// `billing`, with `topic` directly in it and another in the subscription group `name`.
fn billing(topic: &str, name: &str, multiplexing: Option<Multiplexing>) -> Routes {
    let inner = SubscriptionGroup::new(name).route(Route::new::<Idle>(format!("{topic}.inner")));
    let group = ConsumerGroup::new("billing").route(Route::new::<Idle>(topic));
    let group = multiplexing.into_iter().fold(group, ConsumerGroup::multiplexing);
    Routes::new().consumer_group(group.subscription_group(inner))
}

#[test]
fn the_nearest_attribute_wins_as_a_whole() {
    assert_eq!(
        planned(shop::routes(), Config::new()).unwrap(),
        [(1, 4, 8, 5), (1, 4, 8, 5), (2, 5, 6, 60), (3, 3, 3, 60)]
    );
}

#[test]
fn what_is_not_written_follows_from_max() {
    for (written, expected) in [
        (None, (1, 1, 1, 60)),
        (Some(Multiplexing::new(64)), (64, 64, 64, 60)),
        (Some(Multiplexing::new(5).min(1)), (1, 2, 5, 60)),
        (Some(Multiplexing::new(4).min(3)), (3, 3, 4, 60)),
        (Some(Multiplexing::new(1).scale_delay(Duration::from_secs(2))), (1, 1, 1, 2)),
    ] {
        assert_eq!(planned(billing("a", "x", written), Config::new()).unwrap(), [expected; 2]);
    }
}

#[test]
fn the_builder_is_checked_at_start_up() {
    let four = || Multiplexing::new(4);
    for (written, message) in [
        (Multiplexing::new(0).min(1), "`multiplexing.max` cannot be 0"),
        (Multiplexing::new(65), "`multiplexing.max` cannot be 65"),
        (four().min(0).boot(2), "`multiplexing.min` cannot be 0"),
        (
            four().scale_delay(Duration::from_millis(99)),
            "`multiplexing.scale_delay` cannot be 99ms",
        ),
        (four().min(5), "`multiplexing.min` (5) is above `multiplexing.max` (4)"),
        (four().min(1).boot(5), "`multiplexing.boot` (5) is above `multiplexing.max` (4)"),
        (four().min(3).boot(2), "`multiplexing.min` (3) is above `multiplexing.boot` (2)"),
        (four().boot(2), "`multiplexing.boot` (2) is below `multiplexing.min`"),
    ] {
        let complaint = planned(billing("a", "x", Some(written)), Config::new()).unwrap_err();
        let start = format!("consumer group \"billing\": {message}");
        assert!(complaint.starts_with(&start) && complaint.lines().count() == 2, "{complaint}");
    }
}

#[test]
fn every_source_changes_every_value_of_a_group() {
    for (key, text, changed) in [
        ("max", "20", (1, 10, 20, 5)),
        ("min", "6", (6, 6, 8, 5)),
        ("boot", "7", (1, 7, 8, 5)),
        ("scale_delay", "2m", (1, 4, 8, 120)),
    ] {
        let variable = format!("KARAFKA_GROUPS_BILLING_MULTIPLEXING_{}", key.to_uppercase());
        for config in [
            from_file(format!("[groups.billing]\nmultiplexing.{key} = {text:?}")),
            from_variables(&[(&variable, text)]),
            Config::new().group_multiplexing("billing", key, text),
        ] {
            let plan = planned(shop::routes(), config).unwrap();
            assert_eq!(plan, [changed, changed, (2, 5, 6, 60), (3, 3, 3, 60)]);
        }
    }
}

#[test]
fn a_setting_of_a_subscription_group_changes_only_that_value_there() {
    for config in [
        from_file(
            "[groups.billing.subscription_groups]\n\
             inherits.multiplexing.max = 2\nown.multiplexing.min = 4",
        ),
        from_variables(&[
            ("KARAFKA_GROUPS_BILLING_SUBSCRIPTION_GROUPS_INHERITS_MULTIPLEXING_MAX", "2"),
            ("KARAFKA_GROUPS_BILLING_SUBSCRIPTION_GROUPS_OWN_MULTIPLEXING_MIN", "4"),
        ]),
        Config::new()
            .subscription_group_multiplexing("billing", "inherits", "max", 2)
            .subscription_group_multiplexing("billing", "own", "min", 4),
    ] {
        let plan = planned(shop::routes(), config.group_multiplexing("billing", "max", 10));
        assert_eq!(plan.unwrap()[..3], [(1, 5, 10, 5), (1, 1, 2, 5), (4, 5, 6, 60)]);
    }
}

#[test]
fn settings_alone_can_turn_it_on() {
    let config = from_file("groups.billing.multiplexing = { max = 4, min = 2 }");
    assert_eq!(planned(billing("a", "x", None), config).unwrap(), [(2, 2, 4, 60); 2]);
}

#[test]
fn a_wrong_setting_is_named_with_its_source() {
    for (line, part) in [
        ("multiplexing.min = 2", "`multiplexing.min` is set without `multiplexing.max`"),
        ("multiplexing.max = 65", "write a whole number from 1 to 64"),
        ("multiplexing.mxa = 4", "did you mean `max`?"),
        ("multiplexing = 4", "write `multiplexing.max = 4`"),
        ("multiplexing = { max = 2, min = 3 }", "(3) is above `multiplexing.max` (2)"),
        ("subscription_groups.slwo.multiplexing.max = 2", "did you mean `slow`?"),
        ("kafka.group.instance.id = 'pod/1'", "`group.instance.id` cannot be \"pod/1\""),
        ("kafka.group.instance.id = ''", "`group.instance.id` cannot be \"\""),
        ("kafka.statistics.interval.ms = 5", "is set by karafka itself"),
    ] {
        assert_complaint(from_file(format!("[groups.billing]\n{line}")), &["karafka.toml:2", part]);
    }
    let config = Config::new().group_multiplexing("billing", "most", 4);
    assert_complaint(config, &["Config::group_multiplexing", "unknown multiplexing option"]);
}

#[test]
fn static_membership_from_any_scope_needs_a_fixed_number() {
    const ID: &str = "group.instance.id";
    for (config, source) in [
        (from_variables(&[("KARAFKA_KAFKA_GROUP_INSTANCE_ID", "a")]), "KARAFKA_KAFKA_GROUP_"),
        (Config::new().group_kafka("billing", ID, "a"), "Config::group_kafka"),
        (Config::new().subscription_group_kafka("billing", "x", ID, "a"), "Config::subscription_"),
    ] {
        let routes = || billing("a", "x", Some(Multiplexing::new(4).min(1)));
        let complaint = planned(routes(), config.clone()).unwrap_err();
        assert!(complaint.starts_with(source), "{complaint}");
        assert!(complaint.contains("needs a fixed number of connections"), "{complaint}");
        let fixed = config.group_multiplexing("billing", "min", 4);
        assert_eq!(planned(routes(), fixed).unwrap(), [(4, 4, 4, 60); 2]);
    }
}

#[test]
fn a_merge_keeps_each_sides_and_the_groups_settings_still_apply() {
    let merged = || billing("a", "x", None).merge(billing("b", "y", Some(Multiplexing::new(4))));
    let (one, four) = ((1, 1, 1, 60), (4, 4, 4, 60));
    assert_eq!(planned(merged(), Config::new()).unwrap(), [four, one, four]);
    let config = Config::new().group_multiplexing("billing", "max", 2);
    assert_eq!(planned(merged(), config).unwrap(), [(2, 2, 2, 60); 3]);
}

#[test]
fn a_merge_refuses_two_numbers_for_the_same_connections() {
    let merged = |theirs| {
        let routes = billing("a", "x", Some(Multiplexing::new(4)));
        let routes = routes.merge(billing("b", "y", Some(theirs))).merge(billing("c", "z", None));
        planned(routes, Config::new())
    };
    assert_eq!(merged(Multiplexing::new(4).min(4)).unwrap()[0], (4, 4, 4, 60));
    let complaint = merged(Multiplexing::new(2)).unwrap_err();
    assert!(complaint.contains("disagree about multiplexing: `max = 4, "), "{complaint}");
    assert!(complaint.contains("against `max = 2, ") && complaint.lines().count() == 2);
}
