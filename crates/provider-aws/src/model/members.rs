//! Fields that are sets of things which come and go one by one, such as a role's policies or a table's indexes.

use serde_json::{Value, json};

/// How the members of a list or a map are told apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Members {
    /// The field that names an item of a list of objects. A string is its own name, and a map has its keys.
    key: &'static str,
    /// Fields of a member that count as stated, or not, on their own.
    pub(crate) parts: &'static [&'static str],
}

impl Members {
    /// The strings of a list, or the entries of a map.
    pub(crate) const PLAIN: Self = Self::by("");

    pub(crate) const fn by(key: &'static str) -> Self {
        Self { key, parts: &[] }
    }

    pub(crate) const fn with_parts(self, parts: &'static [&'static str]) -> Self {
        Self { parts, ..self }
    }

    /// Each member with its name.
    pub(crate) fn of(self, collection: &Value) -> Vec<(&str, &Value)> {
        match collection {
            Value::Object(entries) => entries.iter().map(|(name, member)| (name.as_str(), member)).collect(),
            Value::Array(items) => items.iter().filter_map(|item| Some((self.name(item)?, item))).collect(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn get_mut<'a>(self, collection: &'a mut Value, name: &str) -> Option<&'a mut Value> {
        match collection {
            Value::Object(entries) => entries.get_mut(name),
            Value::Array(items) => items.iter_mut().find(|item| self.name(item) == Some(name)),
            _ => None,
        }
    }

    /// Adds a member of the collection `from` to another, which may be absent so far.
    pub(crate) fn copy(self, name: &str, from: &Value, to: &mut Value) {
        let Some((_, member)) = self.of(from).into_iter().find(|(other, _)| *other == name) else { return };
        match to {
            Value::Object(entries) => {
                entries.insert(name.into(), member.clone());
            }
            Value::Array(items) => items.push(member.clone()),
            _ if from.is_object() => *to = json!({name: member}),
            _ => *to = json!([member]),
        }
    }

    pub(crate) fn retain(self, collection: &mut Value, keep: impl Fn(&str) -> bool) {
        match collection {
            Value::Object(entries) => entries.retain(|name, _| keep(name)),
            Value::Array(items) => items.retain(|item| self.name(item).is_some_and(&keep)),
            _ => {}
        }
    }

    fn name(self, item: &Value) -> Option<&str> {
        item.as_str().or_else(|| item[self.key].as_str())
    }
}
