//! How two objects differ, field by field.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant};

use serde_json::Value;
use similar::{Algorithm, DiffTag};

use crate::fieldpath::{FieldPath, Segment};
use crate::redact::{Redactor, masked};

/// How long to search for the fewest lines that differ. After that the diff is still correct, but longer.
const LINE_DIFF_TIMEOUT: Duration = Duration::from_secs(1);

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

impl Change {
    /// Hides the copies of Secrets' values on both sides.
    pub fn redact(&mut self, redactor: &Redactor) {
        for value in [&mut self.before, &mut self.after].into_iter().flatten() {
            redactor.hide_at(&self.path, value);
        }
    }
}

/// Reads `+ path: value`, `- path: value` or `~ path: before -> after`. Texts of several lines show those that differ.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match (&self.before, &self.after) {
            (Some(Value::String(before)), Some(Value::String(after))) if before.trim_end().contains('\n') => {
                write!(f, "~ {path}:")?;
                write_changed_lines(f, before, after)
            }
            (Some(before), Some(after)) => write!(f, "~ {path}: {before} -> {after}"),
            (None, Some(after)) => write!(f, "+ {path}: {after}"),
            (Some(before), None) => write!(f, "- {path}: {before}"),
            (None, None) => Ok(()),
        }
    }
}

/// Writes each removed and added line with its number in its own text, and no context.
fn write_changed_lines(f: &mut fmt::Formatter<'_>, before: &str, after: &str) -> fmt::Result {
    let before: Vec<&str> = before.split('\n').collect();
    let after: Vec<&str> = after.split('\n').collect();
    let deadline = Instant::now() + LINE_DIFF_TIMEOUT;
    for operation in similar::capture_diff_slices_deadline(Algorithm::Myers, &before, &after, Some(deadline)) {
        if operation.tag() == DiffTag::Equal {
            continue;
        }
        for index in operation.old_range() {
            write!(f, "\n    - {:>3} | {}", index + 1, before[index])?;
        }
        for index in operation.new_range() {
            write!(f, "\n    + {:>3} | {}", index + 1, after[index])?;
        }
    }
    Ok(())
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

/// Whether both are one number. The function protocol turns `3` into `3.0`, and the API server turns it back.
pub fn same_number(a: &Value, b: &Value) -> bool {
    (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()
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
    fn two_edits_far_apart_are_two_changed_lines() {
        let before: String = (1..=200).map(|number| format!("line {number}\n")).collect();
        let after = before.replace("line 3\n", "three\nand more\n").replace("line 190\n", "last\n");
        let expected =
            "~ t:\n    -   3 | line 3\n    +   3 | three\n    +   4 | and more\n    - 190 | line 190\n    + 191 | last";
        assert_eq!(lines(json!({"t": before}), json!({"t": after})), [expected]);
    }

    #[test]
    fn huge_texts_with_little_in_common_take_bounded_time() {
        let text = |step: u64| String::from_iter((0..200_000_u64).map(|n| format!("{}\n", n * n * step % 1009)));
        let started = Instant::now();
        assert_eq!(lines(json!({"t": text(7)}), json!({"t": text(11)})).len(), 1);
        assert!(started.elapsed() < 60 * LINE_DIFF_TIMEOUT);
    }

    #[test]
    fn a_secret_is_seen_to_change_and_never_shown() {
        let wrapped = |pin| json!({"manifest": {"kind": "Secret", "stringData": {"pin": pin, "same": "x"}}});
        let changed = lines(wrapped("s3cret"), wrapped("0ther")).concat();
        assert!(changed.starts_with("~ manifest.stringData.pin: \"(hidden "), "{changed}");
        assert!(!changed.contains("s3cret") && !changed.contains("0ther") && !changed.contains("same"), "{changed}");
    }
}
