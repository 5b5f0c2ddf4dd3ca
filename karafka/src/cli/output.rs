//! Standard output, as text or with `--json`.

use std::io::{self, ErrorKind, Write};

use serde::Serialize;

use crate::operations::{OperationError, Result};
use crate::text::needs_escape;

/// A command's result.
pub(super) trait View: Serialize {
    /// Whole lines, with everything from users and brokers escaped.
    fn text(&self) -> String;
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Output {
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn show(self, view: &impl View) -> Result {
        self.reaches_reader(view).map(drop)
    }

    /// Shows it, and tells whether anyone still reads the output.
    pub fn reaches_reader(self, view: &impl View) -> Result<bool> {
        print(&if self.json { json_line(view) } else { view.text() })
    }

    /// Prints text that `--json` leaves out.
    pub fn narrate(self, text: &str) -> Result {
        if self.json { Ok(()) } else { print(text).map(drop) }
    }
}

fn json_line(value: &impl Serialize) -> String {
    terminal_safe(&serde_json::to_string(value).expect("a view's keys are strings")) + "\n"
}

/// serde escapes only what JSON requires, which leaves characters that drive a terminal or cannot be
/// seen. A line break in `json` is one between values.
pub(super) fn terminal_safe(json: &str) -> String {
    let mut safe = String::new();
    for c in json.chars() {
        match c != '\n' && needs_escape(c) {
            true => {
                safe.extend(c.encode_utf16(&mut [0; 2]).iter().map(|it| format!("\\u{it:04x}")))
            }
            false => safe.push(c),
        }
    }
    safe
}

/// Returns false if the reader has closed the pipe, as `head` does. That is not a failure.
fn print(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(OperationError::failed(
            format!("cannot write to standard output: {error}"),
            "send the output elsewhere",
        )),
        written => Ok(written.is_ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_cannot_drive_a_terminal() {
        let text = "é\x1b\u{9b}\u{202e}\u{e0041}";
        assert_eq!(json_line(&text), "\"é\\u001b\\u009b\\u202e\\udb40\\udc41\"\n");
        assert_eq!(serde_json::from_str::<String>(&json_line(&text)).unwrap(), text);
    }
}
