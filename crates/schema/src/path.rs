//! Follows a field path through a schema.

use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::json::text;
use serde_json::Value;

use crate::check::{RESOURCE_FIELDS, is_open, property_names};
use crate::suggest::{nearest, suggest};
use crate::{Violation, metadata};

/// The schema of a field of an object. It is `null` where anything is allowed.
pub fn resolve<'a>(root: &'a Value, path: &FieldPath) -> Result<&'a Value, Violation> {
    let segments = path.segments();
    let mut schema = root;
    for (depth, segment) in segments.iter().enumerate() {
        let is_resource = depth == 0 || schema["x-kubernetes-embedded-resource"] == true;
        let r#type = text(&schema["type"]);
        schema = match (segment, r#type) {
            (Segment::Field(name), _) if is_resource && name == "metadata" => &metadata::SCHEMA,
            (Segment::Field(name), _) if is_resource && RESOURCE_FIELDS.contains(&name.as_str()) => &Value::Null,
            (Segment::Index(_) | Segment::Wildcard, "array") => &schema["items"],
            (Segment::Wildcard, "object") => &schema["additionalProperties"],
            (Segment::Field(name), "object" | "") => {
                match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    Some(field) => field,
                    None if is_open(schema) => &Value::Null,
                    None => return Err(no_such_field(schema, segments, depth, name)),
                }
            }
            (_, "") => &Value::Null,
            (segment, _) => {
                let wanted = if matches!(segment, Segment::Field(_)) { "fields" } else { "items" };
                let help = (r#type == "array").then(|| "name an item with [0], or all with [*]".into());
                let problem = format!("is of type {type}, and has no {wanted}");
                return Err(Violation::error(&segments[..depth], problem).help(help));
            }
        };
    }
    Ok(schema)
}

fn no_such_field(parent: &Value, segments: &[Segment], depth: usize, name: &str) -> Violation {
    let corrected = |replacement: &[&str]| {
        let replacement = replacement.iter().map(|name| Segment::Field((*name).to_owned()));
        let path: FieldPath =
            segments[..depth].iter().cloned().chain(replacement).chain(segments[depth + 1..].iter().cloned()).collect();
        format!("did you mean `{path}`?")
    };
    // Leaving out a level, such as `forProvider` or `parameters`, is as common as a typing error.
    let deeper = property_names(parent).find(|between| parent["properties"][between]["properties"].get(name).is_some());
    let help = match (deeper, nearest(name, property_names(parent))) {
        (Some(between), _) => Some(corrected(&[between, name])),
        (None, Some(nearest)) => Some(corrected(&[nearest])),
        (None, None) => suggest(name, property_names(parent)),
    };
    Violation::error(&segments[..=depth], "there is no such field").help(help)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn follow(path: &str) -> Result<Value, String> {
        let object = |properties| json!({"type": "object", "properties": properties});
        let schema = object(json!({"spec": object(json!({
            "forProvider": object(json!({"region": {"type": "string"}})),
            "rules": {"type": "array", "items": object(json!({"port": {"type": "integer"}}))},
            "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        }))}));
        let found = resolve(&schema, &path.parse().unwrap());
        found
            .map(|schema| schema["type"].clone())
            .map_err(|miss| format!("{miss}; {}", miss.help.as_deref().unwrap_or("")))
    }

    #[test]
    fn a_path_leads_to_its_type_or_into_the_unknown() {
        assert_eq!(follow("spec.rules[*].port"), Ok("integer".into()));
        assert_eq!(follow("metadata.labels[a.b/c]"), Ok("string".into()));
        assert_eq!(follow("spec.values.any[0].thing"), Ok(Value::Null));
    }

    #[test]
    fn a_miss_names_the_nearest_path() {
        assert!(follow("spec.forprovider.region").unwrap_err().ends_with("did you mean `spec.forProvider.region`?"));
        assert!(follow("spec.region").unwrap_err().ends_with("did you mean `spec.forProvider.region`?"));
        assert!(follow("spec.rules.port").unwrap_err().starts_with("spec.rules: is of type array, and has no fields"));
    }
}
