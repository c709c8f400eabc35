//! Whose the fields of a target are, by its `managedFields`. Nothing here does I/O.

use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::json::{fields, remove};
use plumb_object::{LAST_APPLIED, ObjectExt};
use serde_json::{Value, json};

/// An Object's field manager is this, followed by its name.
pub(super) const MANAGER_PREFIX: &str = "provider-kubernetes/";
/// The real provider's field manager before it used server-side apply.
const LEGACY_MANAGER: &str = "crossplane-kubernetes-provider";
/// The server's limit on the name of a field manager.
const MAX_MANAGER_BYTES: usize = 128;

/// Whether Objects with these names apply as one field manager.
pub(super) fn share_a_manager(a: &str, b: &str) -> bool {
    let length = MAX_MANAGER_BYTES - MANAGER_PREFIX.len();
    a.bytes().take(length).eq(b.bytes().take(length))
}

/// The field manager that one Object applies its target as.
pub(super) struct FieldManager {
    pub(super) name: String,
    /// The managers from `--legacy-csa-field-managers`, whose fields count as the Object's too.
    further_legacy: Vec<String>,
}

impl FieldManager {
    pub(super) fn new(object: &str, further_legacy: &[String]) -> Self {
        let mut name = format!("{MANAGER_PREFIX}{object}");
        name.truncate(name.floor_char_boundary(MAX_MANAGER_BYTES));
        Self { name, further_legacy: further_legacy.to_vec() }
    }

    /// Whether the Object, or the real provider before it, has written some field of the target.
    pub(super) fn has_applied(&self, target: &Value) -> bool {
        target.managed_fields().iter().any(|entry| self.is_ours(entry) || self.is_legacy(entry))
    }

    /// The target's `managedFields` without ours, if it has both ours and others.
    pub(super) fn others_entries(&self, target: &Value) -> Option<Vec<Value>> {
        let others: Vec<_> = target.managed_fields().iter().filter(|entry| !self.is_ours(entry)).cloned().collect();
        (!others.is_empty() && others.len() < target.managed_fields().len()).then_some(others)
    }

    /// Whether a ConfigMap has an entry that only other writers own.
    pub(super) fn lacks_entries_of(&self, map: &Value) -> bool {
        let (ours, theirs): (Vec<_>, Vec<_>) =
            map.managed_fields().iter().partition(|entry| self.is_ours(entry) || self.is_legacy(entry));
        for field in ["data", "binaryData"] {
            for (key, _) in fields(&map[field]) {
                let owns = |entry: &&Value| entry["fieldsV1"][format!("f:{field}")].get(format!("f:{key}")).is_some();
                if theirs.iter().any(owns) && !ours.iter().any(owns) {
                    return true;
                }
            }
        }
        false
    }

    /// The target's `managedFields` with all that the real provider wrote as ours, unless it is so already. Without
    /// this, a field that is dropped from the manifest would stay in the target.
    pub(super) fn migrated_entries(&self, target: &Value) -> Option<Vec<Value>> {
        let is_secret = target.is_secret();
        let has_string_data = |entry: &Value| is_secret && entry["fieldsV1"].get("f:stringData").is_some();
        let is_outdated = |entry: &&Value| self.is_legacy(entry) || (self.is_ours(entry) && has_string_data(entry));
        let mut folded = target.managed_fields().iter().find(is_outdated)?.clone();
        let (ours, mut all): (Vec<_>, Vec<_>) =
            target.managed_fields().iter().cloned().partition(|entry| self.is_ours(entry) || self.is_legacy(entry));
        for entry in &ours {
            unite(&mut folded["fieldsV1"], &entry["fieldsV1"]);
        }
        if is_secret && let Some(keys) = remove(&mut folded, &["fieldsV1", "f:stringData"]) {
            unite(&mut folded["fieldsV1"], &json!({"f:data": keys}));
        }
        folded["manager"] = self.name.as_str().into();
        folded["operation"] = "Apply".into();
        all.push(folded);
        Some(all)
    }

    /// Whether the real provider wrote something under one of these paths that `desired` no longer has.
    pub(super) fn has_surplus(&self, target: &Value, desired: &Value, paths: &[FieldPath]) -> bool {
        let Some(folded) = self.migrated_entries(target).and_then(|mut all| all.pop()) else { return false };
        paths.iter().any(|path| {
            let owned = path.segments().iter().try_fold(&folded["fieldsV1"], |set, segment| match segment {
                Segment::Field(name) => set.get(format!("f:{name}")),
                _ => None,
            });
            match (owned, path.find(target), path.find(desired)) {
                (Some(owned), Some(live), Some(desired)) => exceeds(owned, live, desired),
                _ => false,
            }
        })
    }

    fn is_ours(&self, entry: &Value) -> bool {
        entry["manager"] == self.name && entry["operation"] == "Apply" && entry["subresource"].is_null()
    }

    /// Whether an entry is from the real provider's client-side apply. It used the same manager to put a finalizer on a
    /// referent and to write a status, and those entries do not count.
    fn is_legacy(&self, entry: &Value) -> bool {
        let only = |set: &Value, name| set.as_object().is_some_and(|set| set.len() == 1 && set.contains_key(name));
        let manager = &entry["manager"];
        let owned = &entry["fieldsV1"];
        (manager == LEGACY_MANAGER || self.further_legacy.iter().any(|name| manager == name))
            && entry["operation"] == "Update"
            && entry["subresource"].is_null()
            && !(only(owned, "f:metadata") && only(&owned["f:metadata"], "f:finalizers"))
    }
}

/// Whether `live` has something in the field set `owned` that `desired` lacks.
fn exceeds(owned: &Value, live: &Value, desired: &Value) -> bool {
    if let (Some(live), Some(desired)) = (live.as_array(), desired.as_array()) {
        return live.len() > desired.len();
    }
    fields(owned).any(|(member, inner)| {
        let name = member.strip_prefix("f:").filter(|name| *name != LAST_APPLIED && !live[name].is_null());
        name.is_some_and(|name| desired.get(name).is_none_or(|field| exceeds(inner, &live[name], field)))
    })
}

/// Adds the members of one `fieldsV1` set to another.
fn unite(set: &mut Value, more: &Value) {
    let (Some(members), Some(more)) = (set.as_object_mut(), more.as_object()) else { return };
    for (member, inner) in more {
        unite(members.entry(member).or_insert_with(|| json!({})), inner);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    fn inherited(entries: &[Value]) -> Option<Vec<Value>> {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"managedFields": entries}});
        FieldManager::new("a", &[]).migrated_entries(&secret)
    }

    #[test]
    fn the_real_providers_fields_become_ours_and_nobody_elses_do() {
        let theirs = entry("kubectl", "Update", json!({"f:data": {"f:c": {}}}));
        let legacy = entry(LEGACY_MANAGER, "Update", json!({"f:data": {"f:a": {}}}));
        let applied = entry("provider-kubernetes/a", "Apply", json!({"f:stringData": {"f:b": {}}}));
        let folded = entry("provider-kubernetes/a", "Apply", json!({"f:data": {"f:a": {}, "f:b": {}}}));
        assert_eq!(inherited(&[legacy, theirs.clone(), applied]), Some(vec![theirs.clone(), folded.clone()]));
        assert_eq!(inherited(&[theirs, folded]), None);
    }

    #[test]
    fn a_key_that_a_patched_map_has_lost_is_surplus_unless_it_is_another_writers() {
        let legacy = entry(LEGACY_MANAGER, "Update", json!({"f:data": {".": {}, "f:a": {}, "f:b": {}}}));
        let target = json!({"metadata": {"managedFields": [legacy]}, "data": {"a": "1", "b": "2", "theirs": "3"}});
        let has_surplus = |data: Value, path: &str| {
            FieldManager::new("a", &[]).has_surplus(&target, &json!({"data": data}), &[path.parse().unwrap()])
        };
        assert!(has_surplus(json!({"a": "1"}), "data"));
        assert!(!has_surplus(json!({"a": "1"}), "data.a"));
        assert!(!has_surplus(json!({"a": "1", "b": "2"}), "data"));
    }

    #[test]
    fn a_finalizer_that_it_put_on_a_referent_is_not_inherited() {
        assert_eq!(inherited(&[entry(LEGACY_MANAGER, "Update", json!({"f:metadata": {"f:finalizers": {}}}))]), None);
    }
}
