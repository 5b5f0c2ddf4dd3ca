//! The rules for topic names, as `const fn`s.
//!
//! A macro cannot see the value of the `const` in `#[topic(ORDERS)]`, so it has the compiler run
//! these. Literals and the start-up check go through the same functions, and get the same words.

use crate::RouteKind;
use crate::problem::{LONGEST_QUOTE, Problem};

pub(crate) const LONGEST_NAME: usize = 249;

/// Holds the longest wording: two quotes in which every byte is escaped, and a hint.
const CAPACITY: usize = 1024;

const BEFORE_HINT: &str = "\nhelp: ";

/// A [`Problem`] that can be put together during constant evaluation.
pub struct ConstProblem {
    ascii: [u8; CAPACITY],
    len: usize,
}

impl ConstProblem {
    pub(crate) const fn new(text: &str) -> Self {
        Self { ascii: [0; CAPACITY], len: 0 }.text(text)
    }

    pub(crate) const fn about(topic: &str) -> Self {
        Self::new("topic ").quote(topic)
    }

    pub(crate) const fn about_dead_letters(topic: &str) -> Self {
        Self::new("dead-letter topic ").quote(topic)
    }

    const fn push(&mut self, byte: u8) {
        self.ascii[self.len] = byte;
        self.len += 1;
    }

    pub(crate) const fn text(mut self, text: &str) -> Self {
        let mut index = 0;
        while index < text.len() {
            self.push(text.as_bytes()[index]);
            index += 1;
        }
        self
    }

    /// Escapes all but printable ASCII, which also exposes letters that only look legal.
    pub(crate) const fn quote(mut self, text: &str) -> Self {
        const HEX: &[u8; 16] = b"0123456789abcdef";
        self.push(b'"');
        let mut index = 0;
        while index < text.len() && index < LONGEST_QUOTE {
            let byte = text.as_bytes()[index];
            match byte {
                b'"' | b'\\' => {
                    self.push(b'\\');
                    self.push(byte);
                }
                b' '..=b'~' => self.push(byte),
                _ => {
                    self.push(b'\\');
                    self.push(b'x');
                    self.push(HEX[(byte >> 4) as usize]);
                    self.push(HEX[(byte & 0xf) as usize]);
                }
            }
            index += 1;
        }
        self.text(if index < text.len() { "\"..." } else { "\"" })
    }

    pub(crate) const fn hint(self, hint: &str) -> Self {
        self.text(BEFORE_HINT).text(hint)
    }

    /// The message and the hint, as [`Problem`] displays them.
    pub const fn as_str(&self) -> &str {
        match str::from_utf8(self.ascii.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        }
    }
}

impl From<ConstProblem> for Problem {
    fn from(problem: ConstProblem) -> Self {
        let text = problem.as_str();
        let (message, hint) = text.split_once(BEFORE_HINT).unwrap_or((text, ""));
        Self::new(message, hint)
    }
}

/// Why a broker would refuse this name, if it would.
pub const fn illegal(name: &str) -> Option<ConstProblem> {
    let (fault, hint) = match name.as_bytes() {
        [] => (" has an empty name", "write the topic's name, such as \"orders\""),
        b"." | b".." => (" has a name that Kafka reserves", "write a name with a letter or digit"),
        bytes if !all_legal(bytes) => (
            " has a character that Kafka does not allow",
            "use only ASCII letters, digits, `.`, `_` and `-`",
        ),
        bytes if bytes.len() > LONGEST_NAME => {
            (" has a name that is too long", "use at most 249 characters")
        }
        _ => return None,
    };
    Some(ConstProblem::about(name).text(fault).hint(hint))
}

const fn all_legal(mut bytes: &[u8]) -> bool {
    while let [byte, rest @ ..] = bytes {
        if !matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'.' | b'_' | b'-') {
            return false;
        }
        bytes = rest;
    }
    true
}

/// Kafka treats `.` and `_` as one character when it tells topics apart.
const fn fold(byte: u8) -> u8 {
    if byte == b'.' { b'_' } else { byte }
}

/// `None` if Kafka sees two different names. Otherwise, whether they are spelt the same.
pub(crate) const fn compare(ours: &[u8], theirs: &[u8]) -> Option<bool> {
    if ours.len() != theirs.len() {
        return None;
    }
    let mut identical = true;
    let mut index = 0;
    while index < ours.len() {
        if fold(ours[index]) != fold(theirs[index]) {
            return None;
        }
        identical &= ours[index] == theirs[index];
        index += 1;
    }
    Some(identical)
}

/// A topic as one consumer group routes it.
#[derive(Clone, Copy, Debug)]
pub struct Routed<'a> {
    pub(crate) group: usize,
    /// Empty for the default cluster.
    cluster: &'a str,
    pub(crate) name: &'a str,
    /// Of the folded name. Constant evaluation is slow, so most pairs are told apart by this.
    pub(crate) hash: u64,
    pub(crate) kind: RouteKind,
}

impl<'a> Routed<'a> {
    /// `group` is any number that only this consumer group has.
    pub const fn new(group: usize, name: &'a str) -> Self {
        let mut hash = 0u64;
        let mut bytes = name.as_bytes();
        while let [byte, rest @ ..] = bytes {
            hash = hash.wrapping_mul(131).wrapping_add(fold(*byte) as u64);
            bytes = rest;
        }
        Self { group, cluster: "", name, hash, kind: RouteKind::Consumer }
    }

    /// Says what handles its messages.
    pub const fn kind(self, kind: RouteKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) const fn is_scheduler(&self) -> bool {
        matches!(self.kind, RouteKind::Scheduler)
    }

    /// Names its cluster. Topics of different clusters have nothing to do with each other.
    pub const fn cluster(self, cluster: &'a str) -> Self {
        Self { cluster, ..self }
    }

    pub(crate) const fn shares_cluster(&self, other: &Routed<'_>) -> bool {
        matches!(compare(self.cluster.as_bytes(), other.cluster.as_bytes()), Some(true))
    }

    /// `None` if Kafka sees two different names. Otherwise, whether they are spelt the same.
    pub(crate) const fn compare(&self, other: &Routed<'_>) -> Option<bool> {
        if self.hash != other.hash || !self.shares_cluster(other) {
            return None;
        }
        compare(self.name.as_bytes(), other.name.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_brokers_rule() {
        for name in ["a", "...", "Orders.v2_eu-1", &"x".repeat(249)] {
            assert!(illegal(name).is_none(), "{name}");
        }
        for name in ["", ".", "..", "a b", "a/b", "é", &"x".repeat(250)] {
            assert!(illegal(name).is_some(), "{name}");
        }
    }

    #[test]
    fn the_longest_wording_fits() {
        let (dot, underscore) = ("\0".repeat(300) + ".", "\0".repeat(300) + "_");
        let problem = Routed::new(0, &dot).clash(&Routed::new(1, &underscore)).unwrap();
        assert!(problem.as_str().ends_with("or rename one"));
        assert!(!problem.as_str().contains('\0'));
    }
}
