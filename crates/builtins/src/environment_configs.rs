//! function-environment-configs: merges the data of EnvironmentConfigs into the environment.

use std::collections::BTreeMap;
use std::time::Duration;

use plumb_function::protocol::{Request, Resource, ResourceSelector, Response, Ttl};
use plumb_object::fieldpath::FieldPath;
use plumb_object::merge_patch::overlay_fields;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::context::{self, ENVIRONMENT};
use crate::input::{self, InvalidInput, Program};
use crate::raw::{each, objects};
use crate::run_env::RunEnv;
use crate::selection::schema::{Policy, Reference, Selector};
use crate::selection::{self, Selection};

objects! {
    Input { _api_version: String, _kind: String, _metadata: IgnoredAny, spec: Spec, ttl: String }
    Spec { default_data: Map<String, Value>, environment_configs: Vec<RawSource>, policy: Policy }
    RawSource { r#type: String, r#ref: Reference, selector: Selector, to_field_path: String }
}

pub(crate) struct Settings {
    defaults: Map<String, Value>,
    sources: Vec<Source>,
    /// Whether the input has a list of sources, even an empty one.
    has_list: bool,
    optional: bool,
    ttl: Option<Duration>,
}

struct Source {
    selection: Selection,
    /// Whether a selector must match exactly one.
    single: bool,
    /// Where the data goes. Without it, at the top.
    target: Option<FieldPath>,
}

impl Program for Settings {
    fn compile(input: &Value) -> Result<Self, InvalidInput> {
        let written: Input = input::decode(input)?;
        let spec = written.spec.unwrap_or_default();
        Ok(Self {
            defaults: spec.default_data.unwrap_or_default(),
            has_list: spec.environment_configs.is_some(),
            sources: each("spec.environmentConfigs", spec.environment_configs, Source::compile)?,
            optional: selection::is_optional(spec.policy),
            ttl: input::lenient_ttl(written.ttl.as_deref()),
        })
    }

    fn run(&self, request: &Request, response: &mut Response, _: &RunEnv) -> Result<(), String> {
        response.meta.ttl = self.ttl.map(Ttl::from);
        let inherited = context::get(request, ENVIRONMENT);
        response.requirements.resources = self.requirements(request, inherited.unwrap_or(&Value::Null))?;
        // As in the real function, a step that requires nothing does not even apply its defaults.
        if self.has_list && !request.required_resources.is_empty() {
            let environment = Value::from(self.environment(request)?);
            // What has been fetched may give a label its value, and the step then runs again.
            response.requirements.resources = self.requirements(request, &environment)?;
            context::set(response, ENVIRONMENT, environment);
        }
        Ok(())
    }

    fn latent_problems(&self) -> Vec<InvalidInput> {
        selection::latent_problems("spec.environmentConfigs", self.sources.iter().map(|source| &source.selection))
    }
}

impl Settings {
    fn requirements(
        &self,
        request: &Request,
        environment: &Value,
    ) -> Result<BTreeMap<String, ResourceSelector>, String> {
        let composite = &request.observed.composite.resource;
        let mut required = BTreeMap::new();
        for (index, source) in self.sources.iter().enumerate() {
            let matching = source.selection.matching(composite, environment).map_err(about(index))?;
            if matching.is_some() {
                let (api_version, kind) = ("apiextensions.crossplane.io/v1beta1".into(), "EnvironmentConfig".into());
                required.insert(requirement(index), ResourceSelector { api_version, kind, matching, namespace: None });
            }
        }
        Ok(required)
    }

    /// The EnvironmentConfigs win over what earlier steps left, and that wins over the defaults.
    fn environment(&self, request: &Request) -> Result<Map<String, Value>, String> {
        let mut selected = Map::new();
        for (index, source) in self.sources.iter().enumerate() {
            if let Some(found) = request.required_resources.get(&requirement(index)) {
                source.merge(&found.items, self.optional, &mut selected).map_err(about(index))?;
            }
        }
        let mut inherited = context::object(request, ENVIRONMENT).cloned().unwrap_or_default();
        overlay_fields(&mut inherited, selected);
        let mut environment = self.defaults.clone();
        overlay_fields(&mut environment, inherited);
        let text = |field| environment.get(field).and_then(Value::as_str).unwrap_or_default();
        let untyped = matches!(text("apiVersion"), "" | "/") && text("kind").is_empty();
        if untyped || text("apiVersion").matches('/').count() > 1 {
            environment.insert("apiVersion".into(), "internal.crossplane.io/v1alpha1".into());
            environment.insert("kind".into(), "Environment".into());
        }
        Ok(environment)
    }
}

fn requirement(index: usize) -> String {
    format!("environment-config-{index}")
}

fn about(index: usize) -> impl Fn(String) -> String {
    move |why| format!("spec.environmentConfigs[{index}]: {why}")
}

impl Source {
    fn compile(written: RawSource) -> Result<Self, InvalidInput> {
        let mode = written.selector.as_ref().and_then(|selector| selector.mode.clone());
        let selection = Selection::compile(written.r#type.as_deref(), written.r#ref, written.selector)?;
        let single = match (&selection, mode.as_deref().unwrap_or_default()) {
            (Selection::Name(_), _) | (_, "Multiple") => false,
            (_, "" | "Single") => true,
            _ => return Err(InvalidInput::new("selector.mode", "expected `Single` or `Multiple`")),
        };
        let target = written.to_field_path.filter(|path| !path.is_empty()).map(|path| path.parse());
        Ok(Self {
            selection,
            single,
            target: target.transpose().map_err(|error| InvalidInput::new("toFieldPath", error))?,
        })
    }

    fn merge(&self, found: &[Resource], optional: bool, into: &mut Map<String, Value>) -> Result<(), String> {
        let configs = if self.single { selection::exactly_one(found) } else { self.selection.choose(found, optional) };
        for config in configs? {
            let data = self.data(config).map_err(|why| format!("{}: {why}", config["metadata"]["name"]))?;
            if let Value::Object(data) = data {
                overlay_fields(into, data);
            }
        }
        Ok(())
    }

    fn data(&self, config: &Value) -> Result<Value, String> {
        match (&self.target, config.get("data")) {
            (Some(target), data) => {
                let mut placed = json!({});
                target.set(&mut placed, data.cloned().unwrap_or_default()).map_err(|error| error.to_string())?;
                Ok(placed)
            }
            (None, Some(data @ (Value::Object(_) | Value::Null))) => Ok(data.clone()),
            (None, _) => Err("it has no object under `data`".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use plumb_function::protocol::Match;

    use super::*;
    use crate::input::ProgramCache;
    use crate::testing::{request, supply};

    fn config(name: &str, data: Value) -> Value {
        json!({"metadata": {"name": name}, "data": data})
    }

    fn environment(spec: Value, inherited: Value, found: &[Vec<Value>]) -> Result<Value, String> {
        let mut request = request(json!({"spec": spec}), json!({}));
        request.context = Some(json!({ENVIRONMENT: inherited}).into());
        found.iter().enumerate().for_each(|(index, found)| supply(&mut request, &requirement(index), found));
        let response = ProgramCache::<Settings>::default().answer(&request);
        match response.fatal() {
            Some(fatal) => Err(fatal.message.clone()),
            None => Ok(response.context.unwrap()[ENVIRONMENT].clone()),
        }
    }

    fn selector(mut fields: Value) -> Value {
        fields["matchLabels"] = json!([{"type": "Value", "key": "stage", "value": "prod"}]);
        json!({"environmentConfigs": [{"type": "Selector", "selector": fields}]})
    }

    #[test]
    fn configs_win_over_earlier_steps_which_win_over_defaults() {
        let sources = json!([{"ref": {"name": "one"}}, {"ref": {"name": "two"}, "toFieldPath": "net.extra"}]);
        let spec = json!({"defaultData": {"net": {"a": 0, "b": 0, "c": 0}}, "environmentConfigs": sources});
        let found = [vec![config("one", json!({"net": {"c": 2}}))], vec![config("two", json!({"d": 3}))]];
        let merged = environment(spec, json!({"net": {"b": 1, "c": 1}}), &found).unwrap();
        assert_eq!(merged["net"], json!({"a": 0, "b": 1, "c": 2, "extra": {"d": 3}}));
        assert_eq!(merged["kind"], "Environment");
    }

    #[test]
    fn matches_are_sorted_then_cut_and_the_last_wins() {
        let ranked = |name, rank| config(name, json!({"rank": rank, "winner": name}));
        let found = [vec![ranked("a", 10), ranked("b", 9), ranked("c", 2)]];
        let spec = selector(json!({"mode": "Multiple", "sortByFieldPath": "data.rank", "maxMatch": 2}));
        assert_eq!(environment(spec, json!({}), &found).unwrap()["winner"], "b");
        let too_few = environment(selector(json!({"mode": "Multiple", "minMatch": 4})), json!({}), &found);
        assert!(too_few.unwrap_err().ends_with("expected at least 4 matches, and found 3"));
        assert!(environment(selector(json!({})), json!({}), &found).unwrap_err().contains("exactly one"));
    }

    #[test]
    fn a_missing_reference_is_fatal_unless_optional() {
        let mut spec = json!({"environmentConfigs": [{"ref": {"name": "one"}}], "defaultData": {"a": 1}});
        assert!(environment(spec.clone(), json!({}), &[vec![]]).unwrap_err().contains("\"one\" is required"));
        spec["policy"] = json!({"resolution": "Optional"});
        assert_eq!(environment(spec, json!({}), &[vec![]]).unwrap()["a"], 1);
    }

    #[test]
    fn defaults_apply_only_if_there_is_a_list_and_something_was_fetched() {
        let spec = json!({"defaultData": {"a": 1}, "environmentConfigs": []});
        assert_eq!(environment(spec.clone(), json!({}), &[]), Ok(json!({})));
        assert_eq!(environment(spec, json!({}), &[vec![]]).unwrap()["a"], 1);
        assert_eq!(environment(json!({"defaultData": {"a": 1}}), json!({}), &[vec![]]), Ok(json!({})));
    }

    #[test]
    fn a_selector_left_without_labels_requires_nothing() {
        let source = |path| {
            let label = json!({"key": "stage", "valueFromFieldPath": path, "fromFieldPathPolicy": "Optional"});
            json!({"type": "Selector", "selector": {"matchLabels": [label]}})
        };
        let spec = json!({"environmentConfigs": [source("spec.absent"), source("spec.stage")]});
        let mut request = request(json!({"spec": spec}), json!({}));
        request.observed.composite = json!({"spec": {"stage": "prod"}}).into();
        let wanted = ProgramCache::<Settings>::default().answer(&request).requirements.resources;
        assert_eq!(wanted.keys().collect::<Vec<_>>(), ["environment-config-1"]);
        assert!(matches!(&wanted[&requirement(1)].matching, Some(Match::Labels(by)) if by.labels["stage"] == "prod"));
    }

    #[test]
    fn a_label_may_come_from_an_earlier_step_or_from_what_this_one_fetched() {
        let asking = |policy: &str| {
            let label = json!({
                "key": "region", "type": "FromEnvironmentFieldPath",
                "valueFromFieldPath": "cluster.region", "fromFieldPathPolicy": policy,
            });
            let sources = json!([{"ref": {"name": "one"}}, {"type": "Selector", "selector": {"matchLabels": [label]}}]);
            request(json!({"ttl": "2m", "spec": {"environmentConfigs": sources}}), json!({}))
        };
        let answer = |request: &Request| ProgramCache::<Settings>::default().answer(request);
        let region = |request: &Request| match answer(request).requirements.resources.remove(&requirement(1))?.matching
        {
            Some(Match::Labels(mut by)) => by.labels.remove("region"),
            other => panic!("{other:?}"),
        };

        let mut optional = asking("Optional");
        assert_eq!((region(&optional), answer(&optional).ttl()), (None, Some(Duration::from_secs(120))));
        supply(&mut optional, &requirement(0), &[config("one", json!({"cluster": {"region": "north"}}))]);
        assert_eq!(region(&optional).as_deref(), Some("north"));

        let mut required = asking("Required");
        assert!(answer(&required).fatal().unwrap().message.contains("label \"region\""));
        required.context = Some(json!({ENVIRONMENT: {"cluster": {"region": "south"}}}).into());
        assert_eq!(region(&required).as_deref(), Some("south"));
    }
}
