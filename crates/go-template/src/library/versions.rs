//! `semver`, `semverCompare`, and the methods of a version.

use std::cmp::Ordering;

use super::constraints;
use crate::CallResult;
use crate::call::{Library, Metered, accepts};
use crate::value::{IntType, Object, Value};
use crate::version::{Version, parse};

/// A version as `semver` returns it.
struct Pointer(Version);

accepts! {
    Version, "a version", |_| {
        Value::Object(object) => match &**object {
            Object::Version { version, .. } => Some(version.clone()),
            _ => None,
        },
    }
    Pointer, "a result of `semver`", |_| {
        Value::Object(object) => match &**object {
            Object::Version { version, pointer: true } => Some(Pointer(version.clone())),
            _ => None,
        },
    }
}

pub(super) fn add(library: &mut Library) {
    library.add("semver", |original: String| {
        parse(&original).map(|parsed| Object::Version { version: Version { parsed, original }, pointer: true })
    });
    library.add("semverCompare", |Metered(constraint): Metered, version: String| {
        constraints::allow(&constraint, &parse(&version)?)
    });
}

pub(super) fn methods(library: &mut Library) {
    library.add("Major", |version: Version| unsigned(version.parsed.major));
    library.add("Minor", |version: Version| unsigned(version.parsed.minor));
    library.add("Patch", |version: Version| unsigned(version.parsed.patch));
    library.add("Prerelease", |version: Version| version.parsed.pre.to_string());
    library.add("Metadata", |version: Version| version.parsed.build.to_string());
    library.add("Original", |Pointer(version): Pointer| version.original);
    library.add("IncMajor", |version: Version| release(version.parsed.major + 1, 0, 0));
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
