//! Copying, comparing and merging whole values.

use std::rc::Rc;

use super::run::Run;
use super::value::{Map, Object, Value};
use super::{CallResult, unsupported};
use crate::go::json::{Json, Marshal};
use crate::go::strings;

impl Run {
    pub(super) fn deep_copy(&self, value: &Value, depth: usize) -> CallResult<Value> {
        let depth = self.enter(value, depth)?;
        Ok(match value {
            Value::List(list) if !list.is_nil => {
                let items: CallResult<Vec<_>> = list.items.borrow().iter().map(|v| self.deep_copy(v, depth)).collect();
                Value::list(list.element, items?)
            }
            Value::Map(map) if !map.is_nil => {
                let copy = |(key, value): (&String, _)| Ok((key.clone(), self.deep_copy(value, depth)?));
                Map::new(map.element, map.entries.borrow().iter().map(copy).collect::<CallResult<_>>()?).into()
            }
            Value::Object(object) if matches!(**object, Object::Version { .. }) => {
                return Err(unsupported("copying a version"));
            }
            unchanging => unchanging.clone(),
        })
    }

    /// The copy that writing a value as JSON and reading it back would give.
    pub fn through_json(&self, value: &Value) -> CallResult<Value> {
        self.json_copy(value, 0)
    }

    fn json_copy(&self, value: &Value, depth: usize) -> CallResult<Value> {
        let depth = self.enter(value, depth)?;
        let field = |(key, value)| Ok((key, self.json_copy(&value, depth)?));
        Ok(match value.json() {
            Json::Null => Value::Nil,
            Json::Bool(flag) => flag.into(),
            Json::Int(number) => number.into(),
            Json::Float(number) => Value::number(number),
            Json::Text(text) => strings::lossy(&text).into(),
            Json::List(items) => {
                items.iter().map(|item| self.json_copy(item, depth)).collect::<CallResult<Vec<_>>>()?.into()
            }
            Json::Fields(fields) => Value::dict(fields.into_iter().map(field).collect::<CallResult<Vec<_>>>()?),
        })
    }

    /// Go's `reflect.DeepEqual`, to which an `int` never equals an `int64`.
    pub(super) fn deep_equal(&self, a: &Value, b: &Value, depth: usize) -> CallResult<bool> {
        let depth = self.enter(a, depth)?;
        if a.go_type() != b.go_type() || a.length() != b.length() {
            return Ok(false);
        }
        let all_equal = |pairs: &mut dyn Iterator<Item = (&Value, &Value)>| -> CallResult<bool> {
            for (a, b) in pairs {
                if !self.deep_equal(a, b, depth)? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        Ok(match (a, b) {
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a, _), Value::Int(b, _)) => a == b,
            (Value::Float(a), Value::Float(b)) => a == b,
            (Value::Text(_) | Value::Named(_), _) => a.as_text() == b.as_text(),
            (Value::Object(a), Value::Object(b)) => a == b,
            (Value::List(a), Value::List(b)) => {
                let (x, y) = (a.items.borrow(), b.items.borrow());
                Rc::ptr_eq(a, b) || (a.is_nil == b.is_nil && all_equal(&mut x.iter().zip(y.iter()))?)
            }
            (Value::Map(a), Value::Map(b)) => {
                let (x, y) = (a.entries.borrow(), b.entries.borrow());
                let same_keys = a.is_nil == b.is_nil && x.keys().eq(y.keys());
                Rc::ptr_eq(a, b) || (same_keys && all_equal(&mut x.values().zip(y.values()))?)
            }
            _ => a.is_absent(),
        })
    }

    /// Merges maps at every depth, in place. Unless told to overwrite, it fills in only for what is absent or empty.
    /// As in Sprig, what is taken from `source` is shared and not copied.
    pub(super) fn merge(&self, target: &Rc<Map>, source: &Rc<Map>, overwrite: bool, depth: usize) -> CallResult<()> {
        let depth = self.enter(&Rc::clone(source).into(), depth)?;
        let entries = source.entries.borrow().clone();
        for (key, new) in entries {
            let old = target.get(&key).unwrap_or(Value::Nil);
            let replace = match (&old, &new) {
                (_, Value::Nil) => overwrite,
                (Value::Map(inner), Value::Map(_)) if inner.is_nil => true,
                (Value::Map(inner), Value::Map(from)) if inner.element == from.element => {
                    self.merge(inner, from, overwrite, depth)?;
                    !old.is_true()
                }
                (Value::Map(_), Value::Map(_)) | (Value::Object(_), Value::Map(_) | Value::Object(_)) => {
                    return Err(unsupported(format!("merging {} into {}", new.go_type(), old.go_type())));
                }
                _ => overwrite || !old.is_true(),
            };
            if replace {
                self.set(target, key, new)?;
            }
        }
        Ok(())
    }
}
