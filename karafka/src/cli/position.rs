//! A place in a partition's log, as a flag gives it.

use std::fmt::{self, Display};

use clap::Arg;

use crate::time::{rfc3339, to_millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    Earliest,
    Latest,
    Offset(i64),
    /// A Kafka timestamp.
    Time(i64),
}

impl Position {
    pub fn flag(name: &'static str, purpose: &str) -> Arg {
        (Arg::new(name).long(name).value_name("POSITION").value_parser(Self::parse))
            .allow_negative_numbers(true)
            .help(format!("{purpose}: earliest, latest, an offset, or a time in UTC"))
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        // With a sign, it would pass for a step from the present offset.
        let is_number = text.starts_with(|c: char| c.is_ascii_digit());
        let offset = || text.parse().ok().filter(|_| is_number).map(Self::Offset);
        // The parser can overlook another zone, and whatever follows a `Z`.
        let is_utc =
            text.is_ascii() && text.strip_suffix('Z').is_some_and(|it| !it.contains(['+', 'Z']));
        let time = || to_millis(is_utc.then(|| humantime::parse_rfc3339(text))?.ok()?);
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => offset().or_else(|| time().map(Self::Time)).ok_or(
                "write `earliest`, `latest`, an offset from 0 up, or a time in UTC such as \
                 `2031-05-09T09:00:00Z`",
            ),
        }
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Earliest => f.write_str("earliest"),
            Self::Latest => f.write_str("latest"),
            Self::Offset(offset) => write!(f, "offset {offset}"),
            Self::Time(millis) => f.write_str(&rfc3339(millis)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_one_meaning_is_a_position() {
        assert_eq!(Position::parse("0"), Ok(Position::Offset(0)));
        assert_eq!(Position::parse("1970-01-01T00:00:01.5Z"), Ok(Position::Time(1500)));
        for text in [
            "",
            "-1",
            "+5",
            "2031-05-09T09:00:00Z-02Z",
            "99999999999999999999",
            "2031-05-09",
            "2031-05-09T09:00:00",
            "2031-05-09T09:00:00.0+02:00",
            "1969-12-31T23:59:59Z",
            "2031-05-09T09:00:éZ",
        ] {
            assert!(Position::parse(text).is_err(), "{text}");
        }
    }
}
