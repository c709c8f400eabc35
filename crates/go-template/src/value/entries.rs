//! The entries of a map, which are converted from JSON only when a template first looks at them.
//!
//! A template is given every child and every required object, and most read a few fields of a few of them.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value as Json;

use super::{Element, Map, Value};

/// How many levels of an object are put off, each by itself. That parts a status from a spec, and the name from
/// `managedFields`. What is deeper is converted with its parent.
const LAZY_LEVELS: usize = 4;

/// The entries of a [`Map`].
#[derive(Default)]
pub struct Entries {
    converted: RefCell<BTreeMap<String, Value>>,
    pending: Cell<Option<Box<Place>>>,
}

/// A part of a shared tree.
struct Place {
    root: Arc<Json>,
    path: Vec<Step>,
}

#[derive(Clone)]
enum Step {
    Field(String),
    Item(usize),
}

impl Entries {
    /// The entries, to read them.
    pub fn borrow(&self) -> Ref<'_, BTreeMap<String, Value>> {
        self.convert();
        self.converted.borrow()
    }

    pub(crate) fn borrow_mut(&self) -> RefMut<'_, BTreeMap<String, Value>> {
        self.convert();
        self.converted.borrow_mut()
    }

    /// Empties the map, and returns the values that have been made for it.
    pub(crate) fn take(&self) -> BTreeMap<String, Value> {
        self.pending.set(None);
        self.converted.take()
    }

    fn convert(&self) {
        let Some(place) = self.pending.take() else { return };
        let json = place.path.iter().fold(&*place.root, |json, step| match step {
            Step::Field(name) => &json[name],
            Step::Item(index) => &json[index],
        });
        let fields = json.as_object().into_iter().flatten();
        let entry = |(name, field): (&String, _)| (name.clone(), place.part(field, || Step::Field(name.clone())));
        self.converted.replace(fields.map(entry).collect());
    }
}

impl From<BTreeMap<String, Value>> for Entries {
    fn from(entries: BTreeMap<String, Value>) -> Self {
        Self { converted: entries.into(), pending: Cell::new(None) }
    }
}

impl Place {
    /// The value for `json`, which is one step below this place.
    fn part(&self, json: &Json, step: impl FnOnce() -> Step) -> Value {
        if self.path.len() + 1 >= LAZY_LEVELS || !(json.is_object() || json.is_array()) {
            return Value::from_object(json);
        }
        let path = self.path.iter().cloned().chain([step()]).collect();
        Self { root: Arc::clone(&self.root), path }.into_value(json)
    }

    /// The value for `json`, which is at this place.
    fn into_value(self, json: &Json) -> Value {
        match json {
            Json::Object(_) => {
                let entries = Entries { converted: RefCell::default(), pending: Cell::new(Some(Box::new(self))) };
                Value::Map(Rc::new(Map { entries, element: Element::Any, is_nil: false, changed: Cell::default() }))
            }
            Json::Array(items) => {
                let item = |(index, item)| self.part(item, || Step::Item(index));
                Value::list(Element::Any, items.iter().enumerate().map(item))
            }
            scalar => Value::from_object(scalar),
        }
    }
}

impl Value {
    /// What [`Value::from_object`] gives, at the cost of only those parts that are looked at.
    pub fn from_shared_object(json: &Arc<Json>) -> Self {
        Place { root: Arc::clone(json), path: Vec::new() }.into_value(json)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::go::json::{Style, marshal};

    fn map_under(value: &Value, key: &str) -> Rc<Map> {
        let Value::Map(map) = value else { panic!("no map") };
        let Some(Value::Map(inner)) = map.get(key) else { panic!("no map under {key}") };
        inner
    }

    #[test]
    fn only_what_is_looked_at_is_converted_and_a_change_to_it_lasts() {
        let mut json = json!({"spec": {"a": [{"b": {"c": [{"d": 1.5}]}}, [2], {}]}, "status": {"e": null}});
        let value = Value::from_shared_object(&Arc::new(json.clone()));
        map_under(&value, "status").entries.borrow_mut().insert("f".into(), true.into());
        assert!(map_under(&value, "spec").entries.converted.borrow().is_empty());
        json["status"]["f"] = true.into();
        assert_eq!(marshal(&value, Style::Raw).unwrap(), json.to_string());
    }
}
