//! Prints the public API of `karafka`, given the folder with rustdoc's JSON.

use std::collections::HashSet;
use std::error::Error;
use std::path::{Path, PathBuf};

use public_api::{Builder, PublicItem};

/// Traits that the compiler implements, and that no stable code can name.
const UNSTABLE: [&str; 4] =
    ["::Freeze for ", "::UnsafeUnpin for ", "::StructuralPartialEq for ", "::TrivialClone for "];

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name the folder")?);
    let mut lines = list(&folder.join("karafka.json"))?;
    lines.retain(|line| !is_for_macros(line));

    // rustdoc gives only the name of what is re-exported from another crate.
    let exports = lines.iter().filter_map(|line| line.strip_prefix("pub use karafka::"));
    let exports = exports.filter(|path| !path.starts_with("prelude::"));
    let names = exports.filter_map(|path| path.rsplit("::").next());
    let paths = Vec::from_iter(names.map(|name| format!("karafka_rules::{name}")));
    let mut rules = list(&folder.join("karafka_rules.json"))?;
    rules.retain(|line| paths.iter().any(|path| is_about(line, path)));

    lines.iter().chain(&rules).for_each(|line| println!("{line}"));
    Ok(())
}

fn list(json: &Path) -> Result<Vec<String>, Box<dyn Error>> {
    let api = Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let trait_impls: HashSet<_> = (api.items())
        .filter(|item| implementor(&item.to_string()).is_some())
        .map(PublicItem::id)
        .collect();
    // The trait fixes an impl's methods, and the standard library's traits gain some in each release.
    let is_implied = |item: &PublicItem| {
        item.parent_id().is_some_and(|parent| trait_impls.contains(&parent))
            && !item.to_string().starts_with("pub type ")
    };
    let lines = api.items().filter(|item| !is_implied(item)).map(PublicItem::to_string);
    let is_unstable = |line: &str| UNSTABLE.iter().any(|name| line.contains(name));
    // Without bounds, the head of an inherent impl tells only how the source is split.
    let is_bare = |line: &str| line.starts_with("impl ") && line.split(' ').count() == 2;
    Ok(lines.filter(|line| !is_unstable(line) && !is_bare(line)).collect())
}

/// What follows `for` in the line of a trait's impl.
fn implementor(line: &str) -> Option<&str> {
    line.strip_prefix("impl")?.split_once(" for ").map(|(_, rest)| rest)
}

/// The types of `Declared` are no such thing: users name them in generic consumers.
fn is_for_macros(line: &str) -> bool {
    let is_declared_type = line.starts_with("pub type karafka::__private::Declared::");
    let is_hidden = is_about(line, "karafka::__private")
        || line.starts_with("impl") && line.contains("> karafka::__private::")
        || line.contains("__private::Fault");
    is_hidden && !is_declared_type
}

/// Whether the line declares `path` or something in it, or implements a trait for that.
fn is_about(line: &str, path: &str) -> bool {
    let declared = || line.split(' ').find(|word| word.starts_with("karafka"));
    let rest = implementor(line).or_else(declared).and_then(|subject| subject.strip_prefix(path));
    rest.is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}
