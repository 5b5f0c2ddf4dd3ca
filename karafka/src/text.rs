//! Text from users and brokers, made safe for logs and terminals.

use std::any::Any;
use std::fmt::{self, Write};

/// Displays its text on one line, with control, direction and invisible characters escaped.
pub(crate) struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if needs_escape(c) { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}

/// Whether it can drive a terminal, or rearrange the text around it.
pub(crate) fn is_unsafe_to_show(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether it is unsafe to show, or cannot be told from nothing or from a plain space.
pub(crate) fn needs_escape(c: char) -> bool {
    // Unicode counts fillers and variation selectors among letters and accents.
    let is_blank = matches!(c, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}')
        || matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}');
    // The standard library knows what is printable. Behind a letter, it lets accents be.
    let is_unprintable = || format!("a{c}").escape_debug().nth(1) == Some('\\');
    is_unsafe_to_show(c) || is_blank || !c.is_ascii() && is_unprintable()
}

/// Cuts `text` to at most `limit` bytes, ending it in `...` if anything was cut.
pub(crate) fn shortened(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(3)));
        text.push_str("...");
        text.shrink_to_fit();
    }
    text
}

/// The start of bytes that are meant to be text. It still has to be escaped.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    shortened(String::from_utf8_lossy(&bytes[..bytes.len().min(256)]).into_owned(), 200)
}

/// `a::B<c::D>` as `B<D>`.
#[cfg(feature = "cli")]
pub(crate) fn without_paths(type_name: &str) -> String {
    let paths = type_name.split_inclusive(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}

/// The message of a caught panic.
pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_forge_a_log_line_or_drive_a_terminal() {
        let escaped = Escaped("é\nERROR \x1b[2J\u{202e}").to_string();
        assert_eq!(escaped, "é\\nERROR \\u{1b}[2J\\u{202e}");
    }

    #[test]
    fn invisible_characters_are_shown_and_every_script_stays_as_it_is() {
        let escaped = Escaped("\u{feff}a\u{a0}\u{200b}\u{ad}\u{3164}").to_string();
        assert_eq!(escaped, r"\u{feff}a\u{a0}\u{200b}\u{ad}\u{3164}");
        let scripts = "e\u{301} हिन्दी ไทย 日本語 🙂 \"\\'";
        assert_eq!(Escaped(scripts).to_string(), scripts);
    }

    #[cfg(feature = "cli")]
    #[test]
    fn a_type_is_named_without_its_modules() {
        assert_eq!(without_paths("shop::Charge<shop::a::Card, u8>"), "Charge<Card, u8>");
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shortened("ééééé".into(), 8), "éé...");
        assert_eq!(shortened("éééé".into(), 8), "éééé");
    }
}
