//! Reads Go's syntax.
//!
//! That of Rust's libraries looks alike and differs throughout: in Go `\d`, `\s`, `\w` and `\b` are ASCII, classes do
//! not nest or intersect, a brace that starts no count is literal, `\Q…\E` quotes, and groups may share a name.

mod characters;

use regex_syntax::hir::{Capture, Class, ClassUnicode, Dot, Hir, HirKind, Look, Repetition};

use crate::Error::{self, Syntax};

/// How deeply groups and repetitions may nest. Compiling recurses.
pub(crate) const MAX_DEPTH: usize = 100;
/// Go's limit on a count, and on the product of counts that are nested.
const MAX_COPIES: u32 = 1000;

type Result<T> = std::result::Result<T, Error>;

pub(crate) struct Parsed {
    pub(crate) tree: Hir,
    /// The name of each group, by number. The whole match is group 0.
    pub(crate) names: Vec<Option<Box<str>>>,
}

pub(crate) fn pattern(source: &str) -> Result<Parsed> {
    let mut parser = Parser { rest: source, flags: Flags::default(), names: vec![None], work: 0 };
    let tree = parser.alternatives(0)?.tree;
    if parser.rest.is_empty() { Ok(Parsed { tree, names: parser.names }) } else { Err(Syntax("a `)` closes no group")) }
}

/// A choice in which the earlier branch always wins.
pub(crate) fn alternation(branches: Vec<Hir>) -> Hir {
    let choice = Hir::alternation(branches.clone());
    // The library moves a common start out of the branches. If that can match in several ways, it then tries every
    // branch on the first way, and not every way on the first branch. A branch that never matches has no such start.
    let has_several_ways = |part: &Hir| part.properties().minimum_len() != part.properties().maximum_len();
    match choice.kind() {
        HirKind::Concat(parts) if parts.iter().rev().skip(1).any(has_several_ways) => {
            Hir::alternation(branches.into_iter().chain([Hir::fail()]).collect())
        }
        _ => choice,
    }
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    names: Vec<Option<Box<str>>>,
    /// How many ranges and characters the classes have taken to spell out.
    work: usize,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    multi_line: bool,
    dot_takes_newline: bool,
    ungreedy: bool,
}

/// A part of a pattern, with the measures that are limited.
struct Part {
    tree: Hir,
    depth: usize,
    /// The greatest product of nested counts.
    copies: u32,
}

impl Part {
    fn leaf(tree: Hir) -> Self {
        Self { tree, depth: 0, copies: 1 }
    }

    fn class(class: ClassUnicode) -> Self {
        Self::leaf(Hir::class(Class::Unicode(class)))
    }

    fn joined(parts: Vec<Self>, join: fn(Vec<Hir>) -> Hir) -> Self {
        let depth = parts.iter().map(|part| part.depth).max().unwrap_or(0);
        let copies = parts.iter().map(|part| part.copies).max().unwrap_or(1);
        Self { tree: join(parts.into_iter().map(|part| part.tree).collect()), depth, copies }
    }

    fn wrapped(self, wrap: impl FnOnce(Hir) -> Hir) -> Result<Self> {
        if self.depth == MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        Ok(Self { tree: wrap(self.tree), depth: self.depth + 1, copies: self.copies })
    }
}

impl<'a> Parser<'a> {
    /// Reads up to the end of the pattern, or of the innermost of the `open` groups.
    fn alternatives(&mut self, open: usize) -> Result<Part> {
        if open > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let mut branches = vec![self.sequence(open)?];
        while self.eat("|") {
            branches.push(self.sequence(open)?);
        }
        Ok(if branches.len() == 1 { branches.remove(0) } else { Part::joined(branches, alternation) })
    }

    fn sequence(&mut self, open: usize) -> Result<Part> {
        let mut parts = Vec::new();
        let mut follows_repetition = false;
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let counts = self.counts();
            match counts {
                Some(_) if follows_repetition => return Err(Syntax("a repetition is repeated")),
                Some((min, max)) => {
                    let repeated = parts.pop().ok_or(Syntax("a repetition has nothing before it"))?;
                    parts.push(self.repetition(repeated, min, max)?);
                }
                None => self.atom(open, &mut parts)?,
            }
            follows_repetition = counts.is_some();
        }
        Ok(Part::joined(parts, Hir::concat))
    }

    /// Reads `*`, `+`, `?`, `{n}`, `{n,}` or `{n,m}`, if one is next, as the least and the most copies.
    fn counts(&mut self) -> Option<(u32, Option<u32>)> {
        for (operator, counts) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(operator) {
                return Some(counts);
            }
        }
        let (min, rest) = count(self.rest.strip_prefix('{')?)?;
        let (max, rest) = match rest.strip_prefix(',') {
            Some(rest) => count(rest).map_or((None, rest), |(max, rest)| (Some(max), rest)),
            None => (Some(min), rest),
        };
        self.rest = rest.strip_prefix('}')?;
        Some((min, max))
    }

    fn repetition(&mut self, repeated: Part, min: u32, max: Option<u32>) -> Result<Part> {
        if max.is_some_and(|max| max < min) {
            return Err(Syntax("a repetition's least count is above its greatest"));
        }
        let copies = if max == Some(0) { 1 } else { repeated.copies.saturating_mul(max.unwrap_or(min).max(1)) };
        if copies > MAX_COPIES {
            return Err(Syntax("a repetition's count, times those inside it, is above 1000"));
        }
        let greedy = self.eat("?") == self.flags.ungreedy;
        Part { copies, ..repeated }.wrapped(|sub| Hir::repetition(Repetition { min, max, greedy, sub: Box::new(sub) }))
    }

    /// Flags add no part, and quoted text adds one for each character.
    fn atom(&mut self, open: usize, parts: &mut Vec<Part>) -> Result<()> {
        if self.eat("(") {
            parts.extend(self.group(open)?);
        } else if self.eat(r"\Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            for character in quoted.chars() {
                parts.push(Part::class(self.literal(character.into())?));
            }
        } else if self.eat(".") {
            let dot = if self.flags.dot_takes_newline { Dot::AnyChar } else { Dot::AnyCharExceptLF };
            parts.push(Part::leaf(Hir::dot(dot)));
        } else if let Some(anchor) = self.anchor() {
            parts.push(Part::leaf(Hir::look(anchor)));
        } else {
            parts.push(Part::class(self.characters()?));
        }
        Ok(())
    }

    fn anchor(&mut self) -> Option<Look> {
        let (start, end) = if self.flags.multi_line { (Look::StartLF, Look::EndLF) } else { (Look::Start, Look::End) };
        let anchors = [
            ("^", start),
            ("$", end),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        anchors.into_iter().find(|(written, _)| self.eat(written)).map(|(_, anchor)| anchor)
    }

    /// Reads what follows `(`. It is no part if it only sets flags, which then hold to the end of the group around it.
    fn group(&mut self, open: usize) -> Result<Option<Part>> {
        let outer_flags = self.flags;
        let index = self.names.len() as u32;
        let mut captures = true;
        if self.rest.starts_with("?<=") || self.rest.starts_with("?<!") {
            return Err(Syntax(UNSUPPORTED_GROUP));
        } else if self.eat("?P<") || self.eat("?<") {
            let is_word =
                |name: &&str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            let name = self.until(">").filter(is_word).ok_or(Syntax("a group's name is invalid"))?;
            self.names.push(Some(name.into()));
        } else if self.eat("?") {
            self.set_flags()?;
            match self.next() {
                Some(')') => return Ok(None),
                Some(':') => captures = false,
                _ => return Err(Syntax(UNSUPPORTED_GROUP)),
            }
        } else {
            self.names.push(None);
        }

        let inner = self.alternatives(open + 1)?;
        if !self.eat(")") {
            return Err(Syntax("a group is not closed"));
        }
        self.flags = outer_flags;
        let wrap = |sub| if captures { Hir::capture(Capture { index, name: None, sub: Box::new(sub) }) } else { sub };
        inner.wrapped(wrap).map(Some)
    }

    /// Reads the flags to set and, after a `-`, those to clear.
    fn set_flags(&mut self) -> Result<()> {
        self.set_flags_to(true);
        if self.eat("-") && !self.set_flags_to(false) { Err(Syntax("no flag follows a `-`")) } else { Ok(()) }
    }

    /// Returns whether any flag was next.
    fn set_flags_to(&mut self, value: bool) -> bool {
        let letters = self.take_while(|letter| b"imsU".contains(&letter), usize::MAX);
        for letter in letters.chars() {
            match letter {
                'i' => self.flags.ignores_case = value,
                'm' => self.flags.multi_line = value,
                's' => self.flags.dot_takes_newline = value,
                _ => self.flags.ungreedy = value,
            }
        }
        !letters.is_empty()
    }

    fn eat(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        true
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next()?;
        self.rest = characters.as_str();
        Some(next)
    }

    /// `fits` must accept only ASCII.
    fn take_while(&mut self, fits: impl Fn(u8) -> bool, most: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(|byte| fits(*byte)).count());
        self.rest = rest;
        taken
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }
}

const UNSUPPORTED_GROUP: &str = "look-around and flags other than i, m, s and U are not supported";

/// The number that a text starts with, and the rest. One with a leading zero is none.
fn count(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let is_number = digits == "0" || !(digits.is_empty() || digits.starts_with('0'));
    is_number.then(|| (digits.parse().unwrap_or(u32::MAX), rest))
}
