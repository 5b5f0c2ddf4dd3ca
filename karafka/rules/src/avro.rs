//! Rewrites the valid Avro schemas that the Avro library would refuse.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// The logical type that stands for a decimal which the specification says to ignore.
pub const INVALID_DECIMAL: &str = "invalid-decimal";

const PRIMITIVES: [&str; 8] =
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

/// A schema with the same encoding. A text that needs no change or is no JSON stays as it is, so
/// that the parser's errors point into it.
pub fn normalized(text: &str) -> Cow<'_, str> {
    let Ok(written) = serde_json::from_str::<Value>(text) else { return text.into() };
    let mut schema = written.clone();
    normalize(&mut schema);
    if schema == written { text.into() } else { schema.to_string().into() }
}

/// Whether a normalized schema is nothing but the name of a type that another file defines.
pub fn is_name(text: &str) -> bool {
    serde_json::from_str::<String>(text).is_ok_and(|name| !PRIMITIVES.contains(&&*name))
}

fn normalize(schema: &mut Value) {
    let object = match schema {
        Value::Array(branches) => return branches.iter_mut().for_each(normalize),
        Value::Object(object) => object,
        _ => return,
    };
    let Some(kind) = object.get("type").cloned() else { return };
    let own: &[&str] = match kind.as_str().unwrap_or_default() {
        "record" | "error" => {
            object.insert("type".into(), "record".into());
            let fields = object.get_mut("fields").and_then(Value::as_array_mut);
            fields.into_iter().flatten().filter_map(|it| it.get_mut("type")).for_each(normalize);
            &["name", "namespace", "fields"]
        }
        "enum" => &["name", "namespace", "symbols"],
        "fixed" => &["name", "namespace", "size"],
        "array" => &["items"],
        "map" => &["values"],
        name if PRIMITIVES.contains(&name) => &[],
        _ => {
            *schema = kind;
            return normalize(schema);
        }
    };
    // On any other type these are the user's own attributes, with values of any kind.
    let reserved = ["name", "namespace", "fields", "symbols", "size", "items", "values"];
    object.retain(|key, _| own.contains(&key.as_str()) || !reserved.contains(&key.as_str()));
    for (key, value) in object.iter_mut() {
        match key.as_str() {
            "items" | "values" => normalize(value),
            "size" if let Some(Ok(size)) = value.as_str().map(str::parse::<u64>) => {
                *value = size.into();
            }
            _ => {}
        }
    }
    normalize_logical_type(object, kind == "bytes" || kind == "fixed");
}

fn normalize_logical_type(object: &mut Map<String, Value>, has_bytes: bool) {
    let number = |value: Value| u32::try_from(value.as_u64()?).ok();
    let precision = object.remove("precision").and_then(number).filter(|&it| it > 0);
    let scale = object.remove("scale").map_or(Some(0), number);
    let name = object.get("logicalType").and_then(Value::as_str);
    match (name, precision.zip(scale).filter(|(precision, scale)| scale <= precision)) {
        (Some("decimal"), Some((precision, scale))) if has_bytes => {
            object.extend([("precision".into(), precision.into()), ("scale".into(), scale.into())]);
        }
        (Some("decimal"), None) if has_bytes => object["logicalType"] = INVALID_DECIMAL.into(),
        (Some("decimal") | None, _) => drop(object.remove("logicalType")),
        _ => {}
    }
}
