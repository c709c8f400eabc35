//! An Object that arrives from a backup ahead of its target. Nothing here does I/O.
//!
//! A restore skips what exists. So an empty target that was made meanwhile would take the place of the one in the backup.

use plumb_api::names::annotation::RESTORE_COMPLETE;
use plumb_managed::Failure;
use plumb_object::ObjectExt;
use plumb_status::reasons::AWAITING_RESTORE;
use serde_json::Value;

use super::manifest::Manifest;
use super::{commands, deletion_rules};

/// Fails if a restored Object should not create its missing target yet.
pub(super) fn check_creation(object: &Value, manifest: &Manifest) -> Result<(), Failure> {
    if object.annotation(RESTORE_COMPLETE) == Some(object.uid()) || is_whole_without_backup(manifest) {
        return Ok(());
    }
    let command = commands::annotate_object(object, RESTORE_COMPLETE, object.uid());
    let message = format!(
        "it is missing, and the Object was restored from a backup. One made now would be empty, and would keep the \
         backup's copy from being restored. To make it anyway: {command}"
    );
    Err(Failure::terminal(AWAITING_RESTORE, message))
}

/// Whether the manifest makes all that a backup of the target would have.
fn is_whole_without_backup(manifest: &Manifest) -> bool {
    match (manifest.target.r#type.group(), manifest.target.r#type.kind.as_str()) {
        // Their contents are objects of their own.
        ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition") => true,
        // Kubernetes would make empty claims, under the names of those in the backup.
        ("apps", "StatefulSet") => manifest.body["spec"]["volumeClaimTemplates"].as_array().is_none_or(Vec::is_empty),
        // One without entries is there for something else to fill.
        ("", "ConfigMap" | "Secret") => ["data", "binaryData"]
            .iter()
            .any(|field| manifest.body[field].as_object().is_some_and(|entries| !entries.is_empty())),
        (group, kind) => deletion_rules::holds_no_data(group, kind),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn waits(kind: &str, data: Value, decision: &str) -> bool {
        let object = json!({"metadata": {"name": "a", "uid": "new", "annotations": {RESTORE_COMPLETE: decision}}});
        let manifest = Manifest::new(json!({"apiVersion": "v1", "kind": kind, "data": data}), "a", &[]).unwrap();
        check_creation(&object, &manifest).is_err()
    }

    #[test]
    fn it_waits_only_for_data_that_the_manifest_lacks() {
        assert!(waits("PersistentVolumeClaim", Value::Null, "") && waits("Secret", json!({}), ""));
        assert!(!waits("Secret", json!({"a": ""}), ""));
        assert!(!waits("Namespace", Value::Null, "") && !waits("Service", Value::Null, ""));
    }

    #[test]
    fn only_a_decision_about_this_restore_counts() {
        assert!(waits("Secret", Value::Null, "old") && !waits("Secret", Value::Null, "new"));
    }

    #[test]
    fn a_stateful_set_waits_if_it_would_make_claims() {
        let is_whole = |spec: Value| {
            let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": spec});
            is_whole_without_backup(&Manifest::new(set, "a", &[]).unwrap())
        };
        assert!(is_whole(json!({})) && is_whole(json!({"volumeClaimTemplates": []})));
        assert!(!is_whole(json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]})));
    }
}
