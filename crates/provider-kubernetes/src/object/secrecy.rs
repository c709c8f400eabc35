//! Keeps the values of Secrets out of messages. Nothing here does I/O.

use plumb_client::ApiError;
use plumb_object::ObjectExt;
use plumb_object::redact::refusal;

use super::manifest::Manifest;

/// The error of a write to a target, without the Secret values that it may quote.
///
/// The server and its webhooks quote what they refuse, in forms that no search would find. So of a refusal of something
/// secret, only the names of the manifest's own fields are kept.
pub(super) fn redact_error(error: ApiError, manifest: &Manifest) -> ApiError {
    let is_sensitive = manifest.body.is_secret() || !manifest.secret_paths.is_empty();
    match error {
        ApiError::Refused { code, message, .. } if is_sensitive => {
            ApiError::refused(code, refusal::of_sensitive_manifest(code, &message, &manifest.body))
        }
        other => other,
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
        let told = |code, message: &str| redact_error(ApiError::refused(code, message), &manifest).to_string();
        assert_eq!(
            told(500, "failed: .data.password: expected string, got hunter2: no"),
            "the API server refuses data.password (HTTP 500) in words that may quote a Secret"
        );
        assert!(!told(403, "a webhook denied hunter2").contains("hunter2"));
        assert!(told(403, r#"secrets "a" is forbidden: User "b" cannot patch"#).contains("cannot patch"));
    }
}
