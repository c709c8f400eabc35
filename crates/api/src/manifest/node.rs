//! A document as it was written: values with their places. Aliases share the node of their anchor.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::Origin;
use plumb_object::fieldpath::Segment;

const BYTES_PER_VALUE: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    pub(super) line: usize,
    pub(super) column: usize,
}

impl Position {
    pub(super) const START: Self = Self { line: 1, column: 1 };

    /// Where `text` ends if it starts here.
    pub(super) fn after(self, text: &str) -> Self {
        text.chars().fold(self, |Self { line, column }, c| match c {
            '\n' => Self { line: line + 1, column: 1 },
            _ => Self { line, column: column + 1 },
        })
    }

    pub(super) fn in_file(self, file: &str) -> Origin {
        Origin { file: file.into(), line: self.line, column: self.column }
    }
}

/// A node, and the place to point at for it: that of its key, if it has one.
#[derive(Clone, Debug)]
pub(super) struct Located {
    pub(super) at: Position,
    pub(super) node: Arc<Node>,
}

#[derive(Debug)]
pub(super) struct Node {
    pub(super) content: Content,
    /// The number of values in it once aliases are expanded, with long text counting as several.
    pub(super) weight: usize,
    /// The levels of nesting in it.
    pub(super) height: usize,
}

#[derive(Debug)]
pub(super) enum Content {
    Scalar(Value),
    List(Vec<Located>),
    Object(BTreeMap<String, Located>),
}

impl Located {
    pub(super) fn new(at: Position, content: Content) -> Self {
        let add = |(weight, height): (usize, usize), key: &str, child: &Self| {
            (weight + key.len() / BYTES_PER_VALUE + child.node.weight, height.max(child.node.height + 1))
        };
        let (weight, height) = match &content {
            Content::Scalar(value) => (1 + value.as_str().map_or(0, str::len) / BYTES_PER_VALUE, 0),
            Content::List(items) => items.iter().fold((1, 1), |sum, item| add(sum, "", item)),
            Content::Object(fields) => fields.iter().fold((1, 1), |sum, (key, field)| add(sum, key, field)),
        };
        Self { at, node: Arc::new(Node { content, weight, height }) }
    }

    pub(super) fn value(&self) -> Value {
        match &self.node.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::value).collect(),
            Content::Object(fields) => fields.iter().map(|(key, field)| (key, field.value())).collect(),
        }
    }

    /// Follows the path as far as it exists.
    pub(super) fn nearest(&self, path: &[Segment]) -> &Self {
        let Some((first, rest)) = path.split_first() else { return self };
        let child = match (&self.node.content, first) {
            (Content::Object(fields), Segment::Field(name)) => fields.get(name),
            (Content::List(items), Segment::Index(index)) => items.get(*index),
            _ => None,
        };
        child.map_or(self, |child| child.nearest(rest))
    }
}
