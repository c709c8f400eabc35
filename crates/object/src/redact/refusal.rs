//! Keeps the values of a Secret out of the API server's refusal to write it, which ends up in statuses and logs.
//!
//! An admission policy or webhook can quote the new or the stored Secret in any form: decoded, cut or in capitals. No
//! search would find them all, so only the words that the server itself is known to write are kept.

use serde_json::Value;

use super::VALUE_FIELDS;
use super::known::KnownValues;
use crate::ObjectExt;
use crate::fieldpath::FieldPath;
use crate::json::{fields, items};

const WITHHELD: &str = "(the rest is withheld, because it may quote the Secret)";
/// What the server writes between the name of a webhook or policy and its words.
const BEFORE_FOREIGN_WORDS: [&str; 2] = [" denied the request", " denied request"];
const FAILED_WEBHOOK: &str = "failed calling webhook \"";
/// How the refusal of Plumbline's own webhook starts. It is safe, and names the Usage that protects the Secret.
const USAGE_WEBHOOK: &str = "admission webhook \"nousages.protection.crossplane.io\" denied the request";
/// The client recognises an invalid request by these words, so they must stay.
const TYPE_MISMATCH: &str = "failed to create typed patch object";

/// Whether a refusal has the words of a webhook or an admission policy, which may quote a value in any form.
pub fn is_foreign(message: &str) -> bool {
    end_of_webhook_or_policy(message).is_some()
}

/// What may be kept of the refusal of an object whose body holds the manifest of a Secret, as an Object's does.
/// `None` if it holds none.
pub fn of_embedded_secret(message: &str, sent: &Value) -> Option<String> {
    let secret = embedded_secret(sent)?;
    Some(match end_of_webhook_or_policy(message) {
        Some(end) => format!("{} {WITHHELD}", &message[..end]),
        None => without_values(message, secret),
    })
}

fn embedded_secret(value: &Value) -> Option<&Value> {
    let has_values = value["data"].is_object() || value["stringData"].is_object();
    if value.kind() == "Secret" && has_values {
        return Some(value);
    }
    fields(value).map(|(_, field)| field).chain(items(value)).find_map(embedded_secret)
}

/// What may be kept of the refusal of a request about a Secret, whose body was `sent`.
pub fn of_secret(code: u16, message: &str, sent: &Value) -> String {
    if message.starts_with(USAGE_WEBHOOK) {
        return message.to_owned();
    }
    if let Some(end) = end_of_webhook_or_policy(message) {
        return format!("{} {WITHHELD}", &message[..end]);
    }
    if is_the_servers_own(code, message) {
        return without_values(message, sent);
    }
    if message.contains(TYPE_MISMATCH) {
        let mut faults = String::new();
        for map in VALUE_FIELDS {
            for (key, _) in fields(&sent[map]).filter(|(_, value)| !value.is_string()) {
                faults += &format!(": {map}.{key} must be a string");
            }
        }
        // A misspelt field's name is no value.
        for (name, _) in fields(sent) {
            let fault = format!(".{name}: field not declared in schema");
            if message.contains(&format!(" {fault}")) {
                faults += &format!(": {fault}");
            }
        }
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
fn without_values(message: &str, secret: &Value) -> String {
    let mut values = KnownValues::default();
    values.add_secret(secret);
    values.replace_in(message, "[redacted]")
}

/// What may be kept of the refusal of a manifest that has secret values in any field: only the names of its own fields.
pub fn of_sensitive_manifest(code: u16, message: &str, manifest: &Value) -> String {
    if is_about_access(code, message) {
        return message.to_owned();
    }
    let words = message.split_whitespace().filter_map(|word| word.strip_suffix(':'));
    let is_field = |word: &&str| word.parse::<FieldPath>().is_ok_and(|path| path.find(manifest).is_some());
    let fields: Vec<_> = words.map(|word| word.trim_start_matches('.')).filter(is_field).collect();
    let what = if fields.is_empty() { "it".to_owned() } else { fields.join(", ") };
    format!("the API server refuses {what} (HTTP {code}) in words that may quote a Secret")
}

/// Whether the refusal came before anything had looked at the content.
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
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;

    fn told(code: u16, message: &str) -> String {
        of_secret(code, message, &json!({"data": {"password": BASE64_STANDARD.encode("hun\"ter2"), "pin": 1234}}))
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
    fn other_words_are_withheld() {
        let mismatch = told(500, &format!("{TYPE_MISMATCH}: .data.pin: expected string, got 1234"));
        assert_eq!(mismatch, format!("{TYPE_MISMATCH}: data.pin must be a string {WITHHELD}"));
        assert_eq!(
            told(502, "HTTP 502: a proxy echoes hunter2"),
            format!("the API server answers HTTP 502 {WITHHELD}")
        );
    }
}
