//! Semantic versions, read as leniently as Sprig does.

use std::fmt;

use semver::{BuildMetadata, Prerelease};

use crate::CallResult;

/// A parsed version, with the text that it was read from.
#[derive(Clone, PartialEq)]
pub struct Version {
    pub(crate) parsed: semver::Version,
    pub(crate) original: String,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parsed.fmt(f)
    }
}

/// Parses a version. A `v` may come first, numbers may start with zeros, and the last two may be left out.
pub(super) fn parse(text: &str) -> CallResult<semver::Version> {
    read(text.strip_prefix('v').unwrap_or(text)).ok_or_else(|| "this is not a semantic version".into())
}

fn read(text: &str) -> Option<semver::Version> {
    let (text, build) = suffix(text, '+')?;
    let (text, pre) = suffix(text, '-')?;
    let numbers = text.split('.').map(|number| number.parse::<i64>().ok().map(i64::unsigned_abs));
    let numbers = numbers.collect::<Option<Vec<_>>>().filter(|numbers| numbers.len() <= 3)?;
    let [major, minor, patch] = [0, 1, 2].map(|position| numbers.get(position).copied().unwrap_or(0));
    Some(semver::Version {
        major,
        minor,
        patch,
        pre: Prerelease::new(pre).ok()?,
        build: BuildMetadata::new(build).ok()?,
    })
}

/// Splits at the mark, after which there must be something.
fn suffix(text: &str, mark: char) -> Option<(&str, &str)> {
    text.split_once(mark).map_or(Some((text, "")), |parts| (!parts.1.is_empty()).then_some(parts))
}
