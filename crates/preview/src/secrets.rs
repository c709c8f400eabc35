//! Keeps the values of Secrets out of a plan, also where a function has copied one into another object.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use plumb_compose::secret_data;
use plumb_offline::diff::Change;
use serde_json::Value;

const HIDDEN: &str = "(hidden)";
/// Anything shorter turns up by chance in most texts.
const SHORTEST: usize = 4;

#[derive(Default)]
pub(crate) struct Secrets(Mutex<HashSet<String>>);

impl Secrets {
    /// Notes the values of every Secret in an object, such as the one that an Object wraps.
    pub(crate) fn learn_from(&self, value: &Value) {
        match value {
            Value::Object(_) if value["kind"] == "Secret" => self.learn_values(value),
            Value::Object(fields) => fields.values().for_each(|field| self.learn_from(field)),
            Value::Array(items) => items.iter().for_each(|item| self.learn_from(item)),
            _ => {}
        }
    }

    /// Plain and encoded, and without the line break that `echo` leaves.
    fn learn_values(&self, secret: &Value) {
        let decoded = secret_data(secret).into_values();
        let written = secret["stringData"].as_object().into_iter().flatten();
        for bytes in decoded.chain(written.filter_map(|(_, text)| Some(text.as_str()?.into()))) {
            let plain = String::from_utf8_lossy(&bytes).trim().to_owned();
            if plain.len() >= SHORTEST {
                self.0.lock().extend([BASE64_STANDARD.encode(&bytes), plain]);
            }
        }
    }

    /// For messages. Longer values go first, since one may hold another.
    pub(crate) fn scrub(&self, text: &mut String) {
        let known = self.0.lock();
        let mut found: Vec<&String> = known.iter().filter(|secret| text.contains(*secret)).collect();
        found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        found.into_iter().for_each(|secret| *text = text.replace(secret, HIDDEN));
    }

    pub(crate) fn scrub_change(&self, change: &mut Change) {
        change.before.iter_mut().chain(&mut change.after).for_each(|value| self.scrub_value(value));
    }

    fn scrub_value(&self, value: &mut Value) {
        match value {
            // A diff leaves a short digest, which would let the readers of a pull request test their guesses.
            Value::String(text) if text.starts_with("(hidden ") => HIDDEN.clone_into(text),
            Value::String(text) => self.scrub(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub_value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.scrub_value(field)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_wherever_it_turns_up_plain_or_encoded() {
        let secrets = Secrets::default();
        secrets.learn_from(&json!({"kind": "Secret", "data": {"password": "aHVudGVyMg==", "short": "b24="}}));
        secrets.learn_from(&json!({"kind": "ConfigMap", "data": {"host": "ZGItaG9zdA=="}}));
        secrets.learn_from(&json!({"manifest": {"kind": "Secret", "stringData": {"user": "root\n"}}}));
        let mut value = json!({"url": "on://root:hunter2@db-host", "copies": ["aHVudGVyMg==", "(hidden 0a1b2c)"]});
        secrets.scrub_value(&mut value);
        assert_eq!(value, json!({"url": "on://(hidden):(hidden)@db-host", "copies": [HIDDEN, HIDDEN]}));
    }
}
