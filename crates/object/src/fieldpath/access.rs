//! Reading and writing through a field path.

use serde_json::{Map, Value};

use super::{Error, FieldPath, Key, MAX_INDEX, Segment};

impl FieldPath {
    /// The value at the path. A field of `null` is not found. The empty path gives `null`, as in Crossplane.
    pub fn get<'a>(&self, object: &'a Value) -> Result<&'a Value, Error> {
        if self.0.is_empty() {
            return Ok(&Value::Null);
        }
        let mut value = object;
        for (depth, segment) in self.0.iter().enumerate() {
            value = self.step(value, segment, depth)?.ok_or_else(|| Error::NotFound(self.prefix(depth + 1)))?;
        }
        Ok(value)
    }

    /// The value at the path, without a reason for its absence. Unlike [`Self::get`], it never allocates.
    pub fn find<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        if self.0.is_empty() {
            return None;
        }
        self.0.iter().try_fold(object, |value, segment| match segment.key() {
            Key::Field(name) => value.get(name),
            Key::Index(index) => value.get(index),
        })
    }

    /// Writes the value, creating the objects and arrays on the way and padding arrays with `null`.
    /// After an error the object is as it was.
    pub fn set(&self, object: &mut Value, value: Value) -> Result<(), Error> {
        if self.0.iter().any(|segment| matches!(segment, Segment::Index(index) if *index > MAX_INDEX)) {
            return Err(Error::IndexTooHigh(self.clone()));
        }
        if self.0.is_empty() {
            return Ok(());
        }
        // A null element is padding, free to be filled. A null field is a value that someone set.
        let mut vacant = object.is_null();
        let mut slot = object;
        for (depth, segment) in self.0.iter().enumerate() {
            let key = segment.key();
            if vacant {
                *slot = key.empty_container();
            }
            slot = match (key, slot) {
                (Key::Field(name), Value::Object(fields)) => {
                    vacant = !fields.contains_key(name);
                    fields.entry(name).or_insert(Value::Null)
                }
                (Key::Index(index), Value::Array(items)) => {
                    items.resize(items.len().max(index + 1), Value::Null);
                    vacant = items[index].is_null();
                    &mut items[index]
                }
                _ => return Err(self.wrong_type(depth, key.container())),
            };
        }
        *slot = value;
        Ok(())
    }

    /// Takes the value out, if there is one. Later elements of an array move up.
    pub fn remove(&self, object: &mut Value) -> Result<Option<Value>, Error> {
        let mut parent = object;
        for (depth, segment) in self.0.iter().enumerate() {
            let last = depth + 1 == self.0.len();
            let child = match (segment.key(), parent) {
                (Key::Field(name), Value::Object(fields)) if last => return Ok(fields.remove(name)),
                (Key::Index(index), Value::Array(items)) if last => {
                    return Ok((index < items.len()).then(|| items.remove(index)));
                }
                (Key::Field(name), Value::Object(fields)) => fields.get_mut(name),
                (Key::Index(index), Value::Array(items)) => items.get_mut(index),
                (key, _) => return Err(self.wrong_type(depth, key.container())),
            };
            let Some(child) = child else { break };
            parent = child;
        }
        Ok(None)
    }

    /// The paths that exist in the object and match this one, with each wildcard replaced, in the object's order.
    pub fn expand(&self, object: &Value) -> Result<Vec<Self>, Error> {
        let mut found = Vec::new();
        self.clone().expand_from(0, object, &mut found)?;
        Ok(found)
    }

    /// Segments before `depth` are concrete and lead to `value`. Leaves the rest as it found them.
    fn expand_from(&mut self, depth: usize, value: &Value, found: &mut Vec<Self>) -> Result<(), Error> {
        match self.0.get(depth) {
            None => found.push(self.clone()),
            Some(Segment::Wildcard) => {
                let children: Vec<_> = match value {
                    Value::Array(items) => items.iter().enumerate().map(|(i, v)| (Segment::Index(i), v)).collect(),
                    Value::Object(fields) => fields.iter().map(|(k, v)| (Segment::Field(k.clone()), v)).collect(),
                    Value::Null => return Err(Error::NotFound(self.prefix(depth))),
                    _ => return Err(self.wrong_type(depth, "an array or an object")),
                };
                for (segment, child) in children {
                    self.0[depth] = segment;
                    self.expand_from(depth + 1, child, found)?;
                }
                self.0[depth] = Segment::Wildcard;
            }
            Some(segment) => {
                if let Some(child) = self.step(value, segment, depth)? {
                    self.expand_from(depth + 1, child, found)?;
                }
            }
        }
        Ok(())
    }

    fn step<'a>(&self, value: &'a Value, segment: &Segment, depth: usize) -> Result<Option<&'a Value>, Error> {
        match (segment.key(), value) {
            (Key::Field(name), Value::Object(fields)) => Ok(fields.get(name)),
            (Key::Field(_), Value::Null) => Ok(None),
            (Key::Index(index), Value::Array(items)) => Ok(items.get(index)),
            (key, _) => Err(self.wrong_type(depth, key.container())),
        }
    }

    fn wrong_type(&self, depth: usize, expected: &'static str) -> Error {
        Error::WrongType { at: self.prefix(depth), expected }
    }
}

impl Key<'_> {
    fn container(self) -> &'static str {
        match self {
            Self::Field(_) => "an object",
            Self::Index(_) => "an array",
        }
    }

    fn empty_container(self) -> Value {
        match self {
            Self::Field(_) => Value::Object(Map::new()),
            Self::Index(_) => Value::Array(Vec::new()),
        }
    }
}
