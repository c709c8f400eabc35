//! Fills in defaults as the API server does.

use plumb_object::json::fields;
use serde_json::Value;

/// More than the API server takes in a request. Each default that is a list can multiply those beneath it.
pub(crate) const MAX_DEFAULTED_BYTES: usize = 3 << 20;

/// Sets each absent field that has a default, at every depth that exists. A `null` counts as absent unless nullable.
/// It stops where the defaults alone are too large for any cluster.
pub fn apply_defaults(value: &mut Value, schema: &Value) {
    try_apply_defaults(value, schema);
}

/// Does what [`apply_defaults`] does, and returns whether the defaults were small enough for it to finish.
pub(crate) fn try_apply_defaults(value: &mut Value, schema: &Value) -> bool {
    let mut bytes_left = MAX_DEFAULTED_BYTES;
    fill(value, schema, &mut bytes_left).is_some()
}

/// Returns nothing once the bytes have run out.
fn fill(value: &mut Value, schema: &Value, bytes_left: &mut usize) -> Option<()> {
    let mut copy = |name: &str, default: &Value| {
        *bytes_left = bytes_left.checked_sub(name.len() + default.to_string().len())?;
        Some(default.clone())
    };
    if value.is_null()
        && schema["nullable"] != true
        && let Some(default) = schema.get("default")
    {
        *value = copy("", default)?;
    }
    match value {
        Value::Object(present) => {
            for (name, declared) in fields(&schema["properties"]) {
                if let Some(default) = declared.get("default")
                    && !present.contains_key(name)
                {
                    present.insert(name.clone(), copy(name, default)?);
                }
            }
            for (name, field) in present {
                if let Some(declared) = schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    fill(field, declared, bytes_left)?;
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                fill(item, &schema["items"], bytes_left)?;
            }
        }
        _ => {}
    }
    Some(())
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

    #[test]
    fn what_defaults_add_is_limited() {
        let fit = |field| try_apply_defaults(&mut json!({}), &json!({"properties": {"a": field}}));
        let adding = |bytes: usize| fit(json!({"default": "a".repeat(bytes - r#"a"""#.len())}));
        assert_eq!([3 << 20, (3 << 20) + 1].map(adding), [true, false]);
        let doubled = |inner, _| json!({"default": [{}, {}, "a".repeat(999)], "items": {"properties": {"a": inner}}});
        assert!(!fit((0..30).fold(json!({}), doubled)));
    }
}
