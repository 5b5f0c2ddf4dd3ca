//! Reads `.proto` files as registries hold them.

use base64::prelude::{BASE64_STANDARD, Engine};
use protox::file::File;
use protox::prost_reflect::prost_types::DescriptorProto;

use crate::header::write_varint;

/// A message of a file.
pub(crate) struct MessageType {
    /// What selects it on the wire.
    pub path: Vec<u8>,
    /// Without its package and the messages around it.
    pub name: String,
}

/// Java registers a file's text, and Python its descriptor in base64.
pub(crate) fn file(name: &str, text: &str) -> Result<File, protox::Error> {
    match BASE64_STANDARD.decode(text.trim()) {
        Ok(bytes) => File::decode_file_descriptor_proto(&bytes[..]).map_err(protox::Error::new),
        Err(_) => File::from_source(name, text),
    }
}

/// A message may be listed under two paths: some writers count the entry types that `map` fields
/// generate, and others do not.
pub(super) fn message_types(text: &str) -> Result<Vec<MessageType>, String> {
    let file = file("schema.proto", text).map_err(|error| format!("{error:?}"))?;
    let mut found = Vec::new();
    for counts_entries in [false, true] {
        list(&file.file_descriptor_proto().message_type, &[], counts_entries, &mut found);
    }
    Ok(found)
}

fn list(all: &[DescriptorProto], outer: &[i64], counts_entries: bool, to: &mut Vec<MessageType>) {
    let is_entry = |it: &DescriptorProto| {
        // The parser leaves options uninterpreted, except on the types that it generates.
        it.options.as_ref().is_some_and(|options| options.map_entry())
    };
    for (index, message) in (0..).zip(all.iter().filter(|it| counts_entries || !is_entry(it))) {
        let indexes = [outer, &[index]].concat();
        let mut path = Vec::new();
        match indexes[..] {
            [0] => path.push(0),
            _ => [&[indexes.len() as i64], &indexes[..]]
                .concat()
                .into_iter()
                .for_each(|number| write_varint(&mut path, number)),
        }
        to.extend((!is_entry(message)).then(|| MessageType { path, name: message.name().into() }));
        list(&message.nested_type, &indexes, counts_entries, to);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_behind_a_map_field_is_found_by_either_count() {
        let text = r#"syntax = "proto3"; import "not/fetched.proto"; enum E { X = 0; } message A {}
            message B { map<string, int32> m = 1; message Inner {} }"#;
        let types = message_types(text).unwrap();
        let paths = |name: &str| {
            let named = types.iter().filter(|it| it.name == name);
            std::collections::BTreeSet::from_iter(named.map(|it| it.path.clone()))
        };
        assert_eq!(paths("A"), [vec![0]].into());
        assert_eq!(paths("Inner"), [vec![4, 2, 0], vec![4, 2, 2]].into());
    }
}
