//! Reads a JSON Schema, and the files beside it that its `$ref`s name.

use karafka_rules::{Problem, quoted};
use serde_json::Value;
use syn::LitStr;

use super::{Failure, File, Schema};

/// Deeper references can only be a circle, which a registry cannot hold.
const DEEPEST: usize = 32;

pub fn read(written: &LitStr) -> Result<Schema, Failure> {
    let mut files = Vec::new();
    let root = add(File::at(written)?, 0, &mut files).map_err(|it| (written.clone(), it))?;
    let name = root["title"].as_str().unwrap_or_default().into();
    Ok(Schema { kind: "Json", name, message_path: Vec::new(), files })
}

/// Adds the file after those that it refers to.
fn add(mut file: File, depth: usize, files: &mut Vec<File>) -> Result<Value, Problem> {
    let root: Value = serde_json::from_str(&file.text).map_err(|it| file.invalid("JSON", it))?;
    if !root.is_object() || root["type"] == "record" {
        return Err(Problem {
            hint: "write a JSON Schema; the file of an Avro schema ends in `.avsc`".into(),
            ..file.invalid("JSON Schema", "it is no object, or its type is `record`")
        });
    }
    let mut names = Vec::new();
    referred_files(&root, &mut names);
    for name in names {
        if name.contains("://") || depth == DEEPEST {
            let message =
                format!("{} refers to {}, a URL or a circle", quoted(&file.name), quoted(name));
            return Err(Problem::new(
                message,
                "refer to a file beside it, which does not refer back",
            ));
        }
        if files.iter().all(|known| known.name != name) {
            add(File::read(&file.path.with_file_name(name), name)?, depth + 1, files)?;
        }
        let index = files.iter().position(|known| known.name == name);
        file.references.extend(index.filter(|index| !file.references.contains(index)));
    }
    files.push(file);
    Ok(root)
}

fn referred_files<'a>(value: &'a Value, names: &mut Vec<&'a str>) {
    let name = value["$ref"].as_str().and_then(|reference| reference.split('#').next());
    names.extend(name.filter(|name| !name.is_empty()));
    let inside = value.as_object().into_iter().flat_map(|it| it.values());
    inside.chain(value.as_array().into_iter().flatten()).for_each(|it| referred_files(it, names));
}
