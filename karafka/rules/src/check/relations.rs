//! The rules that concern several values at once. They skip a value that is wrong in itself,
//! so that one mistake gives one message.

use super::{Checker, Subject, TableLevel};
use crate::topic::Routed;
use crate::{
    Effective, Options, Problem, Properties, Property, Setting, check_topic, quoted, scheduler,
};

/// What the broker decides under `group.protocol=consumer`, and what to do instead.
const CLASSIC_ONLY: [(&str, &str); 4] = [
    ("session.timeout.ms", "remove it, and set `group.consumer.session.timeout.ms` on the broker"),
    (
        "heartbeat.interval.ms",
        "remove it, and set `group.consumer.heartbeat.interval.ms` on the broker",
    ),
    ("partition.assignment.strategy", "remove it, or write `group.remote.assignor` instead"),
    ("group.protocol.type", "remove it"),
];

/// Pairs of which the first may not exceed the second.
const ORDERED: [(Setting, Setting); 3] = [
    (Setting::BatchMin, Setting::BatchMax),
    (Setting::Backoff, Setting::MaxBackoff),
    (Setting::Delay, Setting::Expire),
];

/// Options that mean nothing without another, and what to do about it.
const DEPENDENT: [(Setting, Setting, &str); 2] = [
    (
        Setting::MaxRetries,
        Setting::DeadLetterTopic,
        "name the topic, as in `#[dead_letter_queue(\"orders.dlq\", max_retries = 3)]`",
    ),
    (
        Setting::ThrottlePer,
        Setting::ThrottleLimit,
        "give the limit, as in `#[throttle(limit = 100, per = \"1s\")]`",
    ),
];

pub(super) fn check<T>(checker: &mut Checker<'_, T>) {
    checker.groups();
    checker.topics();
    checker.dead_letters();
    checker.patterns();
    checker.declarations();
    checker.multiplexing();
    checker.transactions();
    checker.retry_later();
    checker.scheduler_options();
    checker.task_options();
    for (g, group) in checker.table.groups.iter().enumerate() {
        checker.merged_clusters(TableLevel::Group(g));
        checker.repeated_properties(TableLevel::Group(g), &group.properties);
        let outer = group.outer_properties(checker.app);
        for (s, subscription) in group.subscriptions.iter().enumerate() {
            let place = TableLevel::Subscription(g, s);
            checker.repeated_properties(place, &subscription.properties);
            checker.group_protocol(&[
                (place, &subscription.properties),
                (TableLevel::Group(g), &group.properties),
                (TableLevel::App, &outer),
            ]);
            for (r, route) in subscription.routes.iter().enumerate() {
                let levels = [
                    (TableLevel::Route(g, s, r), &route.applicable(&route.options)),
                    (place, &route.applicable(&subscription.defaults)),
                    (TableLevel::Group(g), &route.applicable(&group.defaults)),
                ];
                checker.order(&levels);
                checker.incomplete_features(&levels);
            }
        }
    }
}

impl<T> Checker<'_, T> {
    fn groups(&mut self) {
        let groups = &self.table.groups;
        if groups.is_empty() {
            let hint = "add a consumer group with a topic in it";
            self.report(TableLevel::App, Subject::Name, Problem::new("there are no routes", hint));
        }
        for (g, group) in groups.iter().enumerate() {
            let twins = (0..g).filter(|other| groups[*other].id == group.id).map(TableLevel::Group);
            let title = format!("consumer group {}", quoted(&group.id));
            self.group(
                TableLevel::Group(g),
                &title,
                group.subscriptions.is_empty(),
                twins.collect(),
            );
            for (s, subscription) in group.subscriptions.iter().enumerate() {
                let Some(name) = &subscription.name else { continue };
                let twins = (0..s)
                    .filter(|other| group.subscriptions[*other].name == subscription.name)
                    .map(|other| TableLevel::Subscription(g, other));
                let title = format!("subscription group {}", quoted(name));
                let is_empty = subscription.routes.is_empty();
                self.group(TableLevel::Subscription(g, s), &title, is_empty, twins.collect());
            }
        }
    }

    fn group(&mut self, place: TableLevel, title: &str, is_empty: bool, twins: Vec<TableLevel>) {
        if !twins.is_empty() {
            let hint = "declare all of its topics in one place, or rename one of the two";
            let problem = Problem::new(format!("{title} is declared twice"), hint);
            self.report_clash(place, Subject::Name, twins, problem);
        }
        if is_empty {
            let hint = "route a topic in it, or remove it";
            self.report(place, Subject::Name, Problem::new(format!("{title} has no topics"), hint));
        }
    }

    fn merged_clusters(&mut self, place: TableLevel) {
        let group = self.group_of(place);
        if let Some(rival) = &group.rival_cluster {
            let [ours, theirs] = [group.cluster_name(), rival.as_deref()]
                .map(|name| name.map_or("the default one".to_owned(), quoted));
            let problem = Problem::new(
                format!("merged tables disagree about its cluster: {ours} against {theirs}"),
                "name the same cluster in both, or give one of the two groups another id",
            );
            self.report(place, Subject::Cluster, problem);
        }
    }

    fn topics(&mut self) {
        let mut earlier: Vec<(TableLevel, Routed<'_>)> = Vec::new();
        for (g, group) in self.table.groups.iter().enumerate() {
            for (s, subscription) in group.subscriptions.iter().enumerate() {
                for (r, route) in subscription.routes.iter().enumerate() {
                    if route.is_pattern || check_topic(&route.topic).is_err() {
                        continue;
                    }
                    let place = TableLevel::Route(g, s, r);
                    let routed = Routed::new(g, &route.topic).kind(route.kind);
                    let routed = routed.cluster(self.cluster_of(place));
                    if let Some(problem) = scheduler::too_long(&routed) {
                        self.report(place, Subject::Name, problem.into());
                        continue;
                    }
                    let clashes = earlier
                        .iter()
                        .filter_map(|(at, other)| Some((*at, Problem::from(routed.clash(other)?))))
                        .collect();
                    self.report_first(place, Subject::Name, clashes);
                    earlier.push((place, routed));
                }
            }
        }
    }

    /// `levels` go from the route outwards. The nearer of two options is blamed.
    fn order(&mut self, levels: &[(TableLevel, &Options)]) {
        let resolve = |setting: Setting| {
            let written = (levels.iter().enumerate()).find_map(|(distance, (_, options))| {
                Some((distance, options.get(setting)?.clone()))
            });
            written
                .or_else(|| Some((levels.len(), setting.get(&Effective::default())?)))
                .filter(|(_, value)| setting.check(value).is_ok())
        };
        for (lower, upper) in ORDERED {
            let Some(((low_at, low), (high_at, high))) = resolve(lower).zip(resolve(upper)) else {
                continue;
            };
            let (lower_name, upper_name) = (lower.name(), upper.name());
            let problem = if lower == Setting::Delay && !high.exceeds(&low) {
                Problem::new(
                    format!(
                        "`delay` ({low}) is not below `expire` ({high}), so every message would \
                         be dropped"
                    ),
                    format!("set `expire` above {low}, or `delay` below {high}"),
                )
            } else if low.exceeds(&high) {
                let default = if high_at == levels.len() { " by default" } else { "" };
                Problem::new(
                    format!("`{lower_name}` ({low}) is above `{upper_name}` ({high}{default})"),
                    format!(
                        "set `{upper_name}` to {low} or more, or `{lower_name}` to {high} or less"
                    ),
                )
            } else {
                continue;
            };
            let (distance, blamed) =
                if low_at <= high_at { (low_at, lower) } else { (high_at, upper) };
            self.report(levels[distance].0, Subject::Option(blamed), problem);
        }
    }

    fn incomplete_features(&mut self, levels: &[(TableLevel, &Options)]) {
        let nearest = |setting| levels.iter().find(|(_, options)| options.get(setting).is_some());
        for (setting, needed, hint) in DEPENDENT {
            if let (Some((place, _)), None) = (nearest(setting), nearest(needed)) {
                let message = format!("`{}` is set without `{}`", setting.name(), needed.name());
                self.report(*place, Subject::Option(setting), Problem::new(message, hint));
            }
        }
    }

    fn repeated_properties(&mut self, place: TableLevel, properties: &Properties) {
        for (index, (name, _)) in properties.iter().enumerate() {
            let Some(property) = Property::find(name) else { continue };
            if properties.find(name).is_some_and(|(first, _)| first < index) {
                let alias = match property.name() {
                    canonical if canonical == name => String::new(),
                    canonical => format!(", another name for `{canonical}`,"),
                };
                let problem =
                    Problem::new(format!("`{name}`{alias} is set twice"), "keep one value");
                self.report(place, Subject::Property(index), problem);
            }
        }
    }

    /// `levels` go from the connection outwards.
    fn group_protocol(&mut self, levels: &[(TableLevel, &Properties)]) {
        let nearest = |name: &str| {
            let found = levels.iter().find_map(|(place, properties)| {
                let (index, value) = properties.find(name)?;
                Some((*place, Subject::Property(index), value))
            });
            found.filter(|(.., value)| Property::check(name, value).is_ok())
        };
        if nearest("group.protocol").is_some_and(|(.., it)| it.eq_ignore_ascii_case("consumer")) {
            for (name, hint) in CLASSIC_ONLY {
                if let Some((place, subject, _)) = nearest(name) {
                    let message = format!("`{name}` cannot be set with `group.protocol=consumer`");
                    self.report(place, subject, Problem::new(message, hint));
                }
            }
        } else if let Some((place, subject, poll)) = nearest("max.poll.interval.ms")
            && let Some((.., session)) = nearest("session.timeout.ms")
            && poll.parse::<u32>().ok() < session.parse().ok()
        {
            let problem = Problem::new(
                format!(
                    "`max.poll.interval.ms` ({poll}) is below `session.timeout.ms` ({session})"
                ),
                format!("set it to {session} or more, or shorten the session"),
            );
            self.report(place, subject, problem);
        }
    }
}
