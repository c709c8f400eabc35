//! How one verb, with its flags, prints one value.

use super::strings::{lossy, runes};
use super::{Any, Detail, Error, Shape, check_length, deeper, float, strconv};

/// A `%` directive.
#[derive(Clone, Copy, Default)]
pub(super) struct Spec {
    pub(super) verb: char,
    pub(super) width: usize,
    pub(super) precision: Option<usize>,
    pub(super) minus: bool,
    pub(super) plus: bool,
    pub(super) sharp: bool,
    pub(super) space: bool,
    pub(super) zero: bool,
    detail: Detail,
}

impl Spec {
    /// `%v`
    pub(super) fn plain() -> Self {
        Self { verb: 'v', ..Self::default() }
    }

    pub(super) fn print<V: Any>(mut self, value: &V, out: &mut Vec<u8>) -> Result<(), Error> {
        self.zero &= !self.minus;
        if matches!(self.verb, 'v' | 'w') {
            let detail = match (self.sharp, self.plus) {
                (true, _) => Detail::Source,
                (_, true) => Detail::FieldNames,
                _ => Detail::Plain,
            };
            self = Self { detail, sharp: false, plus: false, ..self };
        }
        match (self.verb, value.shape()) {
            ('v', Shape::Nil) | ('T', Shape::Nil) => self.pad(b"<nil>", out),
            (verb, Shape::Nil) => out.extend(format!("%!{verb}(<nil>)").bytes()),
            ('T', _) => self.pad(self.truncate(value.type_name().as_bytes()), out),
            ('p' | 'w', _) => self.mismatch(value, 0, out)?,
            _ => self.value(value, 0, out)?,
        }
        check_length(out.len())
    }

    fn value<V: Any>(self, value: &V, depth: usize, out: &mut Vec<u8>) -> Result<(), Error> {
        if let Some(text) = value.text_for(self.verb, self.detail)? {
            self.text(&text, out);
            return check_length(out.len());
        }
        let fits = match value.shape() {
            Shape::Opaque => return Err(Error::Unsupported),
            Shape::Nil => {
                out.extend_from_slice(if self.is_source() { b"interface {}(nil)" } else { b"<nil>" });
                Some(())
            }
            Shape::Bool(flag) => matches!(self.verb, 't' | 'v').then(|| self.pad(flag.to_string().as_bytes(), out)),
            Shape::Int(number) => self.integer(number, out),
            Shape::Float(number) => self.float(number, out),
            Shape::Text(text) => self.text(text, out),
            Shape::List(items) => return self.container(value, "[", items.iter().map(|item| (None, item)), depth, out),
            Shape::Map(map) => return self.container(value, "map[", map.iter().map(|(k, v)| (Some(k), v)), depth, out),
        };
        fits.map_or_else(|| self.mismatch(value, depth, out), Ok)?;
        check_length(out.len())
    }

    /// The verb applies to each key and element.
    fn container<'a, V: Any + 'a>(
        self,
        container: &V,
        opening: &str,
        entries: impl Iterator<Item = (Option<&'a String>, &'a V)>,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let (opening, separator, closing) =
            if self.is_source() { ([container.type_name(), "{"], ", ", b'}') } else { ([opening, ""], " ", b']') };
        out.extend(opening.concat().bytes());
        for (position, (key, value)) in entries.enumerate() {
            if position > 0 {
                out.extend(separator.bytes());
            }
            if let Some(key) = key {
                if self.text(key.as_bytes(), out).is_none() {
                    out.extend(format!("%!{}(string=", self.verb).bytes());
                    self.pad(self.truncate(key.as_bytes()), out);
                    out.push(b')');
                }
                out.push(b':');
            }
            self.value(value, deeper(depth)?, out)?;
        }
        out.push(closing);
        check_length(out.len())
    }

    /// `%!d(string=text)`
    fn mismatch<V: Any>(self, value: &V, depth: usize, out: &mut Vec<u8>) -> Result<(), Error> {
        out.extend(format!("%!{}({}=", self.verb, value.type_name()).bytes());
        Self { verb: 'v', ..self }.value(value, depth, out)?;
        out.push(b')');
        Ok(())
    }

    fn text(self, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match self.verb {
            'v' if self.is_source() => self.quoted(text, out),
            'v' | 's' => self.pad(self.truncate(text), out),
            'q' => self.quoted(text, out),
            'x' | 'X' => {
                let bytes = text.iter().take(self.precision.unwrap_or(usize::MAX));
                let pairs: Vec<_> = bytes.map(|byte| format!("{byte:02x}")).collect();
                let prefix = if self.sharp && !pairs.is_empty() { "0x" } else { "" };
                let separator = if self.space { format!(" {prefix}") } else { String::new() };
                self.pad(self.cased(format!("{prefix}{}", pairs.join(&separator))).as_bytes(), out);
            }
            _ => return None,
        }
        Some(())
    }

    fn quoted(self, text: &[u8], out: &mut Vec<u8>) {
        let text = self.truncate(text);
        let raw = self.sharp && strconv::can_backquote(text);
        let quoted = if raw { format!("`{}`", lossy(text)) } else { strconv::quote(text, '"', self.plus) };
        self.pad(quoted.as_bytes(), out);
    }

    fn integer(self, number: i64, out: &mut Vec<u8>) -> Option<()> {
        let magnitude = number.unsigned_abs();
        let (digits, prefix) = match self.verb {
            'v' | 'd' => (magnitude.to_string(), ""),
            'b' => (format!("{magnitude:b}"), "0b"),
            'o' | 'O' => (format!("{magnitude:o}"), "0"),
            'x' => (format!("{magnitude:x}"), "0x"),
            'X' => (format!("{magnitude:X}"), "0X"),
            _ => return self.character(number, out),
        };
        let sign = self.sign(number < 0);
        let text = if number == 0 && self.precision == Some(0) {
            String::new()
        } else {
            let digits = zero_filled(&digits, self.precision.unwrap_or_else(|| self.zero_width(sign)));
            let prefix = if self.sharp && !(prefix == "0" && digits.starts_with('0')) { prefix } else { "" };
            [sign, if self.verb == 'O' { "0o" } else { "" }, prefix, &digits].concat()
        };
        self.pad_with_spaces(&text, out);
        Some(())
    }

    fn character(self, number: i64, out: &mut Vec<u8>) -> Option<()> {
        let character = u32::try_from(number).ok().and_then(char::from_u32);
        let text = character.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        match self.verb {
            'c' => self.pad(text.as_bytes(), out),
            'q' => self.pad(strconv::quote(text.as_bytes(), '\'', self.plus).as_bytes(), out),
            'U' => {
                let digits = zero_filled(&format!("{number:X}"), self.precision.unwrap_or(0).max(4));
                let shown = self.sharp && character.is_some_and(strconv::is_printable);
                self.pad_with_spaces(&if shown { format!("U+{digits} '{text}'") } else { format!("U+{digits}") }, out);
            }
            _ => return None,
        }
        Some(())
    }

    fn float(self, number: f64, out: &mut Vec<u8>) -> Option<()> {
        let magnitude = if number.is_finite() { number.abs() } else { 0.0 };
        let six = self.precision.unwrap_or(6);
        let (digits, significant) = match self.verb {
            'v' | 'g' | 'G' => (float::general(magnitude, self.precision), six),
            'e' | 'E' => (float::scientific(magnitude, Some(six)), 0),
            'f' | 'F' => (float::fixed(magnitude, Some(six)), 0),
            'x' => (float::hexadecimal(magnitude, self.precision), six),
            'X' => (float::hexadecimal(magnitude, self.precision), 0),
            'b' => (float::binary(magnitude), 0),
            _ => return None,
        };
        let sign = self.sign(number.is_sign_negative() && !number.is_nan());
        let text = if number.is_nan() {
            format!("{sign}NaN")
        } else if number.is_infinite() {
            format!("{}Inf", if sign.is_empty() { "+" } else { sign })
        } else {
            let digits = if self.sharp && self.verb != 'b' { float::with_point(&digits, significant) } else { digits };
            format!("{sign}{}", zero_filled(&self.cased(digits), self.zero_width(sign)))
        };
        self.pad_with_spaces(&text, out);
        Some(())
    }

    fn is_source(self) -> bool {
        self.detail == Detail::Source
    }

    fn sign(self, negative: bool) -> &'static str {
        match (negative, self.plus, self.space) {
            (true, _, _) => "-",
            (_, true, _) => "+",
            (_, _, true) => " ",
            _ => "",
        }
    }

    /// How many digits fill the width after the sign, if the `0` flag asks for that.
    fn zero_width(self, sign: &str) -> usize {
        if self.zero { self.width.saturating_sub(sign.len()) } else { 0 }
    }

    fn cased(self, text: String) -> String {
        if self.verb.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text }
    }

    fn truncate(self, text: &[u8]) -> &[u8] {
        let Some(precision) = self.precision else { return text };
        text.split_at(runes(text).take(precision).map(|rune| rune.map_or(1, char::len_utf8)).sum()).0
    }

    fn pad_with_spaces(self, text: &str, out: &mut Vec<u8>) {
        Self { zero: false, ..self }.pad(text.as_bytes(), out);
    }

    fn pad(self, text: &[u8], out: &mut Vec<u8>) {
        let missing = self.width - runes(text).take(self.width).count();
        let (before, after) = if self.minus { (0, missing) } else { (missing, 0) };
        out.resize(out.len() + before, if self.zero { b'0' } else { b' ' });
        out.extend_from_slice(text);
        out.resize(out.len() + after, b' ');
    }
}

fn zero_filled(digits: &str, length: usize) -> String {
    "0".repeat(length.saturating_sub(digits.len())) + digits
}
