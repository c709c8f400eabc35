//! Composites and claims that arrive from a backup ahead of what they name.
//!
//! A restore creates objects in any order, and skips those that exist. Making a missing child anew would therefore put
//! an empty one, with a new password or cloud ID, in the place of the one in the backup. So they wait for it.

use plumb_api::names::{RECORD, annotation, finalizer, label, manager};
use plumb_object::json::text;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_status::types::READY;
use plumb_status::{Condition, ConditionStatus, Report, reasons};
use serde_json::Value;

use crate::Composite;
use crate::message::listed;

const IS_RESTORING: &str = "isRestoring";

/// Whether a reconcile has judged the readiness of this very object, and not only of the one that was backed up.
pub(crate) fn has_been_evaluated(object: &Value) -> bool {
    let recorded_uid = object["status"][RECORD]["uid"].as_str();
    // A manifest without a UID is never the object that a record is about.
    let is_about_another = recorded_uid.is_some_and(|uid| object["metadata"]["uid"] != uid);
    !is_about_another && Condition::of(object, READY).is_some_and(|ready| ready.status != ConditionStatus::Unknown)
}

/// Whether the references of a composite or claim came from a backup, and nobody has declared the restore complete.
/// It needs the object's `managedFields`.
pub(crate) fn is_under_way(object: &Value) -> bool {
    let has_our_finalizer = object.has_finalizer(finalizer::COMPOSITE) || object.has_finalizer(finalizer::CLAIM);
    let is_complete = object.annotation(annotation::RESTORE_COMPLETE) == Some(object.uid());
    // Saving references raises the generation, and leaves an entry that is no older than the object.
    let saved_here = object.generation() != Some(1)
        && object.managed_fields().iter().any(|entry| {
            [manager::CROSSPLANE, manager::COMPOSITE].contains(&text(&entry["manager"]))
                && entry["subresource"].is_null()
                && text(&entry["time"]) >= object.creation_timestamp().unwrap_or_default()
        });
    // A replacement takes away all the other evidence.
    let was_waiting = object["status"][RECORD][IS_RESTORING] == true;
    (was_waiting || (has_our_finalizer && !saved_here)) && !is_complete && !has_been_evaluated(object)
}

impl Composite<'_> {
    /// Whether an object with no owner and the label of its tree was its child under a key. A composite that comes from
    /// Git has no references to the children that come from a backup. It needs the object's `managedFields`.
    pub(crate) fn composed_before(&self, object: &Value, key: &str) -> bool {
        let has_same_claim =
            [label::CLAIM_NAME, label::CLAIM_NAMESPACE].iter().all(|name| object.label(name) == self.label(name));
        let mut managers = object.managed_fields().iter().map(|entry| text(&entry["manager"]));
        // A composite's field manager is made from its kind and name. Without one, the label names only the root.
        let is_its_own = match managers.find(|name| name.starts_with(manager::COMPOSED_PREFIX)) {
            Some(composer) => composer == self.child_manager(),
            None => self.root_name() == self.name(),
        };
        object.annotation(annotation::RESOURCE_NAME) == Some(key)
            && has_same_claim
            && is_its_own
            && self.other_controller_of(object).is_none()
    }
}

/// The report of an object that waits for the rest of its backup. `record` is its bookkeeping, if its CRD has room.
pub(crate) fn awaiting(object: &Value, missing: &[ObjectRef], record: Option<Value>) -> Report {
    let missing: Vec<String> = missing.iter().map(ObjectRef::to_string).collect();
    let message = format!(
        "it was restored from a backup, and waits for what it had: {}. Anything made anew would be empty, with new \
         passwords and IDs, and would keep the backup's copy from being restored. To make what is missing anyway: \
         {}",
        listed(missing.iter().map(String::as_str)),
        ObjectRef::to(object).kubectl_annotate().set(annotation::RESTORE_COMPLETE, object.uid()),
    );
    let mut report = Report::stalled(reasons::AWAITING_RESTORE, &message);
    if let Some(mut record) = record {
        record[IS_RESTORING] = true.into();
        report.amendments.insert(RECORD.into(), record);
    }
    report.with(Condition::new(READY, ConditionStatus::Unknown, reasons::PENDING))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::merge;

    fn restored(changes: Value) -> bool {
        let mut object = json!({"metadata": {
            "uid": "new", "generation": 1, "creationTimestamp": "2026-02-02T00:00:00Z", "finalizers": [finalizer::COMPOSITE],
        }});
        merge(&mut object, &changes);
        is_under_way(&object)
    }

    fn written(time: &str) -> Value {
        json!({"metadata": {"generation": 2, "managedFields": [{"manager": manager::CROSSPLANE, "time": time}]}})
    }

    #[test]
    fn a_crash_after_saving_references_is_no_restore() {
        assert!(restored(json!({})));
        assert!(restored(written("2026-01-01T00:00:00Z")), "edited since, with the backup's field managers");
        assert!(!restored(written("2026-02-02T00:00:00Z")));
    }

    #[test]
    fn only_a_verdict_on_this_object_ends_it() {
        let status = |uid| json!({"status": {RECORD: {"uid": uid}, "conditions": [{"type": READY, "status": "True"}]}});
        assert!(restored(status("old")) && !restored(status("new")));
    }

    #[test]
    fn a_decision_from_an_earlier_restore_does_not_count() {
        let decided = |uid| json!({"metadata": {"annotations": {annotation::RESTORE_COMPLETE: uid}}});
        assert!(restored(decided("old")) && !restored(decided("new")));
    }
}
