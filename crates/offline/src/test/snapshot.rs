//! A composite and its children as a file, to compare later runs with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use plumb_api::manifest;
use plumb_api::names::annotation::CHANGED_AT;
use plumb_compose::Existing;
use plumb_object::diff;
use plumb_object::merge_patch;
use plumb_object::redact::masked;
use serde_json::{Value, json};

use crate::Diagnostic;

const HEADER: &str = "# Written by `plumb test --update`.\n";

/// `team.test.yaml` keeps its snapshot `small` in `team.small.snap`, which no command takes for a manifest.
pub(super) fn path(test_file: &Path, name: &str) -> PathBuf {
    let stem = test_file.file_stem().unwrap_or_default().to_string_lossy();
    test_file.with_file_name(format!("{}.{name}.snap", stem.strip_suffix(".test").unwrap_or(&stem)))
}

pub(super) fn take(subject: Option<&Value>, children: &BTreeMap<String, Existing>) -> Value {
    let children: Value = children.iter().map(|(key, child)| (key, essence(&child.object))).collect();
    json!({"subject": subject.map(essence), "children": children})
}

/// Without bookkeeping, which would change whenever a test gains a step, and without the values of Secrets.
fn essence(object: &Value) -> Value {
    let mut object = masked(object).into_owned();
    let metadata = json!({
        "uid": null, "generation": null, "creationTimestamp": null, "ownerReferences": null, "finalizers": null,
    });
    merge_patch::apply(&mut object, &json!({"metadata": metadata}));
    let remove = |value: Option<&mut Value>, names: &[&str]| {
        value
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|it| it.retain(|name, _| !names.contains(&name.as_str())));
    };
    remove(object.pointer_mut("/metadata/annotations"), &[CHANGED_AT]);
    remove(object.get_mut("status"), &["observedGeneration"]);
    for condition in object.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten() {
        remove(Some(condition), &["observedGeneration", "lastTransitionTime"]);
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
