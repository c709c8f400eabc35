//! ObservedObjectCollections.

use std::collections::BTreeMap;

use plumb_status::Condition;
use schemars::JsonSchema;
use serde::Deserialize;

use super::config::ConfigRef;

type Texts = BTreeMap<String, String>;

/// Keeps one observe-only Object, a member, for each object that matches a selector.
#[derive(JsonSchema)]
pub(super) struct Collection {
    /// What to observe.
    spec: Spec,
    /// How to find the members, and whether they are Ready.
    status: Option<Status>,
}

/// What to observe.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// The objects.
    pub(crate) observe_objects: Criteria,
    /// The config that leads to their cluster.
    #[serde(default)]
    pub(crate) provider_config_ref: ConfigRef,
    /// What every member gets.
    #[serde(default)]
    pub(crate) object_template: Template,
}

/// Some objects of one kind.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Criteria {
    /// Their group and version.
    #[schemars(length(min = 1))]
    pub(crate) api_version: String,
    /// Their kind.
    #[schemars(length(min = 1))]
    pub(crate) kind: String,
    /// The only namespace to look in.
    pub(crate) namespace: Option<String>,
    /// What their labels must be.
    pub(crate) selector: Selector,
}

/// Requirements on labels, which must all be met.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct Selector {
    /// Labels with their values.
    pub(crate) match_labels: Option<Texts>,
    /// Further requirements.
    #[serde(default)]
    pub(crate) match_expressions: Vec<Requirement>,
}

/// A requirement on one label.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Requirement {
    /// The label.
    pub(crate) key: String,
    /// What is required of it.
    pub(crate) operator: Operator,
    /// The values, for In and NotIn.
    #[serde(default)]
    #[schemars(skip_serializing_if = "Vec::is_empty")]
    pub(crate) values: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// What every member gets.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct Template {
    /// Its labels and annotations.
    #[serde(default)]
    pub(crate) metadata: TemplateMetadata,
}

/// Labels and annotations.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct TemplateMetadata {
    /// The labels.
    pub(crate) labels: Option<Texts>,
    /// The annotations.
    pub(crate) annotations: Option<Texts>,
}

/// The state of a collection.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Status {
    /// What is known about the collection. It is Ready once all its members are.
    conditions: Option<Vec<Condition>>,
    /// The label that selects its members.
    membership_label: Option<Texts>,
    /// The last value of the annotation crossplane.io/reconcile-requested-at that was acted on.
    last_handled_reconcile_at: Option<String>,
}
