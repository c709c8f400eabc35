//! function-extra-resources: fetches objects, and leaves them in the context for later steps.

use std::collections::BTreeMap;

use plumb_function::Parts;
use plumb_function::protocol::{Request, ResourceSelector, Response};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::context::{self, EXTRA_RESOURCES};
use crate::input::{self, InvalidInput, Program};
use crate::raw::{each, objects};
use crate::run_env::RunEnv;
use crate::selection::schema::{Policy, Reference, Selector};
use crate::selection::{self, Selection};

objects! {
    Input { _api_version: String, _kind: String, _metadata: IgnoredAny, spec: Spec }
    Spec { extra_resources: Vec<RawSource>, policy: Policy }
    RawSource {
        r#type: String,
        r#ref: Reference,
        selector: Selector,
        api_version: String,
        kind: String,
        namespace: String,
        into: String,
    }
}

pub(crate) struct Settings {
    sources: Vec<Source>,
    optional: bool,
}

struct Source {
    /// The name of the requirement, and the key in the context.
    key: String,
    /// The kind and the namespace.
    scope: ResourceSelector,
    selection: Selection,
}

impl Source {
    fn compile(written: RawSource) -> Result<Self, InvalidInput> {
        if written.selector.as_ref().is_some_and(|selector| selector.mode.is_some()) {
            return Err(InvalidInput::new("selector.mode", "unknown field; use `minMatch` and `maxMatch`"));
        }
        let selection = Selection::compile(written.r#type.as_deref(), written.r#ref, written.selector)?;
        if let Some(index) = selection.label_from_environment() {
            let field = format!("selector.matchLabels[{index}].type");
            return Err(InvalidInput::new(
                field,
                "only function-environment-configs reads a label from the environment",
            ));
        }
        let (api_version, kind) = (written.api_version.unwrap_or_default(), written.kind.unwrap_or_default());
        Ok(Self {
            key: written.into.unwrap_or_default(),
            scope: ResourceSelector { api_version, kind, matching: None, namespace: written.namespace },
            selection,
        })
    }

    fn about(&self, why: impl std::fmt::Display) -> String {
        format!("extra resource {:?}: {why}", self.key)
    }
}

impl Program for Settings {
    fn compile(input: &Value) -> Result<Self, InvalidInput> {
        let spec = input::decode::<Input>(input)?.spec.unwrap_or_default();
        let sources = each("spec.extraResources", spec.extra_resources, Source::compile)?;
        Ok(Self { sources, optional: selection::is_optional(spec.policy) })
    }

    fn run(&self, request: &Request, response: &mut Response, _: &RunEnv) -> Result<(), String> {
        let composite = &request.observed.composite.resource;
        for source in &self.sources {
            if let matching @ Some(_) =
                source.selection.matching(composite, &Value::Null).map_err(|why| source.about(why))?
            {
                let selector = ResourceSelector { matching, ..source.scope.clone() };
                response.requirements.resources.insert(source.key.clone(), selector);
            }
        }
        if request.required_resources.is_empty() {
            return Ok(());
        }
        let mut chosen = BTreeMap::<_, Vec<_>>::new();
        for source in &self.sources {
            let found = request.required_resources.get(&source.key);
            let found = found.ok_or_else(|| source.about("it was not fetched; has its selector any label?"))?;
            for object in source.selection.choose(&found.items, self.optional).map_err(|why| source.about(why))? {
                chosen.entry(&source.key).or_default().push(object.clone());
            }
        }
        let lists = chosen.into_iter().map(|(key, objects)| (key.clone(), Parts::Items(objects).into()));
        context::set(response, EXTRA_RESOURCES, Parts::Fields(lists.collect()));
        Ok(())
    }

    fn latent_problems(&self) -> Vec<InvalidInput> {
        selection::latent_problems("spec.extraResources", self.sources.iter().map(|source| &source.selection))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::input::ProgramCache;
    use crate::testing::{request, supply};

    #[test]
    fn it_asks_first_and_then_replaces_the_context_with_what_it_found() {
        let by_label = json!({"matchLabels": [{"type": "Value", "key": "tier", "value": "edge"}]});
        let source =
            |into| json!({"type": "Selector", "kind": "Zone", "namespace": "net", "into": into, "selector": by_label});
        let mut request = request(json!({"spec": {"extraResources": [source("zones"), source("none")]}}), json!({}));
        request.context = Some(json!({EXTRA_RESOURCES: {"earlier": []}}).into());
        let function = ProgramCache::<Settings>::default();
        let asking = function.answer(&request);
        assert_eq!(asking.requirements.resources["zones"].namespace.as_deref(), Some("net"));
        assert_eq!(asking.context, request.context);

        let [a, b] = ["a", "b"].map(|name| json!({"metadata": {"name": name}}));
        supply(&mut request, "zones", &[b.clone(), a.clone()]);
        assert!(function.answer(&request).fatal().unwrap().message.starts_with("extra resource \"none\""));
        supply(&mut request, "none", &[]);
        assert_eq!(function.answer(&request).context.unwrap()[EXTRA_RESOURCES], json!({"zones": [a, b]}));
    }

    #[test]
    fn what_it_found_is_shared_and_not_copied_by_it_or_by_later_steps() {
        let source = json!({"kind": "Zone", "into": "it", "ref": {"name": "eu"}});
        let mut request = request(json!({"spec": {"extraResources": [source]}}), json!({}));
        supply(&mut request, "it", &[json!({"metadata": {"name": "eu"}})]);
        let mut response = ProgramCache::<Settings>::default().answer(&request);
        let earlier = response.context.clone();
        context::set(&mut response, context::ENVIRONMENT, json!({}));
        drop(earlier);
        let found = request.required_resources["it"].items[0].resource.shared();
        assert_eq!((std::sync::Arc::strong_count(found), response.context.as_ref().unwrap().unshared_bytes()), (2, 0));
    }

    /// The context after a run in which the one source found these objects.
    fn fetched(source: Value, policy: &str, found: &[Value]) -> Result<Value, String> {
        let spec = json!({"extraResources": [source], "policy": {"resolution": policy}});
        let mut request = request(json!({"spec": spec}), json!({}));
        supply(&mut request, "it", found);
        let response = ProgramCache::<Settings>::default().answer(&request);
        match response.fatal() {
            Some(fatal) => Err(fatal.message.clone()),
            None => Ok(response.context.unwrap()[EXTRA_RESOURCES].clone()),
        }
    }

    #[test]
    fn a_missing_reference_is_fatal_unless_optional() {
        let source = json!({"kind": "Zone", "into": "it", "ref": {"name": "eu"}});
        assert!(fetched(source.clone(), "Required", &[]).unwrap_err().contains("\"eu\" is required"));
        assert_eq!(fetched(source, "Optional", &[]), Ok(json!({})));
    }

    #[test]
    fn an_absent_sort_key_counts_as_zero_and_mixed_ones_are_fatal() {
        let source = json!({"type": "Selector", "into": "it", "selector": {"sortByFieldPath": "rank", "maxMatch": 2}});
        let found = [json!({"rank": 1}), json!({}), json!({"rank": -1})];
        assert_eq!(fetched(source.clone(), "Required", &found), Ok(json!({"it": [{"rank": -1}, {}]})));
        let mixed = fetched(source, "Required", &[json!({"rank": 1}), json!({"rank": "a"})]);
        assert!(mixed.unwrap_err().ends_with("all strings or all numbers"));
    }

    #[test]
    fn checking_finds_an_unknown_type_and_a_malformed_path() {
        let check = |source| {
            let problems = input::check::<Settings>(&json!({"spec": {"extraResources": [source]}})).into_iter();
            problems.map(|problem| (problem.field, problem.latent)).collect::<Vec<_>>()
        };
        assert_eq!(check(json!({"type": "selector"})), [("spec.extraResources[0].type".to_owned(), false)]);
        let selector = json!({"matchLabels": [{"key": "a", "valueFromFieldPath": "spec..a"}]});
        let field = "spec.extraResources[0].selector.matchLabels[0].valueFromFieldPath".to_owned();
        assert_eq!(check(json!({"type": "Selector", "selector": selector})), [(field, true)]);
    }
}
