//! The syntax that POSIX's extended expressions and RE2 share, as far as a topic name can match it.
//!
//! Each message here continues "pattern X ".

use crate::{Problem, one_of};

/// POSIX's `RE_DUP_MAX`.
const LARGEST_COUNT: u32 = 255;
/// RE2's limit on the product of nested counts.
const MOST_COPIES: u32 = 1000;
/// A subscription travels in a string field of the Kafka protocol, with those of other routes.
const LONGEST: usize = 4096;

const CLASSES: [&str; 6] = ["alnum", "alpha", "digit", "lower", "upper", "xdigit"];

/// The whole pattern, or what stands between two parentheses.
#[derive(Default)]
struct Subexpression {
    /// Whether the present alternative has anything in it.
    is_begun: bool,
    /// The most copies that counts make of any part.
    copies: u32,
}

pub(super) fn check(text: &str) -> Result<(), Problem> {
    if text.is_empty() {
        return Err(Problem::new("is empty", r#"write an expression, such as "orders\\..+""#));
    }
    if text.len() > LONGEST {
        return Err(too_complex());
    }
    let (mut group, mut outer) = (Subexpression::default(), Vec::new());
    let mut rest = text;
    while let Some(next) = take(&mut rest) {
        let copies = match next {
            '(' if rest.starts_with('?') => {
                return Err(unshared("(?", "write a plain `(..)`, and `[Aa]` for either case"));
            }
            '(' => {
                outer.push(std::mem::take(&mut group));
                continue;
            }
            ')' if outer.is_empty() => return Err(unpaired(')', '(')),
            '|' | ')' if !group.is_begun => return Err(empty_alternative()),
            '|' => {
                group.is_begun = false;
                continue;
            }
            ')' => std::mem::replace(&mut group, outer.pop().unwrap_or_default()).copies.max(1),
            '^' | '$' => {
                group.is_begun = true;
                continue;
            }
            '*' | '+' | '?' | '{' => {
                let message = format!("has a `{next}` with nothing before it to repeat");
                return Err(Problem::new(message, "write `.*` for any text, and `.` for any one"));
            }
            '[' => bracket(&mut rest).map(|()| 1)?,
            '\\' => escape(take(&mut rest)).map(|()| 1)?,
            other => literal(other).map(|()| 1)?,
        };
        group.is_begun = true;
        group.copies = group.copies.max(copies * repetition(&mut rest)?);
        if group.copies > MOST_COPIES {
            return Err(too_complex());
        }
    }
    match (outer.is_empty(), group.is_begun) {
        (false, _) => Err(unpaired('(', ')')),
        (true, false) => Err(empty_alternative()),
        (true, true) => Ok(()),
    }
}

fn take(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let first = chars.next();
    *rest = chars.as_str();
    first
}

fn literal(char: char) -> Result<(), Problem> {
    if char.is_ascii_alphanumeric() || matches!(char, '.' | '_' | '-') {
        return Ok(());
    }
    Err(Problem::new(
        format!("has the character {char:?}, which no topic name has"),
        "match only ASCII letters, digits, `.`, `_` and `-`",
    ))
}

fn escape(escaped: Option<char>) -> Result<(), Problem> {
    let hint = match escaped {
        Some('.') => return Ok(()),
        None => return Err(Problem::new("ends with a backslash", "remove the backslash")),
        Some('d') => "write `[0-9]`",
        Some('D') => "write `[^0-9]`",
        Some('w') => "write `[A-Za-z0-9_]`",
        Some('W') => "write `[.-]`",
        Some('-' | '_') => "remove the backslash",
        Some(other) => literal(other).map(|()| r"the only escape is `\.`, for a dot")?,
    };
    Err(unshared(&format!("\\{}", escaped.unwrap_or_default()), hint))
}

/// Reads what follows a `[`.
fn bracket(rest: &mut &str) -> Result<(), Problem> {
    *rest = rest.strip_prefix('^').unwrap_or(rest);
    let mut is_first = true;
    loop {
        match take(rest).ok_or_else(|| unpaired('[', ']'))? {
            ']' if is_first => {
                return Err(Problem::new("has empty brackets", "list characters, as in `[a-z]`"));
            }
            ']' => return Ok(()),
            '\\' => {
                let hint = "remove the backslash: in brackets write `.` for a dot, `0-9` for a \
                            digit, and `-` last";
                return Err(unshared(r"[\", hint));
            }
            '[' if rest.starts_with(':') => class(rest)?,
            '-' if is_first || rest.is_empty() || rest.starts_with(']') => {}
            '-' => return Err(bad_range()),
            low => {
                literal(low)?;
                if let [b'-', high, ..] = *rest.as_bytes()
                    && high != b']'
                {
                    let high = char::from(high);
                    let kinds = ['0'..='9', 'a'..='z', 'A'..='Z'];
                    if low > high || !kinds.iter().any(|it| it.contains(&low) && it.contains(&high))
                    {
                        return Err(bad_range());
                    }
                    *rest = &rest[2..];
                }
            }
        }
        is_first = false;
    }
}

/// Reads `:alpha:]`.
fn class(rest: &mut &str) -> Result<(), Problem> {
    let known = rest[1..].split_once(":]").filter(|(name, _)| CLASSES.contains(name));
    let unknown = || {
        let hint = format!("write {}, as in `[[:digit:]]`", one_of(&CLASSES));
        Problem::new("has an unknown character class", hint)
    };
    *rest = known.ok_or_else(unknown)?.1;
    Ok(())
}

/// Reads the repetition that may follow an item, and gives the copies that it makes.
fn repetition(rest: &mut &str) -> Result<u32, Problem> {
    const SIGNS: [char; 4] = ['*', '+', '?', '{'];
    if !rest.starts_with(SIGNS) {
        return Ok(1);
    }
    let copies = if take(rest) == Some('{') { count(rest).ok_or_else(bad_count)? } else { 1 };
    if rest.starts_with(SIGNS) {
        return Err(Problem::new(
            "has two repetitions in a row, which POSIX and RE2 do not read the same way",
            "remove the second; the whole name must match, so a lazy one would change nothing",
        ));
    }
    Ok(copies)
}

/// Reads `2}`, `2,}` or `2,5}`.
fn count(rest: &mut &str) -> Option<u32> {
    let number = |text: &str| {
        // RE2 takes a count with a sign or a leading zero for plain text.
        text.parse().ok().filter(|it: &u32| *it <= LARGEST_COUNT && it.to_string() == text)
    };
    let (inside, after) = rest.split_once('}')?;
    *rest = after;
    let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
    let least = number(least)?;
    let most = if most.is_empty() { least } else { number(most)? };
    (least <= most).then_some(most.max(1))
}

fn unshared(what: &str, hint: &str) -> Problem {
    Problem::new(format!("has `{what}`, which POSIX and RE2 do not read the same way"), hint)
}

fn unpaired(found: char, missing: char) -> Problem {
    let hint = format!("add the `{missing}`, or remove the `{found}`");
    Problem::new(format!("has a `{found}` without its `{missing}`"), hint)
}

fn empty_alternative() -> Problem {
    Problem::new("has an empty group or alternative", "remove it; an optional part is `(part)?`")
}

fn bad_range() -> Problem {
    Problem::new(
        "has a range that does not run upwards within `0-9`, `a-z` or `A-Z`",
        "write ranges as in `[a-z0-9_-]`, with a plain `-` last",
    )
}

fn bad_count() -> Problem {
    Problem::new("has a malformed count", "write `{2}`, `{2,}` or `{2,5}`, with numbers up to 255")
}

pub(super) fn too_complex() -> Problem {
    Problem::new("is too complex", "shorten it, and write `+` in place of large counts")
}
