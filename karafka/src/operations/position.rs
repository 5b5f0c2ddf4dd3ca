//! A position in a partition's log, as an operator writes it.

use std::fmt::{self, Display};
use std::ops::Range;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;

use super::error::{OperationError, Result};
use crate::time::rfc3339;

/// The years 2001 to 2286 in milliseconds. The range is narrow enough to tell a timestamp's unit.
const PLAUSIBLE: Range<i64> = 1_000_000_000_000..10_000_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Earliest,
    Latest,
    Offset(i64),
    /// A Kafka timestamp.
    Time(i64),
}

impl Position {
    pub fn parse(text: &str) -> std::result::Result<Self, String> {
        let text = text.trim().to_ascii_uppercase();
        // A sign is refused, since the user may mean a step from the present offset.
        let number = |text: &str| text.parse().ok().filter(|_| !text.starts_with(['+', '-']));
        // As Kafka's console consumer prints a message's time.
        let stamp = text.strip_prefix("CREATETIME:").or(text.strip_prefix("LOGAPPENDTIME:"));
        match &*text {
            "EARLIEST" => Ok(Self::Earliest),
            "LATEST" => Ok(Self::Latest),
            _ if let Some(offset) = number(&text) => Ok(Self::Offset(offset)),
            _ if let Some(millis) = stamp.and_then(number) => Ok(Self::Time(millis)),
            _ => time(&text).map(Self::Time),
        }
    }

    /// Refuses an offset that is most likely a typo or a timestamp, since clamping it to each log
    /// would skip or repeat all messages. `flag` is named in the error.
    pub fn check(self, flag: &str, logs: &[Range<i64>]) -> Result {
        let (Self::Offset(offset), Some(end)) = (self, logs.iter().map(|log| log.end).max()) else {
            return Ok(());
        };
        let is_held = logs.iter().any(|log| (log.start..=log.end).contains(&offset));
        let fix = match as_time(offset) {
            Some((unit, millis)) if !is_held => {
                format!("if you mean {unit} since 1970, write `--{flag} {}`", rfc3339(millis))
            }
            _ if offset > end => format!("give a lower one, or write `--{flag} latest`"),
            _ => return Ok(()),
        };
        let cause =
            format!("--{flag}: no partition has the offset {offset}; the longest ends at {end}");
        Err(OperationError::invalid(cause, fix))
    }
}

/// Parses ISO 8601 to a Kafka timestamp, with the variants that `date`, SQL, Go and logs print.
fn time(text: &str) -> std::result::Result<i64, String> {
    let named_utc = text.strip_suffix("UTC").or(text.strip_suffix("GMT"));
    let text = named_utc.unwrap_or(text).trim_end().replace(" +", "+").replace(" -", "-");
    let unreadable = || {
        "write `earliest`, `latest`, an offset from 0 up, or a time from 1970 on, such as \
         `2031-05-09T09:00:00Z` or `2031-05-09T11:00:00+02:00`"
            .to_owned()
    };
    let pieces = Pieces::parse(&text).map_err(|_| unreadable())?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let Some(zone) = pieces.to_numeric_offset().or(named_utc.map(|_| jiff::tz::Offset::UTC)) else {
        // A time without a zone is ambiguous: Kafka's tools read UTC, and most people local time.
        return Err(format!(
            "this time has no offset from UTC; write `{civil}Z` if it is in UTC, or add yours, as \
             in `{civil}+02:00`"
        ));
    };
    let millis = zone.to_timestamp(civil).ok().map(Timestamp::as_millisecond);
    // Kafka gives negative timestamps other meanings.
    millis.filter(|&millis| millis >= 0).ok_or_else(unreadable)
}

/// The unit in which `number` is a plausible time since 1970, and that time in milliseconds.
fn as_time(number: i64) -> Option<(&'static str, i64)> {
    let readings = [
        ("seconds", number.saturating_mul(1000)),
        ("milliseconds", number),
        ("microseconds", number / 1000),
        ("nanoseconds", number / 1_000_000),
    ];
    readings.into_iter().find(|(_, millis)| PLAUSIBLE.contains(millis))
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
    fn a_time_reads_the_same_however_it_is_written() {
        for text in [
            "2026-09-21T19:13:20.5Z",
            "2026-09-21t19:13:20.500999z\r\n",
            "2026-09-21 19:13:20,500Z",
            "2026-09-21T21:13:20.500+02:00",
            "2026-09-21 21:13:20.5+02",
            "2026-09-21 14:13:20.5 -0500",
            "2026-09-21 19:13:20.5 UTC",
            "2026-09-21 19:13:20.5 +0000 UTC",
            "2026-09-21T21:13:20.5+02:00[Europe/Berlin]",
            "CreateTime:1790018000500",
        ] {
            assert_eq!(Position::parse(text), Ok(Position::Time(1_790_018_000_500)), "{text}");
        }
    }

    #[test]
    fn only_what_has_one_meaning_is_a_position() {
        assert_eq!(Position::parse("0"), Ok(Position::Offset(0)));
        assert_eq!(Position::parse("Latest"), Ok(Position::Latest));
        for (text, fix) in [
            ("2031-05-09", "`2031-05-09T00:00:00Z`"),
            ("2031-05-09 09:00", "`2031-05-09T09:00:00Z`"),
            ("2031-05-09T09:00:00.250", "`2031-05-09T09:00:00.25Z`"),
            ("2031-05-09T09:00:00[Europe/Berlin]", "no offset from UTC"),
        ] {
            assert!(Position::parse(text).unwrap_err().contains(fix), "{text}");
        }
        for text in [
            "",
            "-1",
            "+5",
            "1,200",
            "1790018000.5",
            "05/09/2031",
            "2031-05-09 09:00:00 CST",
            "2031-05-09T09:00:00Z-02Z",
            "99999999999999999999",
            "1969-12-31T23:59:59Z",
            "2031-05-09T09:00:éZ",
        ] {
            assert!(Position::parse(text).is_err(), "{text}");
        }
    }
}
