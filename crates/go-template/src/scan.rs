//! Separates text from actions, and checks that blocks are balanced.
//!
//! The parser would accept an `if` without its `end`, drop all that follows a stray `end`, and trim more than Go does.
//! So it is shown only the actions.

use std::ops::Range;

use super::{CallResult, Error, unsupported};

/// How deeply blocks may nest, counting each `else if` as a level.
const MAX_BLOCKS: usize = 250;

/// What Go counts as space in an action, and trims beside one.
pub(super) const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// The marks around an action.
#[derive(Clone, Copy)]
pub struct Delimiters<'a> {
    pub(super) left: &'a str,
    pub(super) right: &'a str,
}

impl<'a> Delimiters<'a> {
    /// An empty mark stands for the usual one.
    pub fn new(left: &'a str, right: &'a str) -> Self {
        Self { left: if left.is_empty() { "{{" } else { left }, right: if right.is_empty() { "}}" } else { right } }
    }
}

#[derive(Default)]
pub(super) struct Scanned {
    /// The source with a NUL for each byte of text and comments, so that offsets stay the same.
    pub(super) masked: String,
    /// The text that is left after trimming, in order.
    pub(super) texts: Vec<Range<usize>>,
}

pub(super) fn scan(source: &str, Delimiters { left, right }: Delimiters<'_>) -> Result<Scanned, Error> {
    let (mut scanned, mut blocks) = (Scanned::default(), Blocks::default());
    let (mut done, mut trim) = (0, false);
    while let Some(start) = source[done..].find(left).map(|found| done + found) {
        let action = Action::read(source, start + left.len(), right).map_err(|why| Error::new(start, why))?;
        scanned.text(source, done..start, trim, action.trims_before);
        if let Some(body) = action.body {
            blocks.see(source[body.clone()].trim_start_matches(SPACE), start)?;
            scanned.action(source, start..action.end, body);
        }
        done = action.end;
        trim = action.trims_after;
    }
    scanned.text(source, done..source.len(), trim, false);
    scanned.mask_up_to(source.len());
    match blocks.0.pop() {
        Some(open) => Err(Error::new(open.at, format!("this `{}` has no `end`", open.keyword))),
        None => Ok(scanned),
    }
}

impl Scanned {
    fn text(&mut self, source: &str, Range { mut start, mut end }: Range<usize>, trim_start: bool, trim_end: bool) {
        if trim_start {
            start = end - source[start..end].trim_start_matches(SPACE).len();
        }
        if trim_end {
            end = start + source[start..end].trim_end_matches(SPACE).len();
        }
        if start < end {
            self.texts.push(start..end);
        }
    }

    fn action(&mut self, source: &str, whole: Range<usize>, body: Range<usize>) {
        self.mask_up_to(whole.start);
        self.masked.push_str(&source[whole]);
        // Only Go lets a pipeline end in a bar.
        if let Some(before) = source[body.clone()].trim_end_matches(SPACE).strip_suffix('|') {
            let bar = body.start + before.len();
            self.masked.replace_range(bar..=bar, " ");
        }
    }

    fn mask_up_to(&mut self, end: usize) {
        self.masked.push_str(&"\0".repeat(end - self.masked.len()));
    }
}

struct Action {
    /// What is between the marks, unless it is a comment.
    body: Option<Range<usize>>,
    end: usize,
    trims_before: bool,
    trims_after: bool,
}

impl Action {
    /// Reads on from just after the left mark.
    fn read(source: &str, inside: usize, right: &str) -> CallResult<Self> {
        let trims_before = source[inside..].strip_prefix('-').is_some_and(|rest| rest.starts_with(SPACE));
        let start = inside + if trims_before { 2 } else { 0 };
        let text = &source[start..];
        let comment = text.strip_prefix("/*");
        let length = match comment {
            Some(comment) => comment.find("*/").ok_or("this comment is not closed")? + "/**/".len(),
            None => body_length(text, right)?,
        };
        let trims_after = closes_with_trim(&text[length..], right);
        if !trims_after && !text[length..].starts_with(right) {
            return Err("a comment must end right at the closing delimiter".into());
        }
        let end = start + length + right.len() + if trims_after { 2 } else { 0 };
        Ok(Self { body: comment.is_none().then_some(start..start + length), end, trims_before, trims_after })
    }
}

fn closes_with_trim(text: &str, right: &str) -> bool {
    text.strip_prefix(SPACE).and_then(|rest| rest.strip_prefix('-')).is_some_and(|rest| rest.starts_with(right))
}

fn body_length(text: &str, right: &str) -> CallResult<usize> {
    let mut rest = text;
    while !rest.starts_with(right) && !closes_with_trim(rest, right) {
        let length = match rest.chars().next().ok_or("this action is not closed")? {
            '"' | '\'' | '`' => quoted_length(rest).ok_or("a quote in this action is not closed")?,
            '/' if rest.starts_with("/*") => return Err("a comment must start right at the opening delimiter".into()),
            odd if odd.is_whitespace() && !SPACE.contains(&odd) => {
                return Err("this action has an unusual space".into());
            }
            '(' if starts_with_declaration(&rest[1..]) => return Err(unsupported("a declaration inside parentheses")),
            other => other.len_utf8(),
        };
        rest = &rest[length..];
    }
    Ok(text.len() - rest.len())
}

/// Whether the text starts with `$name :=` or `$name =`. Go takes that after a parenthesis, and the parser does not.
fn starts_with_declaration(text: &str) -> bool {
    let Some(variable) = text.trim_start_matches(SPACE).strip_prefix('$') else { return false };
    let after = variable[first_word(variable).len()..].trim_start_matches(SPACE);
    after.starts_with(":=") || after.starts_with('=')
}

/// The length of the literal that the text starts with, quotes included.
pub(super) fn quoted_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate();
    let (_, quote) = bytes.next()?;
    loop {
        match bytes.next()? {
            (at, byte) if byte == quote => return Some(at + 1),
            (_, b'\\') if quote != b'`' => {
                bytes.next();
            }
            (_, b'\n') if quote != b'`' => return None,
            _ => {}
        }
    }
}

/// The blocks that are open, outermost first.
#[derive(Default)]
struct Blocks<'a>(Vec<Block<'a>>);

struct Block<'a> {
    keyword: &'a str,
    at: usize,
    level: usize,
    has_else: bool,
}

impl<'a> Blocks<'a> {
    fn see(&mut self, action: &'a str, at: usize) -> Result<(), Error> {
        let refuse = |message: &str| Err(Error::new(at, message));
        match (first_word(action), self.0.last_mut()) {
            ("define", Some(_)) => return refuse("`define` cannot be inside a block"),
            (keyword @ ("if" | "range" | "with" | "define" | "block"), outer) => {
                let level = outer.map_or(1, |outer| outer.level + 1);
                self.0.push(Block { keyword, at, level, has_else: false });
            }
            ("end", None) => return refuse("this `end` has no block to close"),
            ("end", Some(_)) => {
                self.0.pop();
            }
            ("else", None | Some(Block { has_else: true, .. } | Block { keyword: "define" | "block", .. })) => {
                return refuse("this `else` belongs to no `if`, `with` or `range`");
            }
            ("else", Some(block)) => match first_word(action["else".len()..].trim_start_matches(SPACE)) {
                "" => block.has_else = true,
                chained @ ("if" | "with") if chained == block.keyword => block.level += 1,
                other => return refuse(&format!("`else {other}` cannot continue `{}`", block.keyword)),
            },
            _ => {}
        }
        if self.0.last().is_some_and(|block| block.level > MAX_BLOCKS) {
            return refuse(&format!("blocks and `else if` may go at most {MAX_BLOCKS} deep"));
        }
        Ok(())
    }
}

pub(super) fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}
