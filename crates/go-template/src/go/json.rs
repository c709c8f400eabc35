//! Go's `json.Marshal`, whose exact bytes matter because compositions hash them.

use std::borrow::Cow;

use super::strings::runes;
use super::{Error, check_length, deeper, float, strconv};

/// The top level of a value, as JSON sees it.
pub enum Json<'a, V: Clone> {
    /// `null`
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float, which must be finite.
    Float(f64),
    /// A string, which need not be UTF-8.
    Text(Cow<'a, [u8]>),
    /// An array.
    List(Cow<'a, [V]>),
    /// An object's fields, in the order in which they are written.
    Fields(Vec<(String, V)>),
}

/// A value that can be written as JSON.
pub trait Marshal: Clone {
    /// Its top level.
    fn json(&self) -> Json<'_, Self>;
}

/// How JSON is laid out and escaped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// No spaces, and the characters that are special in HTML are escaped.
    Compact,
    /// Indented by two.
    Pretty,
    /// Compact, without the escapes for HTML.
    Raw,
}

/// A value as JSON.
pub fn marshal<V: Marshal>(value: &V, style: Style) -> Result<String, Error> {
    let mut writer = Writer { style, out: String::new() };
    writer.value(value, 0).map(|()| writer.out)
}

struct Writer {
    style: Style,
    out: String,
}

impl Writer {
    fn value<V: Marshal>(&mut self, value: &V, depth: usize) -> Result<(), Error> {
        match value.json() {
            Json::Null => self.out.push_str("null"),
            Json::Bool(flag) => self.out.push_str(&flag.to_string()),
            Json::Int(number) => self.out.push_str(&number.to_string()),
            Json::Float(number) => self.out.push_str(&float(number)?),
            Json::Text(text) => string(&text, self.style, &mut self.out),
            Json::List(items) => self.container(['[', ']'], items.iter().map(|item| (None, item)), depth)?,
            Json::Fields(fields) => self.container(['{', '}'], fields.iter().map(|(k, v)| (Some(k), v)), depth)?,
        }
        check_length(self.out.len())
    }

    fn container<'a, V: Marshal + 'a>(
        &mut self,
        [opening, closing]: [char; 2],
        entries: impl ExactSizeIterator<Item = (Option<&'a String>, &'a V)>,
        depth: usize,
    ) -> Result<(), Error> {
        self.out.push(opening);
        let count = entries.len();
        for (position, (key, value)) in entries.enumerate() {
            self.new_line(depth + 1);
            if let Some(key) = key {
                string(key.as_bytes(), self.style, &mut self.out);
                self.out.push_str(if self.style == Style::Pretty { ": " } else { ":" });
            }
            self.value(value, deeper(depth)?)?;
            if position + 1 < count { self.out.push(',') } else { self.new_line(depth) }
        }
        self.out.push(closing);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.style == Style::Pretty {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n("  ", depth));
        }
    }
}

fn float(number: f64) -> Result<String, Error> {
    match number.abs() {
        magnitude if !magnitude.is_finite() => Err(Error::NotFinite),
        0.0 | 1e-6..1e21 => Ok(strconv::format_float(number)),
        magnitude => {
            let sign = if number < 0.0 { "-" } else { "" };
            Ok(format!("{sign}{}", float::scientific(magnitude, None).replace("e-0", "e-")))
        }
    }
}

fn string(text: &[u8], style: Style, out: &mut String) {
    out.push('"');
    for rune in runes(text) {
        match rune {
            Ok(special @ ('"' | '\\')) => out.extend(['\\', special]),
            Ok('\u{8}') => out.push_str("\\b"),
            Ok('\u{c}') => out.push_str("\\f"),
            Ok('\n') => out.push_str("\\n"),
            Ok('\r') => out.push_str("\\r"),
            Ok('\t') => out.push_str("\\t"),
            Ok(html @ ('<' | '>' | '&')) if style == Style::Raw => out.push(html),
            Ok(special @ (..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}')) => {
                out.push_str(&format!("\\u{:04x}", u32::from(special)));
            }
            Ok(plain) => out.push(plain),
            Err(_) => out.push_str("\\ufffd"),
        }
    }
    out.push('"');
}
