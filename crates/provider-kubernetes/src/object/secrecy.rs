//! Keeps the values of Secrets out of messages and, if asked, out of the status. Nothing here does I/O.

use plumb_api::fieldpath::FieldPath;
use plumb_managed::secret_entry;
use plumb_runtime::ApiError;
use serde_json::{Map, Value, json};

use super::manifest::Manifest;
use crate::Settings;

const REDACTED: &str = "redacted";
pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// A shorter value is found in harmless text by chance.
const MIN_TELLING_BYTES: usize = 4;

pub(super) fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

/// The Object's status fields for the target of a manifest.
///
/// A target that is not yet as the spec says may still hold what an earlier spec patched in, so it comes with how it was
/// `last_shown`.
pub(super) fn status_fields(
    target: &Value,
    manifest: &Manifest,
    last_shown: Option<&Value>,
    settings: &Settings,
) -> Map<String, Value> {
    let mut shown = target.clone();
    if let Some(metadata) = shown["metadata"].as_object_mut().filter(|_| settings.remove_managed_fields) {
        metadata.remove("managedFields");
    }
    if settings.sanitize_secrets {
        sanitize(&mut shown, &manifest.secret_paths);
        redact_patched(&mut shown, manifest);
        redact_like(&mut shown, last_shown.unwrap_or(&Value::Null));
    }
    let at_provider = Map::from_iter([("manifest".to_owned(), shown)]);
    Map::from_iter([("atProvider".to_owned(), at_provider.into())])
}

/// Tools keep copies of what they applied in annotations, so those that hold a value go too.
fn sanitize(shown: &mut Value, secret_paths: &[FieldPath]) {
    if !is_secret(shown) && secret_paths.is_empty() {
        return;
    }
    let mut values = Vec::new();
    for path in secret_paths {
        let Some(value) = path.find(shown) else { continue };
        values.extend(value.as_str().map(str::to_owned));
        // It was just found, so it can be set.
        drop(path.set(shown, REDACTED.into()));
    }
    if is_secret(shown) {
        for (key, encoded) in shown["data"].as_object().into_iter().flatten() {
            values.extend(encoded.as_str().map(str::to_owned));
            values.extend(secret_entry(shown, key).and_then(|bytes| String::from_utf8(bytes).ok()));
        }
        shown["data"] = json!({REDACTED: null});
    }
    values.retain(|value| value.len() >= MIN_TELLING_BYTES);
    let annotations = shown.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for (key, text) in annotations.into_iter().flatten() {
        if key == LAST_APPLIED || text.as_str().is_some_and(|text| values.iter().any(|value| text.contains(value))) {
            *text = REDACTED.into();
        }
    }
}

/// A webhook may have moved a value along a list, or copied it, so its path alone does not find it.
fn redact_patched(shown: &mut Value, manifest: &Manifest) {
    for mut patched in manifest.secret_paths.iter().filter_map(|path| path.find(&manifest.body).cloned()) {
        each_text(&mut patched, &mut |value| {
            each_text(shown, &mut |text| {
                if value.len() >= MIN_TELLING_BYTES && text.contains(value.as_str()) {
                    *text = REDACTED.into();
                }
            });
        });
    }
}

fn each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_text(field, visit)),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        _ => {}
    }
}

fn redact_like(shown: &mut Value, earlier: &Value) {
    match shown {
        _ if earlier == REDACTED => *shown = REDACTED.into(),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| redact_like(field, &earlier[name])),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(at, item)| redact_like(item, &earlier[at])),
        _ => {}
    }
}

/// The server and its webhooks quote what they refuse, in forms that no search would find. So of a refusal of something
/// secret, only the names of the manifest's own fields are kept.
pub(super) fn discreet(error: ApiError, manifest: &Manifest) -> ApiError {
    let is_sensitive = is_secret(&manifest.body) || !manifest.secret_paths.is_empty();
    match error {
        ApiError::Refused { code, message } if is_sensitive && !is_about_access(code, &message) => {
            let words = message.split_whitespace().filter_map(|word| word.strip_suffix(':'));
            let is_field =
                |word: &&str| word.parse::<FieldPath>().is_ok_and(|path| path.find(&manifest.body).is_some());
            let fields: Vec<_> = words.map(|word| word.trim_start_matches('.')).filter(is_field).collect();
            let what = if fields.is_empty() { "it".to_owned() } else { fields.join(", ") };
            let message = format!("the API server refuses {what} (HTTP {code}) in words that may quote a Secret");
            ApiError::Refused { code, message }
        }
        other => other,
    }
}

/// These refusals come before anything has looked at the content.
fn is_about_access(code: u16, message: &str) -> bool {
    match code {
        401 => true,
        403 => message.contains("is forbidden: User ") || message.ends_with("because it is being terminated"),
        404 => message.starts_with("namespaces "),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sanitising_reaches_annotations_and_patched_fields() {
        let annotations = json!({LAST_APPLIED: "an older one", "copy": "{\"password\":\"hunter2\"}", "team": "a"});
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"password": "aHVudGVyMg=="}});
        secret["metadata"] = json!({"annotations": annotations});
        sanitize(&mut secret, &[]);
        assert_eq!(secret["data"], json!({"redacted": null}));
        assert_eq!(secret["metadata"]["annotations"], json!({LAST_APPLIED: REDACTED, "copy": REDACTED, "team": "a"}));

        let mut map = json!({"data": {"copied": "aHVudGVyMg==", "own": "a"}});
        sanitize(&mut map, &["data.copied".parse().unwrap(), "data.absent".parse().unwrap()]);
        assert_eq!(map, json!({"data": {"copied": REDACTED, "own": "a"}}));
    }

    #[test]
    fn a_patched_value_is_redacted_wherever_a_webhook_has_put_it() {
        let manifest = Manifest::new(json!({"apiVersion": "v1", "kind": "A", "env": ["hunter2"]}), "a", &[]).unwrap();
        let manifest = Manifest { secret_paths: vec!["env[0]".parse().unwrap()], ..manifest };
        let mut shown = json!({"env": ["injected", "hunter2"], "sidecar": {"args": ["--password=hunter2"]}});
        redact_patched(&mut shown, &manifest);
        assert_eq!(shown, json!({"env": ["injected", REDACTED], "sidecar": {"args": [REDACTED]}}));
    }

    #[test]
    fn a_refusal_of_a_secret_keeps_its_fields_and_loses_its_values() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"password": {"a": "hunter2"}}});
        let manifest = Manifest::new(secret, "a", &[]).unwrap();
        let told =
            |code, message: &str| discreet(ApiError::Refused { code, message: message.into() }, &manifest).to_string();
        assert_eq!(
            told(500, "failed: .data.password: expected string, got hunter2: no"),
            "the API server refuses data.password (HTTP 500) in words that may quote a Secret"
        );
        assert!(!told(403, "a webhook denied hunter2").contains("hunter2"));
        assert!(told(403, r#"secrets "a" is forbidden: User "b" cannot patch"#).contains("cannot patch"));
    }
}
