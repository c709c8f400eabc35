//! How two objects differ, field by field.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use plumb_api::fieldpath::{FieldPath, Segment};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// How a [`masked`] value starts.
pub(crate) const MASK: &str = "(hidden ";

/// One field that was added, removed or changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The field.
    pub path: FieldPath,
    /// Its value before, unless it was added.
    pub before: Option<Value>,
    /// Its value after, unless it was removed.
    pub after: Option<Value>,
}

/// Reads `+ path: value`, `- path: value` or `~ path: before -> after`. Texts of several lines show those that differ.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        f.write_str(&match (&self.before, &self.after) {
            (Some(Value::String(before)), Some(Value::String(after))) if before.trim_end().contains('\n') => {
                format!("~ {path}:{}", changed_lines(before, after))
            }
            (Some(before), Some(after)) => format!("~ {path}: {before} -> {after}"),
            (None, Some(after)) => format!("+ {path}: {after}"),
            (Some(before), None) => format!("- {path}: {before}"),
            (None, None) => String::new(),
        })
    }
}

/// Everything between the first line that differs and the last.
fn changed_lines(before: &str, after: &str) -> String {
    let (before, after): (Vec<&str>, Vec<&str>) = (before.split('\n').collect(), after.split('\n').collect());
    let head = before.iter().zip(&after).take_while(|(a, b)| a == b).count();
    let (before, after) = (&before[head..], &after[head..]);
    let tail = before.iter().rev().zip(after.iter().rev()).take_while(|(a, b)| a == b).count();
    let marked = |mark, lines: &[&str]| -> String {
        let differing = lines[..lines.len() - tail].iter().zip(head + 1..);
        differing.map(|(line, number)| format!("\n    {mark} {number:>3} | {line}")).collect()
    };
    marked('-', before) + &marked('+', after)
}

/// The innermost fields that differ, in order. The values of Secrets are [`masked`].
pub fn between(before: Option<&Value>, after: Option<&Value>) -> Vec<Change> {
    let (before, after) = (before.map(masked), after.map(masked));
    let mut changes = Vec::new();
    walk(before.as_deref(), after.as_deref(), &mut Vec::new(), &mut changes);
    changes
}

fn walk(before: Option<&Value>, after: Option<&Value>, path: &mut Vec<Segment>, changes: &mut Vec<Change>) {
    if before == after || before.zip(after).is_some_and(|(before, after)| same_number(before, after)) {
        return;
    }
    let inner = match (before, after) {
        (Some(a), Some(b)) if std::mem::discriminant(a) != std::mem::discriminant(b) => BTreeSet::new(),
        _ => before.into_iter().chain(after).flat_map(segments).collect(),
    };
    if inner.is_empty() {
        changes.push(Change { path: path.iter().cloned().collect(), before: before.cloned(), after: after.cloned() });
    }
    for segment in inner {
        let (before, after) = (enter(before, &segment), enter(after, &segment));
        path.push(segment);
        walk(before, after, path, changes);
        path.pop();
    }
}

fn segments(value: &Value) -> Vec<Segment> {
    match value {
        Value::Object(fields) => fields.keys().cloned().map(Segment::Field).collect(),
        Value::Array(items) => (0..items.len()).map(Segment::Index).collect(),
        _ => Vec::new(),
    }
}

fn enter<'a>(value: Option<&'a Value>, segment: &Segment) -> Option<&'a Value> {
    match segment {
        Segment::Field(name) => value?.get(name),
        Segment::Index(index) => value?.get(index),
        Segment::Wildcard => None,
    }
}

/// The function protocol turns `3` into `3.0`, and the API server turns it back.
pub(crate) fn same_number(a: &Value, b: &Value) -> bool {
    (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()
}

/// The object with each value of a Secret, at any depth, replaced by a short digest. Equal values stay equal.
pub fn masked(object: &Value) -> Cow<'_, Value> {
    if !has_secret(object) {
        return Cow::Borrowed(object);
    }
    let mut object = object.clone();
    mask(&mut object);
    Cow::Owned(object)
}

fn has_secret(value: &Value) -> bool {
    match value {
        Value::Object(fields) => value["kind"] == "Secret" || fields.values().any(has_secret),
        Value::Array(items) => items.iter().any(has_secret),
        _ => false,
    }
}

fn mask(value: &mut Value) {
    let is_secret = value["kind"] == "Secret";
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Value::Object(data) if is_secret && matches!(name.as_str(), "data" | "stringData") => {
                        data.values_mut().for_each(hide);
                    }
                    _ => mask(field),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask),
        _ => {}
    }
}

/// Replaces one secret value, unless that has been done.
fn hide(value: &mut Value) {
    /// Enough to notice a change, and too little to confirm a guess of anything long.
    const DIGEST_BYTES: usize = 3;
    if !value.as_str().is_some_and(|text| text.starts_with(MASK)) {
        *value = format!("{MASK}{})", hex::encode(&Sha256::digest(value.to_string())[..DIGEST_BYTES])).into();
    }
}

/// Applies a JSON merge patch: objects merge, `null` removes, and anything else replaces.
pub fn merge_patch(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return *target = patch.clone() };
    let mut fields = match target.take() {
        Value::Object(fields) => fields,
        _ => serde_json::Map::new(),
    };
    for (name, change) in changes {
        match change {
            Value::Null => drop(fields.remove(name)),
            _ => merge_patch(fields.entry(name).or_insert(Value::Null), change),
        }
    }
    *target = fields.into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lines(before: Value, after: Value) -> Vec<String> {
        between(Some(&before), Some(&after)).iter().map(Change::to_string).collect()
    }

    #[test]
    fn each_innermost_difference_is_one_line() {
        let before = json!({"a": 1, "b": [1, 2], "c": {"d": true}, "n": 3, "t": {"x": 1}});
        let after = json!({"a": "1", "b": [1], "e": {"x.y": {}}, "n": 3.0, "t": [1]});
        let expected = [r#"~ a: 1 -> "1""#, "- b[1]: 2", "- c.d: true", "+ e[x.y]: {}", r#"~ t: {"x":1} -> [1]"#];
        assert_eq!(lines(before, after), expected);
    }

    #[test]
    fn a_long_text_shows_only_the_lines_that_differ() {
        let changed = lines(json!({"t": "a\nb\nc\n"}), json!({"t": "a\nB\nc\n"}));
        assert_eq!(changed, ["~ t:\n    -   2 | b\n    +   2 | B"]);
    }

    #[test]
    fn a_secret_is_seen_to_change_and_never_shown() {
        let wrapped = |pin| json!({"manifest": {"kind": "Secret", "stringData": {"pin": pin, "same": "x"}}});
        let changed = lines(wrapped("s3cret"), wrapped("0ther")).concat();
        assert!(changed.starts_with("~ manifest.stringData.pin: \"(hidden "), "{changed}");
        assert!(!changed.contains("s3cret") && !changed.contains("0ther") && !changed.contains("same"), "{changed}");
    }
}
