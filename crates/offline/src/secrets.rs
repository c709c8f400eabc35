//! Keeps the values of Secrets out of what is shown, also where a function has copied one into another object.

use std::cmp::Reverse;
use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use plumb_compose::secret_data;
use plumb_object::json::fields;
use serde_json::Value;

use crate::diff::{Change, MASK};

const HIDDEN: &str = "(hidden)";
/// Anything shorter turns up by chance in most texts, and so is hidden only where it stands alone.
const SHORTEST_PART: usize = 4;

/// The values that have been seen in Secrets, plain and in base 64.
#[derive(Default)]
pub struct Secrets(Mutex<HashSet<String>>);

impl Secrets {
    /// Notes the values of every Secret in an object, such as the one that an Object wraps.
    pub fn learn_from(&self, value: &Value) {
        match value {
            Value::Object(_) if value["kind"] == "Secret" => self.learn_values(value),
            Value::Object(fields) => fields.values().for_each(|field| self.learn_from(field)),
            Value::Array(items) => items.iter().for_each(|item| self.learn_from(item)),
            _ => {}
        }
    }

    /// The plain form is without the line break that `echo` leaves.
    fn learn_values(&self, secret: &Value) {
        let written = fields(&secret["stringData"]).filter_map(|(_, text)| Some(text.as_str()?.into()));
        let forms = |bytes: Vec<u8>| [BASE64_STANDARD.encode(&bytes), String::from_utf8_lossy(&bytes).trim().into()];
        let all = secret_data(secret).into_values().chain(written).flat_map(forms);
        self.0.lock().extend(all.filter(|form| !form.is_empty()));
    }

    /// A text without them. Longer values go first, since one may hold another.
    pub fn hidden_in(&self, text: &str) -> String {
        let known = self.0.lock();
        // The digest in a masked value would let the reader of a log test guesses.
        if text.starts_with(MASK) || known.contains(text) {
            return HIDDEN.into();
        }
        let mut parts = Vec::from_iter(known.iter().filter(|it| it.len() >= SHORTEST_PART && text.contains(*it)));
        parts.sort_by_key(|secret| (Reverse(secret.len()), *secret));
        parts.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    /// Takes them out of both sides of a change.
    pub fn hide_in(&self, change: &mut Change) {
        change.before.iter_mut().chain(&mut change.after).for_each(|value| self.hide(value));
    }

    fn is_long_secret(&self, text: &str) -> bool {
        text.len() >= SHORTEST_PART && self.0.lock().contains(text)
    }

    fn hide(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hidden_in(text),
            // A template that leaves out the quotes makes a number of a PIN.
            Value::Number(number) if self.is_long_secret(&number.to_string()) => *value = HIDDEN.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide(field)),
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
        secrets.learn_from(&json!({"manifest": {"kind": "Secret", "stringData": {"user": "root\n", "pin": "4711"}}}));
        let mut value =
            json!({"url": "on://root:hunter2@db-host", "copies": ["aHVudGVyMg==", "(hidden 0a1b2c)", "on", 4711]});
        secrets.hide(&mut value);
        assert_eq!(value, json!({"url": "on://(hidden):(hidden)@db-host", "copies": ([HIDDEN; 4])}));
    }
}
