//! The dialect of `gopkg.in/yaml.v3`, which the helpers of Go templates speak. It indents by four, never folds a line,
//! and has only `true` and `false` for booleans.

use serde_json::Value;

use super::plain::{self, Plain};
use super::{Emitter, INDENT, V3_INDENT, order, scalar};

/// A value to write.
#[derive(Clone, Debug)]
pub enum Node {
    /// A string, which gets the quotes that it needs.
    Text(String),
    /// Any other scalar, as it is spelt.
    Verbatim(String),
    /// A list.
    List(Vec<Node>),
    /// Fields, in the order in which they are written.
    Fields(Vec<(String, Node)>),
}

impl Node {
    /// The fields in the order that the library gives to the keys of a map.
    pub fn map(fields: impl Iterator<Item = (String, Self)>) -> Self {
        Self::Fields(order::sorted_v3(fields))
    }

    /// One document, ending in a line break.
    pub fn to_document(&self) -> String {
        let mut emitter = Emitter { v3: true, ..Emitter::default() };
        self.write(&mut emitter, if self.is_block() { 0 } else { V3_INDENT });
        emitter.start_line(0);
        emitter.text
    }

    fn is_block(&self) -> bool {
        matches!(self, Self::List(items) if !items.is_empty()) || matches!(self, Self::Fields(all) if !all.is_empty())
    }

    fn write(&self, emitter: &mut Emitter, indent: usize) {
        match self {
            Self::Text(text) => emitter.string(text, indent),
            Self::Verbatim(text) => emitter.write(text),
            Self::List(items) if items.is_empty() => emitter.write("[]"),
            Self::Fields(fields) if fields.is_empty() => emitter.write("{}"),
            Self::List(items) => {
                for (position, item) in items.iter().enumerate() {
                    align(emitter, position > 0, indent);
                    emitter.write("- ");
                    item.write(emitter, indent + INDENT);
                }
            }
            Self::Fields(fields) => {
                for (position, (key, value)) in fields.iter().enumerate() {
                    align(emitter, position > 0, indent);
                    value.write_under(key, emitter, indent);
                }
            }
        }
    }

    fn write_under(&self, key: &str, emitter: &mut Emitter, indent: usize) {
        let inner = (indent / V3_INDENT + 1) * V3_INDENT;
        if scalar::fits_before_colon(key) {
            emitter.key(key);
            emitter.write(if self.is_block() { ":\n" } else { ": " });
        } else {
            emitter.write("? ");
            emitter.string(key, inner);
            emitter.start_line(indent);
            emitter.write(": ");
        }
        self.write(emitter, inner);
    }
}

fn align(emitter: &mut Emitter, on_a_new_line: bool, indent: usize) {
    if on_a_new_line {
        emitter.start_line(indent);
    }
    emitter.write(&" ".repeat(indent.saturating_sub(emitter.column)));
}

/// The meaning of text without quotes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// Null.
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer of 64 bits, signed or not.
    Integer(i128),
    /// Any other number, even a whole one.
    Float(f64),
    /// A date, perhaps with a time.
    Timestamp,
    /// A string.
    Text,
}

/// What text without quotes means.
pub fn resolve(text: &str) -> Scalar {
    match plain::resolve(text) {
        Plain::Other(Value::Null) => Scalar::Null,
        Plain::Other(Value::Bool(flag)) if text.len() > "yes".len() => Scalar::Bool(flag),
        Plain::Other(Value::Number(_)) => {
            let digits = text.replace('_', "");
            let integer = plain::integer(&digits).and_then(|number| number.as_i128());
            integer.map_or_else(|| digits.parse().map_or(Scalar::Text, Scalar::Float), Scalar::Integer)
        }
        Plain::NotFinite => text.replace('.', "").parse().map_or(Scalar::Text, Scalar::Float),
        _ if plain::timestamp(text).is_some() => Scalar::Timestamp,
        _ => Scalar::Text,
    }
}
