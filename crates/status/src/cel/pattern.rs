//! `matches`, at a price that follows the size of the compiled pattern. A few bytes can stand for megabytes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use cel::common::types::{CelBool, CelString, STRING_TYPE};
use cel::common::value::CowVal;
use cel::{Env, ExecutionError};
use plumb_regexp::{Error, MAX_COMPILED_BYTES, Regexp};

use super::budget::{BYTES_PER_UNIT, refusal, spend};

/// What calls of `matches` are renamed to. No expression can name it.
pub(super) const MATCHES: &str = "@matches";

/// A smaller pattern is priced as one of this size.
const MIN_SIZE: usize = 32 << 10;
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
    pub regexp: Arc<Regexp>,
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
    let (text, pattern) = string(0).zip(string(1)).ok_or_else(refusal)?;
    with_pattern(pattern, |pattern| {
        spend(pattern.search_cost(text.len()))?;
        Ok(CowVal::owned(CelBool::from(pattern.regexp.is_match(text))))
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

/// The price is the same if the process has the pattern compiled already, so that equal evaluations end alike.
fn compile(source: &str) -> Result<Pattern, ExecutionError> {
    spend((source.len() * UNITS_PER_WRITTEN_BYTE) as u64)?;
    let compiled = plumb_regexp::compile(source);
    let size = match &compiled {
        Ok(regexp) => regexp.size().max(MIN_SIZE),
        Err(Error::TooLarge) => MAX_COMPILED_BYTES,
        Err(_) => MIN_SIZE,
    };
    spend((size / COMPILED_BYTES_PER_UNIT) as u64)?;
    let unusable = |why: Error| ExecutionError::FunctionError { function: MATCHES.into(), message: why.to_string() };
    Ok(Pattern { regexp: compiled.map_err(unusable)?, size })
}
