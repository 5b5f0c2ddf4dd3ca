//! Durations as users write them.

use std::time::Duration;

use crate::{Problem, quoted};

/// Reads a duration such as `250ms`, `5s` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, Problem> {
    let text = text.trim();
    let parsed = if text == "0" { Some(Duration::ZERO) } else { sum_of_terms(text) };
    parsed.ok_or_else(|| match text.parse::<u32>() {
        Ok(number) => Problem::new(
            format!("the duration {} has no unit", quoted(text)),
            format!("write \"{number}ms\" or \"{number}s\""),
        ),
        Err(_) => Problem::new(
            format!("{} is not a duration", quoted(text)),
            "write a number and a unit, such as \"250ms\", \"5s\", \"10m\" or \"2h\"",
        ),
    })
}

/// Hands humantime one term at a time, since its own sum can overflow and panic.
fn sum_of_terms(mut text: &str) -> Option<Duration> {
    let mut sum = Duration::ZERO;
    loop {
        let unit = text.find(char::is_alphabetic)?;
        let end =
            text[unit..].find(|c: char| !c.is_alphabetic()).map_or(text.len(), |len| unit + len);
        // To humantime `1 5s` is fifteen seconds and `5M` five months, which nobody means here.
        if text[..unit].trim_end().contains(char::is_whitespace) || text[..end].contains('M') {
            return None;
        }
        sum = sum.checked_add(humantime::parse_duration(&text[..end]).ok()?)?;
        text = text[end..].trim_start();
        if text.is_empty() {
            return Some(sum);
        }
    }
}

/// Writes a duration so that [`parse_duration`] reads it back.
pub fn format_duration(duration: Duration) -> String {
    const HOUR: u64 = 3600;
    const DAY: u64 = 24 * HOUR;
    let seconds = duration.as_secs();
    if seconds > DAY && duration == Duration::from_secs(seconds / DAY * DAY) {
        return format!("{}d", seconds / DAY);
    }
    if seconds >= HOUR && duration == Duration::from_secs(seconds / HOUR * HOUR) {
        return format!("{}h", seconds / HOUR);
    }
    humantime::format_duration(duration).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_writes() {
        for text in ["0s", "250ms", "5s", "1m 30s", "2h", "24h", "25h", "366d"] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), text);
        }
    }

    #[test]
    fn refuses_the_rest() {
        assert_eq!(parse_duration("30").unwrap_err().hint, r#"write "30ms" or "30s""#);
        for text in [
            "",
            "-1s",
            "5M",
            "soon",
            "99999999999999999999h",
            "1 5s",
            "1m 30",
            "18446744073709551615s 1000ms",
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
