//! A composite and its children as a file, to compare later runs with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use plumb_api::manifest;
use plumb_api::names::annotation::{CHANGED_AT, LAST_CHANGE, NESTING};
use plumb_engine::Existing;
use plumb_object::redact::masked;
use plumb_object::{ObjectExt, diff, json};
use serde_json::{Value, json};

use crate::Diagnostic;

const HEADER: &str = "# Written by `plumb test --update`.\n";

/// `team.test.yaml` keeps its snapshot `small` in `team.small.snap`, which no command takes for a manifest.
pub(super) fn path(test_file: &Path, name: &str) -> PathBuf {
    let stem = test_file.file_stem().unwrap_or_default().to_string_lossy();
    test_file.with_file_name(format!("{}.{name}.snap", stem.strip_suffix(".test").unwrap_or(&stem)))
}

pub(super) fn take(subject: Option<&Value>, children: &BTreeMap<String, Existing>) -> Value {
    let children: Value = children.iter().map(|(key, child)| (key, stable_fields(&child.object))).collect();
    json!({"subject": subject.map(stable_fields), "children": children})
}

/// An object without the values of Secrets, and without bookkeeping, which would change whenever a test gains a step.
fn stable_fields(object: &Value) -> Value {
    let mut object = masked(object).into_owned();
    for field in ["uid", "generation", "creationTimestamp", "ownerReferences", "finalizers"] {
        object.remove_metadata(field);
    }
    object.remove_annotation(CHANGED_AT);
    object.remove_annotation(LAST_CHANGE);
    object.remove_annotation(NESTING);
    json::remove(&mut object, &["status", "observedGeneration"]);
    if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
        for condition in conditions {
            json::remove(condition, &["observedGeneration"]);
            json::remove(condition, &["lastTransitionTime"]);
        }
    }
    object
}

pub(super) fn compare(file: &Path, taken: &Value) -> Result<(), Diagnostic> {
    if !file.exists() {
        let error = Diagnostic::error(format!("the snapshot {} does not exist", file.display()));
        return Err(error.help("write it with `plumb test --update`"));
    }
    let stored = manifest::read_value(file).map_err(|error| Diagnostic::error(error.to_string()))?;
    let changes: Vec<String> = diff::between(Some(&stored), Some(taken)).iter().map(ToString::to_string).collect();
    if changes.is_empty() {
        return Ok(());
    }
    let error = Diagnostic::error(format!("this differs from the snapshot {}", file.display()));
    Err(error.detail(changes.join("\n")).help("if that is right, run `plumb test --update`"))
}

pub(super) fn write(file: &Path, taken: &Value) -> Result<(), Diagnostic> {
    let written = std::fs::write(file, HEADER.to_owned() + &plumb_api::yaml::to_string(taken));
    written.map_err(|error| Diagnostic::error(format!("cannot write {}: {error}", file.display())))
}
