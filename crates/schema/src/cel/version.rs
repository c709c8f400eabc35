//! Kubernetes' library for semantic versions.

use cel::common::types::{BOOL_TYPE, CelBool, STRING_TYPE};
use cel::common::value::CowVal;
use cel::{Env, ExecutionError};
use semver::{BuildMetadata, Version};

use super::declare::{
    Declared, EnvExt, argument, boolean, comparisons, integer, invalid, opaque_type, string_argument, value,
};

/// A version without its build metadata, which no comparison looks at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Semver(Version);

opaque_type!(SEMVER, Semver, "kubernetes.Semver", |version| version.0.pre.len());

pub(super) fn declare(env: &mut Env) -> Declared {
    env.function("isSemver", [STRING_TYPE], |args| boolean(parse(&args).is_ok()))?;
    env.function("isSemver", [STRING_TYPE, BOOL_TYPE], |args| boolean(parse(&args).is_ok()))?;
    env.function("semver", [STRING_TYPE], |args| value(parse(&args)?))?;
    env.function("semver", [STRING_TYPE, BOOL_TYPE], |args| value(parse(&args)?))?;
    env.method(SEMVER, "major", [], |args| integer(argument::<Semver>(&args, 0)?.0.major.cast_signed()))?;
    env.method(SEMVER, "minor", [], |args| integer(argument::<Semver>(&args, 0)?.0.minor.cast_signed()))?;
    env.method(SEMVER, "patch", [], |args| integer(argument::<Semver>(&args, 0)?.0.patch.cast_signed()))?;
    comparisons::<Semver>(env)
}

/// Reads a text, after normalising it if a second argument says so.
fn parse(args: &[CowVal<'_, '_>]) -> Result<Semver, ExecutionError> {
    let text = string_argument(args, 0)?;
    let should_normalise = argument::<CelBool>(args, 1).is_ok_and(|flag| *flag.inner());
    let parsed = if should_normalise { Version::parse(&normalise(text)) } else { Version::parse(text) };
    let version = parsed.map_err(|_| invalid("semver"))?;
    Ok(Semver(Version { build: BuildMetadata::EMPTY, ..version }))
}

/// Drops a leading `v` and leading zeros, and fills in a missing minor or patch number.
fn normalise(text: &str) -> String {
    let text = text.strip_prefix('v').unwrap_or(text);
    let mut parts: Vec<&str> = text.splitn(3, '.').collect();
    for part in &mut parts {
        while let [b'0', b'0'..=b'9', ..] = part.as_bytes() {
            *part = &part[1..];
        }
    }
    parts.resize(3, "0");
    parts.join(".")
}
