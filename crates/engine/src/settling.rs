//! Decides whether a reconcile needs another run, and when it may prune.
//!
//! Our own writes wake nothing, yet values travel through them: from one child to another, or through the composite's
//! status. So a run that changes either is followed at once by another.

use std::collections::BTreeMap;

use plumb_api::names::RECORD;
use plumb_object::json::{fields, items};
use serde_json::Value;

/// After so many runs a reconcile reports anyway.
pub(crate) const MAX_RUNS: usize = 5;

/// What a run has changed, and the functions have yet to see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// A child was created or changed.
    pub children: bool,
    /// The composite's spec or metadata, or its connection Secret.
    pub composite: bool,
    /// A status field.
    pub status_fields: bool,
    /// Whether a condition holds. Its wording changes with every step of a child, and does not count.
    pub condition_statuses: bool,
}

impl Changes {
    /// The changes in a status, for functions that were shown an earlier one.
    pub fn in_status(status: &Value, shown: &Value) -> Self {
        Self {
            status_fields: !custom_fields(status).eq(custom_fields(shown)),
            condition_statuses: condition_statuses(status) != condition_statuses(shown),
            ..Self::default()
        }
    }

    /// Whether another run would see what this one saw.
    pub fn is_none(self) -> bool {
        self == Self::default()
    }

    /// Whether the children that this run left out are really unwanted: one that has yet to see what it changed may
    /// want them back.
    pub(crate) fn allows_pruning(self, iteration: Iteration) -> bool {
        match iteration {
            Iteration::Early => self.is_none(),
            // A timestamp in the status never settles.
            Iteration::Last => !self.children,
            Iteration::NonDeterministic => true,
        }
    }
}

/// What another run could be expected to bring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Iteration {
    /// The reconcile has runs left.
    Early,
    /// This is its last run, and a later reconcile may get further.
    Last,
    /// This is its last run, and a function answers equal requests differently, so no reconcile ever settles.
    NonDeterministic,
}

fn custom_fields(status: &Value) -> impl Iterator<Item = (&String, &Value)> {
    fields(status).filter(|(name, _)| !matches!(name.as_str(), "conditions" | "observedGeneration" | RECORD))
}

fn condition_statuses(status: &Value) -> BTreeMap<Option<&str>, Option<&str>> {
    let conditions = items(&status["conditions"]).iter();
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
    fn fields_and_condition_statuses_are_changes_and_messages_are_not() {
        let shown = status("a", "False", "waiting for x");
        assert!(Changes::in_status(&status("a", "False", "waiting for y"), &shown).is_none());
        assert!(Changes::in_status(&status("b", "False", "waiting for x"), &shown).status_fields);
        assert!(Changes::in_status(&status("a", "True", "waiting for x"), &shown).condition_statuses);
    }

    #[test]
    fn a_run_that_changed_a_child_prunes_only_if_waiting_cannot_help() {
        let verdicts = |changes: Changes| {
            [Iteration::Early, Iteration::Last, Iteration::NonDeterministic]
                .map(|iteration| changes.allows_pruning(iteration))
        };
        assert_eq!(verdicts(Changes::default()), [true, true, true]);
        assert_eq!(verdicts(Changes { status_fields: true, ..Changes::default() }), [false, true, true]);
        assert_eq!(verdicts(Changes { children: true, ..Changes::default() }), [false, false, true]);
    }
}
