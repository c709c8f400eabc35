//! Semantic versions, read as leniently as Sprig does.

use std::cmp::Ordering;
use std::fmt;

use semver::{BuildMetadata, Prerelease};

use super::constraints;
use crate::CallResult;
use crate::call::{Examined, Library, accepts};
use crate::object::Object;
use crate::value::{IntType, Value};

/// A parsed version, with the text that it was read from.
#[derive(Clone, PartialEq)]
pub struct Version {
    parsed: semver::Version,
    original: String,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parsed.fmt(f)
    }
}

/// A version as `semver` returns it.
struct Pointer(Version);

accepts! {
    Version, "a version", |_| {
        Value::Object(it) => if let Object::Version { version, .. } = &**it { Some(version.clone()) } else { None },
    }
    Pointer, "a result of `semver`", |_| {
        Value::Object(it) => if let Object::Version { version, pointer: true } = &**it { Some(Pointer(version.clone())) } else { None },
    }
}

pub(super) fn add(library: &mut Library) {
    library.add("semver", |original: String| {
        parse(&original).map(|parsed| Object::Version { version: Version { parsed, original }, pointer: true })
    });
    library.add("semverCompare", |Examined(constraint): Examined, version: String| {
        constraints::allow(&constraint, &parse(&version)?)
    });
}

pub(super) fn methods(library: &mut Library) {
    library.add("Major", |it: Version| unsigned(it.parsed.major));
    library.add("Minor", |it: Version| unsigned(it.parsed.minor));
    library.add("Patch", |it: Version| unsigned(it.parsed.patch));
    library.add("Prerelease", |it: Version| it.parsed.pre.to_string());
    library.add("Metadata", |it: Version| it.parsed.build.to_string());
    library.add("Original", |Pointer(it): Pointer| it.original);
    library.add("IncMajor", |it: Version| release(it.parsed.major + 1, 0, 0));
    library.add("IncMinor", |Version { parsed, .. }: Version| release(parsed.major, parsed.minor + 1, 0));
    library.add("IncPatch", |Version { parsed, .. }: Version| {
        release(parsed.major, parsed.minor, parsed.patch + u64::from(parsed.pre.is_empty()))
    });
    library.add("Compare", |a: Pointer, b: Pointer| order(a, b) as isize);
    library.add("Equal", |a: Pointer, b: Pointer| order(a, b).is_eq());
    library.add("LessThan", |a: Pointer, b: Pointer| order(a, b).is_lt());
    library.add("LessThanEqual", |a: Pointer, b: Pointer| order(a, b).is_le());
    library.add("GreaterThan", |a: Pointer, b: Pointer| order(a, b).is_gt());
    library.add("GreaterThanEqual", |a: Pointer, b: Pointer| order(a, b).is_ge());
}

fn unsigned(number: u64) -> CallResult<Value> {
    Ok(Value::Int(number.try_into().map_err(|_| "the number is beyond 2^63")?, IntType::Uint64))
}

fn release(major: u64, minor: u64, patch: u64) -> Object {
    let parsed = semver::Version::new(major, minor, patch);
    Object::Version { version: Version { original: parsed.to_string(), parsed }, pointer: false }
}

fn order(Pointer(a): Pointer, Pointer(b): Pointer) -> Ordering {
    a.parsed.cmp_precedence(&b.parsed)
}

/// A `v` may come first, numbers may start with zeros, and the last two may be left out.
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
