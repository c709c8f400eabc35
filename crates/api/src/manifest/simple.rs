//! A shortcut for the simple YAML that templates write, whose parsing would otherwise be most of a reconcile.
//!
//! It reads ASCII in block style, with literal blocks, and with other scalars and flow collections that end on their
//! line. On anything else, mistakes included, it gives up, and the full parser decides. So it never has to explain
//! itself, and a property test holds it to that parser's answers.

#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

use crate::yaml::plain::{self, Plain};

/// Well within what the full parser allows.
const MAX_DEPTH: usize = 50;
/// YAML looks only so far for the colon after a key.
const MAX_KEY_BYTES: usize = 1000;

/// The document, if it is simple and ends with a line break.
pub(super) fn read(text: &str) -> Option<Value> {
    // Without an early exit, the compiler checks many bytes at once.
    let is_printable = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~' | b'\n'));
    if !is_printable || !text.ends_with('\n') {
        return None;
    }
    let mut reader = Reader { line: "", indent: 0, rest: text };
    reader.advance();
    if reader.line.is_empty() {
        return Some(Value::Null);
    }
    let root = reader.collection(0)?;
    reader.line.is_empty().then_some(root)
}

struct Reader<'a> {
    /// What is left of the current line. It is empty only at the end of the text.
    line: &'a str,
    /// The column at which that starts.
    indent: usize,
    /// The lines after it.
    rest: &'a str,
}

impl<'a> Reader<'a> {
    /// Moves to the next line that is neither blank nor a comment.
    fn advance(&mut self) {
        while let Some((indent, line, rest)) = first_line(self.rest) {
            self.rest = rest;
            if !line.is_empty() && !line.starts_with('#') {
                self.indent = indent;
                self.line = line;
                return;
            }
        }
        self.line = "";
    }

    fn is_at(&self, indent: usize) -> bool {
        !self.line.is_empty() && self.indent == indent
    }

    /// What follows the dash, if the line is an item of a list.
    fn item(&self) -> Option<&'a str> {
        self.line.strip_prefix('-').filter(|rest| rest.is_empty() || rest.starts_with(' ')).map(str::trim_ascii_start)
    }

    /// The block that starts here. A line that is indented further than it is left over, which fails the whole.
    fn collection(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            return None;
        }
        if self.item().is_some() { self.list(depth) } else { self.map(depth) }
    }

    fn list(&mut self, depth: usize) -> Option<Value> {
        let indent = self.indent;
        let mut items = Vec::new();
        while self.is_at(indent)
            && let Some(content) = self.item()
        {
            self.indent += self.line.len() - content.len();
            self.line = content;
            let is_block = self.item().is_some() || key(content).is_some();
            items.push(if is_block { self.collection(depth + 1)? } else { self.value(content, indent, depth)? });
        }
        Some(items.into())
    }

    fn map(&mut self, depth: usize) -> Option<Value> {
        let indent = self.indent;
        let mut fields = Map::new();
        while self.is_at(indent) {
            let (name, content) = key(self.line)?;
            let name = name.into_key()?;
            let mut value = self.value(content, indent, depth)?;
            // A list may be indented no further than its key.
            if is_blank(content) && value.is_null() && self.is_at(indent) && self.item().is_some() {
                value = self.list(depth + 1)?;
            }
            fields.insert(name, value);
        }
        Some(fields.into())
    }

    /// The value after a key or a dash in the column `indent`, of which `content` is on this line.
    fn value(&mut self, content: &str, indent: usize, depth: usize) -> Option<Value> {
        if is_blank(content) {
            self.advance();
            let has_block = !self.line.is_empty() && self.indent > indent;
            return if has_block { self.collection(depth + 1) } else { Some(Value::Null) };
        }
        let value = match content.trim_ascii_end() {
            "|" => format!("{}\n", self.literal(indent)?).into(),
            "|-" => self.literal(indent)?.into(),
            _ => {
                let (value, rest) = inline(content, Style::Block, depth + 1)?;
                let is_last = rest.is_empty() || (rest.starts_with(' ') && is_blank(rest.trim_ascii_start()));
                is_last.then_some(value)?
            }
        };
        self.advance();
        Some(value)
    }

    /// The lines of a literal block, without the line breaks at its end.
    fn literal(&mut self, parent: usize) -> Option<String> {
        let (margin, ..) = first_line(self.rest).filter(|(indent, line, _)| *indent > parent && !line.is_empty())?;
        let mut text = String::new();
        while let Some((indent, line, rest)) = first_line(self.rest)
            && (indent >= margin || line.is_empty())
        {
            if line.is_empty() && indent > margin {
                return None;
            }
            text.push_str(&self.rest[indent.min(margin)..self.rest.len() - rest.len()]);
            self.rest = rest;
        }
        text.truncate(text.trim_end_matches('\n').len());
        Some(text)
    }
}

/// The indentation and the content of the first line, and the lines after it.
fn first_line(text: &str) -> Option<(usize, &str, &str)> {
    let end = memchr::memchr(b'\n', text.as_bytes())?;
    let content = text[..end].trim_ascii_start();
    Some((end - content.len(), content, &text[end + 1..]))
}

fn is_blank(content: &str) -> bool {
    content.is_empty() || content.starts_with('#')
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Block,
    /// Between brackets or braces, where those and commas end a plain scalar.
    Flow,
}

enum Scalar<'a> {
    Plain(&'a str),
    Quoted(String),
}

impl Scalar<'_> {
    fn into_value(self) -> Option<Value> {
        match self {
            Self::Quoted(text) => Some(text.into()),
            Self::Plain(text) => match plain::resolve(text) {
                Plain::Text => Some(text.into()),
                Plain::Other(value) => Some(value),
                Plain::NotFinite => None,
            },
        }
    }

    fn into_key(self) -> Option<String> {
        match self.into_value()? {
            Value::String(text) => Some(text),
            _ => None,
        }
    }
}

/// The key that a line of a block starts with, and what follows its colon.
fn key(line: &str) -> Option<(Scalar<'_>, &str)> {
    key_in(line, Style::Block)
}

fn key_in(text: &str, style: Style) -> Option<(Scalar<'_>, &str)> {
    let (name, rest) = scalar(text, style)?;
    let rest = rest.strip_prefix(':').filter(|_| text.len() - rest.len() <= MAX_KEY_BYTES)?;
    // As in JSON, a value in braces may follow a quoted key at once.
    let may_touch = style == Style::Flow && matches!(name, Scalar::Quoted(_));
    (may_touch || rest.is_empty() || rest.starts_with(' ')).then(|| (name, rest.trim_ascii_start()))
}

/// The scalar or flow collection that a text starts with, and what follows it.
fn inline(text: &str, style: Style, depth: usize) -> Option<(Value, &str)> {
    if depth > MAX_DEPTH {
        None
    } else if let Some(inside) = text.strip_prefix('[') {
        let mut items = Vec::new();
        let rest = separated(inside, ']', |text| {
            let (item, rest) = inline(text, Style::Flow, depth + 1)?;
            items.push(item);
            Some(rest)
        })?;
        Some((items.into(), rest))
    } else if let Some(inside) = text.strip_prefix('{') {
        let mut fields = Map::new();
        let rest = separated(inside, '}', |text| {
            let (name, rest) = key_in(text, Style::Flow)?;
            let (value, rest) = inline(rest, Style::Flow, depth + 1)?;
            fields.insert(name.into_key()?, value);
            Some(rest)
        })?;
        Some((fields.into(), rest))
    } else {
        let (scalar, rest) = scalar(text, style)?;
        Some((scalar.into_value()?, rest))
    }
}

/// Reads parts with commas between them, and returns what follows `closing`. `part` returns what follows one part.
fn separated<'a>(text: &'a str, closing: char, mut part: impl FnMut(&'a str) -> Option<&'a str>) -> Option<&'a str> {
    let mut text = text.trim_ascii_start();
    while !text.starts_with(closing) {
        text = part(text)?.trim_ascii_start();
        if !text.starts_with(closing) {
            text = text.strip_prefix(',')?.trim_ascii_start();
        }
    }
    text.strip_prefix(closing)
}

/// The scalar that a text starts with, and what follows it.
fn scalar(text: &str, style: Style) -> Option<(Scalar<'_>, &str)> {
    match text.as_bytes() {
        [b'"', ..] => double_quoted(&text[1..]),
        [b'\'', ..] => {
            let (content, rest) = text[1..].split_once('\'')?;
            Some((Scalar::Quoted(content.into()), rest))
        }
        [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'/' | b'_' | b'$' | b'(' | b'+' | b'^' | b'~', ..]
        | [b'-' | b'.', b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'/', ..]
        | [b'-', b'-', b'a'..=b'z', ..] => unquoted(text, style),
        _ => None,
    }
}

fn unquoted(text: &str, style: Style) -> Option<(Scalar<'_>, &str)> {
    let bytes = text.as_bytes();
    let mut end = 1;
    while let Some(&byte) = bytes.get(end) {
        match (byte, style) {
            (b':', _) if matches!(bytes.get(end + 1), None | Some(b' ')) => break,
            (b'#', _) if bytes[end - 1] == b' ' => break,
            (b',' | b']' | b'}', Style::Flow) => break,
            // Readers of YAML differ on these.
            (b':' | b'[' | b'{' | b'?', Style::Flow) => return None,
            (b'-', Style::Flow) if bytes[end - 1] == b' ' => return None,
            _ => end += 1,
        }
    }
    let content = text[..end].trim_ascii_end();
    Some((Scalar::Plain(content), &text[content.len()..]))
}

fn double_quoted(mut text: &str) -> Option<(Scalar<'_>, &str)> {
    let mut content = String::new();
    loop {
        let (run, rest) = text.split_at(memchr::memchr2(b'"', b'\\', text.as_bytes())?);
        content.push_str(run);
        content.push(match rest.as_bytes() {
            [b'"', ..] => return Some((Scalar::Quoted(content), &rest[1..])),
            [_, same @ (b'"' | b'\\'), ..] => char::from(*same),
            [_, b'n', ..] => '\n',
            [_, b't', ..] => '\t',
            _ => return None,
        });
        text = &rest[2..];
    }
}
