//! Reads a list of brokers, also as other tools write it.

use std::net::Ipv6Addr;

use karafka_rules::{Problem, quoted};

const ADDRESS_HINT: &str = "write `host:port` with commas between, such as \"localhost:9092\"";

/// What may stand before `://`, with the `security.protocol` that it stands for.
const SCHEMES: [(&str, &str); 6] = [
    ("plaintext", "plaintext"),
    ("ssl", "ssl"),
    ("sasl_plaintext", "sasl_plaintext"),
    ("sasl_ssl", "sasl_ssl"),
    ("kafka", "plaintext"),
    ("kafka+ssl", "ssl"),
];

/// Normalises a broker list to `host:port,host:port`.
pub(super) fn addresses(text: &str) -> Result<String, Problem> {
    // Checked first, since a password may hold the separators.
    if text.contains('@') {
        return Err(Problem::new(
            "the broker list seems to hold credentials",
            "write only `host:port`, and set the properties `sasl.username` and `sasl.password`",
        ));
    }
    let addresses = Vec::from_iter(entries(text).map(|(_, address)| address));
    if addresses.is_empty() {
        return Err(Problem::new("the broker list is empty", ADDRESS_HINT));
    }
    addresses.iter().copied().try_for_each(check_address)?;
    Ok(addresses.join(","))
}

/// Refuses a list whose addresses name another protocol than `security.protocol` does. Dropping
/// `SASL_SSL://` would connect in plain text.
pub(super) fn check_protocol(text: &str, set: Option<&str>) -> Result<(), Problem> {
    let set = set.unwrap_or("plaintext").to_ascii_lowercase();
    match entries(text).filter_map(|(protocol, _)| protocol).find(|named| *named != set) {
        Some(named) => Err(Problem::new(
            format!(
                "the broker list names the protocol `{named}`, but `security.protocol` is `{set}`"
            ),
            format!(
                "set this cluster's `security.protocol` to `{named}`, or write only `host:port`"
            ),
        )),
        None => Ok(()),
    }
}

/// Each address, with the protocol that it names.
fn entries(text: &str) -> impl Iterator<Item = (Option<&'static str>, &str)> {
    let text = super::pasted::bare(text);
    let text = text.strip_prefix("bootstrap.servers=").unwrap_or(text);
    // An array of JSON or YAML, unless the brackets are those of an IPv6 address.
    let array = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let text = array.filter(|it| it.parse::<Ipv6Addr>().is_err()).unwrap_or(text);
    let words = text.split(|c: char| ",;\"'".contains(c) || c.is_whitespace());
    words.filter(|word| !word.is_empty()).map(|word| {
        let known = word.split_once("://").and_then(|(scheme, address)| {
            let (_, protocol) = SCHEMES.iter().find(|it| it.0.eq_ignore_ascii_case(scheme))?;
            Some((Some(*protocol), address.trim_end_matches('/')))
        });
        known.unwrap_or((None, word))
    })
}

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
    fn a_broker_list_reads_the_same_however_it_is_written() {
        for text in [
            "a:1,[::1]:2",
            " a:1 , [::1]:2, ",
            "a:1 [::1]:2\r\n",
            "a:1;[::1]:2",
            r#"["a:1", "[::1]:2"]"#,
            "[a:1, [::1]:2]",
            "'a:1,[::1]:2'",
            "PLAINTEXT://a:1/,kafka://[::1]:2",
            "bootstrap.servers=a:1,[::1]:2",
        ] {
            assert_eq!(addresses(text).unwrap(), "a:1,[::1]:2");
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
            ("a:1|b:2", "not a host"),
            ("INTERNAL://a:1", "has a protocol"),
        ] {
            let message = addresses(text).unwrap_err().message;
            assert!(message.contains(fault), "{text}: {message}");
        }
    }
}
