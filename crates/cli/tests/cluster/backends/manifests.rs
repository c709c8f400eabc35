//! A scenario as the manifests that every backend is given.

use super::scenario::{Child, Edit, Scenario};
use crate::prelude::*;

/// It is built in, so nothing is pulled or served.
const FUNCTION: &str = "registry.invalid/crossplane-contrib/function-patch-and-transform:v0.10.8";
/// The kind of a nested composite.
const NESTED: &str = "Store";

pub(super) struct Manifests {
    pub(super) function: Value,
    pub(super) xrds: Vec<Value>,
    pub(super) compositions: Vec<Value>,
    /// The composite or claim, as it is first applied.
    pub(super) app: Value,
    /// The `App` itself or, if that is a claim, a composite like the one that it gets.
    pub(super) composite: Value,
    /// What the edit applies or deletes.
    pub(super) edit: Value,
    /// A handle to a claim's connection Secret.
    pub(super) secret: Value,
    /// A handle to each kind that children have.
    pub(super) child_kinds: Vec<Value>,
}

impl Manifests {
    pub(super) fn new(w: &World, scenario: &Scenario) -> Self {
        let kind = if scenario.is_claim { "XApp" } else { "App" };
        let secret = w.here(object("v1", "Secret", "connection"));
        let mut xrd = w.xrd(kind);
        let mut app = w.composite("App", "app", scenario.spec.clone());
        let mut composite = app.clone();
        let mut settings = json!({});
        if scenario.is_claim {
            xrd["apiVersion"] = json!("apiextensions.crossplane.io/v1");
            xrd["spec"]["claimNames"] = json!({"kind": "App", "plural": "apps"});
            app["spec"]["writeConnectionSecretToRef"] = json!({"name": secret.name()});
            composite = object(&format!("{}/v1", w.group), kind, "app").with(json!({"spec": scenario.spec}));
            settings = json!({"spec": {"writeConnectionSecretsToNamespace": w.id}});
        }
        let revision = |children| composition(w, kind, children).with(settings.clone());
        let edit = match &scenario.edit {
            Edit::Create | Edit::Delete => app.clone(),
            Edit::Spec(spec) => app.clone().with(json!({"spec": spec})),
            Edit::Revision(children) => revision(children),
        };

        let mut xrds = vec![xrd];
        let mut compositions = vec![revision(&scenario.children)];
        let mut child_kinds = vec![widget(0)];
        if let Some(children) = scenario.children.iter().find_map(|child| child.nested.as_ref()) {
            xrds.push(w.xrd(NESTED));
            compositions.push(composition(w, NESTED, children));
            child_kinds.push(w.composite(NESTED, "", json!({})));
        }
        let function = object("pkg.crossplane.io/v1", "Function", &w.id).with(json!({"spec": {"package": FUNCTION}}));
        Self { function, xrds, compositions, app, composite, edit, secret, child_kinds }
    }

    /// All that the offline commands need in place of a cluster.
    pub(super) fn platform(&self) -> Vec<Value> {
        let mut platform = vec![self.function.clone(), part_crd("parts.example.org", "Widget")];
        platform.extend_from_slice(&self.xrds);
        platform.extend_from_slice(&self.compositions);
        platform
    }
}

fn composition(w: &World, kind: &str, children: &[Child]) -> Value {
    let resource = |child: &Child| {
        let base = match child.nested {
            Some(_) => json!({"apiVersion": format!("{}/v1", w.group), "kind": NESTED}),
            None => json!({"apiVersion": "parts.example.org/v1", "kind": "Widget"}),
        };
        child.template.clone().with(json!({"base": w.here(base)}))
    };
    let resources: Value = children.iter().map(resource).collect();
    let input = json!({"apiVersion": "pt.fn.crossplane.io/v1beta1", "kind": "Resources", "resources": resources});
    w.composition(kind, [json!({"functionRef": {"name": w.id}, "input": input})])
}
