//! Wording, and text from a cluster made safe to show.

use jiff::Timestamp;
use serde_json::Value;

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

/// Whether a terminal would obey the character, rather than show it.
pub(crate) fn is_directive(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text as one word of a shell command.
pub fn quoted(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:@=".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A number with its noun, which takes a plain s.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few names, and how many others there are.
pub(crate) fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const LISTED: usize = 3;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(LISTED).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        others => format!("{} and {others} more", shown.join(", ")),
    }
}

/// The time between two moments, as kubectl would put it: `45s`, `12m`, `3h5m`, `9d`.
pub(crate) fn age(since: Timestamp, now: Timestamp) -> String {
    let seconds = (now.as_second() - since.as_second()).max(0);
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        ..120 => format!("{seconds}s"),
        _ if minutes < 120 => format!("{minutes}m"),
        _ if hours < 8 && minutes % 60 > 0 => format!("{hours}h{}m", minutes % 60),
        _ if hours < 48 => format!("{hours}h"),
        _ => format!("{}d", hours / 24),
    }
}

/// At most `limit` characters. Errors wrap their cause, so the end is kept, with a little of the start.
pub(crate) fn abridged(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let head = limit / 4;
    let tail = text.chars().skip(length - limit.saturating_sub(head + 1));
    text.chars().take(head).chain(['…']).chain(tail).collect()
}

/// A string field, or the empty string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Go writes an unset time as the year 1, which counts as none.
pub(crate) fn time(text: &str) -> Option<Timestamp> {
    text.parse().ok().filter(|time| *time > Timestamp::UNIX_EPOCH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_and_not_obeyed() {
        assert_eq!(printable("né\x1b[2J\r\n\u{9b}\u{202e}"), r"né\u{1b}[2J\r \u{9b}\u{202e}");
    }

    #[test]
    fn a_word_stays_one_word() {
        assert_eq!(quoted("/home/a/.local/kube-config"), "/home/a/.local/kube-config");
        assert_eq!(quoted("/it's $(here)"), r"'/it'\''s $(here)'");
    }

    #[test]
    fn ages_get_coarser_and_a_clock_that_runs_ahead_gives_zero() {
        let after = |seconds| age(Timestamp::UNIX_EPOCH, Timestamp::from_second(seconds).unwrap());
        assert_eq!([-5, 119, 720, 11_100, 36_060, 800_000].map(after), ["0s", "119s", "12m", "3h5m", "10h", "9d"]);
    }

    #[test]
    fn a_long_message_keeps_its_end() {
        assert_eq!(abridged("créer: cannot call: accès refusé", 16), "crée…ccès refusé");
        assert_eq!(abridged("short", 16), "short");
    }
}
