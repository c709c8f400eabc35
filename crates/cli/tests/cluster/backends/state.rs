//! What the controller and `plumb test` leave behind, in one form, and the effects that lie between two such states.

use std::collections::BTreeMap;

use super::scenario::{Effect, Effects};
use crate::prelude::*;

/// The objects beneath an `App` at any depth, by key.
pub(super) type Children = BTreeMap<String, Value>;

/// The status and reason of each condition of the status contract, by type.
pub(super) type Conditions = BTreeMap<&'static str, String>;

pub(super) fn conditions_of(app: &Value) -> Conditions {
    let mut conditions = Conditions::new();
    for r#type in ["Synced", "Ready", "UpToDate", "Reconciling", "Stalled"] {
        if let Some(status) = app.condition(r#type)["status"].as_str() {
            conditions.insert(r#type, format!("{status} ({})", app.reason(r#type)));
        }
    }
    conditions
}

/// `survives` tells by its key whether an object that is no longer a child still exists.
pub(super) fn effects_between(before: &Children, after: &Children, survives: impl Fn(&str) -> bool) -> Effects {
    let mut effects = Effects::new();
    for (key, old) in before {
        if !after.values().any(|new| is_same_object(old, new)) {
            effects.insert(key.clone(), if survives(key) { Effect::Released } else { Effect::Deleted });
        }
    }
    for (key, new) in after {
        let size = new["spec"]["size"].as_i64().unwrap_or_default();
        let effect = match before.iter().find(|(_, old)| is_same_object(old, new)) {
            None => Effect::Created(size),
            Some((_, old)) if old["spec"] != new["spec"] => Effect::Changed(size),
            Some((old_key, _)) if old_key != key => Effect::MovedFrom(old_key.clone()),
            Some(_) => continue,
        };
        effects.insert(key.clone(), effect);
    }
    effects
}

/// The snapshots of `plumb test` have no UIDs, so there the name decides.
fn is_same_object(old: &Value, new: &Value) -> bool {
    old.name() == new.name() && old.uid() == new.uid()
}
