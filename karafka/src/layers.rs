//! Holds the source to the table of modules in `docs/architecture.md`.

use std::collections::HashMap;
use std::path::Path;

/// A file without its comments and its tests.
struct Source {
    /// The modules that lead to it from the crate's root.
    path: Vec<String>,
    code: String,
}

fn sources() -> Vec<Source> {
    let mut sources = Vec::new();
    read(Vec::new(), &mut sources);
    sources
}

fn read(path: Vec<String>, sources: &mut Vec<Source>) {
    let stem = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(path.join("/"));
    let files = [stem.with_extension("rs"), stem.join("mod.rs"), stem.join("lib.rs")];
    let text = files.iter().find_map(|file| std::fs::read_to_string(file).ok()).unwrap();
    let mut lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let mut code = String::new();
    while let Some(line) = lines.next() {
        if line.starts_with("#[cfg(") && words(line).any(|word| word == "test") {
            // rustfmt indents all of an item but its first and last line.
            lines.find(|line| !line.starts_with(' ') && line.ends_with([';', '}']));
            continue;
        }
        let declared = line.strip_suffix(';').and_then(|line| line.rsplit_once("mod "));
        if let Some((_, name)) = declared.filter(|_| !line.starts_with(' ')) {
            read([&path[..], &[name.to_owned()]].concat(), sources);
        }
        code.extend([line, "\n"]);
    }
    sources.push(Source { path, code });
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that follows `prefix`, as `a` and `b` in `{a::x, b::{y, z}}`.
fn names_after<'a>(prefix: &str, code: &'a str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        names.extend(words(rest).next());
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, ',') if !rest[at + 1..].trim_start().starts_with('}') => {
                    names.extend(words(&rest[at..]).next());
                }
                _ => {}
            }
        }
    }
    names
}

#[test]
fn a_module_uses_only_those_before_it_in_the_manual() {
    let section = include_str!("../../docs/architecture.md").split("## Modules").nth(1).unwrap();
    let rows = section.lines().take_while(|line| !line.starts_with("## "));
    let cells = rows.filter_map(|row| row.split('|').nth(1));
    let order = Vec::from_iter(cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)));
    let rank = |module: &str| order.iter().position(|each| *each == module);

    let mut sources = sources();
    let root = sources.pop().unwrap();
    let exports = root.code.split("\npub use ").skip(1).filter_map(|it| it.split(';').next());
    let homes: HashMap<_, _> = exports
        .filter(|export| !export.starts_with("karafka_macros"))
        .flat_map(|export| words(export).map(move |name| (name, words(export).next().unwrap())))
        .collect();

    let mut breaches = Vec::new();
    for Source { path, code } in &sources {
        let own = rank(&path[0]).unwrap_or_else(|| panic!("the table lacks `{}`", path[0]));
        let up_to_root = "super::".repeat(path.len());
        for name in [names_after("crate::", code), names_after(&up_to_root, code)].concat() {
            let used = homes.get(name).unwrap_or(&name);
            if rank(used).is_none_or(|used| used > own) {
                breaches.push(format!("{} uses {used}", path.join("::")));
            }
        }
    }
    assert_eq!(breaches, [""; 0]);
}

#[test]
fn only_the_client_has_librdkafka_and_unsafe_code() {
    let is_foreign =
        |word: &str| matches!(word, "rdkafka" | "rdkafka_sys" | "unsafe" | "unsafe_code");
    let outside = sources().into_iter().filter(|it| it.path.first().is_some_and(|m| m != "client"));
    let breaches = outside.filter(|it| words(&it.code).any(is_foreign));
    assert_eq!(Vec::from_iter(breaches.map(|it| it.path.join("::"))), [""; 0]);
}

#[test]
fn the_machine_has_no_runtime_and_no_clock() {
    const IMPURE: [&str; 6] =
        ["tokio", "std::thread", " now()", "::now", "elapsed()", "SystemTime"];
    const PURE: [&str; 2] = ["after", "Throttle"];
    let mut breaches = Vec::new();
    for Source { path, code } in sources() {
        if path.first().is_some_and(|module| module == "machine") {
            let mut found = Vec::from_iter(IMPURE.into_iter().filter(|text| code.contains(text)));
            found
                .extend(names_after("crate::time::", &code).iter().filter(|it| !PURE.contains(it)));
            breaches.extend(found.iter().map(|text| format!("{} has {text}", path.join("::"))));
        }
    }
    assert_eq!(breaches, [""; 0]);
}

#[test]
fn the_runtime_calls_no_subscriber_that_may_block() {
    const MACROS: [&str; 5] = ["error!", "warn!", "info!", "debug!", "trace!"];
    let mut breaches = Vec::new();
    for Source { path, code } in sources() {
        // Commands may wait for their log, and the other two put their calls in `event::defer`.
        let may_log =
            path.first().is_some_and(|it| matches!(&**it, "cli" | "operations" | "event"))
                || path == ["client", "queue"];
        if !may_log && MACROS.iter().any(|name| code.contains(name)) {
            breaches.push(format!("{} must use `log_line!`", path.join("::")));
        }
    }
    assert_eq!(breaches, [""; 0]);
}
