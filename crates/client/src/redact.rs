//! Keeps the values of a Secret out of the API server's refusal to write it, which ends up in conditions, events and logs.

use plumb_object::redact::refusal;
use serde_json::Value;

use crate::{ApiError, FieldError};

/// The error of a request about a Secret, whose body was `sent`.
pub(super) fn without_secret_values(error: ApiError, sent: &[u8]) -> ApiError {
    let ApiError::Refused { code, message, causes } = &error else { return error };
    let sent: Value = serde_json::from_slice(sent).unwrap_or_default();
    ApiError::Refused { code: *code, message: refusal::of_secret(*code, message, &sent), causes: fields_only(causes) }
}

/// The error of a request about another kind, whose body may hold the manifest of a Secret, as an Object's does.
pub(super) fn without_embedded_secret(error: ApiError, sent: &[u8]) -> ApiError {
    let ApiError::Refused { code, message, causes } = &error else { return error };
    let sent: Value = serde_json::from_slice(sent).unwrap_or_default();
    let Some(redacted) = refusal::of_embedded_secret(message, &sent) else { return error };
    let mut kept = fields_only(causes);
    if !refusal::is_foreign(message) {
        for (kept, cause) in kept.iter_mut().zip(causes) {
            kept.message = refusal::of_embedded_secret(&cause.message, &sent).unwrap_or_default();
        }
    }
    ApiError::Refused { code: *code, message: redacted, causes: kept }
}

fn fields_only(causes: &[FieldError]) -> Vec<FieldError> {
    causes.iter().map(|cause| FieldError { field: cause.field.clone(), message: String::new() }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_within_another_kind_is_not_quoted_either() {
        let told = |manifest: Value| {
            let refusal = ApiError::refused(403, "policy 'p' denied request: hunter2");
            without_embedded_secret(refusal, json!({"spec": {"manifest": manifest}}).to_string().as_bytes()).to_string()
        };
        assert!(!told(json!({"kind": "Secret", "stringData": {"a": "hunter2"}})).contains("hunter2"));
        assert!(told(json!({"kind": "ConfigMap", "data": {"a": "hunter2"}})).contains("hunter2"));
    }

    #[test]
    fn a_mistake_beside_an_embedded_secret_keeps_its_reason_but_not_the_value() {
        let sent = br#"{"spec": {"manifest": {"kind": "Secret", "stringData": {"a": "hunter2"}}}}"#;
        let cause = FieldError { field: "spec.mode".into(), message: "Unsupported value: hunter2".into() };
        let refusal = ApiError::Refused { code: 422, message: "it is invalid".into(), causes: vec![cause] };
        let said = format!("{:?}", without_embedded_secret(refusal, sent));
        assert!(said.contains("Unsupported value") && !said.contains("hunter2"), "{said}");
    }

    #[test]
    fn a_secrets_misspelt_field_is_named() {
        let message =
            "failed to create typed patch object (a/b; /v1, Kind=Secret): .stringdata: field not declared in schema";
        let said = without_secret_values(ApiError::refused(500, message), br#"{"stringdata": {"a": "hunter2"}}"#);
        assert!(said.to_string().contains(": .stringdata: field not declared"), "{said}");
    }
}
