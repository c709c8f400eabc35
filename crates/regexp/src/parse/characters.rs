//! Reads the parts of a pattern that match one character: literals, escapes and classes.

use regex_syntax::hir::ClassUnicode;

use super::{Parser, Result};
use crate::Error::{self, Syntax};
use crate::{MAX_COMPILED_BYTES, class};

/// Three bytes can name hundreds of ranges, of eight bytes each, which are spelt out before any automaton is built.
const MAX_WORK: usize = MAX_COMPILED_BYTES / 8;

impl Parser<'_> {
    /// The characters that the next part matches.
    pub(super) fn characters(&mut self) -> Result<ClassUnicode> {
        if self.eat("[") {
            return self.brackets();
        }
        if let Some(class) = self.escaped_class()? {
            return Ok(class);
        }
        let code_point = self.code_point()?;
        self.literal(code_point)
    }

    pub(super) fn literal(&mut self, code_point: u32) -> Result<ClassUnicode> {
        self.finish(ClassUnicode::new(class::between(code_point, code_point)), false)
    }

    /// Reads what follows `[`. The first item may be `]`.
    fn brackets(&mut self) -> Result<ClassUnicode> {
        let is_negated = self.eat("^");
        let mut ranges = Vec::new();
        loop {
            if let Some(named) = self.posix_class()? {
                ranges.extend(named.iter());
            } else if let Some(named) = self.escaped_class()? {
                ranges.extend(named.iter());
            } else {
                let first = self.code_point()?;
                let last = if !self.rest.starts_with("-]") && self.eat("-") { self.code_point()? } else { first };
                if last < first {
                    return Err(Syntax("a range ends before it starts"));
                }
                ranges.extend(class::between(first, last));
            }
            if self.eat("]") {
                return self.finish(ClassUnicode::new(ranges), is_negated);
            }
        }
    }

    /// Reads `[:alpha:]` or its like, if one is next.
    fn posix_class(&mut self) -> Result<Option<ClassUnicode>> {
        let Some(rest) = self.rest.strip_prefix("[:") else { return Ok(None) };
        let Some((name, rest)) = rest.split_once(":]") else {
            self.spend(rest.len() / 64)?;
            return Ok(None);
        };
        self.rest = rest;
        let class = class::posix(name.strip_prefix('^').unwrap_or(name)).ok_or(Syntax("a class name is unknown"))?;
        self.finish(class, name.starts_with('^')).map(Some)
    }

    /// Reads `\d`, `\p{Greek}` or their like, if one is next. A capital letter negates it.
    fn escaped_class(&mut self) -> Result<Option<ClassUnicode>> {
        let Some(rest) = self.rest.strip_prefix('\\') else { return Ok(None) };
        let Some(letter) = rest.chars().next().filter(|letter| "dDsSwWpP".contains(*letter)) else { return Ok(None) };
        self.rest = &rest[1..];
        let is_negated = letter.is_ascii_uppercase();
        if let Some(class) = class::perl(letter.to_ascii_lowercase()) {
            return self.finish(class, is_negated).map(Some);
        }
        let name = if self.eat("{") { self.until("}").map(str::to_owned) } else { self.next().map(String::from) };
        let name = name.ok_or(Syntax("a Unicode class is unfinished"))?;
        let class = class::unicode(name.strip_prefix('^').unwrap_or(&name));
        self.finish(class.ok_or(Syntax("a Unicode class is unknown"))?, is_negated != name.starts_with('^')).map(Some)
    }

    /// Case is ignored first, so that `(?i)[^k]` matches no `K` either.
    fn finish(&mut self, mut class: ClassUnicode, is_negated: bool) -> Result<ClassUnicode> {
        let folded = if self.flags.ignores_case { class::ignore_case(&mut class) } else { 0 };
        self.spend(class.ranges().len() + folded)?;
        if is_negated {
            class.negate();
        }
        Ok(class)
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work > MAX_WORK { Err(Error::TooLarge) } else { Ok(()) }
    }

    /// Reads one character, which may be escaped.
    fn code_point(&mut self) -> Result<u32> {
        match self.next().ok_or(Syntax("a class is not closed"))? {
            '\\' => self.escape().ok_or(Syntax("an escape sequence is invalid")),
            plain => Ok(plain.into()),
        }
    }

    fn escape(&mut self) -> Option<u32> {
        let octal = self.take_while(|digit| matches!(digit, b'0'..=b'7'), 3);
        if !octal.is_empty() {
            // A single other digit would be a back-reference.
            return u32::from_str_radix(octal, 8).ok().filter(|_| octal == "0" || octal.len() > 1);
        }
        let is_hex = |digit: u8| digit.is_ascii_hexdigit();
        if self.eat("x{") {
            let code_point = u32::from_str_radix(self.take_while(is_hex, usize::MAX), 16).ok()?;
            return (self.eat("}") && code_point <= char::MAX.into()).then_some(code_point);
        }
        let character = match self.next()? {
            'x' => return u32::from_str_radix(Some(self.take_while(is_hex, 2)).filter(|it| it.len() == 2)?, 16).ok(),
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => other,
            _ => return None,
        };
        Some(character.into())
    }
}
