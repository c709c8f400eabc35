//! Objects' names, ages, shell words and long messages, as they are shown.

use jiff::Timestamp;
use plumb_object::ObjectRef;

/// `Kind/name`.
pub fn short_name(object: &ObjectRef) -> String {
    format!("{}/{}", object.r#type.kind, object.name)
}

/// `Kind/name (namespace)`, as `crossplane beta trace` names an object.
pub fn display_name(object: &ObjectRef) -> String {
    match &object.namespace {
        Some(namespace) => format!("{} ({namespace})", short_name(object)),
        None => short_name(object),
    }
}

/// The text as one word of a shell command.
pub fn quoted(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:@=".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The time between two moments, as kubectl would put it: `45s`, `12m`, `3h5m`, `9d`.
pub fn age(since: Timestamp, now: Timestamp) -> String {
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
pub fn abridged(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let head = limit / 4;
    let tail = text.chars().skip(length - limit.saturating_sub(head + 1));
    text.chars().take(head).chain(['…']).chain(tail).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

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
