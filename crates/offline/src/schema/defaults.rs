//! Fills in defaults as the API server does.

use serde_json::Value;

/// Sets each absent field that has a default, at every depth that exists. A `null` counts as absent unless nullable.
pub fn apply_defaults(value: &mut Value, schema: &Value) {
    if value.is_null() && schema["nullable"] != true {
        *value = schema["default"].clone();
    }
    match value {
        Value::Object(fields) => {
            for (name, declared) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = declared.get("default").filter(|_| !fields.contains_key(name)) {
                    fields.insert(name.clone(), default.clone());
                }
            }
            for (name, field) in fields {
                if let Some(declared) = schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    apply_defaults(field, declared);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| apply_defaults(item, &schema["items"])),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_reach_into_what_exists_and_into_other_defaults() {
        let sized = json!({"properties": {"size": {"default": 1}}});
        let schema = json!({"properties": {
            "absent": sized,
            "nested": {"default": {}, "properties": sized["properties"]},
            "list": {"items": sized},
            "map": {"additionalProperties": sized},
            "null": {"default": "a"},
            "nullable": {"default": "a", "nullable": true},
        }});
        let mut value = json!({"list": [{}, {"size": 0}], "map": {"k": {}}, "null": null, "nullable": null});
        apply_defaults(&mut value, &schema);
        let expected = json!({
            "nested": {"size": 1}, "list": [{"size": 1}, {"size": 0}], "map": {"k": {"size": 1}}, "null": "a", "nullable": null,
        });
        assert_eq!(value, expected);
    }
}
