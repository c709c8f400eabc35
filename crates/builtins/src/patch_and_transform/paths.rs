//! What the patches of an input read and write, for checking against schemas.

use serde::Deserialize;
use serde_json::Value;

use super::patch::{Patch, Type};
use crate::input::{self, InvalidInput};

/// The paths of one patch. A patch in a PatchSet is listed once for each resource that uses it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatchPaths {
    /// What it reads: one path, or several if it combines.
    pub sources: Vec<PatchPath>,
    /// What it writes.
    pub target: PatchPath,
    /// The type of what it writes, if that is known.
    pub value: Option<ValueType>,
}

/// One path in a patch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatchPath {
    /// Where the input has it, such as `resources[0].patches[2].toFieldPath`.
    pub field: String,
    /// The path as written.
    pub path: String,
    /// The object that it addresses.
    pub side: Side,
}

/// An object that patches address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Side {
    /// The composite.
    Composite,
    /// The environment.
    Environment,
    /// The resource at this index of `resources`. Its `base` gives its kind, unless an earlier step made it.
    Resource(usize),
}

/// The type of a value after its transforms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    /// That of the source.
    Unchanged,
    /// A string.
    String,
    /// A whole number.
    Integer,
    /// A number that may or may not be whole.
    Number,
    /// A boolean.
    Boolean,
    /// An object.
    Object,
    /// An array.
    Array,
}

/// The patches in an input of function-patch-and-transform. It skips malformed ones, which `Builtin::check` reports.
pub fn patch_paths(input: &Value) -> Vec<PatchPaths> {
    let mut found = Vec::new();
    for (field, patch) in items("environment.patches", &input["environment"]["patches"]) {
        found.extend(paths(&field, patch, None));
    }
    for (index, (field, resource)) in items("resources", &input["resources"]).enumerate() {
        for (field, patch) in items(&format!("{field}.patches"), &resource["patches"]) {
            if patch["type"] != "PatchSet" {
                found.extend(paths(&field, patch, Some(index)));
                continue;
            }
            let sets = items("patchSets", &input["patchSets"]);
            let Some((field, set)) = sets.filter(|(_, set)| set["name"] == patch["patchSetName"]).last() else {
                continue;
            };
            for (field, patch) in items(&format!("{field}.patches"), &set["patches"]) {
                found.extend(paths(&field, patch, Some(index)));
            }
        }
    }
    found
}

/// The mistakes in patches that only a run would find.
pub(super) fn latent_problems(input: &Value) -> Vec<InvalidInput> {
    let environment = [("environment".to_owned(), &input["environment"])];
    let owners = items("patchSets", &input["patchSets"]).chain(items("resources", &input["resources"]));
    let mut problems = Vec::new();
    for (field, owner) in owners.chain(environment) {
        for (field, patch) in items(&format!("{field}.patches"), &owner["patches"]) {
            let compiled = input::decode(patch).and_then(Patch::compile);
            problems.extend(compiled.iter().flat_map(Patch::latent_problems).map(|problem| problem.within(&field)));
        }
    }
    problems
}

fn items<'a>(field: &str, list: &'a Value) -> impl Iterator<Item = (String, &'a Value)> {
    list.as_array().into_iter().flatten().enumerate().map(move |(index, item)| (format!("{field}[{index}]"), item))
}

fn paths(field: &str, patch: &Value, resource: Option<usize>) -> Option<PatchPaths> {
    let r#type = match patch["type"].as_str() {
        None | Some("") => Type::FromCompositeFieldPath,
        Some(_) => Type::deserialize(&patch["type"]).ok()?,
    };
    let (from, to) = sides(r#type, resource);
    let path = |field: &str, owner: &Value, name: &str, side: &Side| {
        Some(PatchPath { field: format!("{field}.{name}"), path: owner[name].as_str()?.into(), side: side.clone() })
    };
    let (sources, read) = if r#type.combines() {
        let list = format!("{field}.combine.variables");
        let variables = items(&list, &patch["combine"]["variables"]);
        (variables.filter_map(|(field, item)| path(&field, item, "fromFieldPath", &from)).collect(), ValueType::String)
    } else {
        (vec![path(field, patch, "fromFieldPath", &from)?], ValueType::Unchanged)
    };
    let target = path(field, patch, "toFieldPath", &to).or_else(|| path(field, patch, "fromFieldPath", &to))?;
    let value = patch["transforms"].as_array().and_then(|all| all.last()).map_or(Some(read), result_type);
    Some(PatchPaths { sources, target, value })
}

fn sides(r#type: Type, resource: Option<usize>) -> (Side, Side) {
    use Type::*;
    match (r#type, resource.map(Side::Resource)) {
        (FromCompositeFieldPath | ToEnvironmentFieldPath | CombineFromComposite, None) => {
            (Side::Composite, Side::Environment)
        }
        (_, None) => (Side::Environment, Side::Composite),
        (FromCompositeFieldPath | CombineFromComposite, Some(resource)) => (Side::Composite, resource),
        (FromEnvironmentFieldPath | CombineFromEnvironment, Some(resource)) => (Side::Environment, resource),
        (ToCompositeFieldPath | CombineToComposite, Some(resource)) => (resource, Side::Composite),
        (ToEnvironmentFieldPath | CombineToEnvironment, Some(resource)) => (resource, Side::Environment),
    }
}

fn result_type(transform: &Value) -> Option<ValueType> {
    match transform["type"].as_str()? {
        "string" => Some(ValueType::String),
        "math" => Some(ValueType::Number),
        "map" => common_type(transform["map"].as_object()?.values()),
        "match" if transform["match"]["fallbackTo"] != "Input" => {
            let results = transform["match"]["patterns"].as_array()?.iter().map(|pattern| &pattern["result"]);
            common_type(results.chain([&transform["match"]["fallbackValue"]]))
        }
        "convert" => match transform["convert"]["toType"].as_str()? {
            "string" => Some(ValueType::String),
            "bool" => Some(ValueType::Boolean),
            "int" | "int64" => Some(ValueType::Integer),
            "float64" => Some(ValueType::Number),
            "object" => Some(ValueType::Object),
            "array" => Some(ValueType::Array),
            _ => None,
        },
        _ => None,
    }
}

fn common_type<'a>(values: impl Iterator<Item = &'a Value>) -> Option<ValueType> {
    let mut types = values.filter_map(|value| match value {
        Value::Null => None,
        Value::Bool(_) => Some(ValueType::Boolean),
        Value::Number(number) if number.is_f64() => Some(ValueType::Number),
        Value::Number(_) => Some(ValueType::Integer),
        Value::String(_) => Some(ValueType::String),
        Value::Array(_) => Some(ValueType::Array),
        Value::Object(_) => Some(ValueType::Object),
    });
    types.next().filter(|first| types.all(|other| other == *first))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_have_their_place_their_side_and_the_type_written() {
        let to_status = json!({
            "type": "ToCompositeFieldPath", "fromFieldPath": "status.size", "toFieldPath": "status.large",
            "transforms": [{"type": "map", "map": {"s": false, "l": true}}],
        });
        let input = json!({
            "patchSets": [{"name": "common", "patches": [{"fromFieldPath": "spec.region"}]}],
            "resources": [{}, {"patches": [{"type": "PatchSet", "patchSetName": "common"}, to_status]}],
        });
        let listed: Vec<_> = patch_paths(&input)
            .into_iter()
            .map(|PatchPaths { sources, target, value }| (sources[0].side.clone(), target.field, target.side, value))
            .collect();
        let (shared, own) = ("patchSets[0].patches[0].fromFieldPath", "resources[1].patches[1].toFieldPath");
        assert_eq!(
            listed,
            [
                (Side::Composite, shared.into(), Side::Resource(1), Some(ValueType::Unchanged)),
                (Side::Resource(1), own.into(), Side::Composite, Some(ValueType::Boolean)),
            ]
        );
    }

    #[test]
    fn a_malformed_path_is_a_latent_problem() {
        let input = json!({"resources": [{"name": "db", "patches": [{"fromFieldPath": "a", "toFieldPath": "b["}]}]});
        let problems = crate::named("upbound/function-patch-and-transform").unwrap().check(Some(&input));
        let places: Vec<_> = problems.iter().map(|problem| (problem.field.as_str(), problem.latent)).collect();
        assert_eq!(places, [("resources[0].patches[0].toFieldPath", true)]);
    }
}
