//! Go's regular expressions, rewritten for the `regex` crate.
//!
//! The two match alike but read differently: in Go `\d`, `\s`, `\w` and `\b` are ASCII, classes do not nest or
//! intersect, a brace that starts no count is literal, and `\Q…\E` quotes.

use regex::{Regex, RegexBuilder};

/// Rewriting looks ahead for what closes a count or a class, which can take the square of this.
const MAX_WRITTEN_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_REPEAT: u32 = 1000;

/// Compiles a pattern as Go would, or says what is wrong with it.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > MAX_WRITTEN_BYTES {
        return Err(format!("a pattern may have at most {} KiB", MAX_WRITTEN_BYTES >> 10));
    }
    let rewritten = Rewriter { rest: pattern, out: String::new() }.pattern()?;
    RegexBuilder::new(&rewritten).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| {
        // The lines before the last quote the rewritten pattern, which the user never saw.
        error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
    })
}

struct Rewriter<'a> {
    rest: &'a str,
    out: String,
}

type SyntaxResult<T> = Result<T, &'static str>;

impl<'a> Rewriter<'a> {
    fn pattern(mut self) -> SyntaxResult<String> {
        let mut after_repeat = false;
        while !self.rest.is_empty() {
            let repeat = self.repeat()?;
            if repeat && after_repeat {
                return Err("a repetition is repeated");
            }
            after_repeat = repeat;
            if !repeat {
                self.atom()?;
            }
        }
        Ok(self.out)
    }

    /// Copies a repetition operator, if one is next.
    fn repeat(&mut self) -> SyntaxResult<bool> {
        let length = if self.rest.starts_with(['*', '+', '?']) { Some(1) } else { counted_length(self.rest)? };
        let Some(length) = length else { return Ok(false) };
        self.copy(length);
        if self.eat("?") {
            self.out.push('?');
        }
        Ok(true)
    }

    fn atom(&mut self) -> SyntaxResult<()> {
        if self.eat("(?") {
            return self.group();
        } else if self.eat("[") {
            return self.class();
        } else if self.eat(r"\Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            self.out.push_str(&regex::escape(quoted));
        } else if self.rest.starts_with(['(', ')', '|', '.', '^', '$']) {
            self.copy(1);
        } else if let Some(known) = self.one_of(&ANCHORS) {
            self.out.push_str(known);
        } else if !self.named_class()? {
            let literal = self.character()?;
            self.literal(literal);
        }
        Ok(())
    }

    /// What follows `(?`: a name or flags.
    fn group(&mut self) -> SyntaxResult<()> {
        if self.eat("P<") || self.eat("<") {
            let word = |name: &&str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            let name = self.until(">").filter(word).ok_or("a group's name is invalid")?;
            // Only Go takes a name twice, or one that starts with a digit. Such a group keeps its number.
            let opening = format!("(?P<{name}>");
            let unnamed = name.starts_with(|first: char| first.is_ascii_digit()) || self.out.contains(&opening);
            self.out.push_str(if unnamed { "(" } else { &opening });
            return Ok(());
        }
        let flags = self.rest.bytes().take_while(|flag| b"imsU-".contains(flag)).count();
        if !self.rest[flags..].starts_with([':', ')']) {
            return Err("look-around and flags other than i, m, s and U are not supported");
        }
        if !self.eat(")") {
            self.out.push_str("(?");
            self.copy(flags + 1);
        }
        Ok(())
    }

    /// What follows `[`.
    fn class(&mut self) -> SyntaxResult<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        loop {
            if !self.posix_class()? && !self.named_class()? {
                let low = self.character()?;
                self.literal(low);
                if !self.rest.starts_with("-]") && self.eat("-") {
                    let high = self.character()?;
                    self.out.push('-');
                    self.literal(high);
                }
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    /// Copies `[:alpha:]` and its like, if one is next.
    fn posix_class(&mut self) -> SyntaxResult<bool> {
        let Some((name, _)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(false);
        };
        let mut known =
            "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit".split(' ');
        known.find(|known| *known == name.strip_prefix('^').unwrap_or(name)).ok_or("a class name is unknown")?;
        self.copy(name.len() + 4);
        Ok(true)
    }

    /// Rewrites `\d`, `\p{Greek}` and their like, if one is next.
    fn named_class(&mut self) -> SyntaxResult<bool> {
        if let Some(class) = self.one_of(&ASCII_CLASSES) {
            self.out.push_str(class);
            return Ok(true);
        }
        let negated = self.eat(r"\P");
        if !negated && !self.eat(r"\p") {
            return Ok(false);
        }
        let name = if self.eat("{") { self.until("}").map(str::to_owned) } else { self.next().map(String::from) };
        let name = name.ok_or("a Unicode class is unfinished")?;
        let letter = if negated == name.starts_with('^') { 'p' } else { 'P' };
        self.out.push_str(&format!(r"\{letter}{{{}}}", name.strip_prefix('^').unwrap_or(&name)));
        Ok(true)
    }

    /// One character, which may be escaped.
    fn character(&mut self) -> SyntaxResult<char> {
        let first = self.next().ok_or("a class is not closed")?;
        if first != '\\' {
            return Ok(first);
        }
        let octal = self.rest.bytes().take(3).take_while(|digit| (b'0'..b'8').contains(digit)).count();
        let code = |digits: Option<&str>, radix| {
            let digits = digits.filter(|digits| !digits.starts_with('+'))?;
            char::from_u32(u32::from_str_radix(digits, radix).ok()?)
        };
        let escaped = if octal > 1 || self.rest.starts_with('0') {
            code(self.take(octal), 8)
        } else if self.eat("x{") {
            code(self.until("}"), 16)
        } else if self.eat("x") {
            code(self.take(2), 16)
        } else {
            self.next().and_then(|next| match "abtnvfr".find(next).filter(|_| next != 'b') {
                Some(position) => char::from_u32(7 + position as u32),
                None => Some(next).filter(|next| next.is_ascii() && !next.is_ascii_alphanumeric()),
            })
        };
        escaped.ok_or("an escape sequence is invalid")
    }

    fn literal(&mut self, character: char) {
        self.out.push_str(&format!(r"\x{{{:x}}}", u32::from(character)));
    }

    fn one_of(&mut self, table: &[(&str, &'static str)]) -> Option<&'static str> {
        for (go, rust) in table {
            if self.eat(go) {
                return Some(rust);
            }
        }
        None
    }

    fn eat(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        true
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    fn copy(&mut self, length: usize) {
        if let Some(taken) = self.take(length) {
            self.out.push_str(taken);
        }
    }
}

const ANCHORS: [(&str, &str); 4] = [(r"\A", r"\A"), (r"\z", r"\z"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")];

const ASCII_CLASSES: [(&str, &str); 6] = [
    (r"\d", "[0-9]"),
    (r"\D", "[^0-9]"),
    (r"\s", r"[\t\n\f\r ]"),
    (r"\S", r"[^\t\n\f\r ]"),
    (r"\w", "[0-9A-Za-z_]"),
    (r"\W", "[^0-9A-Za-z_]"),
];

/// The length of the `{n}`, `{n,}` or `{n,m}` that the text starts with.
fn counted_length(text: &str) -> SyntaxResult<Option<usize>> {
    let Some((counts, _)) = text.strip_prefix('{').and_then(|rest| rest.split_once('}')) else { return Ok(None) };
    let (least, most) = counts.split_once(',').filter(|(_, most)| !most.is_empty()).unwrap_or_else(|| {
        let only = counts.strip_suffix(',').unwrap_or(counts);
        (only, only)
    });
    let is_count = |n: &str| n == "0" || !n.is_empty() && !n.starts_with('0') && n.bytes().all(|b| b.is_ascii_digit());
    if !is_count(least) || !is_count(most) {
        return Ok(None);
    }
    let allowed = most.parse().is_ok_and(|most: u32| most <= MAX_REPEAT);
    allowed.then_some(Some(counts.len() + 2)).ok_or("a repetition count is above 1000")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_limited_as_written_and_as_compiled() {
        let written = |bytes: usize| compile(&format!("[{}]", "a".repeat(bytes - 2))).map(drop);
        assert_eq!([65_536, 65_537].map(written), [Ok(()), Err("a pattern may have at most 64 KiB".into())]);
        // Each letter becomes a state of 32 bytes.
        assert!(compile("(?:a{1000}){65}").is_ok());
        assert!(compile("(?:a{1000}){66}").unwrap_err().contains("2097152"));
    }
}
