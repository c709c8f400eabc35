//! Every change that a switch makes to an object. Each is computed from that object, so it is idempotent.

use std::sync::Arc;

use plumb_api::crd::rule;
use plumb_api::names::{RECORD, annotation};
use plumb_api::package::BUILT_IN;
use plumb_managed::hidden::Hidden;
use plumb_object::ObjectExt;
use plumb_object::json::{items, text};
use plumb_status::reasons;
use plumb_status::types::{READY, RECONCILING, STALLED, SYNCED, UP_TO_DATE};
use serde_json::{Value, json};

use crate::field_managers::{released_to_crossplane, without_our_scaling};

/// On a Deployment that a switch has stopped: how many replicas it had.
const REPLICAS: &str = "plumbline.dev/replicas";
const OBSERVED_GENERATION: &str = "observedGeneration";
const STATUS_SCHEMA: &str = "/schema/openAPIV3Schema/properties/status";
/// The fields of a composite's status that Crossplane writes apart from what the functions return.
const CONTROLLER_FIELDS: [&str; 3] = ["conditions", "connectionDetails", "claimConditionTypes"];
/// The fields of an Object's spec that the real provider does not store, and reads only through its conversion webhook.
const OLDER_FIELDS: [&str; 2] = ["managementPolicy", "providerRef"];

#[derive(Clone, Debug)]
pub(crate) enum Edit {
    /// Scales a Deployment to zero.
    Stop,
    /// Scales a Deployment back to the replicas that it had, and then gives up the ownership of that field.
    Start,
    /// Gives a generated CRD these versions, which are Crossplane's.
    Regenerate(Arc<Value>),
    /// Stops a CRD from defaulting `status.observedGeneration`.
    DropDefault,
    /// Does that to a CRD of the built-in provider, and makes it refuse what [`Edit::Translate`] takes away.
    RetireBuiltIn,
    /// Removes from a status what the next controller would never update.
    Strip(StatusRules),
    /// Makes Crossplane the owner of the machinery in a composite's status.
    TransferStatusOwnership,
    RemoveFinalizer(&'static str),
    /// Puts an Object into the terms of the real provider.
    Translate,
    /// Gives an Object the status that the real provider would: with the values from this Secret, and no record.
    RestoreHiddenValues(Option<Arc<Value>>),
    Unpause,
    Delete,
}

/// What the next controller does with the status of a kind.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StatusRules {
    /// Which of `Synced` and `Ready` it keeps.
    pub(crate) kept_conditions: &'static [&'static str],
    /// The conditions whose generation it updates, unless it is all. Any other would keep ours for as long as it holds.
    pub(crate) updates_generation_of: Option<&'static [&'static str]>,
    /// Whether `status.observedGeneration` is a function's.
    pub(crate) has_own_generation: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Write {
    Merge(Value),
    MergeStatus(Value),
    Delete,
}

impl Edit {
    /// The write that the object still needs, if any.
    pub(crate) fn write(&self, object: &Value) -> Option<Write> {
        let patch = match self {
            Self::Strip(status_rules) => return strip(object, *status_rules).map(Write::MergeStatus),
            Self::RestoreHiddenValues(secret) => {
                return restore_hidden_values(object, secret.as_deref()).map(Write::MergeStatus);
            }
            Self::Delete => return (!object.is_deleting()).then_some(Write::Delete),
            Self::Stop => stop(object),
            Self::Start => start(object)
                .or_else(|| without_our_scaling(object).map(|entries| json!({"metadata": {"managedFields": entries}}))),
            Self::Regenerate(versions) => regenerate(object, versions),
            Self::DropDefault => drop_default(object),
            Self::RetireBuiltIn => drop_default(object).map(refuse_older_fields),
            Self::TransferStatusOwnership => {
                released_to_crossplane(object, plumb_api::names::manager::COMPOSITE, &CONTROLLER_FIELDS)
                    .map(|entries| json!({"metadata": {"managedFields": entries}}))
            }
            Self::RemoveFinalizer(name) => remove_finalizer(object, name),
            Self::Translate => translate(object),
            Self::Unpause => {
                object.is_paused().then(|| json!({"metadata": {"annotations": {annotation::PAUSED: null}}}))
            }
        };
        patch.map(Write::Merge)
    }
}

fn stop(deployment: &Value) -> Option<Value> {
    let replicas = deployment["spec"]["replicas"].as_u64().filter(|replicas| *replicas > 0)?;
    Some(json!({"metadata": {"annotations": {REPLICAS: replicas.to_string()}}, "spec": {"replicas": 0}}))
}

fn start(deployment: &Value) -> Option<Value> {
    let before = deployment.annotation(REPLICAS).unwrap_or_default().parse::<u16>().unwrap_or(1).max(1);
    let patch = json!({"metadata": {"annotations": {REPLICAS: null}}, "spec": {"replicas": before}});
    (deployment["spec"]["replicas"] == 0).then_some(patch)
}

/// Goes by the printer columns, since only Plumbline adds one. The schemas cannot be compared: their descriptions
/// differ from Crossplane's, and the server rewrites them.
fn regenerate(crd: &Value, versions: &Value) -> Option<Value> {
    fn columns(versions: &Value) -> impl Iterator<Item = &Value> {
        items(versions)
            .iter()
            .flat_map(|version| items(&version["additionalPrinterColumns"]))
            .map(|column| &column["name"])
    }
    columns(&crd["spec"]["versions"]).ne(columns(versions)).then(|| json!({"spec": {"versions": versions}}))
}

/// Whether a CRD is as Plumbline installs those of the kinds that it reconciles.
pub(crate) fn has_default(crd: &Value) -> bool {
    let mut statuses = items(&crd["spec"]["versions"]).iter().filter_map(|version| version.pointer(STATUS_SCHEMA));
    statuses.any(|status| status["properties"][OBSERVED_GENERATION]["default"] == -1)
}

fn drop_default(crd: &Value) -> Option<Value> {
    if !has_default(crd) {
        return None;
    }
    let mut versions = items(&crd["spec"]["versions"]).to_vec();
    for version in &mut versions {
        for field in [STATUS_SCHEMA.to_owned(), format!("{STATUS_SCHEMA}/properties/{OBSERVED_GENERATION}")] {
            if let Some(Value::Object(schema)) = version.pointer_mut(&field) {
                schema.remove("default");
            }
        }
    }
    Some(json!({"spec": {"versions": versions}}))
}

/// Amends a patch of a CRD's versions. Until the real CRD replaces them, a composite or a GitOps tool would otherwise
/// put the older fields back as fast as they are translated.
fn refuse_older_fields(mut patch: Value) -> Value {
    for version in patch["spec"]["versions"].as_array_mut().into_iter().flatten() {
        let Some(spec) = version.pointer_mut("/schema/openAPIV3Schema/properties/spec") else { continue };
        for field in OLDER_FIELDS {
            if spec["properties"].get(field).is_some() {
                let why = format!("{field} is refused until the real provider-kubernetes has started");
                let mut rules = items(&spec["x-kubernetes-validations"]).to_vec();
                rules.push(rule(&format!("!has(self.{field})"), &why));
                spec["x-kubernetes-validations"] = rules.into();
            }
        }
    }
    patch
}

/// The status patch for [`Edit::Strip`]. Plumbline's statuses are known by `UpToDate`, which nobody else writes.
fn strip(object: &Value, status_rules: StatusRules) -> Option<Value> {
    let status = &object["status"];
    let mut patch = serde_json::Map::new();
    let conditions = items(&status["conditions"]);
    let is_ours = conditions.iter().any(|condition| condition["type"] == UP_TO_DATE);
    if is_ours {
        let kept: Vec<Value> = conditions.iter().filter_map(|condition| status_rules.condition(condition)).collect();
        patch.insert("conditions".into(), if kept.is_empty() { Value::Null } else { kept.into() });
    }
    if !status_rules.has_own_generation && (is_ours || status[OBSERVED_GENERATION] == -1) {
        patch.insert(OBSERVED_GENERATION.into(), Value::Null);
    }
    // A copy that nobody kept up would mislead Plumbline, if it ever came back.
    if !status[RECORD].is_null() {
        patch.insert(RECORD.into(), Value::Null);
    }
    (!patch.is_empty()).then(|| json!({"status": patch}))
}

impl StatusRules {
    fn condition(self, condition: &Value) -> Option<Value> {
        let r#type = text(&condition["type"]);
        let stays = match r#type {
            UP_TO_DATE | RECONCILING | STALLED | BUILT_IN | "ValidAnnotations" => false,
            // Crossplane 2.3 would start the pods, and go on saying that there are none.
            "RuntimeActive" => condition["status"] == "True",
            SYNCED | READY => {
                self.kept_conditions.contains(&r#type) || condition["reason"] == reasons::RECONCILE_PAUSED
            }
            _ => true,
        };
        if !stays {
            return None;
        }
        let mut condition = condition.clone();
        if self.updates_generation_of.is_some_and(|stamped| !stamped.contains(&r#type)) {
            condition.as_object_mut()?.remove(OBSERVED_GENERATION);
        }
        Some(condition)
    }
}

fn remove_finalizer(object: &Value, name: &str) -> Option<Value> {
    if !object.has_finalizer(name) {
        return None;
    }
    let kept: Vec<&str> = object.finalizers().filter(|finalizer| *finalizer != name).collect();
    Some(json!({"metadata": {"finalizers": kept}}))
}

/// A record of targets that nobody kept up would mislead the built-in, if it ever came back.
fn translate(object: &Value) -> Option<Value> {
    let policies = plumb_provider_kubernetes::newer_policies(&object["spec"]);
    let has_provider_ref = object["spec"].get("providerRef").is_some();
    if policies.is_none() && !has_provider_ref && object.annotation(annotation::HOLDS).is_none() {
        return None;
    }
    let mut patch = json!({"metadata": {"annotations": {annotation::HOLDS: null}}});
    if let Some(policies) = policies {
        patch["spec"] = json!({"managementPolicy": null, "managementPolicies": policies});
    }
    if has_provider_ref {
        patch["spec"]["providerRef"] = Value::Null;
    }
    Some(patch)
}

/// Crossplane's functions read the status as it is stored, and would pass the placeholders on.
fn restore_hidden_values(object: &Value, secret: Option<&Value>) -> Option<Value> {
    let Some(hidden) = Hidden::of(object) else {
        return object["status"].get("holds").map(|_| json!({"status": {"holds": null}}));
    };
    let (mut revealed, _) = hidden.restore_available(object, secret);
    let manifest = revealed["status"]["atProvider"]["manifest"].take();
    Some(json!({"status": {"holds": null, "atProvider": {"manifest": manifest, "hidden": null}}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OBJECT: StatusRules = StatusRules {
        kept_conditions: &[SYNCED, READY],
        updates_generation_of: Some(&[SYNCED]),
        has_own_generation: false,
    };

    fn with(types: &[&str], reason: &str) -> Value {
        let conditions = types.iter().map(|r#type| json!({"type": r#type, "reason": reason, "observedGeneration": 2}));
        json!({"status": {"observedGeneration": 2, "conditions": conditions.collect::<Value>()}})
    }

    #[test]
    fn what_nobody_would_update_goes() {
        let patch = strip(&with(&[SYNCED, READY, UP_TO_DATE, STALLED], "R"), OBJECT).unwrap();
        let kept = json!([{"type": SYNCED, "reason": "R", "observedGeneration": 2}, {"type": READY, "reason": "R"}]);
        assert_eq!(patch, json!({"status": {"conditions": kept, "observedGeneration": null}}));
        assert_eq!(strip(&patch, OBJECT), None);
    }

    #[test]
    fn a_pause_and_a_functions_generation_stay() {
        let status_rules = StatusRules { kept_conditions: &[], updates_generation_of: None, has_own_generation: true };
        let patch = strip(&with(&[SYNCED, UP_TO_DATE], reasons::RECONCILE_PAUSED), status_rules).unwrap();
        assert_eq!(patch["status"].as_object().unwrap().len(), 1);
        assert_eq!(patch["status"]["conditions"][0]["type"], SYNCED);
    }

    #[test]
    fn a_status_that_was_never_ours_is_left_alone_but_for_the_default() {
        assert_eq!(strip(&with(&[SYNCED, READY, STALLED], "R"), OBJECT), None);
        let untouched = json!({"status": {"observedGeneration": -1}});
        assert_eq!(strip(&untouched, OBJECT), Some(json!({"status": {"observedGeneration": null}})));
    }

    #[test]
    fn a_deployment_gets_back_the_replicas_it_had() {
        let stopped = stop(&json!({"spec": {"replicas": 3}})).unwrap();
        assert_eq!(stop(&stopped), None);
        let started = start(&stopped).unwrap();
        assert_eq!((&started["spec"]["replicas"], start(&started)), (&json!(3), None));
        let garbled = json!({"metadata": {"annotations": {REPLICAS: "-1"}}, "spec": {"replicas": 0}});
        assert_eq!(start(&garbled).unwrap()["spec"]["replicas"], 1);
    }

    #[test]
    fn a_retired_crd_refuses_the_older_fields_that_it_has_and_is_edited_once() {
        for crd in plumb_provider_kubernetes::crds().iter().filter(|crd| has_default(crd)) {
            let Some(Write::Merge(retired)) = Edit::RetireBuiltIn.write(crd) else { panic!("{}", crd.name()) };
            let has_older_fields = crd.name() == "objects.kubernetes.crossplane.io";
            for field in OLDER_FIELDS {
                assert_eq!(retired.to_string().contains(&format!("!has(self.{field})")), has_older_fields);
            }
            assert_eq!(Edit::RetireBuiltIn.write(&retired), None);
        }
        let patch = translate(&json!({"spec": {"providerRef": {"name": "a"}}})).unwrap();
        assert_eq!(patch["spec"], json!({"providerRef": null}));
    }

    #[test]
    fn an_older_policy_never_comes_to_allow_more() {
        let object =
            json!({"spec": {"managementPolicy": "ObserveDelete", "managementPolicies": ["Observe", "Create"]}});
        let spec = json!({"managementPolicy": null, "managementPolicies": ["Observe"]});
        assert_eq!(translate(&object).unwrap()["spec"], spec);
        assert_eq!(translate(&json!({"spec": {"managementPolicies": ["*"]}})), None);
    }
}
