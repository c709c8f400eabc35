//! Finds the values of Secrets in a target, so that its Object's status can do without them. Nothing here does I/O.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_api::fieldpath::{FieldPath, Segment};
use plumb_managed::hidden::REDACTED;
use serde_json::Value;

use super::secrecy::{LAST_APPLIED, is_secret};

/// A shorter value is found in harmless text by chance.
const MIN_TELLING_BYTES: usize = 4;
/// The status would be useless without these, and messages name the target anyway.
const NEVER_HIDDEN: [&str; 6] =
    ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid", "/metadata/managedFields"];

/// What is secret about one target.
pub(super) struct Secrets {
    /// JSON pointers under which every string is secret.
    places: Vec<String>,
    /// The values that references have patched in, which a webhook or a controller may have copied anywhere.
    patched: Vec<String>,
    /// The values of the target if it is a Secret, and of the Secrets that it wraps.
    own: Vec<String>,
}

impl Secrets {
    /// `patched` is where `manifest` has values from Secrets, and `known` are further pointers to secret strings.
    pub(super) fn new(target: &Value, manifest: &Value, patched: &[FieldPath], known: Vec<String>) -> Self {
        let mut secrets = Self { places: known, patched: Vec::new(), own: Vec::new() };
        for path in patched {
            secrets.places.push(pointer(path));
            learn(path.find(manifest).unwrap_or(&Value::Null), &mut secrets.patched);
        }
        walk(target, &mut String::new(), &mut |at, value| {
            if is_secret(value) {
                for field in ["data", "stringData"] {
                    secrets.places.push(format!("{at}/{field}"));
                    learn(&value[field], &mut secrets.own);
                }
            }
        });
        secrets
    }

    /// Adds a place at which another Object has patched a value into the target.
    pub(super) fn add_patched(&mut self, target: &Value, place: String) {
        learn(target.pointer(&place).unwrap_or(&Value::Null), &mut self.patched);
        self.places.push(place);
    }

    /// The pointers to the target's strings that must not be shown.
    pub(super) fn fields(&self, target: &Value) -> Vec<String> {
        let mut fields = Vec::new();
        if !self.places.is_empty() {
            walk(target, &mut String::new(), &mut |at, value| {
                if value.as_str().is_some_and(|text| self.is_secret(at, text)) {
                    fields.push(at.to_owned());
                }
            });
        }
        fields
    }

    fn is_secret(&self, at: &str, text: &str) -> bool {
        let contains_any = |values: &[String]| values.iter().any(|value| text.contains(value));
        if text.is_empty() || NEVER_HIDDEN.iter().any(|place| is_under(at, place)) {
            return false;
        }
        if self.places.iter().any(|place| is_under(at, place)) || contains_any(&self.patched) {
            return true;
        }
        // Tools keep copies of what they applied in annotations, perhaps with values that have since changed.
        let Some((_, annotation)) = at.rsplit_once("/metadata/annotations/") else { return false };
        annotation == escaped(LAST_APPLIED)
            || contains_any(&self.own)
            || text.contains(r#""data""#)
            || text.contains(r#""stringData""#)
    }

    /// Whether `managedFields` has a patched value, as it does for the key of a list's item and for a member of a set.
    pub(super) fn are_in_managed_fields(&self, target: &Value) -> bool {
        let mut found = false;
        if !self.patched.is_empty() {
            walk(&target["metadata"]["managedFields"], &mut String::new(), &mut |_, value| {
                for key in value.as_object().into_iter().flat_map(|fields| fields.keys()) {
                    let has_values = key.starts_with("k:") || key.starts_with("v:");
                    found |= has_values && self.patched.iter().any(|patched| key.contains(patched));
                }
            });
        }
        found
    }

    /// A message without the patched values, which the target's own conditions may quote.
    pub(super) fn censor(&self, message: &mut String) {
        for value in &self.patched {
            *message = message.replace(value, REDACTED);
        }
    }
}

/// The pointers to the strings that an earlier status did not show.
pub(super) fn redacted_in(shown: &Value) -> Vec<String> {
    let mut fields = Vec::new();
    walk(shown, &mut String::new(), &mut |at, value| {
        if value == REDACTED {
            fields.push(at.to_owned());
        }
    });
    fields
}

/// Puts the placeholder into these fields.
pub(super) fn redact(target: &mut Value, fields: &[String]) {
    for field in fields {
        if let Some(value) = target.pointer_mut(field) {
            *value = REDACTED.into();
        }
    }
}

/// Adds each string in a value, and what it decodes to.
fn learn(value: &Value, known: &mut Vec<String>) {
    walk(value, &mut String::new(), &mut |_, value| {
        let Some(text) = value.as_str() else { return };
        let decoded = BASE64_STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let forms = [Some(text), decoded.as_deref().map(str::trim)];
        known.extend(forms.into_iter().flatten().filter(|form| form.len() >= MIN_TELLING_BYTES).map(str::to_owned));
    });
}

/// Visits a value and everything in it, each with its JSON pointer.
fn walk(value: &Value, at: &mut String, visit: &mut impl FnMut(&str, &Value)) {
    visit(at, value);
    let length = at.len();
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                at.push('/');
                at.push_str(&escaped(name));
                walk(field, at, visit);
                at.truncate(length);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                at.push('/');
                at.push_str(&index.to_string());
                walk(item, at, visit);
                at.truncate(length);
            }
        }
        _ => {}
    }
}

/// The JSON pointer for a field path.
pub(super) fn pointer(path: &FieldPath) -> String {
    let step = |segment: &Segment| match segment {
        Segment::Field(name) => format!("/{}", escaped(name)),
        Segment::Index(index) => format!("/{index}"),
        Segment::Wildcard => "/*".to_owned(),
    };
    path.segments().iter().map(step).collect()
}

fn escaped(name: &str) -> std::borrow::Cow<'_, str> {
    if name.contains(['~', '/']) { name.replace('~', "~0").replace('/', "~1").into() } else { name.into() }
}

fn is_under(pointer: &str, place: &str) -> bool {
    pointer.strip_prefix(place).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ENCODED: &str = "aHVudGVyMg==";

    fn secrets(target: &Value, patched: Option<&str>) -> Secrets {
        let paths: Vec<FieldPath> = patched.into_iter().map(|path| path.parse().unwrap()).collect();
        Secrets::new(target, &json!({"env": [ENCODED]}), &paths, Vec::new())
    }

    fn redacted(mut target: Value, patched: Option<&str>) -> Value {
        let fields = secrets(&target, patched).fields(&target);
        redact(&mut target, &fields);
        assert_eq!(redacted_in(&target), fields);
        target
    }

    #[test]
    fn a_secret_loses_its_values_and_their_copies_in_annotations_even_when_it_is_wrapped() {
        let secret = |value: &str, copies: [&str; 3]| {
            let annotations = json!({LAST_APPLIED: copies[0], "copy": copies[1], "older": copies[2], "team": "a"});
            let metadata = json!({"name": "hunter2", "annotations": annotations});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"password": value}})
        };
        let whole = secret(ENCODED, ["anything", "password: hunter2", r#"{"data":{"password":"b2xk"}}"#]);
        let shown = secret(REDACTED, [REDACTED; 3]);
        assert_eq!(redacted(whole.clone(), None), shown);
        assert_eq!(redacted(json!({"items": [whole]}), None)["items"][0]["data"], shown["data"]);
    }

    #[test]
    fn a_target_without_secrets_is_shown_whole() {
        let map = json!({"metadata": {"annotations": {LAST_APPLIED: r#"{"data":{}}"#}}, "data": {"a": ENCODED}});
        assert_eq!(redacted(map.clone(), None), map);
    }

    #[test]
    fn a_patched_value_is_found_wherever_it_has_been_copied() {
        let target = json!({"env": ["an older value", ENCODED], "envoy": ["--password=hunter2", "--fast"]});
        assert_eq!(
            redacted(target, Some("env[0]")),
            json!({"env": [REDACTED, REDACTED], "envoy": [REDACTED, "--fast"]})
        );

        let managed = |key: &str| json!({"metadata": {"managedFields": [{"fieldsV1": {key: {}}}]}});
        let secrets = secrets(&Value::Null, Some("env[0]"));
        assert!(secrets.are_in_managed_fields(&managed(&format!("v:{ENCODED:?}"))));
        assert!(!secrets.are_in_managed_fields(&managed("f:hunter2")));

        let mut message = "hunter2 is too short".to_owned();
        secrets.censor(&mut message);
        assert_eq!(message, "redacted is too short");
    }
}
