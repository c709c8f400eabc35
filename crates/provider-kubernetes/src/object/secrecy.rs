//! Keeps the values of Secrets out of messages. Nothing here does I/O.

use plumb_api::fieldpath::FieldPath;
use plumb_runtime::ApiError;
use serde_json::Value;

use super::manifest::Manifest;

pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(super) fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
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
    use serde_json::json;

    use super::*;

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
