//! Versions, as loosely as tags write them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use semver::{BuildMetadata, Prerelease};

use crate::error::{Error, Result, quoted};

/// A semantic version. It may start with `v` and leave out its last numbers. Two are equal if neither precedes.
#[derive(Clone, Debug)]
pub struct Version {
    pub(crate) release: [u64; 3],
    pub(crate) prerelease: Prerelease,
    text: String,
}

impl Version {
    /// Parses a version in which `x`, `X` and `*` stand for zero. Also returns how many numbers precede the first of
    /// them.
    pub(crate) fn pattern(text: &str) -> Option<(Self, usize)> {
        let (rest, build) = text.split_once('+').map_or((text, None), |(rest, build)| (rest, Some(build)));
        let (numbers, pre) = rest.split_once('-').map_or((rest, None), |(numbers, pre)| (numbers, Some(pre)));
        if [build, pre].contains(&Some("")) {
            return None;
        }
        BuildMetadata::new(build.unwrap_or_default()).ok()?;
        let prerelease = Prerelease::new(pre.unwrap_or_default()).ok()?;
        let (mut release, mut given) = ([0; 3], 0);
        for (place, part) in numbers.strip_prefix('v').unwrap_or(numbers).split('.').enumerate() {
            let slot = release.get_mut(place)?;
            let number = if matches!(part, "x" | "X" | "*") { None } else { Some(part.parse().ok()?) };
            if let Some(number) = number.filter(|_| given == place) {
                *slot = number;
                given = place + 1;
            }
        }
        Some((Self { release, prerelease, text: text.into() }, given))
    }
}

/// The tags that are versions, lowest first.
pub fn versions(tags: &[String]) -> Vec<Version> {
    let mut versions: Vec<Version> = tags.iter().filter_map(|tag| tag.parse().ok()).collect();
    // Of `v1`, `v1.0` and `v1.0.0` the last is the least likely to move, so it counts as the highest.
    versions.sort_by(|a, b| (a, a.text.len(), &a.text).cmp(&(b, b.text.len(), &b.text)));
    versions
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let has_wildcard = text.split(['-', '+']).next().is_some_and(|numbers| numbers.contains(['x', 'X', '*']));
        let parsed = Self::pattern(text).filter(|_| !has_wildcard).map(|(version, _)| version);
        parsed.ok_or_else(|| Error::invalid(format!("{} is not a semantic version", quoted(text))))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.release, &self.prerelease).cmp(&(other.release, &other.prerelease))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}
