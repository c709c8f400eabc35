//! Keeps the values of a Secret out of the API server's refusal to write it, which ends up in conditions, events and logs.
//!
//! An admission policy or webhook can quote the new or the stored Secret in any form: decoded, cut or in capitals. No
//! search would find them all, so only the words that the server itself is known to write are kept.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use plumb_object::json::{fields, items, text};
use serde_json::Value;

use crate::ApiError;

const WITHHELD: &str = "(the rest is withheld, because it may quote the Secret)";
/// What the server writes between the name of a webhook or policy and its words.
const BEFORE_FOREIGN_WORDS: [&str; 2] = [" denied the request", " denied request"];
const FAILED_WEBHOOK: &str = "failed calling webhook \"";
/// Plumbline's own, which names the Usage that protects the Secret.
const USAGE_WEBHOOK: &str = "admission webhook \"nousages.protection.crossplane.io\" denied the request";
/// [`ApiError::is_invalid`] goes by these words.
const TYPE_MISMATCH: &str = "failed to create typed patch object";
/// A shorter value is found in harmless text by chance.
const MIN_TELLING_BYTES: usize = 4;

/// The error of a request about a Secret, whose body was `sent`.
pub(super) fn without_secret_values(error: ApiError, sent: &[u8]) -> ApiError {
    match error {
        ApiError::Refused { code, message } => {
            let sent = serde_json::from_slice(sent).unwrap_or_default();
            ApiError::Refused { code, message: safe_part(code, &message, &sent) }
        }
        other => other,
    }
}

/// The error of a request about another kind, whose body may hold the manifest of a Secret, as an Object's does.
pub(super) fn without_embedded_secret(error: ApiError, sent: &[u8]) -> ApiError {
    let ApiError::Refused { code, message } = &error else { return error };
    let sent: Value = serde_json::from_slice(sent).unwrap_or_default();
    let Some(secret) = embedded_secret(&sent) else { return error };
    let message = match end_of_webhook_or_policy(message) {
        Some(end) => format!("{} {WITHHELD}", &message[..end]),
        None => redact(message, secret),
    };
    ApiError::Refused { code: *code, message }
}

fn embedded_secret(value: &Value) -> Option<&Value> {
    let has_values = value["data"].is_object() || value["stringData"].is_object();
    if value["kind"] == "Secret" && has_values {
        return Some(value);
    }
    fields(value).map(|(_, field)| field).chain(items(value)).find_map(embedded_secret)
}

fn safe_part(code: u16, message: &str, sent: &Value) -> String {
    if message.starts_with(USAGE_WEBHOOK) {
        return message.to_owned();
    }
    if let Some(end) = end_of_webhook_or_policy(message) {
        return format!("{} {WITHHELD}", &message[..end]);
    }
    if is_the_servers_own(code, message) {
        return redact(message, sent);
    }
    if message.contains(TYPE_MISMATCH) {
        let keys = ["data", "stringData"].into_iter().flat_map(|map| fields(&sent[map]).map(move |entry| (map, entry)));
        let wrong = keys.filter(|(_, (_, value))| !value.is_string());
        let faults: String = wrong.map(|(map, (key, _))| format!(": {map}.{key} must be a string")).collect();
        return format!("{TYPE_MISMATCH}{faults} {WITHHELD}");
    }
    format!("the API server answers HTTP {code} {WITHHELD}")
}

/// Where the server's introduction of a webhook or an admission policy ends, if there is one.
fn end_of_webhook_or_policy(message: &str) -> Option<usize> {
    let denials = BEFORE_FOREIGN_WORDS.iter().filter_map(|words| Some(message.find(words)? + words.len()));
    let failure = message.find(FAILED_WEBHOOK).and_then(|start| {
        let name = start + FAILED_WEBHOOK.len();
        Some(name + message[name..].find('"')? + 1)
    });
    denials.chain(failure).min()
}

/// Refusals of access, of a precondition or of size, and the built-in validation of Secrets.
fn is_the_servers_own(code: u16, message: &str) -> bool {
    match code {
        401 | 404 | 409 | 413 | 429 | 503 | 504 => true,
        400 => message.contains("illegal base64 data"),
        403 => message.starts_with("secrets ") && message.contains("is forbidden: "),
        422 => message.starts_with("Secret \""),
        _ => message.starts_with("etcdserver: "),
    }
}

/// Validation quotes labels and annotations, where a value may have been put too.
fn redact(message: &str, sent: &Value) -> String {
    let mut values = Vec::new();
    for (_, encoded) in fields(&sent["data"]) {
        values.push(text(encoded).to_owned());
        values.extend(STANDARD.decode(text(encoded)).ok().and_then(|plain| String::from_utf8(plain).ok()));
    }
    for (_, plain) in fields(&sent["stringData"]) {
        values.extend([text(plain).to_owned(), STANDARD.encode(text(plain))]);
    }
    values.retain(|value| value.len() >= MIN_TELLING_BYTES);
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let mut redacted = message.to_owned();
    for value in values {
        let quoted = Value::from(value.as_str()).to_string();
        redacted = redacted.replace(&quoted[1..quoted.len() - 1], "[redacted]").replace(&value, "[redacted]");
    }
    redacted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn told(code: u16, message: &str) -> String {
        safe_part(code, message, &json!({"data": {"password": STANDARD.encode("hun\"ter2"), "pin": 1234}}))
    }

    #[test]
    fn a_policy_or_webhook_is_named_and_not_quoted() {
        let policy = r#"secrets "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request"#;
        let webhook = r#"admission webhook "w" denied the request"#;
        let broken = r#"Internal error occurred: failed calling webhook "w""#;
        for (code, introduction) in [(422, policy), (403, policy), (409, webhook), (404, webhook), (500, broken)] {
            let message = format!("{introduction}: HUNTER2 denied the request");
            assert_eq!(told(code, &message), format!("{introduction} {WITHHELD}"));
        }
    }

    #[test]
    fn the_servers_own_words_stay_but_for_values() {
        let forbidden = r#"secrets "a" is forbidden: User "b" cannot patch resource "secrets""#;
        assert_eq!(told(403, forbidden), forbidden);
        assert_eq!(
            told(422, r#"Secret "a" is invalid: metadata.labels: Invalid value: "hun\"ter2": aHVuInRlcjI="#),
            r#"Secret "a" is invalid: metadata.labels: Invalid value: "[redacted]": [redacted]"#
        );
    }

    #[test]
    fn a_secret_within_another_kind_is_not_quoted_either() {
        let told = |manifest: Value| {
            let refusal = ApiError::Refused { code: 403, message: "policy 'p' denied request: hunter2".into() };
            without_embedded_secret(refusal, json!({"spec": {"manifest": manifest}}).to_string().as_bytes()).to_string()
        };
        assert!(!told(json!({"kind": "Secret", "stringData": {"a": "hunter2"}})).contains("hunter2"));
        assert!(told(json!({"kind": "ConfigMap", "data": {"a": "hunter2"}})).contains("hunter2"));
    }

    #[test]
    fn other_words_are_withheld() {
        let mismatch = told(500, &format!("{TYPE_MISMATCH}: .data.pin: expected string, got 1234"));
        assert_eq!(mismatch, format!("{TYPE_MISMATCH}: data.pin must be a string {WITHHELD}"));
        assert_eq!(
            told(502, "HTTP 502: a proxy echoes hunter2"),
            format!("the API server answers HTTP 502 {WITHHELD}")
        );
    }
}
