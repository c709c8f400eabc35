//! Decides whether a pass needs another run, and when it may prune.
//!
//! Our own writes wake nothing, yet values travel through them: from one child to another, or through the composite's
//! status. So a run that changes either is followed at once by another.

use std::collections::BTreeMap;

use plumb_api::names::RECORD;
use serde_json::Value;

/// After so many runs a pass reports anyway.
pub const MAX_RUNS: usize = 5;

/// What a run has changed, and the functions have yet to see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct News {
    /// A child was created or changed.
    pub children: bool,
    /// The composite's spec or metadata, or its connection Secret.
    pub composite: bool,
    /// A status field.
    pub fields: bool,
    /// Whether a condition holds. Its wording changes with every step of a child, and is no news.
    pub truths: bool,
}

impl News {
    /// The news in a status, for functions that were shown an earlier one.
    pub fn in_status(status: &Value, shown: &Value) -> Self {
        Self { fields: !fields(status).eq(fields(shown)), truths: truths(status) != truths(shown), ..Self::default() }
    }

    /// Whether another run would see what this one saw.
    pub fn is_none(self) -> bool {
        self == Self::default()
    }

    /// Whether the children that this run left out are really unwanted: one that has yet to see what it changed may
    /// want them back.
    pub fn allows_pruning(self, turn: Turn) -> bool {
        match turn {
            Turn::Early => self.is_none(),
            // A timestamp in the status never settles.
            Turn::Last => !self.children,
            Turn::Hopeless => true,
        }
    }
}

/// What another run could be expected to bring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The pass has runs left.
    Early,
    /// It has none, and a later pass may get further.
    Last,
    /// It has none, and a function answers equal requests differently, so no pass ever settles.
    Hopeless,
}

fn fields(status: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let all = status.as_object().into_iter().flatten();
    all.filter(|(name, _)| !matches!(name.as_str(), "conditions" | "observedGeneration" | RECORD))
}

fn truths(status: &Value) -> BTreeMap<Option<&str>, Option<&str>> {
    let conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.map(|condition| (condition["type"].as_str(), condition["status"].as_str())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(url: &str, ready: &str, message: &str) -> Value {
        json!({"url": url, "conditions": [{"type": "Ready", "status": ready, "message": message}]})
    }

    #[test]
    fn fields_and_truths_are_news_and_words_are_not() {
        let shown = status("a", "False", "waiting for x");
        assert!(News::in_status(&status("a", "False", "waiting for y"), &shown).is_none());
        assert!(News::in_status(&status("b", "False", "waiting for x"), &shown).fields);
        assert!(News::in_status(&status("a", "True", "waiting for x"), &shown).truths);
    }

    #[test]
    fn a_run_that_changed_a_child_prunes_only_if_waiting_is_hopeless() {
        let verdicts = |news: News| [Turn::Early, Turn::Last, Turn::Hopeless].map(|turn| news.allows_pruning(turn));
        assert_eq!(verdicts(News::default()), [true, true, true]);
        assert_eq!(verdicts(News { fields: true, ..News::default() }), [false, true, true]);
        assert_eq!(verdicts(News { children: true, ..News::default() }), [false, false, true]);
    }
}
