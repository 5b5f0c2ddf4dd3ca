//! Recognises what other serializers write, so that a decode error can name its cause.
//!
//! No hint quotes the bytes, since errors end up in logs.

const OWN_FORMAT: &str = "give the consumer a `format` or `key_format` that reads it";

/// How binary formats begin.
const SIGNATURES: [(&[u8], &str); 9] = [
    (b"\x1f\x8b", "gzip that the producer applied itself, and not through `compression.type`"),
    (
        b"\x28\xb5\x2f\xfd",
        "zstd that the producer applied itself, and not through `compression.type`",
    ),
    (b"Obj\x01", "an Avro container file"),
    (b"\xc3\x01", "Avro's single-object encoding"),
    (b"\xac\xed\x00\x05", "Java's object serialization"),
    (b"\x80\x04", "a Python pickle"),
    (b"\x80\x05", "a Python pickle"),
    (b"\x03\x00", "AWS Glue Schema Registry framing"),
    (b"\x03\x05", "AWS Glue Schema Registry framing"),
];

/// The binary format that `bytes` begin like.
pub(super) fn signed(bytes: &[u8]) -> Option<&'static str> {
    SIGNATURES.iter().find_map(|(start, form)| bytes.starts_with(start).then_some(*form))
}

/// The cause and the fix, if `bytes` are in a known form other than UTF-8 text.
#[cold]
pub(super) fn binary(bytes: &[u8]) -> Option<String> {
    let is_binary =
        || !str::from_utf8(bytes).is_ok_and(|it| !it.contains(|c: char| c < '\t' || c == '\x7f'));
    const NUMBERS: &str = ", such as `BigEndian`";
    let (form, such_as) = match (signed(bytes), bytes) {
        (Some(form), _) => (form, ""),
        _ if is_utf16(bytes) => {
            return Some(format!(
                "it looks like UTF-16; have the producer write UTF-8, or {OWN_FORMAT}"
            ));
        }
        (_, [0, _, _, _, _, _, _, _]) => (
            "a big-endian number, as from Java's LongSerializer, or Schema Registry framing",
            NUMBERS,
        ),
        (_, [0, _, _, _, _, ..]) => (
            "Schema Registry framing (a zero byte and a schema's id)",
            ", such as `Avro`, `Protobuf` or `JsonSchema`",
        ),
        (_, [_, _, _, _] | [_, _, _, _, _, _, _, _]) if is_binary() => {
            ("a big-endian number, as from Java's IntegerSerializer or LongSerializer", NUMBERS)
        }
        _ if str::from_utf8(bytes).is_err() => {
            return Some(format!("it is not UTF-8; have the producer write that, or {OWN_FORMAT}"));
        }
        _ => return None,
    };
    Some(format!("it looks like {form}; {OWN_FORMAT}{such_as}"))
}

/// Without a byte-order mark, it shows by the zero beside each of the first letters.
fn is_utf16(bytes: &[u8]) -> bool {
    let is_ascii_at = |letter: usize| {
        let mut units = bytes.chunks_exact(2).take(4);
        units.all(|unit| (b'\t'..=b'~').contains(&unit[letter]) && unit[1 - letter] == 0)
    };
    matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        || bytes.len() >= 4 && (is_ascii_at(0) || is_ascii_at(1))
}

/// The cause and the fix, if `error` comes from a producer's habit and not from one bad value.
#[cold]
pub(super) fn json(bytes: &[u8], error: &serde_json::Error) -> Option<String> {
    let line = bytes.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1));
    let rest = line.and_then(|line| line.get(error.column().saturating_sub(1)..));
    let stopped_at = |word: &str| rest.is_some_and(|rest| rest.starts_with(word.as_bytes()));
    let hint = match serde_json::from_slice::<serde_json::Value>(bytes) {
        Ok(serde_json::Value::String(inner))
            if inner.trim_start().starts_with(['{', '['])
                && serde_json::from_str::<serde::de::IgnoredAny>(&inner).is_ok() =>
        {
            "it looks like JSON that was encoded twice; have the producer hand its JSON serializer \
             the value, and not a text"
        }
        Ok(value) if value.get("schema").is_some() && value.get("payload").is_some() => {
            "it looks like Kafka Connect's envelope; set the converter's `schemas.enable=false`, or \
             decode a struct with a field `payload`"
        }
        Ok(_) => return None,
        Err(_) if bytes.is_empty() => {
            "it is empty, which is not a tombstone; have the producer send null, or check \
             `raw_payload()` first"
        }
        Err(_) if let Some(hint) = binary(bytes) => return Some(hint),
        Err(_) if stopped_at("NaN") || stopped_at("Infinity") => {
            "it has a NaN or an infinity, which Python writes though JSON has none; have the \
             producer write null"
        }
        Err(_) if stopped_at("'") => {
            "it has single quotes, as from Python's `str`; have the producer use `json.dumps`"
        }
        Err(_) => return None,
    };
    Some(hint.to_owned())
}
