#[path = "../../../tests/fuzz/seeded.rs"]
mod seeded;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use self::seeded::{files_in, for_all, for_seeds_of};
use super::expand_file;

/// What `syn` reads as a type, whether or not the compiler would allow it.
#[rustfmt::skip]
const TYPES: &[&str] = &[
    "T", "()", "!", "_", "Self", "self", "super::A", "self::A<super::B>", "r#type", "[u8]",
    "[u8; N + 1]", "&'a str", "*const u8", "(u8,)", "fn(u8) -> u8", "for<'b> fn(&'b u8)",
    "dyn A + Send", "dyn A +", "A + Send", "'a + Send", "for<'b> A<'b>", "impl A", "<T>::A",
    "<T as A>::B", "<_>::A", "ty!()", "ty! {}", "Box<dyn Fn() -> u8 + Send>", "A<{ 1 }>", "::a::B",
];

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "", ",", "=", "0", "-1", "1.5", "10s", "0x10", "18446744073709551616", "true", "'c'", "b\"a\"",
    "c\"a\"", "\"\"", "\"a\"x", "r#\"{}\"#", "\"\\0\"", "\"é\"", "\"5M\"", "\"dyn A +\"", "\"'a + B\"",
    "\"18446744073709551615s 1000ms\"", "key", "pattern", "topic", "max", "by", "config()",
    "config(\"a\" = 1)", "|m| m", "|| -> u8 { 1 }", "async |m| ..", "concat! {}", "a = b", "..",
    "return", "{}", "#[a] b", "a::<", "self", "super", "<T>::A",
];

fn ui_tests(folder: &str) -> Vec<String> {
    let files = files_in(&format!("ui-tests/tests/{folder}"), ".rs");
    files.into_iter().map(|bytes| String::from_utf8(bytes).unwrap()).collect()
}

#[test]
fn right_tables_draw_no_error_and_wrong_ones_do() {
    for source in ui_tests("pass") {
        assert_eq!(expand_file(source.as_bytes()), [""; 0], "{source}");
    }
    let nested = r#"#[routes] mod a { #[consumer_group("a")] mod b {
        #[topic("a")] #[consumer(tick = 5)] struct A(#[state(a)] u8); } }"#;
    assert_eq!(expand_file(nested.as_bytes()).len(), 2);
}

#[test]
fn damaged_source_expands() {
    for_seeds_of("macros", 100, |source| drop(expand_file(source)));
}

#[test]
fn any_type_expands_wherever_one_can_stand() {
    for ty in TYPES {
        for source in [
            "#[consumer(payload = $, key = $, offset_metadata = $)] struct A<'a, T>(&'a T);",
            "#[consumer(payload = u8, format = $, metadata_format = $)] struct A<T>(T);",
            "#[consumer] struct A<T = u8, const N: usize = 1>(#[state] $, $) where T: Send;",
            "#[derive(FromState)] struct A<'a, T> { a: $ }",
            r#"#[routes(state = $)] #[consumer_group("a")] #[filter($)] mod a {
                #[topic("a")] #[middleware($, $)] type A = $; }"#,
        ] {
            expand_file(source.replace('$', ty).as_bytes());
        }
    }
}

/// Moves attributes between the compiler's test cases, and replaces words in them.
#[test]
fn tables_with_any_attributes_expand() {
    let sources = [ui_tests("pass"), ui_tests("fail")].concat();
    let is_attribute = |line: &str| line.trim().starts_with("#[") && line.ends_with(']');
    let lines = sources.iter().flat_map(|source| source.lines());
    let attributes = Vec::from_iter(lines.filter(|line| is_attribute(line)).map(str::to_owned));
    let word = (any::<Index>(), select([TYPES, VALUES, VALUES].concat()));
    let edit = (any::<Index>(), prop::option::of(select(attributes)), prop::option::of(word));
    let edited =
        (select(sources), prop::collection::vec(edit, 1..6)).prop_map(move |(source, edits)| {
            let mut lines = Vec::from_iter(source.lines().map(str::to_owned));
            for (place, added, word) in edits {
                let places =
                    Vec::from_iter((0..lines.len()).filter(|&at| is_attribute(&lines[at])));
                let Some(&at) = places.get(place.index(places.len().max(1))) else { break };
                lines.splice(at..at, added);
                if let Some((place, word)) = word {
                    lines[at] = with_word(&lines[at], place, word);
                }
            }
            lines.join("\n")
        });
    for_all(150, edited, |source| drop(expand_file(source.as_bytes())));
}

fn with_word(attribute: &str, place: Index, word: &str) -> String {
    let Some((name, rest)) = attribute.split_once('(') else { return attribute.to_owned() };
    let mut pieces =
        Vec::from_iter(rest.trim_end_matches(")]").split_inclusive([',', '=']).map(str::to_owned));
    let at = place.index(pieces.len().max(1));
    if let Some(piece) = pieces.get_mut(at) {
        *piece = format!("{word} {}", &piece[piece.trim_end_matches([',', '=']).len()..]);
    }
    format!("{name}({})]", pieces.concat())
}
