//! Which of its targets an Object deletes, when it is deleted itself or its manifest names another. Nothing here does I/O.
//!
//! The controller asks these rules about the live target. [`replaced_target`] and [`targets_on_deletion`] ask the same
//! rules about the target in the Object's status, for `plumb plan`. They cannot ask [`is_own`] or whether another Object
//! keeps the target, which take the live cluster and can only prevent a deletion.

use plumb_api::names::annotation::PRUNE;
use plumb_managed::{ConfigName, Policy};
use plumb_object::json::text;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::Value;

use super::accessors::{observed_target, policy_of, spec_of};
use super::field_manager::{FieldManager, MANAGER_PREFIX};
use super::record::{Record, RecordedTarget};
use super::{manifest, references, sharing};
use crate::api::object::Spec;

/// What becomes of a target that its Object no longer wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetAction {
    /// It is deleted.
    Delete,
    /// It stays until a person decides, for this reason.
    Hold(&'static str),
    /// It stays, and is no longer the Object's.
    Orphan,
}

/// Whether an Object with this policy may delete the targets that its earlier manifests named.
pub(super) fn deletes_former_targets(policy: Policy) -> bool {
    policy.create && policy.delete
}

/// Whether the Object's present config is known to lead to the cluster of a recorded target.
///
/// `was_observed` says that what the config finds there is the very object in the status. Nothing else tells that
/// another config leads to the same cluster.
pub(super) fn is_reachable(recorded: &RecordedTarget, config: &ConfigName, was_observed: bool) -> bool {
    was_observed || recorded.uses_config(config)
}

/// Whether a live object is the recorded target, and not something that somebody else has put under its name.
///
/// `observed` is that same object as the Object's status has it, if it does.
pub(super) fn is_own(
    recorded: &RecordedTarget,
    live: &Value,
    observed: Option<&Value>,
    manager: &FieldManager,
) -> bool {
    // A replace of the target, or clearing its `managedFields`, can leave the Object without a field of it.
    let was_applied = observed.is_some_and(|observed| manager.has_applied(observed));
    // The server drops all `managedFields` at the first edit after one's API version is retired, and that edit may be
    // the very annotation by which a person lets a held target go.
    let is_approved = live.managed_fields().is_empty() && is_deletion_approved(live);
    recorded.owns_no_fields || was_applied || is_approved || manager.has_applied(live)
}

/// Whether a person has annotated a target to say that it may be deleted.
pub(super) fn is_deletion_approved(target: &Value) -> bool {
    target.annotation(PRUNE) == Some("delete")
}

/// Whether a person has annotated a target to say that it stays. Once it is being deleted, that comes too late.
pub(super) fn is_orphaned(target: &Value) -> bool {
    target.annotation(PRUNE) == Some("orphan") && !target.is_deleting()
}

/// What becomes of a target that the manifest no longer names. `None` if it is being deleted already.
pub(super) fn former_target_action(former: &Value, manager: &FieldManager) -> Option<TargetAction> {
    if former.is_deleting() {
        return None;
    }
    if is_orphaned(former) || sharing::is_applied_by_another_object(former, manager) {
        return Some(TargetAction::Orphan);
    }
    if is_deletion_approved(former) {
        return Some(TargetAction::Delete);
    }
    Some(match former.annotation(PRUNE) {
        Some("hold") => TargetAction::Hold("its annotation says to hold it"),
        Some(_) => TargetAction::Hold("its prune annotation is not delete, hold or orphan"),
        None => default_action(former, manager),
    })
}

/// What becomes of a former target that has no prune annotation.
fn default_action(former: &Value, manager: &FieldManager) -> TargetAction {
    match (former.type_ref().group(), former.kind()) {
        ("", "ConfigMap") if manager.lacks_entries_of(former) => TargetAction::Hold("it has entries that others wrote"),
        ("", "ConfigMap") => TargetAction::Delete,
        (group, kind) if holds_no_data(group, kind) => TargetAction::Delete,
        _ => TargetAction::Hold("it may hold data"),
    }
}

/// Kubernetes' own kinds that a manifest can make again with nothing lost. A kind that is not listed is held.
pub(super) fn holds_no_data(group: &str, kind: &str) -> bool {
    match group {
        "" => matches!(
            kind,
            "Endpoints"
                | "LimitRange"
                | "Pod"
                | "PodTemplate"
                | "ReplicationController"
                | "ResourceQuota"
                | "Service"
                | "ServiceAccount"
        ),
        "apps" => matches!(kind, "DaemonSet" | "Deployment" | "ReplicaSet"),
        "storage.k8s.io" => kind == "StorageClass",
        "admissionregistration.k8s.io"
        | "autoscaling"
        | "batch"
        | "coordination.k8s.io"
        | "discovery.k8s.io"
        | "flowcontrol.apiserver.k8s.io"
        | "networking.k8s.io"
        | "node.k8s.io"
        | "policy"
        | "rbac.authorization.k8s.io"
        | "scheduling.k8s.io" => true,
        _ => false,
    }
}

/// A target that an edit of its Object replaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplacedTarget {
    /// The target.
    pub target: ObjectRef,
    /// What becomes of it.
    pub action: TargetAction,
    /// Whether the edit names another config too. The action then holds only if that leads to the same cluster, which
    /// only the controller can tell. Otherwise the target stays.
    pub needs_same_cluster: bool,
}

/// The target that an edit of an Object would replace, and what would become of it unless another Object keeps it.
///
/// It goes by the target as the `stored` Object last saw it. There is no answer where a reference supplies the name.
pub fn replaced_target(stored: &Value, edited: &Value) -> Option<ReplacedTarget> {
    let spec: Spec = spec_of(edited).ok()?;
    if stored.name().is_empty() || spec.references.iter().any(references::may_move_target) {
        return None;
    }
    let observed = observed_target(stored);
    let old = manifest::target_of(observed, stored.name()).ok()?;
    if manifest::names(&spec.for_provider.manifest, stored.name(), &old).ok()? {
        return None;
    }
    let record = Record::of(stored, &spec_of(stored).ok()?);
    let recorded = record.targets.iter().find(|recorded| recorded.target.is_same_as(&old))?;
    let policy = policy_of(edited).ok().filter(|policy| !policy.paused)?;
    if !deletes_former_targets(policy) {
        return Some(ReplacedTarget { target: old, action: TargetAction::Orphan, needs_same_cluster: false });
    }
    let action = former_target_action(observed, &FieldManager::new(stored.name(), &[]))?;
    let needs_same_cluster = action != TargetAction::Orphan && !is_reachable(recorded, &spec.config_name(), false);
    Some(ReplacedTarget { target: old, action, needs_same_cluster })
}

/// The targets that the deletion of an Object concerns, and what would become of each unless another Object keeps it.
///
/// It goes by the target as the Object last saw it.
pub fn targets_on_deletion(object: &Value) -> Vec<(ObjectRef, TargetAction)> {
    let (Ok(spec), Ok(policy)) = (spec_of::<Spec>(object), policy_of(object)) else { return Vec::new() };
    if !policy.deletes_with_object() {
        return Vec::new();
    }
    let observed = observed_target(object);
    let observed_ref = manifest::target_of(observed, "").ok();
    let mut targets = Vec::new();
    for recorded in Record::of(object, &spec).targets {
        let was_observed = observed_ref.as_ref().is_some_and(|observed| observed.is_same_as(&recorded.target));
        if !is_reachable(&recorded, &spec.config_name(), was_observed) {
            continue;
        }
        if was_observed && is_orphaned(observed) {
            targets.push((recorded.target, TargetAction::Orphan));
            continue;
        }
        targets.push((recorded.target, TargetAction::Delete));
    }
    targets
}

/// Whether some Object has applied this live object as its target.
pub fn is_target(live: &Value) -> bool {
    live.managed_fields().iter().any(|entry| text(&entry["manager"]).starts_with(MANAGER_PREFIX))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn action_for(api_version: &str, kind: &str, metadata: Value) -> TargetAction {
        let former = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "data": {"a": "", "b": ""}});
        former_target_action(&former, &FieldManager::new("mine", &[])).unwrap()
    }

    #[test]
    fn only_built_in_kinds_without_data_are_deleted_unasked() {
        for (api_version, kind) in [("apps/v1", "Deployment"), ("v1", "Service"), ("batch/v1", "Job")] {
            assert_eq!(action_for(api_version, kind, json!({})), TargetAction::Delete, "{kind}");
        }
        for (api_version, kind) in [
            ("v1", "Namespace"),
            ("v1", "PersistentVolume"),
            ("v1", "PersistentVolumeClaim"),
            ("v1", "Secret"),
            ("apps/v1", "StatefulSet"),
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
            ("serving.knative.dev/v1", "Service"),
        ] {
            assert!(matches!(action_for(api_version, kind, json!({})), TargetAction::Hold(_)), "{kind}");
        }
    }

    #[test]
    fn the_annotation_decides_and_a_misspelt_one_holds() {
        let annotated = |kind, value| action_for("v1", kind, json!({"annotations": {PRUNE: value}}));
        assert_eq!(
            [annotated("Namespace", "delete"), annotated("Service", "orphan")],
            [TargetAction::Delete, TargetAction::Orphan]
        );
        assert!(matches!(
            [annotated("Service", "hold"), annotated("Service", "Keep")],
            [TargetAction::Hold(_), TargetAction::Hold(_)]
        ));
    }

    #[test]
    fn a_config_map_is_held_for_an_entry_that_only_another_writer_has() {
        let entry = |manager, fields| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:data": fields}});
        let beside = |theirs| {
            let entries = [entry("provider-kubernetes/mine", json!({"f:a": {}})), entry("operator", theirs)];
            action_for("v1", "ConfigMap", json!({"managedFields": entries}))
        };
        assert_eq!(beside(json!({".": {}, "f:a": {}})), TargetAction::Delete);
        assert!(matches!(beside(json!({"f:b": {}})), TargetAction::Hold(_)));
    }

    fn service(name: &str, prune: Option<&str>, appliers: &[&str]) -> Value {
        let entry = |object| json!({"manager": format!("provider-kubernetes/{object}"), "operation": "Apply"});
        let entries: Vec<_> = appliers.iter().map(entry).collect();
        let metadata = json!({"name": name, "annotations": {PRUNE: prune}, "managedFields": entries});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata})
    }

    fn recorded(name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Service", "name": name, "config": {"name": "default"}})
    }

    /// An Object whose record has the Service `old`, and whose status has `observed`.
    fn object(observed: &Value) -> Value {
        json!({
            "metadata": {"name": "mine", "uid": "1"},
            "spec": {"forProvider": {"manifest": service("old", None, &[])}},
            "status": {"atProvider": {"manifest": observed}, "holds": {"uid": "1", "targets": [recorded("old")]}},
        })
    }

    #[test]
    fn an_object_under_the_recorded_name_is_ours_only_with_some_evidence() {
        let manager = FieldManager::new("mine", &[]);
        let mut recorded: RecordedTarget = serde_json::from_value(recorded("a")).unwrap();
        let ours = service("a", None, &["mine"]);
        let theirs = service("a", None, &["other"]);
        assert!(is_own(&recorded, &ours, None, &manager));
        assert!(!is_own(&recorded, &theirs, None, &manager));
        assert!(!is_own(&recorded, &theirs, Some(&theirs), &manager));
        assert!(is_own(&recorded, &theirs, Some(&ours), &manager));
        assert!(!is_own(&recorded, &service("a", None, &[]), None, &manager));
        assert!(is_own(&recorded, &service("a", Some("delete"), &[]), None, &manager));
        assert!(!is_own(&recorded, &service("a", Some("delete"), &["other"]), None, &manager));
        recorded.owns_no_fields = true;
        assert!(is_own(&recorded, &theirs, None, &manager));
    }

    #[test]
    fn a_rename_foresees_what_becomes_of_the_old_target() {
        let renamed = |observed: Value, field: &str, value: Value| {
            let stored = object(&observed);
            let mut edited = stored.clone();
            edited["spec"]["forProvider"]["manifest"]["metadata"]["name"] = "new".into();
            edited["spec"][field] = value;
            assert_eq!(replaced_target(&stored, &stored), None);
            replaced_target(&stored, &edited)
        };
        let plain = || service("old", None, &["mine"]);
        let with_policies =
            |observed, policies| renamed(observed, "managementPolicies", policies).map(|old| old.action);
        assert_eq!(with_policies(plain(), json!(["*"])), Some(TargetAction::Delete));
        assert_eq!(with_policies(plain(), json!(["Observe", "Delete"])), Some(TargetAction::Orphan));
        assert_eq!(with_policies(plain(), json!([])), None);
        let elsewhere = renamed(plain(), "providerConfigRef", json!({"name": "other"})).unwrap();
        assert_eq!((elsewhere.action, elsewhere.needs_same_cluster), (TargetAction::Delete, true));
        assert!(!renamed(plain(), "deletionPolicy", json!("Delete")).unwrap().needs_same_cluster);

        let shared = service("old", Some("delete"), &["mine", "other"]);
        assert_eq!(with_policies(shared, json!(["*"])), Some(TargetAction::Orphan));
        let mut deleting = plain();
        deleting["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        assert_eq!(with_policies(deleting, json!(["*"])), None);
    }

    #[test]
    fn a_deletion_takes_the_target_unless_the_policy_or_the_annotation_orphans_it() {
        let actions = |prune, deletion_policy: &str| {
            let mut object = object(&service("old", prune, &["mine"]));
            object["spec"]["deletionPolicy"] = deletion_policy.into();
            targets_on_deletion(&object).into_iter().map(|(_, action)| action).collect::<Vec<_>>()
        };
        assert_eq!(actions(None, "Delete"), [TargetAction::Delete]);
        assert_eq!(actions(Some("hold"), "Delete"), [TargetAction::Delete]);
        assert_eq!(actions(Some("orphan"), "Delete"), [TargetAction::Orphan]);
        assert!(actions(None, "Orphan").is_empty());
    }
}
