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
    pub full_name: String,
}

/// Java registers a file's text, and Python its descriptor in base64.
pub(crate) fn file(name: &str, text: &str) -> Result<File, protox::Error> {
    match BASE64_STANDARD.decode(text.trim()) {
        Ok(bytes) => File::decode_file_descriptor_proto(&bytes[..]).map_err(protox::Error::new),
        Err(_) => File::from_source(name, text),
    }
}

/// Whether the file is of an edition, such as 2023, which the compiler does not know.
pub(crate) fn has_edition(text: &str) -> bool {
    super::editions::outline(text).is_some()
        || file("schema.proto", text)
            .is_ok_and(|it| it.file_descriptor_proto().syntax() == "editions")
}

/// A message may be listed under two paths: some writers count the entry types that `map` fields
/// generate, and others do not.
pub(super) fn message_types(text: &str) -> Result<Vec<MessageType>, String> {
    let parse = || file("schema.proto", text).map(|it| it.file_descriptor_proto().clone());
    let file = super::editions::outline(text).map_or_else(parse, Ok);
    let file = file.map_err(|error| format!("{error:?}"))?;
    let mut found = Vec::new();
    for counts_entries in [false, true] {
        list(&file.message_type, (file.package(), &[]), counts_entries, &mut found);
    }
    Ok(found)
}

/// `scope` and `outer` are the full name and the indexes of what is around the messages.
fn list(
    all: &[DescriptorProto],
    (scope, outer): (&str, &[i64]),
    counts_entries: bool,
    to: &mut Vec<MessageType>,
) {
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
        let name = message.name().to_owned();
        let full_name = if scope.is_empty() { name.clone() } else { format!("{scope}.{name}") };
        list(&message.nested_type, (&full_name, &indexes), counts_entries, to);
        to.extend((!is_entry(message)).then_some(MessageType { path, name, full_name }));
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

    #[test]
    fn a_file_of_an_edition_has_the_messages_that_it_would_have_in_proto3() {
        let list = |text: &str| {
            let types = message_types(text).unwrap().into_iter();
            Vec::from_iter(types.map(|it| (it.full_name, it.path)))
        };
        let proto3 = r#"syntax = "proto3"; package a.b; message A {}
            message B { map<string, int32> m = 1; message Inner {} }"#;
        let edition = r#"// message No {
            edition = "2024"; package a.b; option features.field_presence = IMPLICIT;
            export message A { reserved old; string message = 1 [default = "\"} message No {"]; }
            /* message No { */ enum E { X = 0; } option (o) = { message { a: 1 } };
            message B { map<string, int32> m = 1 [(o) = { a: '}' }]; oneof o { A a = 2; }
                local message Inner {} }"#;
        assert_eq!(list(edition), list(proto3));
        assert!(list(edition).contains(&("a.b.B.Inner".into(), vec![4, 2, 2])));
        assert!(message_types(r#"edition = "2023"; message A {"#).is_err());
    }
}
