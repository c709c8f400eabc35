//! Usages, which keep a resource from being deleted. Their three kinds share one Rust type.

use std::collections::BTreeMap;

use plumb_object::{Kind, Metadata, ObjectRef, TypeRef};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::crd::{Column, Crd, Version, rule};
use crate::names::finalizer;

const RULES: &str = "x-kubernetes-validations";
const PROTECTION: &str = "protection.crossplane.io/v1beta1";

/// Keeps a resource from being deleted: while another resource uses it, or for a stated reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// What is protected, and why.
    pub spec: UsageSpec,
    /// Whether the protection is in force.
    #[serde(default)]
    pub status: UsageStatus,
}

impl Kind for Usage {
    const API_VERSION: &str = PROTECTION;
    const KIND: &str = "Usage";
    const PLURAL: &str = "usages";
}

/// Keeps a cluster-scoped resource from being deleted: while another uses it, or for a stated reason.
#[derive(JsonSchema)]
pub struct ClusterUsage(pub Usage);

impl Kind for ClusterUsage {
    const API_VERSION: &str = PROTECTION;
    const KIND: &str = "ClusterUsage";
    const PLURAL: &str = "clusterusages";
}

/// The deprecated name of a ClusterUsage.
#[derive(JsonSchema)]
pub struct LegacyUsage(pub Usage);

impl Kind for LegacyUsage {
    const API_VERSION: &str = "apiextensions.crossplane.io/v1beta1";
    const KIND: &str = "Usage";
    const PLURAL: &str = "usages";
}

/// What a Usage protects, and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageSpec {
    /// The resource that must not be deleted.
    pub of: Party,
    /// The resource that uses it, which is cluster-scoped or in the Usage's namespace. The Usage is deleted with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Party>,
    /// Why the resource must stay. Whoever tries to delete it is told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether a deletion that was refused is carried out when this Usage goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_deletion: Option<bool>,
}

/// One of the two resources in a Usage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.resourceRef) || has(self.resourceSelector)", "needs a resourceRef or a resourceSelector"),
]))]
pub struct Party {
    /// Its group and version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// Its kind.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// Names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_ref: Option<PartyRef>,
    /// Finds it, if there is no resourceRef. The first match is saved as the resourceRef, and stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_selector: Option<PartySelector>,
}

impl Party {
    /// Its kind.
    pub fn r#type(&self) -> TypeRef {
        TypeRef::new(&self.api_version, &self.kind)
    }

    /// The reference, once there is one.
    pub fn resolved(&self) -> Option<&PartyRef> {
        self.resource_ref.as_ref().filter(|reference| !reference.name.is_empty())
    }
}

/// Names a resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PartyRef {
    /// Its name.
    pub name: String,
    /// Its namespace, if that is not the Usage's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// Finds a resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartySelector {
    /// The labels that it must all have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Whether it must have the same controller as the Usage, as two children of one composite do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_controller_ref: Option<bool>,
    /// The namespace to look in, if that is not the Usage's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// The state of a Usage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageStatus {
    /// What is known about the Usage. Ready is True only while a deletion would be refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The resource that was labelled as in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<ObjectRef>,
    /// The UID of the using resource that was made an owner of the Usage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_uid: Option<String>,
    /// spec.of as it was last acted on. It restores what a selector chose, if kubectl replace wipes that from the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<Party>,
    /// spec.by as it was last acted on, which is restored in the same way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Party>,
}

impl Usage {
    /// The resource that it protects, once its selector is resolved.
    pub fn used(&self) -> Option<ObjectRef> {
        self.refer_to(&self.spec.of, self.status.of.as_ref())
    }

    /// The resource that uses it, if there is one and its selector is resolved.
    pub fn user(&self) -> Option<ObjectRef> {
        self.refer_to(self.spec.by.as_ref()?, self.status.by.as_ref())
    }

    /// Whether it has been acted on, and has since lost its finalizer, as it does to `kubectl replace`. Its owners and
    /// the choices of its selectors have then gone too.
    pub fn was_replaced(&self) -> bool {
        self.status.of.is_some() && !self.metadata.finalizers.iter().any(|present| present == finalizer::USAGE)
    }

    /// The Usage with the choices of its selectors back in the spec, if it [was replaced](Usage::was_replaced).
    #[must_use]
    pub fn with_saved_choices(&self) -> Self {
        let mut usage = self.clone();
        usage.spec.of.resource_ref = self.choice(&self.spec.of, self.status.of.as_ref()).cloned();
        if let Some(by) = &mut usage.spec.by {
            by.resource_ref = self.choice(by, self.status.by.as_ref()).cloned();
        }
        usage
    }

    /// The reference in the spec or, after `kubectl replace`, the saved one. A selector that has changed chooses afresh.
    fn choice<'a>(&self, party: &'a Party, saved: Option<&'a Party>) -> Option<&'a PartyRef> {
        party.resolved().or_else(|| {
            let saved = saved.filter(|_| party.resource_selector.is_some() && self.was_replaced())?;
            let is_unchanged = saved.kind == party.kind && saved.resource_selector == party.resource_selector;
            saved.resolved().filter(|_| is_unchanged)
        })
    }

    fn refer_to(&self, party: &Party, saved: Option<&Party>) -> Option<ObjectRef> {
        let PartyRef { name, namespace } = self.choice(party, saved)?.clone();
        let namespace = namespace.filter(|given| !given.is_empty()).or_else(|| self.metadata.namespace.clone());
        Some(ObjectRef { r#type: party.r#type(), namespace, name })
    }
}

pub(crate) fn crds() -> [Crd; 3] {
    let needs_cause = rule("has(self.by) || has(self.reason)", "needs spec.by or spec.reason");
    // CEL reserves the word namespace.
    let no_other_namespace = rule(
        "has(self.by) || !(has(self.of.resourceRef) && has(self.of.resourceRef.__namespace__) \
         || has(self.of.resourceSelector) && has(self.of.resourceSelector.__namespace__))",
        "spec.of can name a namespace only if there is a spec.by",
    );
    let version = |name: &str| Version::new(name).amend("", "required", json!(["spec"]));
    let cluster_scoped = |name| version(name).amend("spec", RULES, json!([needs_cause]));
    let deprecated = |name| {
        cluster_scoped(name)
            .deprecated("apiextensions.crossplane.io Usage is deprecated; use protection.crossplane.io ClusterUsage")
    };
    let without_namespace = |crd: Crd, party: &str| {
        let [by_name, by_selector] =
            ["resourceRef", "resourceSelector"].map(|how| format!("spec.{party}.{how}.namespace"));
        crd.without(&by_name).without(&by_selector)
    };
    let namespaced = version("v1beta1").amend("spec", RULES, json!([needs_cause, no_other_namespace]));
    let legacy = Crd::of::<LegacyUsage>().version(deprecated("v1alpha1").stored()).version(deprecated("v1beta1"));
    [
        Crd::of::<Usage>().namespaced().version(namespaced),
        without_namespace(Crd::of::<ClusterUsage>().version(cluster_scoped("v1beta1")), "of"),
        without_namespace(legacy, "of"),
    ]
    .map(|crd| {
        let details = Column::text("DETAILS", r".metadata.annotations.crossplane\.io/usage-details");
        let columns = [details, Column::condition("READY", "Ready"), Column::age()];
        without_namespace(crd, "by").categories(&["crossplane"]).columns(columns).reconciled()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_choice_comes_back_only_after_a_replacement_that_kept_the_selector() {
        let selecting = |role: &str| json!({"kind": "Disk", "resourceSelector": {"matchLabels": {"role": role}}});
        let chosen = |finalizers: Value, role: &str| {
            let mut saved = selecting("db");
            saved["resourceRef"] = json!({"name": "old"});
            let usage = json!({"metadata": {"finalizers": finalizers}, "spec": {"of": selecting(role)}, "status": {"of": saved}});
            crate::decode::<Usage>(&usage).unwrap().used().map(|used| used.name)
        };
        assert_eq!(chosen(json!([]), "db").as_deref(), Some("old"));
        assert_eq!(chosen(json!([]), "cache"), None);
        assert_eq!(chosen(json!([finalizer::USAGE]), "db"), None, "removing only the reference asks for a new choice");
    }
}
