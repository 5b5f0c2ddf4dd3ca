//! A crate of macros cannot be linked, so this takes in its modules.

#![no_main]

#[path = "../../../../karafka-macros/src/ast.rs"]
mod ast;
#[path = "../../../../karafka-macros/src/check.rs"]
mod check;
#[path = "../../../../karafka-macros/src/codegen/mod.rs"]
mod codegen;
#[path = "../../../../karafka-macros/src/diagnostics.rs"]
mod diagnostics;
#[path = "../../../../karafka-macros/src/expand.rs"]
mod expand;
#[path = "../../../../karafka-macros/src/fuzzing/mod.rs"]
mod fuzzing;
#[path = "../../../../karafka-macros/src/parse/mod.rs"]
mod parse;
#[path = "../../../../karafka-macros/src/schema/mod.rs"]
mod schema;

libfuzzer_sys::fuzz_target!(|source: &[u8]| drop(fuzzing::expand_file(source)));
