//! Checks a value against a structural schema, as the API server does with strict field validation.
//!
//! Messages never quote the value, which may be a secret.

use std::collections::HashSet;

use plumb_api::wording::count;
use plumb_object::fieldpath::Segment;
use plumb_object::json::{fields, items, text};
use serde_json::{Map, Value};

use crate::suggest::{nearest, suggest};
use crate::{Violation, formats, rules};

/// The fields that every object has, whether or not its schema lists them.
pub(crate) const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Checks a whole object, whose defaults have been filled in.
pub(crate) fn check_object(object: &Value, old: Option<&Value>, schema: &Value) -> Vec<Violation> {
    Checker { is_object: true, ..Checker::default() }.run(object, old, schema)
}

/// Checks an object that patches have yet to complete or overwrite: only its fields' names and types count.
pub fn check_fragment(object: &Value, schema: &Value) -> Vec<Violation> {
    Checker { is_object: true, shape_only: true, ..Checker::default() }.run(object, None, schema)
}

/// Checks the value of one field.
pub fn check_value(value: &Value, schema: &Value) -> Vec<Violation> {
    Checker::default().run(value, None, schema)
}

/// The schema's name for the type of a value.
fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[derive(Default)]
struct Checker {
    /// Whether the value is a whole object, which has the [`RESOURCE_FIELDS`].
    is_object: bool,
    /// Whether only the names and types of fields are checked.
    shape_only: bool,
    /// Under `allOf`, `anyOf`, `oneOf` and `not`, a schema constrains fields and does not declare them.
    in_junctor: bool,
    path: Vec<Segment>,
    found: Vec<Violation>,
}

impl Checker {
    fn run(mut self, value: &Value, old: Option<&Value>, schema: &Value) -> Vec<Violation> {
        self.value(value, old, schema);
        self.found
    }

    fn refuse(&mut self, problem: impl Into<String>, help: Option<String>) {
        self.found.push(Violation::error(&self.path, problem).help(help));
    }

    fn below(&mut self, segment: Segment, check: impl FnOnce(&mut Self)) {
        self.path.push(segment);
        check(self);
        self.path.pop();
    }

    fn value(&mut self, value: &Value, old: Option<&Value>, schema: &Value) {
        if !schema.is_object() || (value.is_null() && schema["nullable"] == true) || !self.has_type(value, schema) {
            return;
        }
        let before = self.found.len();
        match value {
            Value::Object(present) => self.object(present, old, schema),
            Value::Array(present) => self.array(present, old, schema),
            _ => {}
        }
        if self.shape_only {
            return;
        }
        for problem in formats::limits(value, schema) {
            self.refuse(problem, None);
        }
        self.found.extend(formats::check_text(value, schema, &self.path));
        self.enum_values(value, schema);
        self.junctors(value, schema);
        // A rule on a value of the wrong shape would only repeat that.
        if !self.found[before..].iter().any(Violation::is_error) {
            self.found.extend(rules::check(value, old, schema, &self.path));
        }
    }

    fn has_type(&mut self, value: &Value, schema: &Value) -> bool {
        let is_either = schema["x-kubernetes-int-or-string"] == true || schema["format"] == "int-or-string";
        let expected = if is_either { "integer or string" } else { text(&schema["type"]) };
        let found = type_of(value);
        if expected.is_empty() || expected.contains(found) || (expected, found) == ("number", "integer") {
            return true;
        }
        let help = match (expected, found) {
            ("string", "integer" | "number" | "boolean") => Some("put it in quotes".into()),
            ("integer" | "number" | "boolean", "string") => Some(format!("write it as a bare {expected}")),
            _ => None,
        };
        self.refuse(format!("expected {expected}, found {found}"), help);
        false
    }

    fn object(&mut self, present: &Map<String, Value>, old: Option<&Value>, schema: &Value) {
        let is_embedded = schema["x-kubernetes-embedded-resource"] == true;
        let is_resource = is_embedded || (self.is_object && self.path.is_empty());
        let is_open = self.in_junctor || is_open(schema);
        for (name, field) in present {
            let declared = schema["properties"].get(name).or(schema.get("additionalProperties"));
            let old = old.and_then(|old| old.get(name));
            self.below(Segment::Field(name.clone()), |this| match declared {
                Some(declared) if is_resource && name == "metadata" => this.metadata(field, declared),
                // The server drops a null that is not allowed.
                _ if field.is_null() => {}
                Some(declared) if *declared != false => this.value(field, old, declared),
                _ if is_open || (is_resource && RESOURCE_FIELDS.contains(&name.as_str())) => {}
                _ => this.refuse("the schema has no such field", suggest(name, property_names(schema))),
            });
        }
        if self.shape_only {
            return;
        }
        for name in items(&schema["required"]) {
            self.require(text(name), present, schema);
        }
        if is_embedded {
            self.require("apiVersion", present, schema);
            self.require("kind", present, schema);
        }
    }

    /// A schema can constrain only the name. The rest of metadata has the same rules in every kind.
    fn metadata(&mut self, metadata: &Value, declared: &Value) {
        if let Some(name) = metadata.get("name").filter(|name| name.is_string()) {
            self.below(Segment::Field("name".into()), |this| this.value(name, None, &declared["properties"]["name"]));
        }
    }

    fn require(&mut self, name: &str, present: &Map<String, Value>, schema: &Value) {
        if present.get(name).is_some_and(|field| !field.is_null() || schema["properties"][name]["nullable"] == true) {
            return;
        }
        // A misspelling of it has been reported already, with its correction.
        let unknown = present.keys().filter(|key| schema["properties"].get(key).is_none()).map(String::as_str);
        if self.in_junctor || is_open(schema) || nearest(name, unknown).is_none() {
            self.refuse(format!("the field `{name}` is required"), None);
        }
    }

    fn array(&mut self, present: &[Value], old: Option<&Value>, schema: &Value) {
        let keys: Vec<&str> = items(&schema["x-kubernetes-list-map-keys"]).iter().map(text).collect();
        let is_set = schema["x-kubernetes-list-type"] == "set";
        let mut seen = HashSet::new();
        for (index, item) in present.iter().enumerate() {
            // Only a list with keys says which old item a new one continues.
            let is_same = |other: &&Value| !keys.is_empty() && keys.iter().all(|key| other[key] == item[key]);
            let old = old.and_then(|old| items(old).iter().find(is_same));
            let identity = if is_set { vec![item] } else { keys.iter().map(|key| &item[key]).collect() };
            let must_be_unique = !self.shape_only && identity.iter().any(|part| !part.is_null());
            let is_repeated = if must_be_unique { !seen.insert(identity) } else { false };
            self.below(Segment::Index(index), |this| {
                this.value(item, old, &schema["items"]);
                if is_repeated {
                    let what = if is_set { "value".into() } else { keys.join(" and ") };
                    this.refuse(format!("an earlier item has the same {what}"), None);
                }
            });
        }
    }

    fn enum_values(&mut self, value: &Value, schema: &Value) {
        let allowed = items(&schema["enum"]);
        let equals = |choice: &Value| choice == value || (value.is_number() && choice.as_f64() == value.as_f64());
        if !allowed.is_empty() && !allowed.iter().any(equals) {
            let listed: Vec<String> = allowed.iter().map(Value::to_string).collect();
            let near = value.as_str().and_then(|value| nearest(value, allowed.iter().map(text)));
            let help = near.map(|near| format!("did you mean `{near}`?"));
            self.refuse(format!("must be one of {}", listed.join(", ")), help);
        }
    }

    fn junctors(&mut self, value: &Value, schema: &Value) {
        let path = self.path.clone();
        let violations =
            |branch: &Value| Self { in_junctor: true, path: path.clone(), ..Self::default() }.run(value, None, branch);
        let fits = |branch: &&Value| !violations(branch).iter().any(Violation::is_error);
        self.found.extend(items(&schema["allOf"]).iter().flat_map(violations));
        for (keyword, allowed, wording) in [("anyOf", 1..=usize::MAX, "at least"), ("oneOf", 1..=1, "exactly")] {
            let branches = items(&schema[keyword]);
            let fitting = branches.iter().filter(fits).count();
            if !branches.is_empty() && !allowed.contains(&fitting) {
                let problem = format!("fits {} in {keyword}, and must fit {wording} one", count(fitting, "schema"));
                self.refuse(problem, Some(format!("they are {}", schema[keyword])));
            }
        }
        if schema.get("not").filter(fits).is_some() {
            self.refuse(format!("must not fit {}", schema["not"]), None);
        }
    }
}

/// Whether an object may have fields that its schema does not list.
pub(crate) fn is_open(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["type"] != "object"
}

pub(crate) fn property_names(schema: &Value) -> impl Iterator<Item = &str> {
    fields(&schema["properties"]).map(|(name, _)| name.as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problems(value: Value, schema: &Value) -> Vec<String> {
        check_value(&value, schema).iter().map(Violation::to_string).collect()
    }

    #[test]
    fn a_misspelt_field_is_one_finding_with_its_correction() {
        let schema = json!({"type": "object", "required": ["region"], "properties": {"region": {"type": "string"}}});
        let [typo] = &check_value(&json!({"reigon": "eu"}), &schema)[..] else { panic!() };
        assert_eq!(typo.to_string(), "reigon: the schema has no such field");
        assert_eq!(typo.help.as_deref(), Some("did you mean `region`?"));
        assert_eq!(problems(json!({"region": null}), &schema), ["the field `region` is required"]);
    }

    #[test]
    fn types_follow_the_servers_reading_of_numbers() {
        let fits = |value, schema| problems(value, &schema).is_empty();
        assert!(fits(json!(2.0), json!({"type": "integer"})) && fits(json!(2), json!({"type": "number"})));
        assert!(!fits(json!(2.5), json!({"type": "integer"})) && !fits(json!("2"), json!({"type": "number"})));
        let either = json!({"x-kubernetes-int-or-string": true});
        assert!(fits(json!("2"), either.clone()) && fits(json!(2), either.clone()) && !fits(json!(true), either));
    }

    #[test]
    fn keyed_lists_and_sets_have_no_duplicates() {
        let keyed = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
        let list = json!([{"name": "a"}, {"name": "b"}, {"name": "a", "x": 1}]);
        assert_eq!(problems(list, &keyed), ["[2]: an earlier item has the same name"]);
        assert_eq!(problems(json!([1, 1]), &json!({"x-kubernetes-list-type": "set"})).len(), 1);
    }

    #[test]
    fn junctors_constrain_fields_without_declaring_them() {
        let schema = json!({
            "type": "object", "properties": {"a": {}, "b": {}},
            "oneOf": [{"required": ["a"]}, {"required": ["b"]}], "not": {"properties": {"a": {"enum": [0]}}, "required": ["a"]},
        });
        assert_eq!(problems(json!({"a": 1}), &schema), [""; 0]);
        assert_eq!(problems(json!({"a": 1, "b": 1}), &schema), ["fits 2 schemas in oneOf, and must fit exactly one"]);
        assert!(problems(json!({"a": 0}), &schema)[0].starts_with("must not fit"));
    }

    #[test]
    fn a_fragment_may_lack_what_patches_will_add() {
        let size = json!({"type": "string", "enum": ["s"]});
        let schema = json!({"type": "object", "required": ["region"], "properties": {"region": {}, "size": size}});
        assert_eq!(check_fragment(&json!({"kind": "A", "size": "patched"}), &schema), []);
        assert_eq!(check_fragment(&json!({"size": 1}), &schema)[0].problem, "expected string, found integer");
    }
}
