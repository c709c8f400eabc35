//! Something that happened to an object.

use crate::report::shorten;

const MAX_MESSAGE_BYTES: usize = 2048;

/// The content of a Kubernetes event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// Whether its type is Warning rather than Normal.
    pub warning: bool,
    /// What happened, in one word.
    pub reason: String,
    /// What happened, for people.
    pub message: String,
}

impl Event {
    /// An event about ordinary work.
    pub fn normal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), message: shorten(message.into(), MAX_MESSAGE_BYTES) }
    }

    /// An event that someone may have to act on.
    pub fn warning(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_cut_only_beyond_2_kib() {
        let kept = |length| Event::warning("Why", "a".repeat(length)).message;
        assert_eq!([2048, 2049].map(kept), ["a".repeat(2048), "a".repeat(2045) + "…"]);
    }
}
