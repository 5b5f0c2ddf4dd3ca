//! `server --only` and `--except`: the part of the route table that one process runs.

use std::collections::BTreeSet;

use karafka_rules::{Problem, closest, did_you_mean, one_of, quoted};

use crate::event::log_line;
use crate::plan::{Plan, Route, Subscription};
use crate::text::Escaped;

/// The index of a route's subscription group, and its index in that group.
type RouteId = (usize, usize);

#[derive(Debug, clap::Args)]
pub(super) struct RouteFilter {
    /// Run only these groups, subscription groups, topics or GROUP/TOPIC
    #[arg(long, value_name = "NAME,...")]
    only: Vec<String>,
    /// Leave these out; both flags may be repeated
    #[arg(long, value_name = "NAME,...")]
    except: Vec<String>,
}

/// One way to name a route.
struct RouteName {
    kind: &'static str,
    text: String,
    id: RouteId,
}

impl RouteFilter {
    /// Adds the flags that follow the word `server`.
    pub fn followed_by(mut self, later: Self) -> Self {
        self.only.extend(later.only);
        self.except.extend(later.except);
        self
    }

    /// Whether neither flag is given.
    pub fn is_all(&self) -> bool {
        self.only.is_empty() && self.except.is_empty()
    }

    /// Removes from `plan` what this process does not run.
    pub fn narrow(&self, plan: &mut Plan) -> Result<(), Problem> {
        if self.is_all() {
            return Ok(());
        }
        let names = names(plan);
        let mut kept = match self.only.is_empty() {
            true => names.iter().map(|name| name.id).collect(),
            false => select("only", &self.only, &names)?,
        };
        kept = &kept - &select("except", &self.except, &names)?;
        if kept.is_empty() {
            return Err(Problem::new("`--except` leaves no route to run", "leave out less"));
        }
        check_patterns(plan, &kept)?;
        for (outer, subscription) in plan.subscriptions.iter_mut().enumerate() {
            let before = subscription.routes.len();
            let mut ids = (0..before).map(|inner| (outer, inner));
            subscription.routes.retain(|_| ids.next().is_some_and(|it| kept.contains(&it)));
            if (1..before).contains(&subscription.routes.len()) {
                warn_of_split(subscription);
            }
        }
        plan.subscriptions.retain(|subscription| !subscription.routes.is_empty());
        let routes = routes(plan).map(|(_, it, route)| format!("{}/{}", it.group, route.topic));
        let routes = Vec::from_iter(routes).join(", ");
        log_line!(info, "running a selection of the routes: {}", Escaped(&routes));
        Ok(())
    }
}

fn routes(plan: &Plan) -> impl Iterator<Item = (RouteId, &Subscription, &Route)> {
    plan.subscriptions.iter().enumerate().flat_map(|(outer, subscription)| {
        let routes = subscription.routes.iter().enumerate();
        routes.map(move |(inner, route)| ((outer, inner), subscription, route))
    })
}

fn names(plan: &Plan) -> Vec<RouteName> {
    let mut names = Vec::new();
    for (id, Subscription { group, name, .. }, route) in routes(plan) {
        names.push(RouteName { kind: "group", text: group.clone(), id });
        let task = route.options.recurring.as_ref().map(|it| &it.name);
        let subscription = ("subscription_group", name.as_ref());
        for (kind, text) in [subscription, ("topic", Some(&route.topic)), ("task", task)] {
            let texts = text.into_iter().flat_map(|text| [text.clone(), format!("{group}/{text}")]);
            names.extend(texts.map(|text| RouteName { kind, text, id }));
        }
    }
    names
}

impl RouteName {
    fn with_kind(&self) -> String {
        format!("{}:{}", self.kind, self.text)
    }

    fn is(&self, word: &str) -> bool {
        self.text == word || self.with_kind() == word
    }
}

fn select(
    flag: &str,
    values: &[String],
    names: &[RouteName],
) -> Result<BTreeSet<RouteId>, Problem> {
    let mut ids = BTreeSet::new();
    for value in values {
        // A pattern or a group may have a comma of its own.
        let words = match names.iter().any(|name| name.is(value)) {
            true => vec![value.as_str()],
            false => value.split(',').map(str::trim).collect(),
        };
        for word in words {
            let named = look_up(word, names);
            ids.extend(
                named.map_err(|it| Problem::new(format!("--{flag}: {}", it.message), it.hint))?,
            );
        }
    }
    Ok(ids)
}

fn look_up(word: &str, names: &[RouteName]) -> Result<BTreeSet<RouteId>, Problem> {
    let ids =
        |word: &str| BTreeSet::from_iter(names.iter().filter(|it| it.is(word)).map(|it| it.id));
    let meanings =
        BTreeSet::from_iter(names.iter().filter(|it| it.is(word)).map(RouteName::with_kind));
    if meanings.is_empty() {
        return Err(unknown(word, names));
    }
    let all = ids(word);
    if meanings.iter().any(|meaning| ids(meaning) != all) {
        let meanings = one_of(&Vec::from_iter(meanings.iter().map(String::as_str)));
        let message = format!("{} names several things", quoted(word));
        return Err(Problem::new(message, format!("write {meanings}")));
    }
    Ok(all)
}

fn unknown(word: &str, names: &[RouteName]) -> Problem {
    let spellings = Vec::from_iter(names.iter().flat_map(|it| [it.text.clone(), it.with_kind()]));
    let hint = match closest(word, spellings.iter().map(String::as_str)) {
        Some(near) => did_you_mean(word, &[near]),
        None => "write a name that the `routes` command shows".into(),
    };
    Problem::new(format!("this app has no group or topic {}", quoted(word)), hint)
}

/// Refuses to keep a pattern without a route that wins over it. The pattern would get that route's
/// topics, and commit their offsets with the wrong consumer.
fn check_patterns(plan: &Plan, kept: &BTreeSet<RouteId>) -> Result<(), Problem> {
    for (id, ours, route) in routes(plan).filter(|it| kept.contains(&it.0) && it.2.options.pattern)
    {
        let wins = |at: RouteId, other: &Route| match other.options.pattern {
            true => at < id && may_overlap(&route.topic, &other.topic),
            // Even a topic that the pattern leaves out is assigned to it, and would go unread.
            false => route.pattern.as_ref().is_some_and(|pattern| pattern.matches(&other.topic)),
        };
        let mut dropped =
            routes(plan).filter(|it| !kept.contains(&it.0) && it.1.group == ours.group);
        if let Some((.., other)) = dropped.find(|(at, _, other)| wins(*at, other)) {
            let (other, pattern) = (quoted(&other.topic), quoted(&route.topic));
            return Err(Problem::new(
                format!(
                    "without the route of {other}, the pattern {pattern} could consume its messages"
                ),
                "select both or neither, or move one of them to another consumer group",
            ));
        }
    }
    Ok(())
}

/// False only if the two patterns begin with different text.
fn may_overlap(a: &str, b: &str) -> bool {
    let start = |pattern: &str| {
        let (mut chars, mut start) = (pattern.chars().peekable(), String::new());
        while let Some(c) = chars.next() {
            match c {
                '\\' if chars.next_if_eq(&'.').is_some() => start.push('.'),
                'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '_' => start.push(c),
                _ => {
                    // These make the character before them optional.
                    start.truncate(start.len().saturating_sub("*?{".contains(c).into()));
                    break;
                }
            }
        }
        if pattern.contains('|') { String::new() } else { start }
    };
    let (a, b) = (start(a), start(b));
    a.starts_with(&b) || b.starts_with(&a)
}

fn warn_of_split(Subscription { group, multiplexing, properties, .. }: &Subscription) {
    let cause = "this process runs only some topics of a subscription group";
    let fix = "a subscription group for these topics avoids that";
    if properties.contains_key("group.instance.id") && crate::client::is_classic(properties) {
        log_line!(
            warn,
            group = group,
            "{cause}, and its static ids depend on them: after a change of the selection, the old \
             ids hold their partitions for one session timeout; {fix}"
        );
    }
    if multiplexing.min < multiplexing.max {
        log_line!(
            warn,
            group = group,
            "{cause}: an idle process with other topics of it keeps this one at \
             `multiplexing.min`; {fix}"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_two_meanings_needs_its_kind_and_a_whole_value_is_not_split() {
        let names = [("group", "a", 0), ("topic", "a", 1), ("topic", "x{1,2}", 2)]
            .map(|(kind, text, at)| RouteName { kind, text: text.into(), id: (at, 0) });
        let select = |value: &str| select("only", &[value.into()], &names).map(Vec::from_iter);
        assert_eq!(select("a").unwrap_err().hint, "write `group:a` or `topic:a`");
        assert_eq!(select("topic:a, group:a"), Ok(vec![(0, 0), (1, 0)]));
        assert_eq!(select("x{1,2}"), Ok(vec![(2, 0)]));
        assert_eq!(select("topc:a").unwrap_err().hint, "did you mean `topic:a`?");
    }

    #[test]
    fn patterns_are_apart_only_if_their_beginnings_say_so() {
        assert!(!may_overlap(r"eu\.orders.+", r"eu\.payments.+"));
        for other in [r"ab.*", r"abcd", r"abx?c", r"x|abc", r"a.c", r"[a]bc"] {
            assert!(may_overlap("abc.*", other), "{other}");
        }
    }
}
