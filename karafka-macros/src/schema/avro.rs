//! Reads an Avro schema, and finds out which of its references needs which.

use karafka_rules::Problem;
use karafka_rules::avro::normalized;
use serde_avro_fast::schema::SchemaMut;
use syn::LitStr;

use super::{Failure, File, Schema, Wish};

pub fn read(written: &LitStr, wish: &Wish<'_>) -> Result<Schema, Failure> {
    let references = wish.references.iter().map(|path| Ok((path, File::at(path)?)));
    let mut waiting = references.collect::<Result<Vec<_>, Failure>>()?;
    let mut files = Vec::<File>::new();
    // A file parses once all that it names has been taken.
    while !waiting.is_empty() {
        let next = waiting.iter().position(|(_, file)| parse(file, &files).is_ok()).unwrap_or(0);
        let (path, file) = waiting.remove(next);
        files.push(resolve(file, &files).map_err(|problem| (path.clone(), problem))?);
    }
    let own = resolve(File::at(written)?, &files).map_err(|problem| (written.clone(), problem))?;

    // The list may also hold the references of the contract's other schema.
    let used = own.references.clone();
    let kept = files.into_iter().enumerate().filter(|(index, _)| used.contains(index));
    let mut files = Vec::from_iter(kept.map(|(_, file)| file).chain([own]));
    for index in files.iter_mut().flat_map(|file| &mut file.references) {
        *index = used.partition_point(|other| other < index);
    }
    let name = files[files.len() - 1].name.clone();
    Ok(Schema { kind: "Avro", name, message_path: Vec::new(), files })
}

fn parse<'a>(file: &File, others: impl IntoIterator<Item = &'a File>) -> Result<SchemaMut, String> {
    let schema = SchemaMut::from_schemata(
        &normalized(&file.text),
        others.into_iter().map(|it| normalized(&it.text)),
    );
    schema.and_then(|it| it.clone().freeze().map(|_| it)).map_err(|error| error.to_string())
}

/// Names the file after the type that it defines, and lists the `earlier` ones that it needs.
fn resolve(file: File, earlier: &[File]) -> Result<File, Problem> {
    let schema =
        parse(&file, earlier).map_err(|error| match error.contains("unknown reference") {
            true => Problem {
                hint: "correct the name, or list the file that defines it in `references = [..]`"
                    .into(),
                ..file.invalid("Avro", error)
            },
            false => file.invalid("Avro", error),
        })?;
    let is_needed = |&index: &usize| {
        let others = earlier.iter().enumerate();
        let others =
            others.filter(|(at, other)| *at != index && !other.references.contains(&index));
        parse(&file, others.map(|(_, other)| other)).is_err()
    };
    let references = (0..earlier.len()).filter(is_needed).collect();
    let name = schema.root().type_.name().map_or("", |name| name.fully_qualified_name());
    Ok(File { name: name.into(), references, ..file })
}
