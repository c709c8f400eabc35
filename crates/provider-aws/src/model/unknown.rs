//! Fields that only a newer ACK's CRD has. The API server stores them, and nothing here can send or read them.

use serde_json::Value;

/// Takes out of a value what its schema lacks. Returns the path of the first such field, from the value down.
pub(super) fn prune(schema: &Value, value: &mut Value) -> Option<String> {
    let mut first = None;
    match value {
        Value::Object(fields) => {
            let known = schema["properties"].as_object()?;
            fields.retain(|name, field| {
                let unknown = match known.get(name) {
                    Some(schema) => prune(schema, field),
                    None => Some(String::new()),
                };
                if first.is_none() {
                    first = unknown.map(|rest| format!(".{name}{rest}"));
                }
                known.contains_key(name)
            });
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let unknown = prune(&schema["items"], item);
                first = first.or(unknown.map(|rest| format!("[{index}]{rest}")));
            }
        }
        _ => {}
    }
    first
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::named;

    #[test]
    fn a_nested_field_of_a_newer_ack_is_taken_out_and_named() {
        let replicas = json!([{"regionName": "a"}, {"regionName": "b", "newer": {"name": "key"}}]);
        let mut spec = json!({"tableName": "t", "tableReplicas": replicas});
        let unknown = named("Table").prune_unknown(&mut spec);
        assert_eq!(Vec::from_iter(unknown), [("spec.tableReplicas".into(), "spec.tableReplicas[1].newer".into())]);
        assert_eq!(spec, json!({"tableName": "t", "tableReplicas": [{"regionName": "a"}, {"regionName": "b"}]}));

        let mut spec = json!({"inlinePolicies": {"any name": "{}"}});
        assert!(named("Role").prune_unknown(&mut spec).is_empty() && spec["inlinePolicies"]["any name"] == "{}");
    }
}
