//! The rules that relate a pattern to the other routes, and to dead-letter topics.

use std::collections::{BTreeMap, VecDeque};

use super::{Checker, Subject, TableLevel};
use crate::dead_letters::END_THE_CHAIN;
use crate::{Pattern, Problem, Setting, check_topic, quoted};

/// A route whose topic or pattern is valid.
struct ValidRoute<'a> {
    place: TableLevel,
    cluster: &'a str,
    group: Option<usize>,
    /// The position of the first subscription group with the name of its own. The macro splits
    /// the one without a name.
    connection: Option<usize>,
    text: &'a str,
    pattern: Option<Pattern>,
    dead_letters: Option<String>,
}

impl<'a, T> Checker<'a, T> {
    pub(super) fn patterns(&mut self) {
        let readers = self.readers();
        for (own, reader) in readers.iter().enumerate() {
            let Some(pattern) = &reader.pattern else { continue };
            // A literal of the same text counts too, since the settings could not tell them apart.
            let clashes = (readers.iter().enumerate())
                .filter(|(at, it)| it.group == reader.group && (*at < own || it.pattern.is_none()))
                .filter(|(_, other)| other.text == reader.text)
                .map(|(_, other)| (other.place, routed_twice(reader.text)));
            self.report_first(reader.place, Subject::Name, clashes.collect());
            if let Some(problem) = endless_dead_letters(&readers, own, pattern) {
                self.report(reader.place, Subject::Option(Setting::DeadLetterTopic), problem);
            }
        }
    }

    /// In the order in which patterns are tried.
    fn readers(&self) -> Vec<ValidRoute<'a>> {
        let readers = self.routes().into_iter().filter_map(|(place, route, options)| {
            let pattern = match route.is_pattern {
                true => Some(Pattern::new(&route.topic).ok()?),
                false => check_topic(&route.topic).map(|()| None).ok()?,
            };
            let [group, subscription, _] = place.path();
            let dead_letters = options.dead_letter_queue.map(|queue| queue.topic);
            let siblings = &self.group_of(place).subscriptions;
            let name = &siblings[subscription?].name;
            Some(ValidRoute {
                place,
                cluster: self.cluster_of(place),
                group,
                connection: siblings.iter().position(|it| it.name == *name),
                text: &route.topic,
                pattern,
                dead_letters: dead_letters.filter(|topic| check_topic(topic).is_ok()),
            })
        });
        let mut readers = Vec::from_iter(readers);
        readers.sort_by_key(|reader| (reader.group, reader.connection));
        readers
    }
}

fn routed_twice(text: &str) -> Problem {
    Problem::new(
        format!("pattern {} is routed twice in one consumer group", quoted(text)),
        "remove one route, or move it to a consumer group of its own",
    )
}

fn endless_dead_letters(
    readers: &[ValidRoute<'_>],
    own: usize,
    pattern: &Pattern,
) -> Option<Problem> {
    let target = readers[own].dead_letters.as_deref()?;
    let (text, name) = (quoted(readers[own].text), quoted(target));
    if pattern.matches(target) {
        return Some(Problem::new(
            format!(
                "dead-letter topic {name} matches the route's own pattern {text}, so a failed \
                 message would come back forever"
            ),
            "name a topic that the pattern does not match",
        ));
    }
    let steps: Vec<_> = way_back(readers, own)?.into_iter().map(quoted).collect();
    let steps = steps.join(" -> ");
    Some(Problem::new(
        format!(
            "dead-letter topic {name} closes a cycle: pattern {text} -> {steps} -> pattern {text}"
        ),
        END_THE_CHAIN,
    ))
}

/// The dead-letter topics that lead from `own` back to it. A cycle through a later pattern is left
/// for that one to find.
fn way_back<'a>(readers: &'a [ValidRoute<'_>], own: usize) -> Option<Vec<&'a str>> {
    let mut feeders = BTreeMap::new();
    let mut queue = VecDeque::from([own]);
    while let Some(current) = queue.pop_front() {
        let Some(topic) = &readers[current].dead_letters else { continue };
        for next in takers(readers, readers[own].cluster, topic) {
            if next == own {
                let chain = std::iter::successors(Some(current), |at| feeders.get(at).copied());
                let mut topics =
                    Vec::from_iter(chain.filter_map(|at| readers[at].dead_letters.as_deref()));
                topics.reverse();
                return Some(topics);
            }
            if (next < own || readers[next].pattern.is_none()) && !feeders.contains_key(&next) {
                feeders.insert(next, current);
                queue.push_back(next);
            }
        }
    }
    None
}

/// The route of each consumer group that gets `topic`: its literal one, or else its first pattern.
fn takers(readers: &[ValidRoute<'_>], cluster: &str, topic: &str) -> Vec<usize> {
    let mut by_group = BTreeMap::new();
    for (at, reader) in readers.iter().enumerate().filter(|(_, it)| it.cluster == cluster) {
        match &reader.pattern {
            None if reader.text == topic => _ = by_group.insert(reader.group, at),
            Some(pattern) if pattern.matches(topic) => {
                _ = by_group.entry(reader.group).or_insert(at)
            }
            _ => {}
        }
    }
    by_group.into_values().collect()
}
