//! Prunes unknown fields as the API server does.

use serde_json::Value;

const KEEPS_UNKNOWN_FIELDS: [&str; 3] =
    ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource", "additionalProperties"];

/// Drops the fields that a schema does not know, as the server does on reading.
pub fn prune(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            let declared = |name: &str| {
                [&schema["properties"][name], &schema["additionalProperties"]]
                    .into_iter()
                    .find(|inner| inner.is_object())
            };
            if !KEEPS_UNKNOWN_FIELDS.iter().any(|keyword| schema[keyword] == true) {
                fields.retain(|name, _| declared(name).is_some());
            }
            for (name, field) in fields {
                if let Some(inner) = declared(name) {
                    prune(field, inner);
                }
            }
        }
        Value::Array(items) if schema["items"].is_object() => {
            for item in items {
                prune(item, &schema["items"]);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_schema_knows_or_leaves_open_is_kept() {
        let known = json!({"properties": {"a": {}}});
        let schema = json!({"properties": {
            "list": {"items": known},
            "map": {"additionalProperties": known},
            "open": {"x-kubernetes-preserve-unknown-fields": true},
        }});
        let both = json!({"a": 1, "b": 2});
        let mut value = json!({"list": [both], "map": {"k": both}, "open": both, "gone": 1});
        prune(&mut value, &schema);
        assert_eq!(value, json!({"list": [{"a": 1}], "map": {"k": {"a": 1}}, "open": both}));
    }
}
