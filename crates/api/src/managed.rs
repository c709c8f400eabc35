//! ManagedResourceDefinitions, which are CRDs in waiting, and the policies that activate them.

mod policy;

use plumb_object::{Kind, Metadata, OwnerReference, TypeRef};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::policy::{ActivationPolicy, ActivationPolicySpec, ActivationPolicyStatus, Pattern};
use crate::crd::{self, Column, Crd, immutable, rule};
use crate::meta::is_default;
use crate::xrd::{Conversion, Names, Scale, VersionSchema};

const API_VERSION: &str = "apiextensions.crossplane.io/v1alpha1";

/// Defines a kind of managed resource. Its CRD is created only once it is activated, so a provider can offer hundreds
/// of kinds while the API server serves the few that are used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mrd {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// The kind, and whether to serve it.
    pub spec: MrdSpec,
    /// Whether the kind is served.
    #[serde(default)]
    pub status: MrdStatus,
}

impl Kind for Mrd {
    const API_VERSION: &str = API_VERSION;
    const KIND: &str = "ManagedResourceDefinition";
    const PLURAL: &str = "managedresourcedefinitions";
}

/// The kind that a ManagedResourceDefinition defines, and whether to serve it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MrdSpec {
    /// The spec of the CRD.
    #[serde(flatten)]
    pub crd: CrdSpec,
    /// Active creates the CRD, and cannot be undone.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = [
        rule("self == oldSelf || oldSelf != 'Active'", "cannot be changed once it is Active"),
    ]))]
    pub state: State,
    /// The keys that these resources write to their connection Secrets. It only informs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub connection_details: Vec<ConnectionDetail>,
}

/// The spec of a CRD.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CrdSpec {
    /// The API group. The definition's name must be the plural, a dot and this group. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [immutable()]))]
    pub group: String,
    /// What the resources are called. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = Names::rules()))]
    pub names: Names,
    /// Whether the resources live in namespaces. It cannot be changed.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = [immutable()]))]
    pub scope: Scope,
    /// The versions of the kind. Exactly one must be the storage version.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub versions: Vec<CrdVersion>,
    /// How the API server converts between versions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversion: Option<Conversion>,
    /// Passed on to the CRD, where the API server accepts only false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_unknown_fields: bool,
}

/// Where resources live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    /// In a namespace.
    #[default]
    Namespaced,
    /// Outside namespaces.
    Cluster,
}

/// Whether a kind is to be served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum State {
    /// It is.
    Active,
    /// Not yet.
    #[default]
    Inactive,
}

/// One version of a kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CrdVersion {
    /// The version's name, such as v1.
    pub name: String,
    /// Whether the API server serves it.
    pub served: bool,
    /// Whether objects are stored in it.
    pub storage: bool,
    /// Whether its clients get a warning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deprecated: bool,
    /// The text of that warning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecation_warning: Option<String>,
    /// The fields of its objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<VersionSchema>,
    /// Its further endpoints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresources: Option<Subresources>,
    /// The columns of kubectl get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub additional_printer_columns: Vec<Column>,
    /// The fields that field selectors can use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub selectable_fields: Vec<SelectableField>,
}

/// The further endpoints of a version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subresources {
    /// If present, the status is written apart from the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Enabled>,
    /// Lets kubectl scale and autoscalers set a number of replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
}

/// An empty object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Enabled {}

/// A field that field selectors can use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SelectableField {
    /// Its JSON path.
    pub json_path: String,
}

/// One key of a connection Secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionDetail {
    /// The key.
    pub name: String,
    /// What its value is.
    pub description: String,
}

/// The state of a ManagedResourceDefinition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MrdStatus {
    /// What is known about the definition. Established is True while its kind is served.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Mrd {
    /// The CRD, ready to be applied. The definition owns it, and whatever controls the definition controls it.
    pub fn into_crd(self) -> Value {
        let own = OwnerReference::controlled_by(TypeRef::of::<Self>(), &self.metadata);
        let own = OwnerReference { controller: false, block_owner_deletion: false, ..own };
        let owners: Vec<_> = [&own].into_iter().chain(self.metadata.controller()).collect();
        let mut spec = self.spec.crd;
        // Crossplane's order, so that neither rewrites the other's CRD.
        spec.versions.sort_by(|a, b| a.name.cmp(&b.name));
        json!({
            "apiVersion": crd::API_VERSION,
            "kind": crd::KIND,
            "metadata": {"name": self.metadata.name, "ownerReferences": owners},
            "spec": spec,
        })
    }
}

pub(crate) fn crds() -> [Crd; 2] {
    let established = Column::condition("ESTABLISHED", "Established");
    [
        Crd::of::<Mrd>().short_names(&["mrd", "mrds"]).columns([Column::text("STATE", ".spec.state"), established]),
        Crd::of::<ActivationPolicy>().short_names(&["mrap"]).columns([Column::condition("READY", "Ready")]),
    ]
    .map(|crd| crd.categories(&["crossplane"]).columns([Column::age()]).reconciled())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crd_has_only_what_a_crd_can_hold_and_goes_with_its_definition() {
        let revision = json!({"apiVersion": "p/v1", "kind": "Revision", "name": "r", "uid": "r", "controller": true});
        let v1 = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}});
        let v2 = json!({"name": "v2", "served": false, "storage": false, "selectableFields": [{"jsonPath": ".a"}]});
        let names = json!({"kind": "Disk", "plural": "disks"});
        let mrd: Mrd = crate::decode(&json!({
            "metadata": {"name": "disks.example.org", "uid": "u", "ownerReferences": [revision]},
            "spec": {
                "group": "example.org", "names": names, "versions": [v2, v1],
                "state": "Active", "connectionDetails": [{"name": "id", "description": "its ID"}],
            },
        }))
        .unwrap();
        let crd = mrd.into_crd();
        assert_eq!(
            crd["spec"],
            json!({"group": "example.org", "names": names, "scope": "Namespaced", "versions": [v1, v2]})
        );
        let own = json!({"apiVersion": API_VERSION, "kind": Mrd::KIND, "name": "disks.example.org", "uid": "u"});
        assert_eq!(crd["metadata"]["ownerReferences"], json!([own, revision]));
    }
}
