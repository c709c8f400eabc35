//! The invariants that hold at every write, checked on a scenario's trace. No I/O. They are numbered as in the manual.

mod requests;
#[cfg(test)]
mod tests;
mod versions;

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::constants::SECRET_VALUE;
use super::trace::Trace;
use super::workload::Workload;

/// One invariant, broken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Violation {
    /// 0 stands for a program that has panicked or ended.
    pub(super) invariant: u8,
    pub(super) what: String,
}

impl Violation {
    pub(super) fn new(invariant: u8, what: impl Into<String>) -> Self {
        Self { invariant, what: what.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.invariant {
            0 => f.write_str(&self.what),
            number => write!(f, "invariant {number}: {}", self.what),
        }
    }
}

/// The first violation of each invariant. Later ones mostly follow from it.
pub(super) fn check(trace: &Trace, workload: &Workload) -> Vec<Violation> {
    let mut violations: Vec<Violation> = versions::check(trace).chain(requests::check(trace, workload)).collect();
    violations.sort_by_key(|violation| violation.invariant);
    violations.dedup_by_key(|violation| violation.invariant);
    violations
}

pub(super) fn contains_secret(text: &str) -> bool {
    text.contains(SECRET_VALUE) || text.contains(&BASE64_STANDARD.encode(SECRET_VALUE))
}

/// The invariant that one of the contract's rules belongs to.
fn of_rule(rule: &str) -> Violation {
    let invariant = match rule.split_once(": ").unwrap_or_default() {
        ("1", promise) if promise.contains("guarded") => 2,
        ("1" | "2", _) => 1,
        ("3", promise) if promise.contains("lastTransitionTime") => 5,
        ("3", _) => 4,
        ("4", promise) if promise.contains("pause") => 9,
        ("5", _) => 3,
        ("9", _) => 16,
        _ => 13,
    };
    Violation::new(invariant, format!("it breaks the contract's item {rule}"))
}
