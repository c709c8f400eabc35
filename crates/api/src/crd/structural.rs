//! From JSON Schema, as schemars writes it, to the structural subset that Kubernetes accepts.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

type Keywords = Map<String, Value>;

/// The structural schema of a type. What cannot be said in one, such as recursion, admits anything.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

fn make_structural(schema: &mut Value) {
    if !schema.is_object() {
        *schema = json!({});
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    drop_null(keywords);
    merge_constants(keywords);
    for unsupported in ["$schema", "$defs", "$ref", "title", "anyOf", "oneOf"] {
        keywords.remove(unsupported);
    }
    if keywords.get("additionalProperties") == Some(&Value::Bool(false)) {
        keywords.remove("additionalProperties");
    }
    if !keywords.contains_key("type") && !keywords.contains_key("x-kubernetes-int-or-string") {
        keywords.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(make_structural),
            ("items" | "additionalProperties", inner) => make_structural(inner),
            ("required", Value::Array(names)) => names.sort_by(|a, b| a.as_str().cmp(&b.as_str())),
            ("description", Value::String(text)) => *text = unwrap_lines(text),
            _ => {}
        }
    }
}

/// An `Option` is a field that may be absent. The API server prunes nulls.
fn drop_null(keywords: &mut Keywords) {
    if let Some(Value::Array(choices)) = keywords.get("anyOf")
        && let [Value::Object(inner), null] = choices.as_slice()
        && null["type"] == "null"
    {
        for (keyword, value) in inner.clone() {
            keywords.entry(keyword).or_insert(value);
        }
    }
    if let Some(Value::Array(mut types)) = keywords.get("type").cloned() {
        types.retain(|name| name != "null");
        match types.as_slice() {
            [only] => keywords.insert("type".into(), only.clone()),
            _ => keywords.remove("type"),
        };
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    keywords.retain(|_, value| !value.is_null());
}

/// Documented variants come as one constant each, where Kubernetes wants a single `enum`.
fn merge_constants(keywords: &mut Keywords) {
    let Some(Value::Array(variants)) = keywords.get("oneOf") else { return };
    let constants: Option<Vec<_>> = variants.iter().map(|variant| variant["const"].as_str()).collect();
    if let Some(constants) = constants.map(Value::from) {
        keywords.insert("type".into(), "string".into());
        keywords.insert("enum".into(), constants);
    }
}

/// `kubectl explain` wraps text itself.
fn unwrap_lines(text: &str) -> String {
    text.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect::<Vec<_>>().join("\n\n")
}
