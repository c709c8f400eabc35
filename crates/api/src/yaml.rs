//! Writes YAML byte for byte as Kubernetes' Go library, `sigs.k8s.io/yaml`, does. Revision hashes depend on that, and
//! output can be compared with that of kubectl.

pub mod events;
mod order;
pub(crate) mod plain;
mod scalar;
#[cfg(test)]
mod tests;
pub mod v3;

use serde_json::{Map, Value};

const INDENT: usize = 2;
/// How far the dialect of [`v3`] indents.
const V3_INDENT: usize = 4;

/// One YAML document, without `---` and ending in a line break.
///
/// Unlike Go's library it escapes U+2028 and U+2029. Only to YAML 1.1 are they line breaks, after which that library
/// indents, so other readers, ours among them, would find spaces in the text.
pub fn to_string(value: &Value) -> String {
    document(value, Emitter::default())
}

/// One YAML document exactly as Go's library writes it, for hashing. Unlike [`to_string`], it keeps U+2028 and U+2029.
pub(crate) fn to_exact_string(value: &Value) -> String {
    document(value, Emitter { raw_separators: true, ..Emitter::default() })
}

fn document(value: &Value, mut emitter: Emitter) -> String {
    let indent = if is_block(value) { 0 } else { INDENT };
    emitter.node(value, indent);
    emitter.start_line(0);
    emitter.text
}

/// Empty collections are written as `{}` and `[]`, where a scalar would go.
fn is_block(value: &Value) -> bool {
    match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => false,
    }
}

#[derive(Default)]
struct Emitter {
    text: String,
    /// Characters since the last line break.
    column: usize,
    /// Whether strings are written in the dialect of [`v3`].
    v3: bool,
    /// Whether U+2028 and U+2029 are left unescaped.
    raw_separators: bool,
}

impl Emitter {
    /// Writes a value from here on. Its further lines start at `indent`.
    fn node(&mut self, value: &Value, indent: usize) {
        match value {
            Value::Object(fields) if !fields.is_empty() => self.mapping(fields, indent),
            Value::Array(items) if !items.is_empty() => self.sequence(items, indent),
            Value::String(text) => self.string(text, indent),
            Value::Number(number) => self.write(&scalar::number(number)),
            same_as_json => self.write(&same_as_json.to_string()),
        }
    }

    fn sequence(&mut self, items: &[Value], indent: usize) {
        for (position, item) in items.iter().enumerate() {
            if position > 0 {
                self.start_line(indent);
            }
            self.write("- ");
            self.node(item, indent + INDENT);
        }
    }

    fn mapping(&mut self, fields: &Map<String, Value>, indent: usize) {
        for (position, (key, value)) in order::sorted(fields).into_iter().enumerate() {
            if position > 0 {
                self.start_line(indent);
            }
            if scalar::fits_before_colon(key) {
                self.key(key);
                self.value_of_key(value, indent);
            } else {
                self.write("? ");
                self.string(key, indent + INDENT);
                self.start_line(indent);
                self.write(": ");
                self.node(value, indent + INDENT);
            }
        }
    }

    fn value_of_key(&mut self, value: &Value, key_indent: usize) {
        let indent = if value.is_array() { key_indent } else { key_indent + INDENT };
        self.write(":");
        if is_block(value) {
            self.start_line(indent);
        } else {
            self.write(" ");
        }
        self.node(value, indent);
    }

    fn start_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.put('\n');
        }
        self.text.extend(std::iter::repeat_n(' ', indent));
        self.column = indent;
    }

    fn write(&mut self, text: &str) {
        text.chars().for_each(|c| self.put(c));
    }

    fn put(&mut self, c: char) {
        self.text.push(c);
        self.column = if scalar::is_break(c) { 0 } else { self.column + 1 };
    }
}
