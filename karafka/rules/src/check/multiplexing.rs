//! The rules that relate a group's numbers of connections to each other and to its properties.

use super::{Checker, Subject, TableLevel};
use crate::MultiplexingKey::{self, Boot, Max, Min};
use crate::properties::INSTANCE_ID;
use crate::{MultiplexingLevel, MultiplexingOptions, Problem, Properties, Property, Value};

/// The options that apply to a connection, strongest first.
struct Layers<'a>(Vec<(TableLevel, &'a MultiplexingOptions)>);

/// A number that is in range, and where it is written.
#[derive(Clone, Copy)]
struct Written {
    key: MultiplexingKey,
    count: u64,
    place: TableLevel,
    /// The position of its layer.
    distance: usize,
}

impl Layers<'_> {
    fn nearest(&self, key: MultiplexingKey) -> Option<(usize, TableLevel, &Value)> {
        let mut layers = self.0.iter().enumerate();
        layers.find_map(|(distance, (place, options))| Some((distance, *place, options.get(&key)?)))
    }

    fn number(&self, key: MultiplexingKey) -> Option<Written> {
        match self.nearest(key)? {
            (distance, place, value @ &Value::Count(count)) if key.check(value).is_ok() => {
                Some(Written { key, count, place, distance })
            }
            _ => None,
        }
    }
}

impl<T> Checker<'_, T> {
    pub(super) fn multiplexing(&mut self) {
        for (g, group) in self.table.groups.iter().enumerate() {
            let outer = TableLevel::Group(g);
            let app = group.outer_properties(self.app);
            // What the code declares must make sense even if no subscription group inherits it.
            if let MultiplexingLevel { declared: Some(declared), overrides, .. } =
                &group.multiplexing
            {
                self.connection_counts(&Layers(vec![(outer, overrides), (outer, declared)]));
            }
            for (s, subscription) in group.subscriptions.iter().enumerate() {
                let place = TableLevel::Subscription(g, s);
                self.merged_multiplexing(place, &subscription.multiplexing);
                let layers = subscription.multiplexing.layers(&group.multiplexing).into_iter();
                let layers = layers.map(|(is_own, it)| (if is_own { place } else { outer }, it));
                let layers = Layers(layers.collect());
                self.connection_counts(&layers);
                let properties = [
                    (place, &subscription.properties),
                    (outer, &group.properties),
                    (TableLevel::App, &app),
                ];
                self.static_membership(&layers, &properties);
            }
        }
    }

    fn merged_multiplexing(&mut self, place: TableLevel, level: &MultiplexingLevel) {
        if let Some((ours, theirs)) = level.conflict() {
            let problem = Problem::new(
                format!("merged tables disagree about multiplexing: `{ours}` against `{theirs}`"),
                "keep one of the two, or give one table's topics a subscription group of their own",
            );
            self.report(place, Subject::Multiplexing(Max), problem);
        }
    }

    fn connection_counts(&mut self, layers: &Layers<'_>) {
        if layers.nearest(Max).is_none() {
            let mut keys = MultiplexingKey::ALL.into_iter();
            if let Some((key, (_, place, _))) = keys.find_map(|it| Some((it, layers.nearest(it)?)))
            {
                let problem = Problem::new(
                    format!("`{}` is set without `{}`", key.name(), Max.name()),
                    "give the most connections, as in `#[multiplexing(max = 4, min = 1)]`",
                );
                self.report(place, Subject::Multiplexing(key), problem);
            }
        } else if let Some((low, high, problem)) = disorder(layers) {
            let blamed = if low.distance <= high.distance { low } else { high };
            self.report(blamed.place, Subject::Multiplexing(blamed.key), problem);
        }
    }

    /// `properties` go from the connection outwards.
    fn static_membership(&mut self, layers: &Layers<'_>, properties: &[(TableLevel, &Properties)]) {
        let id = properties.iter().find_map(|(place, it)| Some((*place, it.find(INSTANCE_ID)?)));
        let (Some((id_place, (index, id))), Some(min), Some(max)) =
            (id, layers.number(Min), layers.number(Max))
        else {
            return;
        };
        if min.count >= max.count || Property::check(INSTANCE_ID, id).is_err() {
            return;
        }
        let problem = Problem::new(
            format!(
                "`{INSTANCE_ID}` needs a fixed number of connections, but `{}` ({}) is below `{}` \
                 ({})",
                Min.name(),
                min.count,
                Max.name(),
                max.count
            ),
            format!(
                "set `{}` to {}, or remove `{INSTANCE_ID}`: a static member keeps its partitions \
                 after its connection is closed",
                Min.name(),
                max.count
            ),
        );
        // The narrower of the two is blamed, since the wider may suit other subscription groups.
        let nearer = if min.distance <= max.distance { min } else { max };
        match (id_place, nearer.place) {
            (TableLevel::Subscription(..), TableLevel::Group(_)) => {
                self.report(id_place, Subject::Property(index), problem);
            }
            _ => self.report(nearer.place, Subject::Multiplexing(nearer.key), problem),
        }
    }
}

/// The first pair of numbers that breaks `min <= boot <= max`.
fn disorder(layers: &Layers<'_>) -> Option<(Written, Written, Problem)> {
    for (lower, upper) in [(Min, Max), (Boot, Max), (Min, Boot)] {
        if let Some((low, high)) = layers.number(lower).zip(layers.number(upper))
            && low.count > high.count
        {
            let (lower, upper, least, most) = (lower.name(), upper.name(), low.count, high.count);
            let problem = Problem::new(
                format!("`{lower}` ({least}) is above `{upper}` ({most})"),
                format!("set `{upper}` to {least} or more, or `{lower}` to {most} or less"),
            );
            return Some((low, high, problem));
        }
    }
    let (boot, max) = layers.number(Boot).zip(layers.number(Max))?;
    (layers.nearest(Min).is_none() && boot.count < max.count).then(|| {
        let (min_name, boot_name, max_name) = (Min.name(), Boot.name(), Max.name());
        let problem = Problem::new(
            format!(
                "`{boot_name}` ({}) is below `{min_name}`, which is `{max_name}` ({}) by default",
                boot.count, max.count
            ),
            format!("set `{min_name}` to {} or less, or remove `{boot_name}`", boot.count),
        );
        (boot, max, problem)
    })
}
