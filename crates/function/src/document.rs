//! JSON that is shared between a reconcile, its functions and other reconciles.

mod protobuf;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use plumb_object::footprint;
use serde_json::{Map, Value};

/// A JSON value, in a message always an object, that is cheap to clone and copied when first changed.
///
/// It may be made of other documents, which it then shares: a pipeline's context can hold hundreds of objects that
/// every composite requires. Dereferencing such a document copies them into one tree, so code that may meet a context
/// goes by [`Document::field`] and [`Document::parts`].
#[derive(Clone, Debug)]
pub struct Document(Content);

#[derive(Clone, Debug)]
enum Content {
    Tree(Arc<Value>),
    Assembly(Arc<Assembly>),
}

#[derive(Debug)]
struct Assembly {
    parts: Parts,
    /// Made when it is first asked for.
    tree: OnceLock<Arc<Value>>,
}

/// The documents that another is made of.
#[derive(Clone, Debug, PartialEq)]
pub enum Parts {
    /// The fields of an object.
    Fields(BTreeMap<String, Document>),
    /// The items of a list.
    Items(Vec<Document>),
}

impl Parts {
    fn to_value(&self) -> Value {
        let copy = |part: &Document| part.parts().map_or_else(|| Value::clone(part), Self::to_value);
        match self {
            Self::Fields(fields) => fields.iter().map(|(name, field)| (name, copy(field))).collect(),
            Self::Items(items) => items.iter().map(copy).collect(),
        }
    }
}

impl Document {
    /// The value, to change it.
    pub fn make_mut(&mut self) -> &mut Value {
        if let Some(parts) = self.parts() {
            *self = parts.to_value().into();
        }
        match &mut self.0 {
            Content::Tree(tree) => Arc::make_mut(tree),
            Content::Assembly(_) => unreachable!("it has just become a tree"),
        }
    }

    /// The value, copied only if it is shared.
    pub fn into_value(self) -> Value {
        match self.0 {
            Content::Tree(tree) => Arc::unwrap_or_clone(tree),
            Content::Assembly(assembly) => assembly.parts.to_value(),
        }
    }

    /// The shared allocation. A step's input keeps its own for as long as its revision is in use.
    pub fn shared(&self) -> &Arc<Value> {
        match &self.0 {
            Content::Tree(tree) => tree,
            Content::Assembly(assembly) => assembly.tree.get_or_init(|| assembly.parts.to_value().into()),
        }
    }

    /// What it is made of, unless it is one tree.
    pub fn parts(&self) -> Option<&Parts> {
        match &self.0 {
            Content::Tree(_) => None,
            Content::Assembly(assembly) => Some(&assembly.parts),
        }
    }

    /// One field of an object, without a look at the others.
    pub fn field(&self, name: &str) -> Option<&Value> {
        match self.parts() {
            Some(Parts::Fields(fields)) => fields.get(name).map(Deref::deref),
            Some(Parts::Items(_)) => None,
            None => self.get(name),
        }
    }

    /// The fields of an object, each as a document. Anything else has none.
    pub fn into_fields(self) -> BTreeMap<String, Self> {
        match self.parts() {
            Some(Parts::Fields(fields)) => fields.clone(),
            Some(Parts::Items(_)) => BTreeMap::new(),
            None => match self.into_value() {
                Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, field.into())).collect(),
                _ => BTreeMap::new(),
            },
        }
    }

    /// About how much memory would be freed if it were dropped, which leaves out whatever it shares.
    pub fn unshared_bytes(&self) -> usize {
        match &self.0 {
            Content::Tree(tree) if Arc::strong_count(tree) == 1 => footprint::of_tree(tree),
            Content::Assembly(assembly) if Arc::strong_count(assembly) == 1 => match &assembly.parts {
                Parts::Fields(fields) => fields.values().map(Self::unshared_bytes).sum(),
                Parts::Items(items) => items.iter().map(Self::unshared_bytes).sum(),
            },
            _ => 0,
        }
    }
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        match (self.parts(), other.parts()) {
            (Some(mine), Some(theirs)) => mine == theirs,
            _ => self.shared() == other.shared(),
        }
    }
}

impl Default for Document {
    fn default() -> Self {
        Value::Object(Map::new()).into()
    }
}

impl Deref for Document {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.shared()
    }
}

impl From<Parts> for Document {
    fn from(parts: Parts) -> Self {
        Self(Content::Assembly(Arc::new(Assembly { parts, tree: OnceLock::new() })))
    }
}

impl From<Value> for Document {
    fn from(value: Value) -> Self {
        Arc::new(value).into()
    }
}

impl From<Arc<Value>> for Document {
    fn from(value: Arc<Value>) -> Self {
        Self(Content::Tree(value))
    }
}
