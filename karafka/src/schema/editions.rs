//! Finds the messages of a `.proto` file of an edition, which the parser does not know. Their names
//! and their order are all that reading needs.

use protox::prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto, MessageOptions};

/// Of blocks. It bounds the recursion over the result.
const DEEPEST: usize = 100;

/// The package and the messages, without fields. `None` for a file of another syntax, or a damaged
/// one.
pub(super) fn outline(mut text: &str) -> Option<FileDescriptorProto> {
    let mut tokens = std::iter::from_fn(|| token(&mut text));
    tokens.next().filter(|&first| first == "edition")?;
    let mut file = FileDescriptorProto::default();
    // The open blocks, with `None` for one that is no message.
    let mut blocks = Vec::<Option<DescriptorProto>>::new();
    let mut statement = Vec::new();
    for token in tokens {
        if !matches!(token, ";" | "{" | "}") {
            statement.push(token);
            continue;
        }
        match (&statement[..], blocks.last_mut()) {
            (["package", name @ ..], None) => file.package = Some(name.concat()),
            (["map", "<", ..], Some(Some(message))) => message.nested_type.push(DescriptorProto {
                options: Some(MessageOptions { map_entry: Some(true), ..Default::default() }),
                ..Default::default()
            }),
            _ => {}
        }
        match (token, &statement[..]) {
            ("{", _) if blocks.len() == DEEPEST => return None,
            ("{", ["message", name] | ["export" | "local", "message", name]) => {
                blocks.push(Some(DescriptorProto {
                    name: Some((*name).into()),
                    ..Default::default()
                }));
            }
            ("{", _) => blocks.push(None),
            ("}", _) => match (blocks.pop()?, blocks.last_mut()) {
                (closed, None) => file.message_type.extend(closed),
                (closed, Some(Some(outer))) => outer.nested_type.extend(closed),
                (_, Some(None)) => {}
            },
            _ => {}
        }
        statement.clear();
    }
    blocks.is_empty().then_some(file)
}

/// Takes a word, a string or a sign from `text`, and passes over comments.
fn token<'a>(text: &mut &'a str) -> Option<&'a str> {
    loop {
        *text = text.trim_start();
        *text = match text.get(..2) {
            Some("//") => text.split_once('\n')?.1,
            Some("/*") => text[2..].split_once("*/")?.1,
            _ => break,
        };
    }
    let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let len = match text.chars().next()? {
        quote @ ('"' | '\'') => {
            let mut is_escaped = false;
            2 + text[1..].find(|it| {
                let ends = it == quote && !is_escaped;
                is_escaped = it == '\\' && !is_escaped;
                ends
            })?
        }
        first if is_word(first) => text.find(|it| !is_word(it)).unwrap_or(text.len()),
        sign => sign.len_utf8(),
    };
    let token;
    (token, *text) = text.split_at(len);
    Some(token)
}
