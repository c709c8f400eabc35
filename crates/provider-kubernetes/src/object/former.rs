//! What becomes of an Object's old target when its manifest names another. Nothing here does I/O.

use plumb_api::names::annotation::PRUNE;
use plumb_object::ObjectRef;
use serde_json::Value;

use super::ownership::Owner;
use super::record::Record;
use super::{manifest, policy_of, references, shown, spec_of};
use crate::api::is_object;
use crate::api::object::Spec;

/// What becomes of a former target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is deleted.
    Delete,
    /// It stays until a person decides, for this reason.
    Hold(&'static str),
    /// It stays, and is no longer the Object's.
    Orphan,
}

pub(super) fn fate(former: &Value, owner: &Owner) -> Fate {
    match former["metadata"]["annotations"][PRUNE].as_str() {
        Some("delete") => return Fate::Delete,
        Some("orphan") => return Fate::Orphan,
        Some("hold") => return Fate::Hold("its annotation says to hold it"),
        Some(_) => return Fate::Hold("its prune annotation is not delete, hold or orphan"),
        None => {}
    }
    let api_version = former["apiVersion"].as_str().unwrap_or_default();
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    match (group, former["kind"].as_str().unwrap_or_default()) {
        ("", "ConfigMap") if owner.lacks_entries_of(former) => Fate::Hold("it has entries that others wrote"),
        ("", "ConfigMap") => Fate::Delete,
        (group, kind) if holds_no_data(group, kind) => Fate::Delete,
        _ => Fate::Hold("it may hold data"),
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

/// Says what is held, and how to decide. `plural` is the name of its kind in paths.
pub(super) fn question(place: &ObjectRef, plural: &str, why: &str) -> String {
    format!("its former target {place} is held, as {why}. {}", how_to_decide(place, plural))
}

/// Says how to end a hold on a target's deletion.
pub(super) fn how_to_decide(place: &ObjectRef, plural: &str) -> String {
    let resource = match place.r#type.group() {
        "" => format!("{plural}/{}", place.name),
        group => format!("{plural}.{group}/{}", place.name),
    };
    let command = annotate_command(&resource, place.namespace.as_deref());
    format!("To delete it, run this in its cluster (or say orphan, to keep it): {command} {PRUNE}=delete")
}

/// The command that sets an annotation on an Object, but for the annotation itself.
pub(super) fn annotate_object_command(object: &Value) -> String {
    let group = object["apiVersion"].as_str().unwrap_or_default().split('/').next().unwrap_or_default();
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    annotate_command(&format!("objects.{group}/{name}"), object["metadata"]["namespace"].as_str())
}

fn annotate_command(resource: &str, namespace: Option<&str>) -> String {
    let mut words = vec!["kubectl", "annotate", resource];
    if let Some(namespace) = namespace {
        words.extend(["--namespace", namespace]);
    }
    words.push("--overwrite");
    // It fails only on a NUL, which no name has.
    shlex::try_join(words).unwrap_or_default()
}

/// The target that an edit of an Object would replace, and what would become of it unless another Object keeps it.
///
/// It goes by the target as the `stored` Object last saw it. There is no answer where a reference supplies the name.
pub fn replaced_target(stored: &Value, edited: &Value) -> Option<(ObjectRef, Fate)> {
    let spec: Spec = spec_of(edited).ok()?;
    let name = stored["metadata"]["name"].as_str()?;
    if spec.references.iter().any(references::may_move_target) {
        return None;
    }
    let old = manifest::place_of(shown(stored), name).ok()?;
    let mut new = manifest::place_of(&spec.for_provider.manifest, name).ok()?;
    // A cluster-scoped kind ignores the manifest's namespace.
    new.namespace.take_if(|_| old.namespace.is_none());
    if old.is_same_as(&new) {
        return None;
    }
    let record = Record::of(stored, &spec_of(stored).ok()?);
    let held = record.targets.iter().find(|held| held.place.is_same_as(&old))?;
    let policy = policy_of(edited).ok().filter(|policy| !policy.paused)?;
    let owner = Owner::new(name, &[]);
    if !policy.create || !policy.delete || owner.shares(shown(stored)) {
        return Some((old, Fate::Orphan));
    }
    // Whether another config leads to the same cluster is known only to the controller.
    held.is_through(&(&spec.provider_config_ref).into()).then(|| (old, fate(shown(stored), &owner)))
}

/// The targets that the deletion of an Object concerns, and what would become of each unless another Object keeps it.
///
/// It goes by the target as the Object last saw it. If that is an Object too, its own targets follow.
pub fn targets_on_deletion(object: &Value) -> Vec<(ObjectRef, Fate)> {
    let (Ok(spec), Ok(policy)) = (spec_of::<Spec>(object), policy_of(object)) else { return Vec::new() };
    if !policy.delete || policy.paused {
        return Vec::new();
    }
    let (seen, mut targets) = (shown(object), Vec::new());
    let seen_at = manifest::place_of(seen, "").ok();
    for held in Record::of(object, &spec).targets {
        let is_seen = seen_at.as_ref().is_some_and(|place| place.is_same_as(&held.place));
        if is_seen && seen["metadata"]["annotations"][PRUNE] == "orphan" {
            targets.push((held.place, Fate::Orphan));
        } else if is_seen || held.is_through(&(&spec.provider_config_ref).into()) {
            let wraps_an_object = is_seen && is_object(&held.place.r#type);
            targets.push((held.place, Fate::Delete));
            if wraps_an_object {
                targets.extend(targets_on_deletion(seen));
            }
        }
    }
    targets
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fate_of(api_version: &str, kind: &str, metadata: Value) -> Fate {
        let former = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "data": {"a": "", "b": ""}});
        fate(&former, &Owner::new("mine", &[]))
    }

    #[test]
    fn only_built_in_kinds_without_data_are_deleted_unasked() {
        for (api_version, kind) in [("apps/v1", "Deployment"), ("v1", "Service"), ("batch/v1", "Job")] {
            assert_eq!(fate_of(api_version, kind, json!({})), Fate::Delete, "{kind}");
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
            assert!(matches!(fate_of(api_version, kind, json!({})), Fate::Hold(_)), "{kind}");
        }
    }

    #[test]
    fn the_annotation_decides_and_a_misspelt_one_holds() {
        let annotated = |kind, value| fate_of("v1", kind, json!({"annotations": {PRUNE: value}}));
        assert_eq!([annotated("Namespace", "delete"), annotated("Service", "orphan")], [Fate::Delete, Fate::Orphan]);
        assert!(matches!([annotated("Service", "hold"), annotated("Service", "Keep")], [Fate::Hold(_), Fate::Hold(_)]));
    }

    #[test]
    fn a_config_map_is_held_for_an_entry_that_only_another_writer_has() {
        let entry = |manager, fields| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:data": fields}});
        let beside = |theirs| {
            let entries = [entry("provider-kubernetes/mine", json!({"f:a": {}})), entry("operator", theirs)];
            fate_of("v1", "ConfigMap", json!({"managedFields": entries}))
        };
        assert_eq!(beside(json!({".": {}, "f:a": {}})), Fate::Delete);
        assert!(matches!(beside(json!({"f:b": {}})), Fate::Hold(_)));
    }

    #[test]
    fn a_name_stays_text_in_the_command() {
        let (api_version, kind) = ("example.org/v1".into(), "Disk".into());
        let place = ObjectRef {
            r#type: plumb_object::TypeRef { api_version, kind },
            namespace: Some("shop".into()),
            name: "a'$(b)".into(),
        };
        let question = question(&place, "disks", "it may hold data");
        let words = shlex::split(&question[question.find("kubectl").unwrap()..]).unwrap();
        assert_eq!(
            words[2..],
            ["disks.example.org/a'$(b)", "--namespace", "shop", "--overwrite", "plumbline.dev/prune=delete"]
        );
    }
}
