//! Hides the values of Secrets where a function has copied them into other objects or into messages.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::Value;

use super::known::{occurrences, replace_ranges};
use super::manifest::MASK_PREFIX;
use super::sensitivity::{self, Sensitivity};
use super::{HIDDEN, MIN_SEARCHED_BYTES};
use crate::fieldpath::{FieldPath, Segment};
use crate::json::fields;
use crate::{EXTERNAL_NAME, ObjectExt};

/// Learns from every object that a command reads or makes, and then hides copies of Secrets' values in its output.
pub struct Redactor(Mutex<Learned>);

#[derive(Default)]
struct Learned {
    /// Whether names and plain words are hidden too.
    is_strict: bool,
    /// Each value of a Secret, plain and in base 64, by the most sensitive entry that has it.
    values: HashMap<String, Sensitivity>,
    /// The names, namespaces and external names of objects.
    names: HashSet<String>,
}

/// What the place of a text says about it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Name,
    Password,
    Other,
}

impl Redactor {
    /// Hides every value of a Secret.
    pub fn strict() -> Self {
        Self(Mutex::new(Learned { is_strict: true, ..Learned::default() }))
    }

    /// Hides what may be a credential, and shows the names and plain words that a Secret happens to hold.
    ///
    /// A plan reads connection Secrets, which hold the very names that its reader must check.
    /// `docs/plan.md` has the rule.
    pub fn for_plan() -> Self {
        Self(Mutex::default())
    }

    /// Notes the names in an object, and the values of every Secret in it, such as the one that an Object wraps.
    pub fn learn_from(&self, object: &Value) {
        self.0.lock().learn_from(object);
    }

    /// A message with [`HIDDEN`] in place of each copy.
    pub fn hidden_in(&self, message: &str) -> String {
        self.0.lock().hidden_in(message, Place::Other)
    }

    /// Puts [`HIDDEN`] in place of each copy in the value of a field.
    pub fn hide_at(&self, path: &FieldPath, value: &mut Value) {
        self.0.lock().hide(value, Place::of(path));
    }
}

impl Place {
    fn of(path: &FieldPath) -> Self {
        match path.segments() {
            [.., Segment::Field(parent), Segment::Field(field)] if is_name_field(parent, field) => Self::Name,
            [.., Segment::Field(field)] if sensitivity::is_password_field(field) => Self::Password,
            _ => Self::Other,
        }
    }
}

fn is_name_field(parent: &str, field: &str) -> bool {
    matches!((parent, field), ("metadata", "name" | "generateName" | "namespace") | ("annotations", EXTERNAL_NAME))
}

impl Learned {
    fn learn_from(&mut self, value: &Value) {
        match value {
            Value::Object(fields) => {
                self.learn_names(value);
                if value.kind() == "Secret" {
                    self.learn_secret(value);
                } else {
                    fields.values().for_each(|field| self.learn_from(field));
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.learn_from(item)),
            _ => {}
        }
    }

    fn learn_names(&mut self, object: &Value) {
        for name in [Some(object.name()), object.namespace(), object.annotation(EXTERNAL_NAME)].into_iter().flatten() {
            if !name.is_empty() && !self.names.contains(name) && url_passwords(name).is_empty() {
                self.names.insert(name.to_owned());
            }
        }
    }

    fn learn_secret(&mut self, secret: &Value) {
        for (key, encoded) in fields(&secret["data"]) {
            if let Some(Ok(bytes)) = encoded.as_str().map(|encoded| BASE64_STANDARD.decode(encoded)) {
                self.learn_entry(key, &bytes);
            }
        }
        for (key, plain) in fields(&secret["stringData"]) {
            if let Some(plain) = plain.as_str() {
                self.learn_entry(key, plain.as_bytes());
            }
        }
    }

    fn learn_entry(&mut self, key: &str, bytes: &[u8]) {
        // Nothing is in base 64 by chance, so that form is always a copy.
        self.learn_value(&BASE64_STANDARD.encode(bytes), Sensitivity::Credential);
        // A copy may lack the line break that `echo` leaves.
        let plain = String::from_utf8_lossy(bytes);
        let plain = plain.trim();
        self.learn_value(
            plain,
            if self.is_strict { Sensitivity::Credential } else { sensitivity::of_entry(key, plain) },
        );
        for password in url_passwords(plain) {
            self.learn_value(&plain[password], Sensitivity::Credential);
        }
    }

    fn learn_value(&mut self, value: &str, sensitivity: Sensitivity) {
        if !value.is_empty() {
            let known = self.values.entry(value.to_owned()).or_insert(sensitivity);
            *known = sensitivity.max(*known);
        }
    }

    fn hide(&self, value: &mut Value, place: Place) {
        match value {
            Value::String(text) => *text = self.hidden_in(text, place),
            // A template that leaves out the quotes makes a number of a PIN.
            Value::Number(number) => {
                let digits = number.to_string();
                let is_searched = digits.len() >= MIN_SEARCHED_BYTES || place == Place::Password;
                if is_searched && self.is_whole_copy(&digits, place) {
                    *value = HIDDEN.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide(item, place)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.hide(field, if sensitivity::is_password_field(name) { Place::Password } else { place });
                }
            }
            _ => {}
        }
    }

    fn hidden_in(&self, text: &str, place: Place) -> String {
        // The digest in a masked value would let the reader of a log test guesses.
        if text.starts_with(MASK_PREFIX) || self.is_whole_copy(text, place) {
            return HIDDEN.into();
        }
        let mut copies = url_passwords(text);
        // A URL with a password is no name, whichever field it is in.
        let place = if copies.is_empty() { place } else { Place::Other };
        copies.retain(|password| self.values.contains_key(&text[password.clone()]));
        for (value, sensitivity) in &self.values {
            if value.len() >= MIN_SEARCHED_BYTES && text.contains(value) {
                copies.extend(occurrences(text, value).filter(|found| self.is_copy(text, found, *sensitivity, place)));
            }
        }
        replace_ranges(text, copies, HIDDEN)
    }

    fn is_whole_copy(&self, text: &str, place: Place) -> bool {
        self.values.get(text).is_some_and(|sensitivity| self.is_copy(text, &(0..text.len()), *sensitivity, place))
    }

    /// Whether a Secret's value, `found` in a text, is to be taken for a copy and not for a coincidence.
    fn is_copy(&self, text: &str, found: &Range<usize>, sensitivity: Sensitivity, place: Place) -> bool {
        let value = &text[found.clone()];
        match (sensitivity, place) {
            _ if self.is_strict => true,
            (Sensitivity::Credential, Place::Name) => !sensitivity::is_common(value),
            (Sensitivity::Credential, _) | (Sensitivity::Unknown, Place::Password) => true,
            (Sensitivity::Plain, Place::Password) => value == text,
            (Sensitivity::Plain, _) | (Sensitivity::Unknown, Place::Name) => false,
            (Sensitivity::Unknown, Place::Other) => {
                ![value, word_around(text, found), text].into_iter().any(|name| self.names.contains(name))
            }
        }
    }
}

/// A part of a text, extended both ways over the characters that an object's name can have.
fn word_around<'a>(text: &'a str, part: &Range<usize>) -> &'a str {
    /// No name is longer, and the bound keeps the work linear in a text without spaces.
    const MAX_NAME: usize = 253;
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let before = text[..part.start].bytes().rev().take(MAX_NAME).take_while(is_in_name).count();
    let after = text[part.end..].bytes().take(MAX_NAME).take_while(is_in_name).count();
    text[part.start - before..part.end + after].trim_end_matches('.')
}

/// Where a text has the password of a URL, as in `scheme://user:password@host`.
fn url_passwords(text: &str) -> Vec<Range<usize>> {
    let mut passwords = Vec::new();
    for separator in occurrences(text, "://") {
        let ends_authority = |character: char| character.is_whitespace() || "/\"".contains(character);
        let authority = text[separator.end..].split(ends_authority).next().unwrap_or_default();
        if let Some((user_info, _)) = authority.rsplit_once('@')
            && let Some(colon) = user_info.find(':')
        {
            passwords.push(separator.end + colon + 1..separator.end + user_info.len());
        }
    }
    passwords
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const EXTERNAL: &str = "metadata.annotations[crossplane.io/external-name]";

    fn plan_with(entries: Value) -> Redactor {
        let redactor = Redactor::for_plan();
        redactor.learn_from(&json!({"kind": "Secret", "stringData": entries}));
        redactor
    }

    fn shown(redactor: &Redactor, path: &str, value: impl Into<Value>) -> Value {
        let mut value = value.into();
        redactor.hide_at(&path.parse().unwrap(), &mut value);
        value
    }

    #[test]
    fn a_value_is_hidden_wherever_it_turns_up_plain_or_encoded() {
        let secrets = Redactor::strict();
        secrets.learn_from(&json!({"kind": "Secret", "data": {"password": "aHVudGVyMg==", "short": "b24="}}));
        secrets.learn_from(&json!({"kind": "ConfigMap", "data": {"host": "ZGItaG9zdA=="}}));
        secrets.learn_from(&json!({"manifest": {"kind": "Secret", "stringData": {"user": "root\n", "pin": "4711"}}}));
        let value =
            json!({"url": "on://root:hunter2@db-host", "copies": ["aHVudGVyMg==", "(hidden 0a1b2c)", "on", 4711]});
        let expected = json!({"url": "on://(hidden):(hidden)@db-host", "copies": ([HIDDEN; 4])});
        assert_eq!(shown(&secrets, "spec", value), expected);
    }

    #[test]
    fn a_plan_shows_what_a_connection_secret_holds_beside_the_password() {
        let plan = plan_with(json!({
            "id": "shop-db", "username": "admin", "engine": "postgres", "endpoint": "db.example.org", "port": "5432",
            "tls": "true", "where": "eu-west-1", "field": "id", "password": "hunter2",
        }));
        let plain = json!(["shop-db", "admin", "administrator", "postgresql", "true", 5432, "eu-west-1a", "id"]);
        assert_eq!(shown(&plan, "spec.list", plain.clone()), plain);
        assert_eq!(shown(&plan, "spec.secretKeyRef.key", "id"), "id");
        assert_eq!(
            plan.hidden_in("postgres://admin:hunter2@db.example.org:5432"),
            "postgres://admin:(hidden)@db.example.org:5432"
        );
    }

    #[test]
    fn a_plan_hides_credentials_however_short_or_plain() {
        let plan = plan_with(json!({"password": "admin", "username": "admin", "token": "ab", "pin": "4711"}));
        assert_eq!(shown(&plan, "spec.list", json!(["admin", "ab", 4711, "YWI="])), json!(([HIDDEN; 4])));
        assert_eq!(plan.hidden_in("db://me:ab@lab -padmin"), "db://me:(hidden)@lab -p(hidden)");
    }

    #[test]
    fn a_plan_hides_what_it_cannot_judge_and_every_encoded_value() {
        let plan = plan_with(json!({"value": "swordfish", "user": "shop", "uri": "db://me:marlin@host/db"}));
        let copies = json!(["swordfish", "c2hvcA==", "db://me:marlin@host/db", "marlin"]);
        assert_eq!(shown(&plan, "spec.list", copies), json!(([HIDDEN; 4])));
    }

    #[test]
    fn a_plain_word_that_is_used_as_a_password_is_hidden_there() {
        let plan = plan_with(json!({"value": "postgres"}));
        assert_eq!(shown(&plan, "spec.masterPassword", "postgres"), HIDDEN);
        assert_eq!(plan.hidden_in("postgres://postgres:postgres@db"), "postgres://postgres:(hidden)@db");
    }

    #[test]
    fn a_name_is_shown_unless_it_has_a_credential_in_it() {
        let plan =
            plan_with(json!({"accessKeyId": "AKIA1", "tenant": "acme", "password": "hunter2", "token": "postgres"}));
        for name in ["AKIA1", "acme-logs", "shop-postgres"] {
            assert_eq!(shown(&plan, EXTERNAL, name), name);
            assert_eq!(shown(&plan, "spec.manifest.metadata.name", name), name);
            assert_ne!(shown(&plan, "spec.other", name), name);
        }
        assert_eq!(shown(&plan, EXTERNAL, "db-hunter2"), "db-(hidden)");
        assert_eq!(shown(&plan, EXTERNAL, "db://me:acme-1@host"), "db://me:(hidden)-1@host");
    }

    #[test]
    fn the_name_of_a_known_object_is_shown_in_other_fields_and_in_messages() {
        let plan = plan_with(json!({"output": "AKIA1", "tenant": "acme", "password": "hunter2"}));
        plan.learn_from(&json!({"metadata": {"name": "acme-logs", "annotations": {EXTERNAL_NAME: "AKIA1"}}}));
        plan.learn_from(&json!({"metadata": {"name": "hunter2"}}));
        assert_eq!(shown(&plan, "spec.bucketRef.name", "acme-logs"), "acme-logs");
        assert_eq!(plan.hidden_in("AKIA1 of acme-logs. acme, hunter2"), "AKIA1 of acme-logs. (hidden), (hidden)");
    }
}
