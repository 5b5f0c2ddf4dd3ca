//! Reads the values of the app-wide settings from text.

use std::net::SocketAddr;
use std::time::Duration;

use karafka_rules::{Problem, Value, ValueKind, did_you_mean, quoted};

/// How `App::cli` writes its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

pub(super) fn log_format(text: &str) -> Result<LogFormat, Problem> {
    match text.trim().to_ascii_lowercase().as_str() {
        "text" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err(Problem::new(
            format!("{} is not a log format", quoted(text)),
            did_you_mean(text, &["text", "json"]),
        )),
    }
}

pub(super) fn switch(text: &str) -> Result<bool, Problem> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err(Problem::new(
            format!("{} is neither true nor false", quoted(text)),
            "write `true` or `false`",
        )),
    }
}

/// A duration from a millisecond to a day.
pub(super) fn period(name: &str, text: &str) -> Result<Duration, Problem> {
    match ValueKind::PERIOD.parse(name, text)? {
        Value::Duration(duration) => Ok(duration),
        other => unreachable!("the period {other} is not a duration"),
    }
}

/// A size from 1 MiB to 1 TiB, in bytes.
pub(super) fn memory(name: &str, text: &str) -> Result<usize, Problem> {
    const MIB: f64 = 1024.0 * 1024.0;
    let text = text.trim();
    let refuse = |hint| Problem::new(format!("`{name}` cannot be {}", quoted(text)), hint);
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => Some(1.0),
        "kib" | "ki" => Some(1024.0),
        "mib" | "mi" => Some(MIB),
        "gib" | "gi" => Some(1024.0 * MIB),
        "tib" | "ti" => Some(MIB * MIB),
        "kb" => Some(1e3),
        "mb" => Some(1e6),
        "gb" => Some(1e9),
        _ => None,
    };
    let (number, unit) = (number.trim().parse::<f64>().ok().zip(unit))
        .ok_or_else(|| refuse("write a number and a unit, such as \"256MiB\" or \"1GiB\""))?;
    let bytes = number * unit;
    if !(MIB..=MIB * MIB).contains(&bytes) {
        return Err(refuse("write a size from \"1MiB\" to \"1TiB\""));
    }
    Ok(bytes as usize)
}

/// Where to serve HTTP, or `None` for `off`.
pub(super) fn http(text: &str) -> Result<Option<SocketAddr>, Problem> {
    server("http", cfg!(feature = "http"), text)
}

/// The address of the server `name`, which has a cargo feature of the same name.
pub(super) fn server(
    name: &str,
    is_built: bool,
    text: &str,
) -> Result<Option<SocketAddr>, Problem> {
    let text = text.trim();
    if switch(text) == Ok(false) && text != "0" {
        return Ok(None);
    }
    if !is_built {
        return Err(Problem::new(
            format!("`{name}` is set, but the app was built without that server"),
            format!("turn on karafka's cargo feature `{name}`, or remove the setting"),
        ));
    }
    text.replacen("localhost:", "127.0.0.1:", 1).parse().map(Some).map_err(|_| {
        Problem::new(
            format!("`{name}` cannot be {}", quoted(text)),
            "write an IP address and a port: \"127.0.0.1:8080\" for this host alone, or \
             \"0.0.0.0:8080\" for all; or \"off\"",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn http_takes_an_address_or_off_and_needs_its_feature() {
        assert_eq!(http("off"), Ok(None));
        if cfg!(not(feature = "http")) {
            return assert!(http("127.0.0.1:80").unwrap_err().message.contains("built without"));
        }
        for (text, address) in [(" localhost:0", "127.0.0.1:0"), ("[::]:80", "[::]:80")] {
            assert_eq!(http(text), Ok(address.parse().ok()));
        }
        for text in ["", "0", "8080", ":8080", "on", "127.0.0.1:65536", "http://127.0.0.1:80"] {
            assert!(http(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in [
            ("1048576", 1 << 20),
            ("64MiB", 64 << 20),
            ("64 mi", 64 << 20),
            ("1.5GiB", 1536 << 20),
            ("64MB", 64_000_000),
        ] {
            assert_eq!(memory("size", text), Ok(bytes));
        }
        for text in ["", "256", "1023KiB", "2TiB", "64M", "-1GiB", "NaN", "1,5GiB"] {
            assert!(memory("size", text).is_err(), "{text}");
        }
    }
}
