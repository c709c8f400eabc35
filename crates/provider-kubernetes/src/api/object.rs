//! Objects.

use plumb_api::crd::rule;
use plumb_client::Propagation;
use plumb_managed::{ConfigName, DeletionPolicy, ManagementAction};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::config::ConfigRef;

/// Keeps one Kubernetes object, its target, as a manifest describes it, in this cluster or another.
#[derive(JsonSchema)]
pub(super) struct Object {
    /// The target, and how to treat it.
    spec: Spec,
    /// What was seen of the target.
    status: Option<Status>,
}

/// The target, and how to treat it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// The target.
    pub(crate) for_provider: Parameters,
    /// The config that leads to the target's cluster.
    #[serde(default)]
    pub(crate) provider_config_ref: ConfigRef,
    /// Deprecated, and without effect.
    provider_ref: Option<ConfigRef>,
    /// When the Object is Ready.
    #[serde(default)]
    pub(crate) readiness: Readiness,
    /// Objects in this cluster that must exist first, and that cannot go before this one does.
    #[serde(default)]
    pub(crate) references: Vec<Reference>,
    /// Fields of objects in the target's cluster, to be copied into the connection Secret.
    #[serde(default)]
    pub(crate) connection_details: Vec<ConnectionDetail>,
    /// The Secret in this cluster that gets the connection details.
    write_connection_secret_to_ref: Option<Destination>,
    /// Without effect: targets and references are always watched.
    #[serde(default)]
    watch: bool,
    #[serde(flatten)]
    policies: Policies,
}

impl Spec {
    /// The config that leads to the target's cluster.
    pub(crate) fn config_name(&self) -> ConfigName {
        ConfigName::from(&self.provider_config_ref)
    }
}

/// What may be done to the target.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Policies {
    /// What may be done to the target. An empty list pauses the Object.
    #[serde(default = "everything")]
    management_policies: Vec<ManagementAction>,
    /// The older form of managementPolicies. Where both are set, only what both allow is done.
    management_policy: Option<OlderPolicy>,
    /// Whether the target is deleted with the Object. An explicit Delete in managementPolicies overrides Orphan.
    #[serde(default)]
    pub(crate) deletion_policy: DeletionPolicy,
}

fn everything() -> Vec<ManagementAction> {
    vec![ManagementAction::All]
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum OlderPolicy {
    Default,
    ObserveCreateUpdate,
    ObserveDelete,
    Observe,
}

impl Policies {
    /// What both forms of the policy allow. No webhook converts one into the other, so an Object may have both.
    pub(crate) fn actions(&self) -> Vec<ManagementAction> {
        use ManagementAction::{All, Create, Delete, Observe, Update};
        let older = match self.management_policy {
            None | Some(OlderPolicy::Default) => return self.management_policies.clone(),
            Some(OlderPolicy::ObserveCreateUpdate) => &[Observe, Create, Update][..],
            Some(OlderPolicy::ObserveDelete) => &[Observe, Delete],
            Some(OlderPolicy::Observe) => &[Observe],
        };
        let is_allowed = |action: &_| self.management_policies.iter().any(|newer| [action, &All].contains(&newer));
        older.iter().copied().filter(is_allowed).collect()
    }
}

/// The target.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Parameters {
    /// The target's manifest. Without a name, it gets the Object's.
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
    pub(crate) manifest: Value,
    /// What becomes of the objects that the target owns when it is deleted.
    #[serde(default)]
    #[schemars(extend("default" = "Background"))]
    pub(crate) deletion_propagation_policy: PropagationPolicy,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
pub(crate) enum PropagationPolicy {
    Orphan,
    #[default]
    Background,
    Foreground,
}

impl From<PropagationPolicy> for Propagation {
    fn from(policy: PropagationPolicy) -> Self {
        match policy {
            PropagationPolicy::Orphan => Self::Orphan,
            PropagationPolicy::Background => Self::Background,
            PropagationPolicy::Foreground => Self::Foreground,
        }
    }
}

/// When an Object is Ready.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "self.policy != 'DeriveFromCelQuery' || (has(self.celQuery) && self.celQuery != '')",
    "the policy DeriveFromCelQuery needs a celQuery",
)]))]
pub(crate) struct Readiness {
    /// SuccessfulCreate: the manifest has been applied. DeriveFromObject: the target is ready by the rule for its kind.
    /// AllTrue: all its conditions are good news. DeriveFromCelQuery: celQuery is true.
    #[serde(default)]
    #[schemars(extend("default" = "SuccessfulCreate"))]
    pub(crate) policy: ReadinessPolicy,
    /// A CEL expression over the target, which it calls object.
    pub(crate) cel_query: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
pub(crate) enum ReadinessPolicy {
    #[default]
    SuccessfulCreate,
    DeriveFromObject,
    AllTrue,
    DeriveFromCelQuery,
}

/// An object that must exist first.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reference {
    /// The object, if nothing is copied from it.
    pub(crate) depends_on: Option<Referent>,
    /// The object, and a field to copy into the manifest as it is applied.
    pub(crate) patches_from: Option<PatchSource>,
    /// Where in the manifest the value goes. The default is the path that it comes from.
    pub(crate) to_field_path: Option<String>,
}

/// An object in the Object's own cluster.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Referent {
    /// Its group and version.
    pub(crate) api_version: Option<String>,
    /// Its kind.
    #[schemars(extend("default" = "Object"))]
    pub(crate) kind: Option<String>,
    /// Its name.
    pub(crate) name: String,
    /// Its namespace. For a namespaced Object, the default is its own.
    pub(crate) namespace: Option<String>,
}

/// A field of an object in the Object's own cluster.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PatchSource {
    #[serde(flatten)]
    pub(crate) referent: Referent,
    /// The field's path.
    pub(crate) field_path: String,
}

/// One entry of the connection Secret.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct ConnectionDetail {
    /// The group and version of the object to read.
    pub(crate) api_version: Option<String>,
    /// Its kind.
    pub(crate) kind: Option<String>,
    /// Its name.
    pub(crate) name: Option<String>,
    /// Its namespace.
    pub(crate) namespace: Option<String>,
    /// The field to read. An entry of a Secret's data is decoded.
    pub(crate) field_path: Option<String>,
    /// The key in the connection Secret.
    pub(crate) to_connection_secret_key: Option<String>,
    /// Without effect.
    uid: Option<String>,
    /// Without effect.
    resource_version: Option<String>,
}

/// A Secret to write.
#[derive(Deserialize, JsonSchema)]
struct Destination {
    /// Its name.
    name: String,
    /// Its namespace.
    namespace: Option<String>,
}

/// What was seen of the target.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Status {
    /// The target as it was last seen.
    at_provider: Option<Observed>,
    /// What is known about the Object.
    conditions: Option<Vec<Condition>>,
    /// A copy of the annotation plumbline.dev/holds, from which that is restored after a replace.
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true, "x-kubernetes-map-type" = "atomic"))]
    holds: Option<Value>,
    /// The last value of the annotation crossplane.io/reconcile-requested-at that was acted on.
    last_handled_reconcile_at: Option<String>,
}

/// The target as it was last seen.
#[derive(JsonSchema)]
struct Observed {
    // Atomic, so that each write replaces all of it, whoever wrote the last, and `managedFields` stays small.
    /// The whole object.
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true, "x-kubernetes-map-type" = "atomic"))]
    manifest: Option<Value>,
    /// Which fields of the manifest read "redacted" because they have Secret values, and the Secret that has those.
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true, "x-kubernetes-map-type" = "atomic"))]
    hidden: Option<Value>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn of_two_forms_of_the_policy_only_what_both_allow_is_done() {
        for (older, newer, expected) in [
            ("Default", json!(["*"]), json!(["*"])),
            ("Default", json!(["Observe"]), json!(["Observe"])),
            ("ObserveDelete", json!(["*"]), json!(["Observe", "Delete"])),
            ("ObserveCreateUpdate", json!(["Observe", "Create", "Delete"]), json!(["Observe", "Create"])),
            ("Observe", json!([]), json!([])),
        ] {
            let policies = Policies::deserialize(json!({"managementPolicy": older, "managementPolicies": newer}));
            assert_eq!(json!(policies.unwrap().actions()), expected, "{older}");
        }
    }
}
