//! The record of the last create, kept in the annotations that Crossplane's providers use.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

const PENDING: &str = "crossplane.io/external-create-pending";
const SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
const FAILED: &str = "crossplane.io/external-create-failed";

/// Changes to annotations. `None` removes one.
pub(crate) type AnnotationPatch = BTreeMap<String, Option<String>>;

/// What became of an object's last create, for a provider that must tell whose a resource is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastCreate {
    /// There has been none.
    Never,
    /// It made nothing.
    Refused,
    /// It may have made something that is not all visible yet.
    Recent,
    /// Whatever it made is visible by now.
    Past,
}

impl LastCreate {
    /// Reads the record of a kind whose resources are found within `lag`.
    pub fn of(annotations: &BTreeMap<String, String>, lag: Duration) -> Self {
        if is_in_doubt(annotations, lag, Timestamp::now()) {
            Self::Recent
        } else if annotations.contains_key(FAILED) {
            Self::Refused
        } else if annotations.contains_key(PENDING) {
            Self::Past
        } else {
            Self::Never
        }
    }
}

/// Records the start of an attempt. It erases earlier outcomes, since times in whole seconds could not tell them from
/// this attempt's.
pub(crate) fn pending(now: Timestamp) -> AnnotationPatch {
    [timestamp_annotation(PENDING, now), (SUCCEEDED.into(), None), (FAILED.into(), None)].into()
}

/// Records that the attempt created the resource.
pub(crate) fn succeeded(now: Timestamp) -> AnnotationPatch {
    [timestamp_annotation(SUCCEEDED, now)].into()
}

/// Records that the attempt certainly created nothing.
pub(crate) fn failed(now: Timestamp) -> AnnotationPatch {
    [timestamp_annotation(FAILED, now)].into()
}

/// Whether the last attempt may have made something that is not visible yet.
pub(crate) fn is_in_doubt(annotations: &BTreeMap<String, String>, lag: Duration, now: Timestamp) -> bool {
    let time_of = |key: &str| annotations.get(key).and_then(|time| time.parse::<Timestamp>().ok());
    let not_failed = time_of(PENDING).filter(|pending| Some(*pending) > time_of(FAILED));
    let last = not_failed.max(time_of(SUCCEEDED));
    // A time far ahead is no reason to wait for ever.
    last.is_some_and(|then| now.duration_since(then).unsigned_abs() < lag)
}

fn timestamp_annotation(key: &str, now: Timestamp) -> (String, Option<String>) {
    (key.into(), Some(format!("{now:.0}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn in_doubt(history: &[AnnotationPatch], second: i64) -> bool {
        let merged: AnnotationPatch =
            history.iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
        let annotations = merged.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        is_in_doubt(&annotations, Duration::from_secs(30), at(second))
    }

    #[test]
    fn absence_is_doubted_for_a_while_after_a_crash_or_a_success() {
        assert!(!in_doubt(&[], 0));
        assert!(in_doubt(&[pending(at(0))], 29));
        assert!(!in_doubt(&[pending(at(0))], 30));
        assert!(in_doubt(&[pending(at(0)), succeeded(at(20))], 49));
        assert!(!in_doubt(&[pending(at(1000))], 0));
    }

    #[test]
    fn a_refusal_leaves_no_doubt_until_the_next_attempt_even_in_the_same_second() {
        assert!(!in_doubt(&[pending(at(0)), failed(at(0))], 0));
        assert!(in_doubt(&[pending(at(0)), failed(at(0)), pending(at(0))], 0));
    }
}
