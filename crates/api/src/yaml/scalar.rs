//! Which style a string gets, where its lines fold, and how numbers are spelt.

use serde_json::Number;

use super::{Emitter, INDENT, V3_INDENT, plain};

/// A line folds at the first space beyond this column.
const WIDTH: usize = 80;
const MAX_KEY_BYTES: usize = 128;
const BOM: char = '\u{feff}';

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

impl Style {
    fn of(text: &str, Emitter { v3, raw_separators, .. }: &Emitter) -> Self {
        let is_separator = |c| !raw_separators && matches!(c, '\u{2028}' | '\u{2029}');
        let fits = |c| (is_printable(c) && !is_separator(c)) || (*v3 && c == '\t' && text.contains('\n'));
        let pairs = || text.chars().zip(text.chars().skip(1));
        let needs_escapes = !text.chars().all(fits) || pairs().any(|(a, b)| a == ' ' && is_break(b));
        if needs_escapes {
            Self::Double
        } else if text.contains('\n') {
            if text.ends_with(' ') { Self::Double } else { Self::Literal }
        } else if plain::is_ambiguous(text) || pairs().any(|(a, b)| is_break(a) && b == ' ') {
            Self::Double
        } else if has_syntax(text) {
            Self::Single
        } else {
            Self::Plain
        }
    }
}

/// Whether, without quotes, part of the text would be read as YAML's own punctuation or be trimmed.
fn has_syntax(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
        || text.contains(is_break)
}

/// Go's library escapes tabs, and everything beyond 16 bits.
fn is_printable(c: char) -> bool {
    c != BOM && matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}')
}

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub(super) fn fits_before_colon(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && !key.contains(is_break)
}

impl Emitter {
    pub(super) fn string(&mut self, text: &str, indent: usize) {
        match Style::of(text, self) {
            Style::Literal => self.literal(text, indent),
            style => self.flow(text, style, indent, if self.v3 { usize::MAX } else { WIDTH }),
        }
    }

    pub(super) fn key(&mut self, text: &str) {
        self.flow(text, Style::of(text, self), 0, usize::MAX);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.put('|');
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            let step = if self.v3 { V3_INDENT } else { INDENT };
            self.write(&step.to_string());
        }
        match text.strip_suffix(is_break) {
            None => self.put('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.put('+'),
            Some(_) => {}
        }
        // Version 3 ends the header with the text's own first line break, and so loses it.
        if !(self.v3 && text.starts_with(is_break)) {
            self.put('\n');
        }
        text.chars().for_each(|c| self.put_indented(c, indent));
    }

    fn flow(&mut self, text: &str, style: Style, indent: usize, width: usize) {
        let quote = match style {
            Style::Single => "'",
            Style::Double => "\"",
            Style::Plain | Style::Literal => "",
        };
        let escape_all = text.starts_with(BOM);
        self.write(quote);
        for (at, c) in text.char_indices() {
            let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
            let may_fold = c == ' ' && self.column > width && !before.is_empty() && !before.ends_with(' ');
            match style {
                Style::Double if escape_all || !is_printable(c) || is_break(c) || matches!(c, '"' | '\\') => {
                    self.escape(c);
                }
                Style::Double if may_fold && after.starts_with(' ') => {
                    self.start_line(indent);
                    self.put('\\');
                }
                _ if may_fold && after.starts_with(|next| next != ' ') => self.start_line(indent),
                Style::Single => {
                    self.put_indented(c, indent);
                    if c == '\'' {
                        self.put(c);
                    }
                }
                _ => self.put(c),
            }
        }
        self.write(quote);
    }

    fn put_indented(&mut self, c: char, indent: usize) {
        if self.column == 0 && !is_break(c) {
            self.start_line(indent);
        }
        self.put(c);
    }

    fn escape(&mut self, c: char) {
        const SPECIAL: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{a0}\u{2028}\u{2029}";
        const LETTERS: &str = "0abtnvfre\"\\N_LP";
        self.put('\\');
        match (SPECIAL.chars().zip(LETTERS.chars()).find(|(special, _)| *special == c), u32::from(c)) {
            (Some((_, letter)), _) => self.put(letter),
            (None, code @ ..=0xff) => self.write(&format!("x{code:02X}")),
            (None, code @ ..=0xffff) => self.write(&format!("u{code:04X}")),
            (None, code) => self.write(&format!("U{code:08X}")),
        }
    }
}

/// Whole numbers that fit 64 bits as integers, and the rest in Go's shortest `%g`.
pub(super) fn number(number: &Number) -> String {
    let number = plain::whole(number);
    // The digits are serde_json's, which breaks ties as Go does. The standard library does not.
    let text = number.to_string();
    match number.as_f64().filter(|_| number.is_f64()).and_then(decimal_exponent) {
        Some(exponent) if !(-4..6).contains(&exponent) => format!("{}e{exponent:+03}", mantissa(&text)),
        _ => text,
    }
}

fn decimal_exponent(float: f64) -> Option<i32> {
    format!("{float:e}").split_once('e')?.1.parse().ok()
}

/// The sign and the significant digits of a number, with a point after the first.
fn mantissa(number: &str) -> String {
    let digits: String = number.chars().take_while(|c| *c != 'e').filter(char::is_ascii_digit).collect();
    let mut mantissa = digits.trim_matches('0').to_owned();
    if mantissa.len() > 1 {
        mantissa.insert(1, '.');
    }
    if number.starts_with('-') { format!("-{mantissa}") } else { mantissa }
}
