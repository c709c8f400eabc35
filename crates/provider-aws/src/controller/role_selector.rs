//! IAMRoleSelector: a role, and the objects that are reconciled with it.

use plumb_api::crd::{self, Column};
use plumb_client::Selector;
use plumb_managed::Failure;
use plumb_object::{LabelSelector, Metadata, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::conditions::ROLE_SELECTED;
use crate::model::{CORE_GROUP, Definition, Kind, VERSION};

const KIND: &str = "IAMRoleSelector";

#[derive(Deserialize)]
struct RoleSelector {
    spec: Option<Spec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Spec {
    /// The role to assume.
    arn: String,
    /// The namespaces of the objects. Without it, all.
    namespace_selector: Option<Namespaces>,
    /// The kinds of the objects, of which one must fit. Without any, all.
    resource_type_selector: Option<Vec<TypePattern>>,
    /// The labels of the objects.
    resource_label_selector: Option<LabelSelector>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Namespaces {
    /// Their names. Without any, all.
    names: Option<Vec<String>>,
    /// Their labels.
    label_selector: Option<LabelSelector>,
}

/// A part that is empty fits anything.
#[derive(Deserialize, JsonSchema)]
struct TypePattern {
    /// The API group.
    group: Option<String>,
    /// The version.
    version: Option<String>,
    /// The kind.
    kind: Option<String>,
}

pub(crate) fn crd() -> Value {
    let mut spec = crd::schema_of::<Spec>();
    spec["properties"]["arn"]["x-kubernetes-validations"] = json!([crd::immutable()]);
    let definition = Definition {
        group: CORE_GROUP,
        kind: KIND,
        plural: "iamroleselectors",
        description: "A role that is assumed for the objects which this selects.",
        namespaced: false,
        spec,
        status: None,
        columns: &[Column::text("ARN", ".spec.arn")],
    };
    definition.build()
}

/// The role of the one selector that matches the object, if any does.
pub(super) async fn select(
    ctx: &ReconcileContext,
    kind: &Kind,
    namespace: &Metadata,
    extra_conditions: &mut Vec<Condition>,
) -> Result<Option<String>, Failure> {
    let api = ctx.cluster().api(&TypeRef::new(format!("{CORE_GROUP}/{VERSION}"), KIND)).await?;
    let mut matching = Vec::new();
    let watch = WatchSpec { role: KIND, predicate: Predicate::SpecOrMetadata };
    for selector in ctx.select(&api, Selector::default(), watch).await? {
        if let Some(spec) = &selector.view::<RoleSelector>()?.spec
            && spec.matches(kind, namespace, &ctx.object().metadata())
        {
            matching.push((selector.key().to_string(), spec.arn.clone()));
        }
    }
    match &matching[..] {
        [] => Ok(None),
        [(name, role)] => {
            extra_conditions
                .push(Condition::new(ROLE_SELECTED, true, "Selected").because(format!("{KIND} {name} selects {role}")));
            Ok(Some(role.clone()))
        }
        [(first, _), (second, _), ..] => {
            let reason = "AmbiguousRole";
            let message = format!("the {KIND}s {first} and {second} both select it");
            extra_conditions.push(Condition::new(ROLE_SELECTED, false, reason).because(&message));
            Err(Failure::terminal(reason, message))
        }
    }
}

impl Spec {
    fn matches(&self, kind: &Kind, namespace: &Metadata, object: &Metadata) -> bool {
        let matches_labels = |labels: &Option<LabelSelector>, of: &Metadata| {
            labels.as_ref().is_none_or(|labels| labels.matches(&of.labels))
        };
        let matches_namespace = |selector: &Namespaces| {
            any_or_none(&selector.names, |name| *name == namespace.name)
                && matches_labels(&selector.label_selector, namespace)
        };
        self.namespace_selector.as_ref().is_none_or(matches_namespace)
            && any_or_none(&self.resource_type_selector, |pattern| pattern.matches(kind))
            && matches_labels(&self.resource_label_selector, object)
    }
}

impl TypePattern {
    fn matches(&self, kind: &Kind) -> bool {
        let parts = [(&self.group, &*kind.group()), (&self.version, VERSION), (&self.kind, kind.name)];
        parts
            .iter()
            .all(|(pattern, actual)| pattern.as_deref().is_none_or(|pattern| pattern.is_empty() || pattern == *actual))
    }
}

fn any_or_none<T>(list: &Option<Vec<T>>, matches: impl Fn(&T) -> bool) -> bool {
    list.as_ref().is_none_or(|list| list.is_empty() || list.iter().any(matches))
}
