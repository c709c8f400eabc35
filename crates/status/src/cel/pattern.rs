//! `matches`, at a price that follows the size of the compiled pattern. A few bytes can stand for megabytes.

use std::cell::RefCell;
use std::collections::HashMap;

use cel::common::types::{CelBool, CelString, STRING_TYPE};
use cel::common::value::CowVal;
use cel::{Env, ExecutionError};
use regex::{Regex, RegexBuilder};

use super::budget::{BYTES_PER_UNIT, spend};

/// What calls of `matches` are renamed to. No expression can name it.
pub(super) const MATCHES: &str = "@matches";

/// The library does not tell a pattern's size, so these limits are tried in turn.
const SIZES: [usize; 5] = [32 << 10, 128 << 10, 512 << 10, 2 << 20, 10 << 20];
const COMPILED_BYTES_PER_UNIT: usize = 32;
/// Three bytes can name a class of a thousand ranges, which is spelt out before any limit applies.
const UNITS_PER_WRITTEN_BYTE: usize = 32;
/// At worst a search visits every state for every byte.
const SEARCHED_BYTES_PER_UNIT: usize = 8 << 10;

thread_local! {
    /// The patterns that this evaluation has paid for.
    static COMPILED: RefCell<HashMap<String, Pattern>> = RefCell::default();
}

/// A regular expression whose compilation has been paid for.
pub struct Pattern {
    /// Each search with it has yet to be paid for.
    pub regex: Regex,
    size: usize,
}

impl Pattern {
    /// What one search through this many bytes may cost.
    pub fn search_cost(&self, bytes: usize) -> u64 {
        (bytes / BYTES_PER_UNIT).saturating_mul(self.size / SEARCHED_BYTES_PER_UNIT) as u64
    }
}

pub(super) fn declare(env: &mut Env) {
    // Only a second declaration could fail, and then no call would evaluate.
    let _ = env.add_overload(MATCHES, MATCHES, vec![STRING_TYPE, STRING_TYPE], matches);
    let _ = env.add_member_overload(MATCHES, "string.@matches", STRING_TYPE, vec![STRING_TYPE], matches);
}

pub(super) fn forget() {
    COMPILED.take();
}

fn matches<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let string = |index: usize| Some(arguments.get(index)?.downcast_ref::<CelString>()?.inner());
    let (text, pattern) = string(0).zip(string(1)).ok_or_else(unusable)?;
    with_pattern(pattern, |pattern| {
        spend(pattern.search_cost(text.len()))?;
        Ok(CowVal::owned(CelBool::from(pattern.regex.is_match(text))))
    })
}

/// Lends a compiled pattern, which the present evaluation pays for on its first use.
pub fn with_pattern<T>(
    source: &str,
    search: impl FnOnce(&Pattern) -> Result<T, ExecutionError>,
) -> Result<T, ExecutionError> {
    COMPILED.with_borrow_mut(|compiled| match compiled.get(source) {
        Some(known) => search(known),
        None => search(compiled.entry(source.to_owned()).or_insert(compile(source)?)),
    })
}

fn compile(pattern: &str) -> Result<Pattern, ExecutionError> {
    for size in SIZES {
        spend((size / COMPILED_BYTES_PER_UNIT + pattern.len() * UNITS_PER_WRITTEN_BYTE) as u64)?;
        match RegexBuilder::new(pattern).size_limit(size).build() {
            Ok(regex) => return Ok(Pattern { regex, size }),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(_) => break,
        }
    }
    Err(unusable())
}

fn unusable() -> ExecutionError {
    ExecutionError::FunctionError { function: "matches".into(), message: String::new() }
}
