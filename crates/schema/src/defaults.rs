//! Fills in defaults as the API server does.

use serde_json::Value;

/// More than the API server takes in a request. Each default that is a list can multiply those beneath it.
pub(crate) const MAX_DEFAULTED_BYTES: usize = 3 << 20;

/// Sets each absent field that has a default, at every depth that exists. A `null` counts as absent unless nullable.
/// It stops where the defaults alone are too large for any cluster.
pub fn apply_defaults(value: &mut Value, schema: &Value) {
    defaults_fit(value, schema);
}

/// Like [`apply_defaults`], and returns whether it got to the end.
pub(crate) fn defaults_fit(value: &mut Value, schema: &Value) -> bool {
    fill(value, schema, &mut { MAX_DEFAULTED_BYTES }).is_some()
}

fn fill(value: &mut Value, schema: &Value, room: &mut usize) -> Option<()> {
    let mut copy = |name: &str, default: &Value| {
        *room = room.checked_sub(name.len() + default.to_string().len())?;
        Some(default.clone())
    };
    if let Some(default) = schema.get("default").filter(|_| value.is_null() && schema["nullable"] != true) {
        *value = copy("", default)?;
    }
    match value {
        Value::Object(fields) => {
            for (name, declared) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = declared.get("default").filter(|_| !fields.contains_key(name)) {
                    fields.insert(name.clone(), copy(name, default)?);
                }
            }
            fields.iter_mut().try_for_each(|(name, field)| {
                let declared = schema["properties"].get(name).or(schema.get("additionalProperties"));
                declared.map_or(Some(()), |declared| fill(field, declared, room))
            })
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill(item, &schema["items"], room)),
        _ => Some(()),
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

    #[test]
    fn what_defaults_add_is_limited() {
        let fit = |field| defaults_fit(&mut json!({}), &json!({"properties": {"a": field}}));
        let adding = |bytes: usize| fit(json!({"default": "a".repeat(bytes - r#"a"""#.len())}));
        assert_eq!([3 << 20, (3 << 20) + 1].map(adding), [true, false]);
        let doubled = |inner, _| json!({"default": [{}, {}, "a".repeat(999)], "items": {"properties": {"a": inner}}});
        assert!(!fit((0..30).fold(json!({}), doubled)));
    }
}
