//! Wording that many messages share, and users' text made safe to show.

/// Whether a terminal would obey the character, rather than show it.
pub fn is_directive(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, in which nothing can move the cursor or reorder what is shown.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => line.push(' '),
            _ if is_directive(character) => line.extend(character.escape_default()),
            _ => line.push(character),
        }
    }
    line
}

/// The text with each of its lines made [`printable`].
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// A number with its noun, which takes a plain s.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few names, and how many others there are.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const LISTED: usize = 3;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(LISTED).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        others => format!("{} and {others} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_and_not_obeyed() {
        assert_eq!(printable("né\x1b[2J\r\n\u{9b}\u{202e}"), r"né\u{1b}[2J\r \u{9b}\u{202e}");
        assert_eq!(printable_lines("a\x07\nb\n"), "a\\u{7}\nb\n");
    }
}
