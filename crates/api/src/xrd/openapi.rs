//! Checks the schema that an XRD declares, which the API server stores without looking at it.
//!
//! Crossplane reads it into Kubernetes' Go type. That ignores the case of keywords and drops unknown and empty ones.
//! XRDs in use rely on this, and the API server would refuse to apply a CRD that kept them.

use serde_json::{Map, Value};

use super::CrdError;
use crate::decode::mismatch;

/// What the value of a keyword must be.
#[derive(Clone, Copy)]
enum Shape {
    Any,
    Text,
    /// A boolean for which `false` is the same as absence.
    Switch,
    Boolean,
    Integer,
    Number,
    Schema,
    Record(&'static [(&'static str, Shape)]),
    List(&'static Shape),
    Named(&'static Shape),
    SchemaOr(&'static Shape),
}

use Shape::{Any, Boolean, Integer, List, Named, Number, Record, Schema, SchemaOr, Switch, Text};

const RULE: Shape = Record(&[
    ("fieldPath", Text),
    ("message", Text),
    ("messageExpression", Text),
    ("optionalOldSelf", Boolean),
    ("reason", Text),
    ("rule", Text),
]);

const KEYWORDS: &[(&str, Shape)] = &[
    ("$ref", Text),
    ("$schema", Text),
    ("additionalItems", SchemaOr(&Boolean)),
    ("additionalProperties", SchemaOr(&Boolean)),
    ("allOf", List(&Schema)),
    ("anyOf", List(&Schema)),
    ("default", Any),
    ("definitions", Named(&Schema)),
    ("dependencies", Named(&SchemaOr(&List(&Text)))),
    ("description", Text),
    ("enum", List(&Any)),
    ("example", Any),
    ("exclusiveMaximum", Switch),
    ("exclusiveMinimum", Switch),
    ("externalDocs", Record(&[("description", Text), ("url", Text)])),
    ("format", Text),
    ("id", Text),
    ("items", SchemaOr(&List(&Schema))),
    ("maxItems", Integer),
    ("maxLength", Integer),
    ("maxProperties", Integer),
    ("maximum", Number),
    ("minItems", Integer),
    ("minLength", Integer),
    ("minProperties", Integer),
    ("minimum", Number),
    ("multipleOf", Number),
    ("not", Schema),
    ("nullable", Switch),
    ("oneOf", List(&Schema)),
    ("pattern", Text),
    ("patternProperties", Named(&Schema)),
    ("properties", Named(&Schema)),
    ("required", List(&Text)),
    ("title", Text),
    ("type", Text),
    ("uniqueItems", Switch),
    ("x-kubernetes-embedded-resource", Switch),
    ("x-kubernetes-int-or-string", Switch),
    ("x-kubernetes-list-map-keys", List(&Text)),
    ("x-kubernetes-list-type", Text),
    ("x-kubernetes-map-type", Text),
    ("x-kubernetes-preserve-unknown-fields", Boolean),
    ("x-kubernetes-validations", List(&RULE)),
];

/// The keywords that a schema may have. Any other is dropped.
pub fn schema_keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.iter().map(|(keyword, _)| *keyword)
}

/// The schema with known keywords only, each of the right type. `field` is its path in the XRD.
pub(super) fn normalize(schema: &Value, field: &str) -> Result<Value, CrdError> {
    Schema.read(schema, field)
}

impl Shape {
    fn read(self, value: &Value, field: &str) -> Result<Value, CrdError> {
        match (self, value) {
            (Any, _) | (Text, Value::String(_)) | (Switch | Boolean, Value::Bool(_)) | (Number, Value::Number(_)) => {
                Ok(value.clone())
            }
            (Integer, _) if value.is_i64() => Ok(value.clone()),
            (Schema, Value::Null) => Ok(Map::new().into()),
            (Schema | SchemaOr(_), Value::Object(entries)) => record(KEYWORDS, entries, field),
            (Record(keywords), Value::Object(entries)) => record(keywords, entries, field),
            (List(item), Value::Array(items)) => {
                items.iter().enumerate().map(|(index, value)| item.read(value, &format!("{field}[{index}]"))).collect()
            }
            (Named(item), Value::Object(entries)) => {
                entries.iter().map(|(name, value)| Ok((name, item.read(value, &format!("{field}.{name}"))?))).collect()
            }
            (SchemaOr(other @ Boolean), Value::Bool(_)) | (SchemaOr(other @ List(_)), Value::Array(_)) => {
                other.read(value, field)
            }
            _ => Err(CrdError::new(field, mismatch(self.name(), value))),
        }
    }

    fn means_absent(self, value: &Value) -> bool {
        match (self, value) {
            (_, Value::Null) | (Switch, Value::Bool(false)) => true,
            (Text, Value::String(text)) => text.is_empty(),
            (List(_), Value::Array(items)) => items.is_empty(),
            (Named(_), Value::Object(entries)) => entries.is_empty(),
            _ => false,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Text => "a string",
            Switch | Boolean => "a boolean",
            Integer => "an integer",
            Number => "a number",
            List(_) => "a list",
            Any | Schema | Record(_) | Named(_) | SchemaOr(_) => "an object",
        }
    }
}

fn record(keywords: &[(&str, Shape)], entries: &Map<String, Value>, field: &str) -> Result<Value, CrdError> {
    let mut kept = Map::new();
    for (key, value) in entries {
        if let Some((keyword, shape)) = keywords.iter().find(|(keyword, _)| keyword.eq_ignore_ascii_case(key))
            && !shape.means_absent(value)
        {
            kept.insert((*keyword).to_owned(), shape.read(value, &format!("{field}.{key}"))?);
        }
    }
    Ok(kept.into())
}
