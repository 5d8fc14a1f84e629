//! Making a stranger's text safe to show, and short enough to send.

use std::borrow::Cow;

/// Spells out every character that could move a cursor, break a line, reorder text or hide in it.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub(crate) fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character,
            // These reorder text, break a line or have no width.
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}'
            // Unicode's tags can spell a whole hidden message.
            | '\u{e0000}'..='\u{e007f}')
}

/// The same JSON, with an escape for each unprintable character that JSON itself leaves as it is.
pub(crate) fn printable_json(json: &str) -> Cow<'_, str> {
    let needs_escape = |character: char| character > '~' && is_unprintable(character);
    if !json.contains(needs_escape) {
        return Cow::Borrowed(json);
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if needs_escape(character) {
            escaped.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// Cuts `text` so that it takes at most `limit` bytes, and an ellipsis, as JSON inside JSON: the form of an alert.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    let mut size = 0;
    for (at, character) in text.char_indices() {
        size += match character {
            '\0'..='\x1f' => 7,
            '"' | '\\' => 4,
            _ => character.len_utf8(),
        };
        if size > limit {
            return format!("{}…", &text[..at]);
        }
    }
    text.to_owned()
}

/// `1 file is` or `2 files are`.
pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A span of time in its largest unit that still says enough: `45 seconds`, `4 minutes`, `3 days`.
pub(crate) fn span(span: chrono::TimeDelta) -> String {
    let millis = span.num_milliseconds().unsigned_abs();
    let (size, unit) = match millis / 1000 {
        0 => return format!("{millis} ms"),
        1..120 => (1_000, "second"),
        120..7_200 => (60_000, "minute"),
        7_200..172_800 => (3_600_000, "hour"),
        _ => (86_400_000, "day"),
    };
    let count = (millis + size / 2) / size;
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}
