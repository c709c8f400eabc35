//! Finds the strings of an object that are secret, so that a status can show the object without them.

use serde_json::Value;

use super::known::KnownValues;
use super::{REDACTED, VALUE_FIELDS};
use crate::fieldpath::FieldPath;
use crate::json::{escape_pointer, fields, walk};
use crate::{LAST_APPLIED, LAST_CHANGE, ObjectExt};

/// The status would be useless without these, and messages name the target anyway.
const NEVER_HIDDEN: [&str; 6] =
    ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid", "/metadata/managedFields"];

/// What is secret about one target, which is an object that a manifest has been applied to.
pub struct SecretFields {
    /// JSON pointers under which every string is secret.
    places: Vec<String>,
    /// The values that references have patched in, which a webhook or a controller may have copied anywhere.
    patched: KnownValues,
    /// The values of the target if it is a Secret, and of the Secrets that it wraps.
    own: KnownValues,
}

impl SecretFields {
    /// `patched` is where `manifest` has values from Secrets, and `known` are further pointers to secret strings.
    pub fn new(target: &Value, manifest: &Value, patched: &[FieldPath], known: Vec<String>) -> Self {
        let mut secrets = Self { places: known, patched: KnownValues::default(), own: KnownValues::default() };
        for path in patched {
            secrets.places.push(path.to_pointer());
            if let Some(value) = path.find(manifest) {
                secrets.patched.add_strings(value);
            }
        }
        walk(target, |pointer, value| {
            if value.is_secret() {
                for field in VALUE_FIELDS {
                    secrets.places.push(format!("{pointer}/{field}"));
                    secrets.own.add_strings(&value[field]);
                }
            }
        });
        secrets
    }

    /// Adds a place at which another Object has patched a value into the target.
    pub fn add_patched(&mut self, target: &Value, place: String) {
        if let Some(value) = target.pointer(&place) {
            self.patched.add_strings(value);
        }
        self.places.push(place);
    }

    /// The pointers to the target's strings that must not be shown.
    pub fn fields(&self, target: &Value) -> Vec<String> {
        if self.places.is_empty() {
            return Vec::new();
        }
        pointers_to_strings(target, |pointer, text| self.is_secret(pointer, text))
    }

    fn is_secret(&self, pointer: &str, text: &str) -> bool {
        if text.is_empty() || NEVER_HIDDEN.iter().any(|place| is_under(pointer, place)) {
            return false;
        }
        if self.places.iter().any(|place| is_under(pointer, place)) || self.patched.occur_in(text) {
            return true;
        }
        // Tools keep copies of what they applied in annotations, perhaps with values that have since changed.
        // A digest is as bad as a copy, since a guess can be checked against it.
        let Some((_, annotation)) = pointer.rsplit_once("/metadata/annotations/") else { return false };
        [LAST_APPLIED, LAST_CHANGE].iter().any(|name| annotation == escape_pointer(name))
            || self.own.occur_in(text)
            || text.contains(r#""data""#)
            || text.contains(r#""stringData""#)
    }

    /// Whether `managedFields` has a patched value, as it does for the key of a list's item and for a member of a set.
    pub fn are_in_managed_fields(&self, target: &Value) -> bool {
        !self.patched.is_empty() && target.managed_fields().iter().any(|entry| self.are_in_field_set(entry))
    }

    fn are_in_field_set(&self, set: &Value) -> bool {
        fields(set).any(|(key, inner)| {
            let has_values = key.starts_with("k:") || key.starts_with("v:");
            (has_values && self.patched.occur_in(key)) || self.are_in_field_set(inner)
        })
    }

    /// Takes the patched values out of a message, since the target's own conditions may quote them.
    pub fn censor(&self, message: &mut String) {
        *message = self.patched.replace_in(message, REDACTED);
    }
}

/// The pointers to the strings that read [`REDACTED`].
pub fn redacted_fields(shown: &Value) -> Vec<String> {
    pointers_to_strings(shown, |_, text| text == REDACTED)
}

/// Puts [`REDACTED`] at each of these pointers.
pub fn redact_fields(target: &mut Value, pointers: &[String]) {
    for pointer in pointers {
        if let Some(value) = target.pointer_mut(pointer) {
            *value = REDACTED.into();
        }
    }
}

fn pointers_to_strings(root: &Value, is_wanted: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let mut pointers = Vec::new();
    walk(root, |pointer, value| {
        if value.as_str().is_some_and(|text| is_wanted(pointer, text)) {
            pointers.push(pointer.to_owned());
        }
    });
    pointers
}

fn is_under(pointer: &str, place: &str) -> bool {
    pointer.strip_prefix(place).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ENCODED: &str = "aHVudGVyMg==";

    fn secrets(target: &Value, patched: Option<&str>) -> SecretFields {
        let paths: Vec<FieldPath> = patched.into_iter().map(|path| path.parse().unwrap()).collect();
        SecretFields::new(target, &json!({"env": [ENCODED]}), &paths, Vec::new())
    }

    fn redacted(mut target: Value, patched: Option<&str>) -> Value {
        let fields = secrets(&target, patched).fields(&target);
        redact_fields(&mut target, &fields);
        assert_eq!(redacted_fields(&target), fields);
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
    fn the_digests_of_a_target_with_patched_values_are_hidden() {
        let target = |note: &str| json!({"metadata": {"annotations": {LAST_CHANGE: note}}});
        assert_eq!(redacted(target("digests"), Some("env[0]")), target(REDACTED));
        assert_eq!(redacted(target("digests"), None), target("digests"));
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
