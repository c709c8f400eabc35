//! Small worlds for the unit tests.

use plumb_api::TypeRef;
use plumb_api::xrd::Scope;
use plumb_function::protocol::{Ready, Resource, State};
use serde_json::{Value, json};

use crate::{Composite, Existing, KindFacts, Observed, Plan, Rules};

pub(crate) static NAMESPACED: Rules = Rules {
    scope: Scope::Namespaced,
    catch_up: true,
    connection_secret_keys: Vec::new(),
    declares_observed_generation: false,
};

pub(crate) fn app() -> Composite<'static> {
    let metadata = json!({"name": "app", "namespace": "team", "uid": "app-uid", "generation": 5});
    Composite::new(json!({"apiVersion": "example.org/v1", "kind": "App", "metadata": metadata}), &NAMESPACED)
}

pub(crate) fn part(kind: &str, name: Option<&str>) -> Value {
    let metadata = name.map_or_else(|| json!({}), |name| json!({"name": name}));
    json!({"apiVersion": "parts.example.org/v1", "kind": kind, "metadata": metadata})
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
        kind => Ok(KindFacts { namespaced: Some(kind != "Global"), has_status: true }),
    };
    crate::plan(&app(), observed, desired, &kinds)
}

/// What exists once these children have been applied.
pub(crate) fn existing<'a>(children: impl IntoIterator<Item = (&'a str, Value)>) -> Observed {
    let plan = plan_for(&Observed::default(), desired(children)).unwrap();
    Observed {
        children: plan.children.into_iter().map(|child| Existing::new(child.manifest)).collect(),
        ..Observed::default()
    }
}
