//! Keeps the values of Secrets out of an explanation, also where a function has copied one elsewhere.

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD, Engine};
use plumb_compose::{normalise, secret_data};
use serde_json::Value;

use crate::Store;
use crate::diff::MASK;

const HIDDEN: &str = "(hidden)";
/// Anything shorter turns up by chance in most texts, and so is hidden only where it stands alone.
const SHORTEST_PART: usize = 4;

/// Values, plain and in base 64. The longest come first, since one may hold another.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(store: &Store) -> Self {
        let values = store.all().filter(|object| object["kind"] == "Secret").flat_map(|secret| {
            let mut secret = Value::clone(secret);
            normalise(&mut secret);
            secret_data(&secret).into_values()
        });
        let forms = |bytes: Vec<u8>| [BASE64_STANDARD.encode(&bytes), String::from_utf8_lossy(&bytes).trim().into()];
        let mut known: Vec<String> = values.flat_map(forms).filter(|form| !form.is_empty()).collect();
        known.sort_by_key(|form| Reverse(form.len()));
        Self(known)
    }

    pub(super) fn hidden_in(&self, text: &str) -> String {
        // The digest in a masked value would let the reader of a log test guesses.
        if text.starts_with(MASK) || self.0.iter().any(|secret| secret == text) {
            return HIDDEN.into();
        }
        let parts = self.0.iter().filter(|secret| secret.len() >= SHORTEST_PART);
        parts.fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    pub(super) fn hide(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hidden_in(text),
            // A template that leaves out the quotes makes a number of a PIN.
            Value::Number(number) if self.0.contains(&number.to_string()) => *value = HIDDEN.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide(field)),
            _ => {}
        }
    }
}
