//! Edits `managedFields` so that a server-side apply can remove what it no longer states. Nothing here does I/O.
//!
//! The server removes a field only if the applier owned it and nobody else does. A restore, or clearing `managedFields`,
//! makes some other manager a co-owner of everything, and a retired API version leaves entries that cannot be read.

mod emptied;
mod resolver;
#[cfg(test)]
mod tests;

use plumb_api::names::{annotation, label, manager};
use plumb_object::json::{fields, items, text};
use plumb_object::resolved::{RESOLVED_EARLIER, RESOLVER};
use plumb_status::types::{READY, RECONCILING, STALLED, SYNCED, UP_TO_DATE};
use serde_json::{Map, Value, json};

pub(crate) use self::emptied::{Emptied, has_empty_map, has_null_for_empty_map};
pub(crate) use self::resolver::share_resolved;
use crate::ManagedFields;
use crate::fields::{find_member, merge_sets};

/// The server gives this manager all the fields of an object that had no `managedFields` when it was first applied.
const BEFORE_FIRST_APPLY: &str = "before-first-apply";
const VELERO: &str = "velero";
/// A provider's record of its cloud resource, such as the external name. A function may echo one and then stop.
const PROVIDERS_ANNOTATIONS: &str = "f:crossplane.io/external-";

/// Who applies, and to which part of an object.
#[derive(Clone, Copy)]
pub(crate) struct Applier<'a> {
    pub(crate) manager: &'a str,
    pub(crate) status: bool,
}

impl Applier<'_> {
    pub(crate) fn has_entry(self, entry: &Value) -> bool {
        entry["manager"] == self.manager
            && entry["operation"] == "Apply"
            && entry["subresource"].as_str() == self.status.then_some("status")
    }

    /// Whether another manager owns a copy of what we wrote. This is told without parsing any field set.
    pub(crate) fn is_copied_in(self, managers: &ManagedFields) -> bool {
        managers.entries().iter().any(|entry| self.is_copy(&entry.manager, entry.fields()))
    }

    /// A manager that only copied our fields, as a restore does, does not mean them to stay. It is known by
    /// its name, or by owning something that nobody but us would write.
    fn is_copy(self, name: &str, field_set: &str) -> bool {
        if name == self.manager {
            return false;
        }
        // A provider's resolver applies a whole list for the sake of one field in it.
        if name == BEFORE_FIRST_APPLY || name.starts_with(VELERO) || [RESOLVER, RESOLVED_EARLIER].contains(&name) {
            return true;
        }
        if self.status {
            let types = [SYNCED, READY, UP_TO_DATE, RECONCILING, STALLED];
            return types.iter().any(|r#type| mentions_condition(field_set, r#type));
        }
        let is_plumblines = name == manager::CROSSPLANE || name.starts_with("apiextensions.crossplane.io/");
        !is_plumblines && (field_set.contains(annotation::RESOURCE_NAME) || field_set.contains(label::CLAIM_NAME))
    }

    /// Takes from the managers that hold a copy whatever we own and `desired` no longer states.
    ///
    /// Fields that we never owned stay with them, even in a struct that we drop. If such a remnant has made the server
    /// refuse the apply, as the defaults of a dropped probe do, the struct that its `refusal` names goes whole.
    pub(crate) fn take_dropped(self, entries: &mut Vec<Value>, desired: &Value, refusal: &str) {
        let Some(ours) = entries.iter().find(|entry| self.has_entry(entry)).map(|ours| ours["fieldsV1"].clone()) else {
            return;
        };
        entries.retain_mut(|entry| {
            if !self.is_copy(text(&entry["manager"]), &entry["fieldsV1"].to_string()) {
                return true;
            }
            let Some(theirs) = entry["fieldsV1"].as_object_mut() else { return true };
            remove_dropped(theirs, &ours, Some(desired), refusal);
            !theirs.is_empty()
        });
    }

    /// Makes conditions of these types ours, so that the next apply without them removes them.
    pub(crate) fn claim_conditions(self, entries: &mut Vec<Value>, types: &[&str], api_version: &str) {
        if types.is_empty() {
            return;
        }
        let claimed: Map<String, Value> =
            types.iter().map(|r#type| (format!("k:{}", json!({"type": r#type})), json!({".": {}}))).collect();
        let claimed = json!({"f:status": {"f:conditions": claimed}});
        match entries.iter_mut().find(|entry| self.has_entry(entry)) {
            // The list is atomic, so an apply replaces all of it anyway.
            Some(ours) if ours["fieldsV1"]["f:status"]["f:conditions"] == json!({}) => {}
            Some(ours) => merge_sets(&mut ours["fieldsV1"], claimed),
            None => entries.push(json!({
                "manager": self.manager, "operation": "Apply", "subresource": "status", "apiVersion": api_version,
                "fieldsType": "FieldsV1", "fieldsV1": claimed,
            })),
        }
    }
}

/// Whether the text of a field set names a condition of this type.
pub(crate) fn mentions_condition(field_set: &str, r#type: &str) -> bool {
    field_set.contains(&format!(r#"k:{{\"type\":\"{type}\"}}"#))
}

/// Those of `Reconciling` and `Stalled` that an object has and a new status does not. Whoever owns them, they must go.
pub fn ended_conditions(object: &Value, status: &Value) -> Vec<&'static str> {
    let has = |status: &Value, r#type: &str| items(&status["conditions"]).iter().any(|entry| entry["type"] == r#type);
    [RECONCILING, STALLED].into_iter().filter(|r#type| has(&object["status"], r#type) && !has(status, r#type)).collect()
}

/// `desired` is the value at the place of both field sets, or nothing if the apply drops it.
fn remove_dropped(theirs: &mut Map<String, Value>, ours: &Value, desired: Option<&Value>, refusal: &str) {
    for (member, our_inner) in fields(ours) {
        if member == "." || member.starts_with(PROVIDERS_ANNOTATIONS) {
            continue;
        }
        let Some(Value::Object(their_inner)) = theirs.get_mut(member) else { continue };
        let still_desired = desired.and_then(|desired| find_member(desired, member)).map(|(_, value)| value);
        let is_dropped = still_desired.is_none();
        let goes_whole = match member.strip_prefix("f:") {
            Some(name) => their_inner.is_empty() || refusal.contains(&format!(".{name}: Required value")),
            // An item of a list is nothing without its keys.
            None => true,
        };
        if is_dropped && goes_whole {
            theirs.remove(member);
        } else if !their_inner.is_empty() {
            remove_dropped(their_inner, our_inner, still_desired, refusal);
            if is_dropped {
                their_inner.remove(".");
            }
            // An empty set would stand for the field itself.
            if their_inner.is_empty() {
                theirs.remove(member);
            }
        }
    }
}

/// Adds the entries that an object had before its `managedFields` were cleared, unless their managers are back.
pub(crate) fn add_former(entries: &mut Vec<Value>, former: Vec<Value>) {
    for entry in former {
        if !entries.iter().any(|present| is_same_manager(present, &entry)) {
            entries.push(entry);
        }
    }
}

/// Moves the entries under `retired` API versions to the `current` one. Fields that it lacks are ignored by the server.
pub(crate) fn move_to_version(entries: Vec<Value>, retired: &[String], current: &str) -> Vec<Value> {
    let mut moved: Vec<Value> = Vec::new();
    for mut entry in entries {
        if retired.iter().any(|version| entry["apiVersion"] == **version) {
            entry["apiVersion"] = current.into();
        }
        // A manager that updates has an entry for each version, and the server would keep only one of two alike.
        let is_duplicate =
            |other: &&mut Value| is_same_manager(other, &entry) && other["apiVersion"] == entry["apiVersion"];
        match moved.iter_mut().find(is_duplicate) {
            Some(duplicate) => merge_sets(&mut duplicate["fieldsV1"], entry["fieldsV1"].take()),
            None => moved.push(entry),
        }
    }
    moved
}

fn is_same_manager(a: &Value, b: &Value) -> bool {
    ["manager", "operation", "subresource"].iter().all(|field| a[field] == b[field])
}
