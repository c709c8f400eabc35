//! Printing text that came from files, functions or the cluster.

use std::io::Write;
use std::path::Path;

/// Prints one line. A closed pipe is no reason to take the cluster down.
pub(super) fn say(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", printable(line.as_ref()));
}

/// One line, in which nothing can move the cursor or reorder what is shown.
pub(super) fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => line.push(' '),
            '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                line.extend(character.escape_default());
            }
            _ => line.push(character),
        }
    }
    line
}

/// A path as one word of a shell command.
pub(super) fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.into_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_and_not_obeyed() {
        assert_eq!(printable("né\x1b[2J\r\n\u{9b}\u{202e}"), r"né\u{1b}[2J\r \u{9b}\u{202e}");
    }

    #[test]
    fn a_path_stays_one_word() {
        assert_eq!(quoted(Path::new("/home/a/.local/kube-config")), "/home/a/.local/kube-config");
        assert_eq!(quoted(Path::new("/it's $(here)")), r"'/it'\''s $(here)'");
    }
}
