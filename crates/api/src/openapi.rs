//! Finds one kind's schema in the OpenAPI document of its group and version.

use serde_json::{Map, Value, json};

use crate::TypeRef;

const REFERENCE_PREFIX: &str = "#/components/schemas/";

/// The schema of a kind, with its references inlined.
pub fn schema_of(document: &Value, r#type: &TypeRef) -> Option<Value> {
    let schemas = document["components"]["schemas"].as_object()?;
    let wanted = json!([{"group": r#type.group(), "version": r#type.version(), "kind": r#type.kind}]);
    let (name, schema) = schemas.iter().find(|(_, schema)| schema["x-kubernetes-group-version-kind"] == wanted)?;
    Some(inlined(schema, schemas, &mut vec![name]))
}

/// A schema that contains itself is cut off there, as an object of any shape.
fn inlined<'a>(node: &'a Value, schemas: &'a Map<String, Value>, ancestors: &mut Vec<&'a str>) -> Value {
    let reference = node["$ref"].as_str().or_else(|| node["allOf"][0]["$ref"].as_str());
    let target = reference.and_then(|reference| schemas.get_key_value(reference.strip_prefix(REFERENCE_PREFIX)?));
    match (target, node) {
        (Some((name, _)), _) if ancestors.contains(&name.as_str()) => json!({"type": "object"}),
        (Some((name, schema)), _) => {
            ancestors.push(name);
            let schema = inlined(schema, schemas, ancestors);
            ancestors.pop();
            schema
        }
        (None, Value::Object(fields)) => {
            fields.iter().map(|(name, field)| (name.clone(), inlined(field, schemas, ancestors))).collect()
        }
        (None, Value::Array(items)) => items.iter().map(|item| inlined(item, schemas, ancestors)).collect(),
        (None, scalar) => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_inlined_until_they_recur() {
        let link = json!({"allOf": [{"$ref": "#/components/schemas/Link"}]});
        let document = json!({"components": {"schemas": {
            "Chain": {
                "properties": {"first": link},
                "x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "Chain"}],
            },
            "Link": {"properties": {"next": link}},
        }}});
        let schema = schema_of(&document, &TypeRef::new("v1", "Chain")).unwrap();
        assert_eq!(schema["properties"], json!({"first": {"properties": {"next": {"type": "object"}}}}));
        assert_eq!(schema_of(&document, &TypeRef::new("v1", "Link")), None);
    }
}
