//! The `toFieldPath` policies, which say how a patch treats a value that is already there.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::datum::{Datum, Numbers};
use crate::input::InvalidInput;
use crate::raw::choice;

#[derive(Clone, Copy)]
pub(super) struct Merge {
    /// Whether the new value wins. Otherwise it only fills in for one that is absent, zero or empty.
    force: bool,
    /// Whether arrays are joined, in place of being treated as single values.
    append: bool,
}

impl Merge {
    /// `None` is the policy `Replace`.
    pub(super) fn compile(policy: Option<String>) -> Result<Option<Self>, InvalidInput> {
        #[derive(Deserialize)]
        enum Policy {
            Replace,
            #[serde(alias = "MergeObject")]
            MergeObjects,
            MergeObjectsAppendArrays,
            ForceMergeObjects,
            #[serde(alias = "AppendArray")]
            ForceMergeObjectsAppendArrays,
        }
        Ok(match policy.map_or(Ok(Policy::Replace), |policy| choice("policy.toFieldPath", Some(policy)))? {
            Policy::Replace => None,
            Policy::MergeObjects => Some(Self { force: false, append: false }),
            Policy::MergeObjectsAppendArrays => Some(Self { force: false, append: true }),
            Policy::ForceMergeObjects => Some(Self { force: true, append: false }),
            Policy::ForceMergeObjectsAppendArrays => Some(Self { force: true, append: true }),
        })
    }

    /// The merged value. `numbers` says how the old value holds its numbers.
    pub(super) fn apply(self, old: &Value, numbers: Numbers, new: Datum) -> Result<Value, String> {
        let new = match (old, new) {
            (_, Datum::Nil) => return Ok(Value::Null),
            // Only here, at the top, are duplicates left out. To the real function, 1 and 1.0 differ.
            (Value::Array(present), Datum::List(mut items)) if self.append => {
                let present: Vec<_> = present.iter().map(|item| Datum::read(item, numbers)).collect();
                items.retain(|item| !present.contains(item));
                if present.is_empty() && items.is_empty() { Datum::Nil } else { Datum::List(items) }
            }
            (_, new) => new,
        };
        let mut merged = old.clone();
        self.merge(&mut merged, new.into_json()?)?;
        Ok(merged)
    }

    fn merge(self, old: &mut Value, new: Value) -> Result<(), String> {
        match (old, new) {
            (Value::Object(old), Value::Object(new)) if !old.is_empty() => self.merge_objects(old, new)?,
            (Value::Object(old), Value::Object(new)) => {
                // Nulls are dropped on the way in, unless there is nothing else.
                if new.values().all(Value::is_null) { *old = new } else { self.merge_objects(old, new)? }
            }
            (Value::Array(old), Value::Array(new)) if self.append => old.extend(new),
            (old, Value::Array(_)) if self.append && !old.is_null() => {
                return Err("an array cannot be appended to a value that is not one".into());
            }
            (old, new) if self.force || is_empty(old) => *old = new,
            _ => {}
        }
        Ok(())
    }

    fn merge_objects(self, old: &mut Map<String, Value>, new: Map<String, Value>) -> Result<(), String> {
        for (key, value) in new {
            if self.force || !value.is_null() {
                self.merge(old.entry(key).or_insert(Value::Null), value)?;
            }
        }
        Ok(())
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}
