//! Searches texts for values that are known to be secret.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::MIN_SEARCHED_BYTES;
use crate::json::{fields, items, text};

/// Values that no status, event or log may quote, however harmless they look.
#[derive(Clone, Default)]
pub struct KnownValues(BTreeSet<String>);

impl KnownValues {
    /// Adds one value, even if it is so short that it will be found by chance.
    pub fn insert(&mut self, value: &str) {
        if !value.is_empty() {
            self.0.insert(value.to_owned());
        }
    }

    /// Adds the values of a Secret, plain and in base 64.
    pub(super) fn add_secret(&mut self, secret: &Value) {
        for (_, encoded) in fields(&secret["data"]) {
            self.add_unless_short(text(encoded));
            if let Some(plain) = decoded(text(encoded)) {
                self.add_unless_short(&plain);
            }
        }
        for (_, plain) in fields(&secret["stringData"]) {
            self.add_unless_short(text(plain));
            self.add_unless_short(&BASE64_STANDARD.encode(text(plain)));
        }
    }

    /// Adds each string in a value, and what it decodes to if it is base 64.
    pub(super) fn add_strings(&mut self, value: &Value) {
        if let Value::String(text) = value {
            self.add_unless_short(text);
            if let Some(plain) = decoded(text) {
                self.add_unless_short(plain.trim());
            }
        }
        for inner in fields(value).map(|(_, field)| field).chain(items(value)) {
            self.add_strings(inner);
        }
    }

    fn add_unless_short(&mut self, value: &str) {
        if value.len() >= MIN_SEARCHED_BYTES {
            self.insert(value);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the text contains any of the values.
    pub(super) fn occur_in(&self, text: &str) -> bool {
        self.0.iter().any(|value| text.contains(value))
    }

    /// The message with a placeholder for each value, whether it stands as it is or is escaped as in JSON.
    pub fn replace_in(&self, message: &str, placeholder: &str) -> String {
        let mut found = Vec::new();
        for value in &self.0 {
            let quoted = Value::from(value.as_str()).to_string();
            found.extend(occurrences(message, value));
            found.extend(occurrences(message, &quoted[1..quoted.len() - 1]));
        }
        replace_ranges(message, found, placeholder)
    }
}

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}

/// Where a value is in a text.
pub(super) fn occurrences(text: &str, value: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(value).map(|(start, found)| start..start + found.len())
}

/// Ranges that overlap get one placeholder, so that no part of either value is left.
pub(super) fn replace_ranges(text: &str, mut ranges: Vec<Range<usize>>, placeholder: &str) -> String {
    ranges.sort_by_key(|range| (range.start, Reverse(range.end)));
    let mut replaced = String::new();
    let mut end = 0;
    for range in ranges {
        if range.start >= end {
            replaced.push_str(&text[end..range.start]);
            replaced.push_str(placeholder);
        }
        end = end.max(range.end);
    }
    replaced + &text[end..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_left_of_values_that_overlap_or_are_escaped() {
        let mut known = KnownValues::default();
        for value in ["abcd", "cdef", "bc", "", "q\"r", "x"] {
            known.insert(value);
        }
        assert_eq!(known.replace_in(r#"1 abcdef 2 q\"r 3 q"r"#, "(x)"), "1 (x) 2 (x) 3 (x)");
    }
}
