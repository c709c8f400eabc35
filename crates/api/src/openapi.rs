//! Finds one kind's schema in the OpenAPI document of its group and version.

use plumb_object::TypeRef;
use plumb_object::json::{fields, text};
use serde_json::{Map, Value, json};

const REFERENCE_PREFIX: &str = "#/components/schemas/";

/// How many values an inlined schema may have.
///
/// Each reference can double a schema. Every 64 bytes of text count as one more value.
const MAX_VALUES: usize = 500_000;
const BYTES_PER_VALUE: usize = 64;
/// How deep an inlined schema may nest, counting objects, lists and references.
const MAX_DEPTH: usize = 200;

/// The schema of a kind, with its references inlined, unless that makes it too large or too deep.
pub fn schema_of(document: &Value, r#type: &TypeRef) -> Option<Value> {
    let schemas = document["components"]["schemas"].as_object()?;
    let wanted = json!([{"group": r#type.group(), "version": r#type.version(), "kind": r#type.kind}]);
    let (name, schema) = schemas.iter().find(|(_, schema)| schema["x-kubernetes-group-version-kind"] == wanted)?;
    Inliner { schemas, ancestors: vec![name], values_left: MAX_VALUES }.inlined(schema, 0)
}

struct Inliner<'a> {
    schemas: &'a Map<String, Value>,
    ancestors: Vec<&'a str>,
    values_left: usize,
}

impl<'a> Inliner<'a> {
    /// A schema that contains itself is cut off there, as an object of any shape.
    fn inlined(&mut self, node: &'a Value, depth: usize) -> Option<Value> {
        let keys: usize = fields(node).map(|(name, _)| name.len()).sum();
        let weight = 1 + (keys + text(node).len()) / BYTES_PER_VALUE;
        if depth > MAX_DEPTH {
            return None;
        }
        self.values_left = self.values_left.checked_sub(weight)?;
        let reference = node["$ref"].as_str().or_else(|| node["allOf"][0]["$ref"].as_str());
        let target = reference.and_then(|path| self.schemas.get_key_value(path.strip_prefix(REFERENCE_PREFIX)?));
        match (target, node) {
            (Some((name, _)), _) if self.ancestors.contains(&name.as_str()) => Some(json!({"type": "object"})),
            (Some((name, schema)), _) => {
                self.ancestors.push(name);
                let schema = self.inlined(schema, depth + 1);
                self.ancestors.pop();
                schema
            }
            (None, Value::Object(fields)) => {
                fields.iter().map(|(name, field)| Some((name.clone(), self.inlined(field, depth + 1)?))).collect()
            }
            (None, Value::Array(items)) => items.iter().map(|item| self.inlined(item, depth + 1)).collect(),
            (None, scalar) => Some(scalar.clone()),
        }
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

    #[test]
    fn size_and_depth_are_limited() {
        let is_found = |field: Value, others: Vec<Value>| {
            let kind = json!([{"group": "", "version": "v1", "kind": "A"}]);
            let mut schemas = Value::from_iter(others.into_iter().zip(0..).map(|(it, n)| (format!("S{n}"), it)));
            schemas["A"] = json!({"items": field, "x-kubernetes-group-version-kind": kind});
            schema_of(&json!({"components": {"schemas": schemas}}), &TypeRef::new("v1", "A")).is_some()
        };
        let to = |n: usize| json!({"$ref": format!("{REFERENCE_PREFIX}S{n}")});
        let chain = |length| is_found(to(0), (1..length).map(to).chain([json!({})]).collect());
        assert!(chain(MAX_DEPTH - 1) && !chain(MAX_DEPTH));
        // The schema of the kind has seven values besides.
        let text = |values| is_found("a".repeat((values - 7) * BYTES_PER_VALUE).into(), Vec::new());
        assert!(text(MAX_VALUES) && !text(MAX_VALUES + 1));
        assert!(!is_found(to(0), (1..60).map(|n| json!([to(n), to(n), "a".repeat(9999)])).collect()));
    }
}
