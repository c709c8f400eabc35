//! Fixtures for the unit tests.

use plumb_api::xrd::Scope;
use plumb_function::protocol::{Ready, Resource, State};
use plumb_object::TypeRef;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{Composite, Existing, KindFacts, Observed, Plan, Removal, Rules};

pub(crate) static NAMESPACED: Rules = Rules::new(Scope::Namespaced);

pub(crate) fn app() -> Composite<'static> {
    let metadata = json!({"name": "app", "namespace": "team", "uid": "app-uid", "generation": 5});
    Composite::new(json!({"apiVersion": "example.org/v1", "kind": "App", "metadata": metadata}), &NAMESPACED)
}

pub(crate) fn part(kind: &str, name: Option<&str>) -> Value {
    let metadata = name.map_or_else(|| json!({}), |name| json!({"name": name}));
    json!({"apiVersion": "parts.example.org/v1", "kind": kind, "metadata": metadata})
}

/// A nameless Widget with annotations under `plumbline.dev/`.
pub(crate) fn marked(annotations: &[(&str, &str)]) -> Value {
    let mut widget = part("Widget", None);
    widget["metadata"]["annotations"] =
        annotations.iter().map(|(name, value)| (format!("plumbline.dev/{name}"), *value)).collect();
    widget
}

/// A nameless managed resource with an external name.
pub(crate) fn managed(external_name: &str) -> Value {
    let mut widget = part("Widget", None);
    widget["metadata"]["annotations"] = json!({"crossplane.io/external-name": external_name});
    widget["spec"] = json!({"forProvider": {}});
    widget
}

/// A Widget that depends on some keys.
pub(crate) fn after(keys: &str) -> Value {
    marked(&[("depends-on", keys)])
}

/// Children that the functions call ready.
pub(crate) fn desired<'a>(children: impl IntoIterator<Item = (&'a str, Value)>) -> State {
    let ready = |manifest: Value| Resource { ready: Ready::True.into(), ..manifest.into() };
    State {
        resources: children.into_iter().map(|(key, manifest)| (key.into(), ready(manifest))).collect(),
        ..State::default()
    }
}

pub(crate) fn plan_for(observed: &Observed, desired: State) -> Result<Plan, String> {
    let kinds = |r#type: &TypeRef| match r#type.kind.as_str() {
        "Typo" => Err("no such kind".to_owned()),
        kind => Ok(KindFacts { namespaced: Some(kind != "Global"), has_status: true, composes: kind == "Inner" }),
    };
    crate::plan::plan(&app(), observed, desired, &kinds)
}

/// What exists once these children have been applied.
pub(crate) fn existing<'a>(children: impl IntoIterator<Item = (&'a str, Value)>) -> Observed {
    let plan = plan_for(&Observed::default(), desired(children)).unwrap();
    let children = plan.children.into_iter().chain(plan.withheld.into_iter().map(|withheld| withheld.child));
    Observed { children: children.map(|child| Existing::new(child.manifest)).collect(), ..Observed::default() }
}

/// What is left of a child after a removal, if anything.
pub(crate) fn perform(removal: &Removal<'_>) -> Option<Value> {
    let mut object = Value::clone(&removal.child.object);
    if let Some(patch) = &removal.patch {
        merge(&mut object, patch);
    }
    (removal.delete.is_none() && !removal.child.is_deleting()).then_some(object)
}

/// Applies a JSON merge patch.
pub(crate) fn merge(object: &mut Value, patch: &Value) {
    let Value::Object(fields) = patch else { return object.clone_from(patch) };
    for (name, value) in fields {
        merge(&mut object[name], value);
        object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    }
}

/// Up to six Widgets with any prune policy, each of which depends on any of those before it.
pub(crate) fn any_tree() -> impl Strategy<Value = Vec<(&'static str, Value)>> {
    const KEYS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
    let child = (any::<[bool; 6]>(), prop::sample::select(vec!["delete", "delete", "hold", "orphan", "typo"]));
    prop::collection::vec(child, 1..=KEYS.len()).prop_map(|children| {
        let build = |(index, (edges, prune)): (usize, ([bool; 6], &str))| {
            let needed: Vec<&str> = (0..index).filter(|other| edges[*other]).map(|other| KEYS[other]).collect();
            (KEYS[index], marked(&[("depends-on", &needed.join(",")), ("prune", prune)]))
        };
        children.into_iter().enumerate().map(build).collect()
    })
}
