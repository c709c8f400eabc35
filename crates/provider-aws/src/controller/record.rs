//! What an object remembers about its fields, and so what it may remove from its resource. No I/O.
//!
//! A spec that omits a field may have dropped it, or may never have known of it. Only the first asks for a removal. The
//! record tells them apart by path: `policy` for a field, `policies[arn]` for one member of a field, and
//! `globalSecondaryIndexes[name].onDemandThroughput` for a part of a member.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::{Field, Kind};
use crate::patterns::set;
use crate::patterns::tags::TagsAt;

/// Holds the record as JSON.
pub(super) const ANNOTATION: &str = "plumbline.dev/aws-fields";

pub(super) type Paths = BTreeSet<String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct FieldRecord {
    /// What the spec states, or has dropped without AWS having followed yet. Enforced fields need no entry.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    stated: Paths,
    /// What the resource had of enforced fields, beyond the spec, when the object began to manage it. `None` until
    /// that is known, and then nothing that the spec omits counts as drift.
    #[serde(skip_serializing_if = "Option::is_none")]
    kept: Option<Paths>,
    /// The fields that a controller wrote into the spec, and that the user's manifest therefore lacks.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) filled: Paths,
    /// Whether the resource has yet to match its spec for the first time. Until then, no drift is ignored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) creating: bool,
}

/// What a resource is to become.
#[derive(Debug, Default)]
pub(super) struct Target {
    /// The spec, with defaults for what it has dropped, and the resource's own values for what it never stated.
    pub(super) spec: Value,
    /// What the resource has beyond the spec, and keeps.
    pub(super) unstated: Paths,
}

impl FieldRecord {
    /// A record that cannot be read counts as none, which removes nothing.
    pub(super) fn read(annotations: &BTreeMap<String, String>) -> Option<Self> {
        serde_json::from_str(annotations.get(ANNOTATION)?).ok()
    }

    pub(super) fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The record for a resource that is about to be created, and so has nothing of its own.
    pub(super) fn of_new_resource(kind: &Kind, stated: &Paths, ignores_drift: bool) -> Self {
        let mut record = Self { kept: Some(Paths::new()), creating: ignores_drift, ..Self::default() };
        record.note(kind, stated);
        record
    }

    /// Whether the object has been managing its resource.
    pub(super) fn is_established(&self) -> bool {
        self.kept.is_some()
    }

    /// Takes note of what the resource came with, unless that is known already.
    pub(super) fn establish(&mut self, kind: &Kind, unstated: &Paths) {
        let enforced = unstated.iter().filter(|path| is_enforced(kind, path));
        self.kept.get_or_insert_with(|| enforced.cloned().collect());
    }

    /// While an object is read-only, its resource is for others to change.
    pub(super) fn suspend(&mut self) {
        self.kept = None;
        self.stated.clear();
    }

    /// Takes note of what the spec states now.
    pub(super) fn note(&mut self, kind: &Kind, stated: &Paths) {
        self.stated.extend(stated.iter().filter(|path| !is_enforced(kind, path)).cloned());
        if let Some(kept) = &mut self.kept {
            kept.retain(|path| !stated.contains(path));
        }
    }

    /// Forgets what the spec has dropped from the fields that `is_reset`, so that others may set it from now on.
    pub(super) fn forget_dropped(&mut self, stated: &Paths, is_reset: impl Fn(&str) -> bool) {
        self.stated.retain(|path| stated.contains(path) || !is_reset(field_of(path)));
    }

    /// Treats a path as if the spec had never stated it.
    pub(super) fn disown(&mut self, kind: &Kind, path: &str) {
        self.stated.remove(path);
        if let Some(kept) = self.kept.as_mut().filter(|_| is_enforced(kind, path)) {
            kept.insert(path.into());
        }
    }

    /// Whether the resource keeps what it has at a path, given what the spec states now.
    pub(super) fn keeps(&self, kind: &Kind, stated: &Paths, path: &str) -> bool {
        if stated.contains(path) {
            false
        } else if is_enforced(kind, path) {
            self.kept.as_ref().is_none_or(|kept| kept.contains(path))
        } else {
            !self.stated.contains(path)
        }
    }

    /// The spec, with AWS's default in place of each field that it has dropped.
    pub(super) fn with_defaults(&self, kind: &Kind, stated: &Paths, spec: &Value) -> Value {
        let mut spec = spec.clone();
        for field in &kind.spec {
            if let Some(default) = &field.default
                && self.stated.contains(&field.name)
                && !stated.contains(&field.name)
            {
                set(&mut spec, &field.name, default.clone());
            }
        }
        normalized(kind, spec)
    }

    /// What a resource whose fields are `live` is to become.
    pub(super) fn target(&self, kind: &Kind, stated: &Paths, spec: &Value, live: &Value) -> Target {
        let mut target = Target { spec: self.with_defaults(kind, stated, spec), unstated: Paths::new() };
        let keeps = |path: &str| self.keeps(kind, stated, path);
        for field in &kind.spec {
            let (name, have) = (&field.name, &live[&field.name]);
            if field.members.is_some() {
                target.keep_members(field, have, keeps);
            } else if field.default.is_some() {
                // AWS reports nothing for a setting that no longer applies, so there is nothing to reset.
                if have.is_null() && !stated.contains(name) {
                    set(&mut target.spec, name, Value::Null);
                }
            } else if keeps(name) && field.difference(&Value::Null, have).is_some() {
                set(&mut target.spec, name, have.clone());
                target.unstated.insert(name.clone());
            }
        }
        Target { spec: normalized(kind, target.spec), ..target }
    }

    /// Takes out of `live` the members that are not this object's to remove, even as it deletes the resource. A
    /// table's replica in another region can outlive the table.
    pub(super) fn hide_foreign_members(&self, kind: &Kind, stated: &Paths, live: &mut Value) {
        for field in kind.spec.iter().filter(|field| !field.enforced) {
            if let Some((members, have)) = field.members.zip(live.get_mut(&field.name)) {
                members.retain(have, |name| !self.keeps(kind, stated, &member_path(&field.name, name)));
            }
        }
    }
}

impl Target {
    fn keep_members(&mut self, field: &Field, have: &Value, keeps: impl Fn(&str) -> bool) {
        let Some(members) = field.members else { return };
        let mut want = self.spec[&field.name].clone();
        for (name, member) in members.of(have) {
            let path = member_path(&field.name, name);
            if keeps(&path) {
                members.copy(name, have, &mut want);
                self.unstated.insert(path);
            } else if let Some(wanted) = members.get_mut(&mut want, name) {
                for part in members.parts.iter().filter(|part| !member[**part].is_null()) {
                    let path = format!("{path}.{part}");
                    if keeps(&path) {
                        set(wanted, part, member[*part].clone());
                        self.unstated.insert(path);
                    }
                }
            }
        }
        set(&mut self.spec, &field.name, want);
    }
}

/// What a spec states, of all that could be removed. It must be as written: normalising drops an explicit "off".
pub(super) fn stated_paths(kind: &Kind, spec: &Value) -> Paths {
    let mut paths = Paths::new();
    for field in kind.spec.iter().filter(|field| field.can_be_dropped()) {
        let value = &spec[&field.name];
        if let Some(members) = field.members {
            for (name, member) in members.of(value) {
                let path = member_path(&field.name, name);
                let parts = members.parts.iter().filter(|part| is_stated(&member[**part]));
                paths.extend(parts.map(|part| format!("{path}.{part}")));
                paths.insert(path);
            }
        } else if is_stated(value) {
            paths.insert(field.name.clone());
        }
    }
    if let Some(at) = kind.tags {
        paths.extend(at.read(spec).keys().map(|key| tag_path(at, key)));
    }
    paths
}

pub(super) fn tag_path(at: TagsAt, key: &str) -> String {
    member_path(at.field(), key)
}

/// The field of the spec that a path is in.
pub(super) fn field_of(path: &str) -> &str {
    path.split_once('[').map_or(path, |(field, _)| field)
}

fn member_path(field: &str, name: &str) -> String {
    format!("{field}[{name}]")
}

/// ACK writes `{}` into specs for configurations that a resource lacks.
fn is_stated(value: &Value) -> bool {
    !value.is_null() && !value.as_object().is_some_and(Map::is_empty)
}

fn is_enforced(kind: &Kind, path: &str) -> bool {
    let name = field_of(path);
    kind.tags.is_some_and(|at| at.field() == name) || kind.spec.iter().any(|field| field.enforced && field.name == name)
}

/// Added values may make others moot, as a table's billing mode does its capacity.
fn normalized(kind: &Kind, mut spec: Value) -> Value {
    // The spec itself has been checked, and what was added is AWS's own.
    drop(kind.resource.normalize(&mut spec));
    spec
}
