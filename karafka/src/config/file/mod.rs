//! Finds the settings file, and gets from its bytes to a TOML document.

mod layout;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use karafka_rules::Problem;
use toml::de::DeTable;

use super::{Config, Source};

const DEFAULT_PATH: &str = "karafka.toml";
const LARGEST_FILE: u64 = 1 << 20;
/// Limits the report, since a file that is not TOML has an error on every line.
const MOST_SYNTAX_ERRORS: usize = 10;

/// The settings of the file that a flag or a variable names, or else of the default one, if any.
pub(super) fn read(named: Option<(Source, PathBuf)>) -> Config {
    let (source, path) = match named {
        Some(named) => named,
        // A broken link or an unreadable directory must not pass for "no file".
        None => match Path::new(DEFAULT_PATH).symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Config::new(),
            _ => (Source::File(DEFAULT_PATH.into(), None), DEFAULT_PATH.into()),
        },
    };
    match contents(&path) {
        Ok(bytes) => parse(&path.to_string_lossy(), &bytes),
        Err(error) => {
            let problem = Problem::new(
                format!("cannot read the settings file {path:?}: {error}"),
                "name a TOML file that this process may read",
            );
            refused(&source, problem)
        }
    }
}

pub(super) fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(LARGEST_FILE + 1);
    if file.read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(bytes)
}

fn refused(source: &Source, problem: Problem) -> Config {
    let mut config = Config::new();
    config.refuse(source, problem);
    config
}

/// The settings in a file's bytes. `path` is for messages.
pub(super) fn parse(path: &str, bytes: &[u8]) -> Config {
    let not_utf8 = |valid_bytes| {
        let problem = Problem::new("this is not UTF-8 text", "save the file as UTF-8");
        refused(&Lines::of(path, bytes).at(valid_bytes), problem)
    };
    let text = match str::from_utf8(bytes) {
        Ok(text) => text.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        Err(error) => return not_utf8(error.valid_up_to()),
    };
    // UTF-16 without a byte-order mark is valid UTF-8, with a NUL beside each letter.
    if let Some(nul) = bytes.iter().position(|byte| *byte == 0) {
        return not_utf8(nul);
    }
    let lines = Lines::of(path, text.as_bytes());
    match DeTable::parse_recoverable(&text) {
        (document, errors) if errors.is_empty() => layout::read(document.get_ref(), lines),
        (_, errors) => syntax_errors(errors, &text, &lines),
    }
}

/// Reports only each error's message and line number: its `Display` could quote a secret.
fn syntax_errors(mut errors: Vec<toml::de::Error>, text: &str, lines: &Lines) -> Config {
    let start = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
    errors.sort_by_key(start);
    errors.dedup_by_key(|error| lines.index(start(error)));
    let mut config = Config::new();
    for error in errors.into_iter().take(MOST_SYNTAX_ERRORS) {
        let line = text.split('\n').nth(lines.index(start(&error))).unwrap_or_default();
        let hint = match error.message() {
            "duplicate key" => "keep one value",
            message if message.starts_with("cannot extend") => {
                "put the whole dotted name in double quotes"
            }
            _ if line.contains('\r') => "save the file with LF or CRLF line ends",
            _ if line.contains(['\u{a0}', '\u{200b}', '“', '”', '‘', '’']) => {
                "retype the line: it has a special space or curly quotes"
            }
            _ => "write `key = value` or `[table]`, with text in double quotes",
        };
        let message = format!("this is not valid TOML: {}", error.message());
        config.refuse(&lines.at(start(&error)), Problem::new(message, hint));
    }
    config
}

/// Turns positions in a file into lines.
struct Lines {
    path: String,
    ends: Vec<usize>,
}

impl Lines {
    fn of(path: &str, bytes: &[u8]) -> Self {
        let ends = (0..bytes.len()).filter(|at| bytes[*at] == b'\n').collect();
        let path = path.to_owned();
        Self { path, ends }
    }

    fn index(&self, position: usize) -> usize {
        self.ends.partition_point(|end| *end < position)
    }

    fn at(&self, position: usize) -> Source {
        Source::File(self.path.clone(), Some(self.index(position) + 1))
    }
}
