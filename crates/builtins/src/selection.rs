//! Choosing objects by name or by labels, which function-environment-configs and function-extra-resources do alike.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use plumb_function::Document;
use plumb_function::protocol::{Match, MatchLabels, Resource};
use plumb_object::fieldpath::FieldPath;
use serde_json::Value;

use crate::input::InvalidInput;
use crate::raw::{each, nested, objects, required};

pub(crate) mod schema {
    super::objects! {
        Policy { resolution: String }
        Reference { name: String }
        Selector { mode: String, max_match: usize, min_match: usize, sort_by_field_path: String, match_labels: Vec<Label> }
        Label { r#type: String, key: String, value_from_field_path: String, from_field_path_policy: String, value: String }
    }
}

/// Whether a reference may name an object that does not exist.
pub(crate) fn is_optional(policy: Option<schema::Policy>) -> bool {
    policy.and_then(|policy| policy.resolution).as_deref() == Some("Optional")
}

pub(crate) enum Selection {
    Name(String),
    Labels(Selector),
}

pub(crate) struct Selector {
    labels: Vec<(String, LabelValue)>,
    min: usize,
    max: usize,
    order: String,
}

enum LabelValue {
    Fixed(String),
    FromField { origin: Origin, path: String, optional: bool },
}

enum Origin {
    Composite,
    Environment,
}

impl Selection {
    pub(crate) fn compile(
        r#type: Option<&str>,
        reference: Option<schema::Reference>,
        selector: Option<schema::Selector>,
    ) -> Result<Self, InvalidInput> {
        match r#type.unwrap_or_default() {
            "" | "Reference" => Ok(Self::Name(required("ref", reference)?.name.unwrap_or_default())),
            "Selector" => nested("selector", selector, Selector::compile).map(Self::Labels),
            _ => Err(InvalidInput::new("type", "expected `Reference` or `Selector`")),
        }
    }

    /// What to ask for. A selector that is left without labels asks for nothing, rather than for everything.
    pub(crate) fn matching(&self, composite: &Value, environment: &Value) -> Result<Option<Match>, String> {
        let selector = match self {
            Self::Name(name) => return Ok(Some(Match::Name(name.clone()))),
            Self::Labels(selector) => selector,
        };
        let mut labels = BTreeMap::new();
        for (key, value) in &selector.labels {
            let value = value.read(composite, environment).map_err(|why| format!("label {key:?}: {why}"))?;
            if let Some(value) = value {
                labels.insert(key.clone(), value.to_owned());
            }
        }
        Ok((!labels.is_empty()).then_some(Match::Labels(MatchLabels { labels })))
    }

    /// The index of the first label that takes its value from the environment.
    pub(crate) fn label_from_environment(&self) -> Option<usize> {
        let Self::Labels(selector) = self else { return None };
        let reads_it = |value: &LabelValue| matches!(value, LabelValue::FromField { origin: Origin::Environment, .. });
        selector.labels.iter().position(|(_, value)| reads_it(value))
    }

    /// The paths that do not parse. They fail only a run that reads them.
    fn latent_problems(&self) -> Vec<InvalidInput> {
        let Self::Labels(selector) = self else { return Vec::new() };
        let mut paths = vec![("sortByFieldPath".to_owned(), &selector.order)];
        for (index, (_, value)) in selector.labels.iter().enumerate() {
            if let LabelValue::FromField { path, .. } = value {
                paths.push((format!("matchLabels[{index}].valueFromFieldPath"), path));
            }
        }
        let mut problems = Vec::new();
        for (field, path) in paths {
            if let Err(error) = path.parse::<FieldPath>() {
                problems.push(InvalidInput::new(field, error).within("selector"));
            }
        }
        problems
    }

    /// The objects that count, in order.
    pub(crate) fn choose<'a>(&self, found: &'a [Resource], optional: bool) -> Result<Vec<&'a Document>, String> {
        match (self, found) {
            (Self::Labels(selector), _) => selector.choose(found),
            (Self::Name(_), []) if optional => Ok(Vec::new()),
            (Self::Name(name), []) => Err(format!("{name:?} is required, and was not found")),
            (Self::Name(_), _) => exactly_one(found),
        }
    }
}

/// The latent problems of the selections that an input lists under this field.
pub(crate) fn latent_problems<'a>(field: &str, selections: impl Iterator<Item = &'a Selection>) -> Vec<InvalidInput> {
    let mut problems = Vec::new();
    for (index, selection) in selections.enumerate() {
        for problem in selection.latent_problems() {
            problems.push(problem.within(format_args!("{field}[{index}]")));
        }
    }
    problems
}

pub(crate) fn exactly_one(found: &[Resource]) -> Result<Vec<&Document>, String> {
    match found {
        [only] => Ok(vec![&only.resource]),
        _ => Err(format!("expected exactly one match, and found {}", found.len())),
    }
}

impl Selector {
    fn compile(written: schema::Selector) -> Result<Self, InvalidInput> {
        Ok(Self {
            labels: each("matchLabels", written.match_labels, LabelValue::compile)?,
            min: written.min_match.unwrap_or(0),
            max: written.max_match.unwrap_or(usize::MAX),
            order: written.sort_by_field_path.filter(|path| !path.is_empty()).unwrap_or_else(|| "metadata.name".into()),
        })
    }

    fn choose<'a>(&self, found: &'a [Resource]) -> Result<Vec<&'a Document>, String> {
        if found.len() < self.min {
            return Err(format!("expected at least {} matches, and found {}", self.min, found.len()));
        }
        let sorted = self.sorted(found).map_err(|why| format!("cannot sort by {}: {why}", self.order))?;
        Ok(sorted.into_iter().take(self.max).collect())
    }

    fn sorted<'a>(&self, found: &'a [Resource]) -> Result<Vec<&'a Document>, String> {
        let path = self.order.parse::<FieldPath>();
        let mut keyed: Vec<(&Value, &Document)> = Vec::new();
        for Resource { resource, .. } in found {
            let key = match path.as_ref().map_err(ToString::to_string)?.get(resource) {
                Ok(key) => key,
                Err(error) if error.is_not_found() => &Value::Null,
                Err(error) => return Err(error.to_string()),
            };
            keyed.push((key, resource));
        }
        let all = |fits: fn(&Value) -> bool| keyed.iter().all(|(key, _)| key.is_null() || fits(key));
        if keyed.len() > 1 && !all(Value::is_string) && !all(Value::is_number) {
            return Err("the values must be all strings or all numbers".into());
        }
        keyed.sort_by(|(a, _), (b, _)| compare(a, b));
        Ok(keyed.into_iter().map(|(_, object)| object).collect())
    }
}

/// Orders two sort keys. An absent one counts as zero or as the empty string.
fn compare(a: &Value, b: &Value) -> Ordering {
    let by_number = a.as_f64().unwrap_or(0.0).total_cmp(&b.as_f64().unwrap_or(0.0));
    by_number.then_with(|| a.as_str().unwrap_or_default().cmp(b.as_str().unwrap_or_default()))
}

impl LabelValue {
    fn compile(written: schema::Label) -> Result<(String, Self), InvalidInput> {
        let key = written.key.unwrap_or_default();
        let origin = match written.r#type.as_deref().unwrap_or_default() {
            "Value" => return Ok((key, Self::Fixed(required("value", written.value)?))),
            "" | "FromCompositeFieldPath" => Origin::Composite,
            "FromEnvironmentFieldPath" => Origin::Environment,
            _ => {
                let problem = "expected `Value`, `FromCompositeFieldPath` or `FromEnvironmentFieldPath`";
                return Err(InvalidInput::new("type", problem));
            }
        };
        let path = required("valueFromFieldPath", written.value_from_field_path)?;
        let optional = written.from_field_path_policy.as_deref() == Some("Optional");
        Ok((key, Self::FromField { origin, path, optional }))
    }

    fn read<'a>(&'a self, composite: &'a Value, environment: &'a Value) -> Result<Option<&'a str>, String> {
        let (from, path, optional) = match self {
            Self::Fixed(value) => return Ok(Some(value)),
            Self::FromField { origin: Origin::Composite, path, optional } => (composite, path, *optional),
            Self::FromField { origin: Origin::Environment, path, optional } => (environment, path, *optional),
        };
        let value = path.parse::<FieldPath>().and_then(|path| path.get(from)).map_err(|error| error.to_string());
        match value.and_then(|value| value.as_str().ok_or_else(|| format!("{path} is not a string"))) {
            Err(_) if optional => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
