//! Puts effects that are alike into groups, so that a plan for a fleet is as short as one for a single composite.

use std::collections::{BTreeMap, HashSet};

use plumb_object::ObjectRef;
use plumb_object::diff::Change;
use plumb_object::fieldpath::FieldPath;
use plumb_object::redact::Redactor;

use crate::effect::{Action, Effect};

/// From so many on, creations with the same fields are one group even if their values or keys differ. Fewer are easier
/// to read one by one.
const MANY: usize = 5;

/// Effects with one action on objects of one kind. They have changes to the same fields, in the same order.
#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) first: Effect,
    others: Vec<Effect>,
}

impl Group {
    pub(crate) fn members(&self) -> impl Iterator<Item = &Effect> {
        std::iter::once(&self.first).chain(&self.others)
    }

    pub(crate) fn len(&self) -> usize {
        self.others.len() + 1
    }

    /// The key that all members have, if they have the same.
    pub(crate) fn key(&self) -> Option<&str> {
        self.first.key.as_deref().filter(|_| self.others.iter().all(|other| other.key == self.first.key))
    }

    /// For each of a member's changes, whether all members have that very change.
    pub(crate) fn common_changes(&self) -> Vec<bool> {
        let is_common = |(index, change)| self.others.iter().all(|other| other.changes.get(index) == Some(change));
        self.first.changes.iter().enumerate().map(is_common).collect()
    }
}

/// What all members of a group have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    action: Action,
    composite_type: Option<String>,
    key: Option<String>,
    resource_type: String,
    paths: Vec<FieldPath>,
    values: Vec<String>,
    notes: Vec<String>,
    moved_from: Option<String>,
}

impl GroupKey {
    /// Equal for effects that differ only in the object that they happen to.
    fn exact(effect: &Effect) -> Self {
        let mut notes = effect.notes.clone();
        // Errors tend to quote the name of their object.
        if matches!(effect.action, Action::Refuse | Action::Fail | Action::Warn) {
            notes = notes.iter().map(|note| without_word(note, &effect.resource.name)).collect();
        }
        Self {
            action: effect.action,
            composite_type: effect.composite.as_ref().map(|composite| composite.r#type.to_string()),
            key: effect.key.clone(),
            resource_type: effect.resource.r#type.to_string(),
            paths: effect.changes.iter().map(|change| change.path.clone()).collect(),
            values: effect.changes.iter().map(Change::to_string).collect(),
            notes,
            moved_from: effect.moved_from.clone(),
        }
    }

    fn ignoring_values(&self) -> Self {
        Self { values: Vec::new(), ..self.clone() }
    }

    fn ignoring_values_and_key(&self) -> Self {
        Self { key: None, ..self.ignoring_values() }
    }
}

/// A text without a name, wherever that is not just part of a longer word.
fn without_word(text: &str, name: &str) -> String {
    let mut rest = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(name) {
        let end = start + name.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            rest += &text[copied..start];
            copied = end;
        }
    }
    rest + &text[copied..]
}

/// The key of each effect's group.
fn group_keys(effects: &[Effect]) -> Vec<GroupKey> {
    let mut keys: Vec<GroupKey> = effects.iter().map(GroupKey::exact).collect();
    let mut objects_by_shape: BTreeMap<GroupKey, usize> = BTreeMap::new();
    for key in keys.iter().filter(|key| key.action == Action::Create) {
        *objects_by_shape.entry(key.ignoring_values()).or_default() += 1;
    }
    let mut keys_by_shape: BTreeMap<GroupKey, usize> = BTreeMap::new();
    for key in objects_by_shape.keys() {
        *keys_by_shape.entry(key.ignoring_values_and_key()).or_default() += 1;
    }
    let has_many = |counts: &BTreeMap<GroupKey, usize>, key: &GroupKey| counts.get(key).is_some_and(|n| *n >= MANY);
    for key in keys.iter_mut().filter(|key| key.action == Action::Create) {
        if has_many(&keys_by_shape, &key.ignoring_values_and_key()) {
            *key = key.ignoring_values_and_key();
        } else if has_many(&objects_by_shape, &key.ignoring_values()) {
            *key = key.ignoring_values();
        }
    }
    keys
}

/// All that would follow from applying or deleting some files.
#[derive(Debug)]
pub struct Preview {
    pub(crate) groups: Vec<Group>,
    /// How many composites and claims were planned, not counting those that they led to.
    pub(crate) planned: usize,
}

impl Preview {
    pub(crate) fn of(mut effects: Vec<Effect>, planned: usize, secrets: &Redactor) -> Self {
        for effect in &mut effects {
            effect.redact(secrets);
        }
        let mut groups: BTreeMap<GroupKey, Group> = BTreeMap::new();
        for (key, effect) in group_keys(&effects).into_iter().zip(effects) {
            if let Some(group) = groups.get_mut(&key) {
                group.others.push(effect);
            } else {
                groups.insert(key, Group { first: effect, others: Vec::new() });
            }
        }
        Self { groups: groups.into_values().collect(), planned }
    }

    /// How many objects something would happen to.
    pub fn count(&self, action: Action) -> usize {
        self.groups.iter().filter(|group| group.first.action == action).map(Group::len).sum()
    }

    /// Whether something is refused, or cannot be planned.
    pub fn has_errors(&self) -> bool {
        self.count(Action::Refuse) + self.count(Action::Fail) > 0
    }

    /// Whether any object would be written, or wait to be, or the plan cannot rule that out.
    pub fn has_changes(&self) -> bool {
        use Action::{Create, Delete, Hold, Move, Release, Update};
        [Create, Delete, Hold, Move, Release, Update].into_iter().any(|action| self.count(action) > 0)
            || self.groups.iter().flat_map(Group::members).any(|effect| effect.is_incomplete)
    }

    /// How many composites and claims have a child that something happens to.
    pub(crate) fn affected(&self) -> usize {
        let composites = self.groups.iter().flat_map(Group::members).filter_map(|effect| effect.composite.as_ref());
        composites.map(ObjectRef::identity).collect::<HashSet<_>>().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_warning_that_the_plan_is_incomplete_counts_as_a_change() {
        let app = ObjectRef::to(&serde_json::json!({"apiVersion": "a/v1", "kind": "App", "metadata": {"name": "a"}}));
        let has_changes = |effect| Preview::of(vec![effect], 1, &Redactor::for_plan()).has_changes();
        assert!(has_changes(Effect::incomplete(&app, "why")));
        assert!(!has_changes(Effect::new(Action::Warn, &app)));
    }

    #[test]
    fn a_short_name_is_not_taken_out_of_other_words() {
        assert_eq!(without_word("App a has a-1 as a part", "a"), "App  has -1 as  part");
    }
}
