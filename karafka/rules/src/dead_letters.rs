//! The rules for dead-letter topics. Like those of [`topic`](crate::topic) they are `const fn`s,
//! so that the compiler can apply them to a `const`.

use crate::topic::{ConstProblem, Routed, illegal};
use crate::{Problem, scheduler};

/// A longer cycle is shown with a gap, so that its wording fits a [`ConstProblem`].
const MOST_STEPS_SHOWN: usize = 6;

pub(crate) const END_THE_CHAIN: &str = "end the chain: name a topic that does not lead back, or \
                                        leave one of these routes without a dead-letter topic";

/// Why a consumer with manual marking cannot have a dead-letter topic.
pub fn with_manual_marking() -> Problem {
    Problem::new(
        "a consumer with `marking = manual` cannot have a dead-letter topic, since its failure may \
         be about a message of an earlier batch",
        "remove `marking = manual`, or keep `#[dead_letter_queue]` off this route and its modules",
    )
}

/// A route's topic, and the dead-letter topic that its failed messages go to.
#[derive(Clone, Copy, Debug)]
pub struct Link<'a> {
    number: usize,
    from: Routed<'a>,
    to: Option<Routed<'a>>,
}

/// Scratch space for one link in the search for a cycle, since a `const fn` cannot allocate.
#[derive(Clone, Copy, Debug)]
pub struct Visit {
    /// The link that takes this one's dead letters further, once the search has come here.
    next: Option<usize>,
    /// The entry of the search's queue at this position.
    queued: usize,
}

impl Visit {
    /// The initial value of the scratch space.
    pub const NONE: Self = Self { next: None, queued: 0 };
}

impl<'a> Link<'a> {
    /// `number` is any that only this route has. For a pattern, `topic` is empty.
    pub const fn new(number: usize, topic: &'a str, dead_letters: Option<&'a str>) -> Self {
        let to = match dead_letters {
            Some(name) => Some(Routed::new(0, name)),
            None => None,
        };
        Self { number, from: Routed::new(0, topic), to }
    }

    /// Says what handles the route's messages.
    pub const fn kind(self, kind: crate::RouteKind) -> Self {
        Self { from: self.from.kind(kind), ..self }
    }

    /// Names the cluster of both topics.
    pub const fn cluster(self, cluster: &'a str) -> Self {
        let to = match self.to {
            Some(to) => Some(to.cluster(cluster)),
            None => None,
        };
        Self { from: self.from.cluster(cluster), to, ..self }
    }

    /// The first mistake in the dead-letter topic of the route numbered `number`. Of the routes
    /// that share a mistake, the last is blamed. `room` is as long as `links`.
    pub const fn first_problem(
        links: &[Self],
        number: usize,
        room: &mut [Visit],
    ) -> Option<ConstProblem> {
        let mut own = 0;
        while links[own].number != number {
            own += 1;
        }
        let Some(target) = &links[own].to else { return None };
        if let Some(problem) = illegal(target.name) {
            return Some(problem);
        }
        if is_same(target, &links[own].from) {
            return Some(
                ConstProblem::about_dead_letters(target.name)
                    .text(" is the route's own topic, so a failed message would come back forever")
                    .hint("name another topic"),
            );
        }
        let mut other = 0;
        while other < links.len() {
            if links[other].from.is_scheduler()
                && let Some(problem) = scheduler::refuses_dead_letters(&links[other].from, target)
            {
                return Some(problem);
            }
            if collides(target, &links[other].from) {
                return target.clash(&links[other].from);
            }
            if other < own
                && let Some(earlier) = &links[other].to
                && collides(target, earlier)
            {
                return target.clash(earlier);
            }
            other += 1;
        }
        match Self::way_back(links, own, target, room) {
            Some(first) => Some(Self::cycle(links, own, first, room)),
            None => None,
        }
    }

    /// The first of a chain of earlier links from `target` to the topic of `own`. The search runs
    /// backwards, so that `next` leads along the chain afterwards.
    const fn way_back(
        links: &[Self],
        own: usize,
        target: &Routed<'_>,
        room: &mut [Visit],
    ) -> Option<usize> {
        let mut index = 0;
        while index < own {
            room[index].next = None;
            index += 1;
        }
        room[0].queued = own;
        let (mut head, mut tail) = (0, 1);
        while head < tail {
            let current = room[head].queued;
            let mut feeder = 0;
            while feeder < own {
                if room[feeder].next.is_none()
                    && let Some(to) = &links[feeder].to
                    && is_same(to, &links[current].from)
                {
                    room[feeder].next = Some(current);
                    if is_same(&links[feeder].from, target) {
                        return Some(feeder);
                    }
                    room[tail].queued = feeder;
                    tail += 1;
                }
                feeder += 1;
            }
            head += 1;
        }
        None
    }

    const fn cycle(links: &[Self], own: usize, first: usize, room: &[Visit]) -> ConstProblem {
        let start = links[own].from.name;
        let mut problem = ConstProblem::about_dead_letters(links[first].from.name)
            .text(" closes a cycle: ")
            .quote(start);
        let (mut current, mut shown) = (first, 0);
        while current != own
            && let Some(next) = room[current].next
        {
            if shown == MOST_STEPS_SHOWN {
                problem = problem.text(" -> ...");
                break;
            }
            problem = problem.text(" -> ").quote(links[current].from.name);
            (current, shown) = (next, shown + 1);
        }
        problem.text(" -> ").quote(start).hint(END_THE_CHAIN)
    }
}

const fn is_same(one: &Routed<'_>, other: &Routed<'_>) -> bool {
    matches!(one.compare(other), Some(true))
}

const fn collides(one: &Routed<'_>, other: &Routed<'_>) -> bool {
    matches!(one.compare(other), Some(false))
}
