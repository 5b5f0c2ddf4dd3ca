//! Reads the values of the app-wide settings from text.

use std::net::{Ipv6Addr, SocketAddr};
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
    let text = text.trim();
    if switch(text) == Ok(false) && text != "0" {
        return Ok(None);
    }
    if cfg!(not(feature = "http")) {
        return Err(Problem::new(
            "`http` is set, but the app was built without an HTTP server",
            "turn on karafka's cargo feature `http`, or remove the setting",
        ));
    }
    text.replacen("localhost:", "127.0.0.1:", 1).parse().map(Some).map_err(|_| {
        Problem::new(
            format!("`http` cannot be {}", quoted(text)),
            "write an IP address and a port: \"127.0.0.1:8080\" for this host alone, or \
             \"0.0.0.0:8080\" for all; or \"off\"",
        )
    })
}

/// Normalises a broker list to `host:port,host:port`.
pub(super) fn brokers(text: &str) -> Result<String, Problem> {
    // Checked first, since a password may hold the separators.
    if text.contains('@') {
        return Err(Problem::new(
            "the broker list seems to hold credentials",
            "write only `host:port`, and set the properties `sasl.username` and `sasl.password`",
        ));
    }
    let addresses: Vec<_> = text
        .split(|c: char| c == ',' || c.is_whitespace())
        .filter(|address| !address.is_empty())
        .collect();
    if addresses.is_empty() {
        return Err(Problem::new("the broker list is empty", ADDRESS_HINT));
    }
    addresses.iter().copied().try_for_each(check_address)?;
    Ok(addresses.join(","))
}

const ADDRESS_HINT: &str = "write `host:port` with commas between, such as \"localhost:9092\"";

fn check_address(address: &str) -> Result<(), Problem> {
    let refuse = |fault: &str, hint: &str| {
        let message = format!("the broker address {} {fault}", quoted(address));
        Err(Problem::new(message, hint))
    };
    if address.contains("://") {
        return refuse(
            "has a protocol",
            "write only `host:port`; the property `security.protocol` chooses TLS and SASL",
        );
    }
    let Some((host, port)) = address.rsplit_once(':').filter(|_| !address.ends_with(']')) else {
        return refuse("has no port", ADDRESS_HINT);
    };
    if !is_host(host) {
        return refuse("is not a host and a port", ADDRESS_HINT);
    }
    if port.starts_with('+') || !port.parse::<u16>().is_ok_and(|port| port > 0) {
        return refuse("has a wrong port", "write a port from 1 to 65535");
    }
    Ok(())
}

fn is_host(host: &str) -> bool {
    match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => {
            let legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            !host.is_empty() && host.chars().all(legal)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_list_reads_the_same_however_it_is_spaced() {
        for text in ["a:1,[::1]:2", " a:1 , [::1]:2, ", "a:1 [::1]:2\r\n"] {
            assert_eq!(brokers(text).unwrap(), "a:1,[::1]:2");
        }
    }

    #[test]
    fn a_wrong_broker_list_names_its_fault() {
        for (text, fault) in [
            (" , ", "is empty"),
            ("localhost", "has no port"),
            ("[::1]", "has no port"),
            ("a:0", "wrong port"),
            ("a:65536", "wrong port"),
            (":9092", "not a host"),
            ("a:1;b:2", "not a host"),
            ("SASL_SSL://a:1", "has a protocol"),
        ] {
            let message = brokers(text).unwrap_err().message;
            assert!(message.contains(fault), "{text}: {message}");
        }
    }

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
