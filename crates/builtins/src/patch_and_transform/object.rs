//! An object that patches read and write, and the limits on writing.

use plumb_function::Document;
use plumb_object::fieldpath::{FieldPath, MAX_INDEX, Segment};
use serde_json::{Value, json};

use super::datum::{Datum, Numbers};
use super::failure::Failure;
use super::merge::Merge;

/// How much the patches of one run may write, since a few that copy a value into itself would double it each time.
const MAX_WRITTEN: usize = 64 << 20;
/// Roughly what a value occupies besides its text.
const VALUE_SIZE: usize = 32;
/// How deep in an object a patch may put a value.
const MAX_DEPTH: usize = 120;

pub(super) struct Object {
    pub(super) document: Document,
    pub(super) numbers: Numbers,
}

impl Object {
    pub(super) fn new(document: impl Into<Document>, numbers: Numbers) -> Self {
        Self { document: document.into(), numbers }
    }

    pub(super) fn text(&self, field: &str) -> &str {
        self.document[field].as_str().unwrap_or_default()
    }

    /// Sets a top-level field. What is no object becomes one.
    pub(super) fn set(&mut self, field: &str, text: &str) {
        plumb_object::json::set(self.document.make_mut(), &[field], text.into());
    }

    /// Sets `metadata.name` and `metadata.namespace`, and removes either if it is empty.
    pub(super) fn set_identity(&mut self, name: &str, namespace: &str) {
        let Some(fields) = self.document.make_mut().as_object_mut() else { return };
        if !name.is_empty() || !namespace.is_empty() {
            fields.entry("metadata").or_insert_with(|| json!({}));
        }
        let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) else { return };
        for (field, text) in [("name", name), ("namespace", namespace)] {
            if text.is_empty() {
                metadata.remove(field);
            } else {
                metadata.insert(field.into(), text.into());
            }
        }
    }

    /// Whether Kubernetes' libraries would find a kind in it.
    pub(super) fn has_kind(&self) -> bool {
        !self.text("kind").is_empty() && self.text("apiVersion").matches('/').count() <= 1
    }

    pub(super) fn write(
        &mut self,
        path: &FieldPath,
        value: Datum,
        merge: Option<Merge>,
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        let value = match merge.map(|merge| (merge, path.get(&self.document))) {
            Some((merge, Ok(old))) => merge.apply(old, self.numbers, value)?,
            Some((_, Err(error))) if !error.is_not_found() => return Err(error.into()),
            _ => value.into_json().map_err(String::from)?,
        };
        budget.spend_on_path(path)?;
        budget.spend_on(&value, path.segments().len())?;
        Ok(path.set(self.document.make_mut(), value)?)
    }
}

/// What a run's patches have written so far, in bytes.
#[derive(Default)]
pub(super) struct Budget(usize);

impl Budget {
    /// Charges for a path, in which an index may pad an array up to that length.
    fn spend_on_path(&mut self, path: &FieldPath) -> Result<(), String> {
        for segment in path.segments() {
            match segment {
                Segment::Index(index) => self.spend(VALUE_SIZE * index.min(&MAX_INDEX))?,
                Segment::Field(name) => self.spend(name.len())?,
                Segment::Wildcard => {}
            }
        }
        Ok(())
    }

    fn spend_on(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("the result would nest more than {MAX_DEPTH} deep"));
        }
        self.spend(VALUE_SIZE + value.as_str().map_or(0, str::len))?;
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.spend_on(item, depth + 1)),
            Value::Object(fields) => fields.iter().try_for_each(|(key, value)| {
                self.spend(VALUE_SIZE + key.len())?;
                self.spend_on(value, depth + 1)
            }),
            _ => Ok(()),
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 > MAX_WRITTEN {
            return Err(format!("the patches of this step write more than {} MiB", MAX_WRITTEN >> 20));
        }
        Ok(())
    }
}
