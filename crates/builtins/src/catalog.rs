//! Which packages have a built-in, and for which of their versions.

use std::fmt;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use plumb_api::package::PackageName;
use plumb_function::Function;
use semver::Version;
use serde_json::{Value, json};

use crate::input::{self, InputProblem, Program, ProgramCache};
use crate::run_env::RunEnv;
use crate::{auto_ready, environment_configs, extra_resources, go_templating, patch_and_transform};

static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    let v0 = |minor, patch| Version::new(0, minor, patch);
    vec![
        Builtin::new::<auto_ready::Settings>("function-auto-ready", v0(1, 0), v0(7, 0)),
        Builtin::new::<environment_configs::Settings>("function-environment-configs", v0(1, 0), v0(9, 3)),
        Builtin::new::<extra_resources::Settings>("function-extra-resources", v0(1, 0), v0(3, 0)),
        Builtin::new::<go_templating::Settings>("function-go-templating", v0(2, 0), v0(13, 3)),
        Builtin::new::<patch_and_transform::Resources>("function-patch-and-transform", v0(1, 0), v0(11, 3)),
    ]
});

/// A function that runs in-process in place of a package.
#[derive(Clone)]
pub struct Builtin {
    name: &'static str,
    versions: Versions,
    may_lack: bool,
    env: RunEnv,
    programs: Arc<dyn AnyProgramCache>,
}

/// The [`ProgramCache`] of whichever built-in.
trait AnyProgramCache: Send + Sync {
    fn function(&self, env: RunEnv) -> Arc<dyn Function>;
    fn check(&self, input: &Value) -> Vec<InputProblem>;
    fn reads_managed_fields(&self, input: Option<&Arc<Value>>) -> bool;
    fn lack(&self, input: &Arc<Value>) -> Option<InputProblem>;
    fn release_unused(&self);
}

impl<P: Program> AnyProgramCache for ProgramCache<P> {
    fn function(&self, env: RunEnv) -> Arc<dyn Function> {
        Arc::new(self.with_env(env))
    }

    fn check(&self, input: &Value) -> Vec<InputProblem> {
        input::check::<P>(input)
    }

    fn reads_managed_fields(&self, input: Option<&Arc<Value>>) -> bool {
        ProgramCache::reads_managed_fields(self, input)
    }

    fn lack(&self, input: &Arc<Value>) -> Option<InputProblem> {
        ProgramCache::lack(self, input)
    }

    fn release_unused(&self) {
        ProgramCache::release_unused(self);
    }
}

impl Builtin {
    fn new<P: Program>(name: &'static str, oldest: Version, baseline: Version) -> Self {
        Self {
            name,
            versions: Versions { oldest, baseline },
            may_lack: P::MAY_LACK,
            env: RunEnv::default(),
            programs: Arc::new(ProgramCache::<P>::default()),
        }
    }

    /// Stops the built-in's clock at a time.
    #[must_use]
    pub fn at(mut self, now: Timestamp) -> Self {
        self.env.now = Some(now);
        self
    }

    /// What is wrong with a step's input: the first mistake that fails every run, or else all the latent ones.
    pub fn check(&self, input: Option<&Value>) -> Vec<InputProblem> {
        self.programs.check(input.unwrap_or(&json!({})))
    }

    /// The first thing in a step's input that only the package has. The input is compiled once, for this and its runs.
    pub fn lack(&self, input: Option<&Arc<Value>>) -> Option<InputProblem> {
        self.programs.lack(input?)
    }

    /// Whether any input or run can need what only the package has.
    pub fn may_lack(&self) -> bool {
        self.may_lack
    }

    /// Whether a step with this input may look at the `managedFields` of a composite or its children.
    pub fn reads_managed_fields(&self, input: Option<&Arc<Value>>) -> bool {
        self.programs.reads_managed_fields(input)
    }

    /// The package's name, such as `function-auto-ready`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The function. All callers share its parsed inputs.
    pub fn function(&self) -> Arc<dyn Function> {
        self.programs.function(self.env.clone())
    }

    /// The versions of the package that it stands in for.
    pub fn versions(&self) -> &Versions {
        &self.versions
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.versions)
    }
}

/// A range of releases, shown as `v0.1.0 to v0.7.x`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Versions {
    oldest: Version,
    baseline: Version,
}

impl Versions {
    /// The release whose behaviour the built-in has.
    pub fn baseline(&self) -> &Version {
        &self.baseline
    }

    /// Whether the tag names a release in the range, which ends with the last patch release of the baseline.
    pub fn contains(&self, tag: &str) -> bool {
        release(tag).is_some_and(|version| {
            version.pre.is_empty()
                && version >= self.oldest
                && (version.major, version.minor) <= (self.baseline.major, self.baseline.minor)
        })
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{} to v{}.{}.x", self.oldest, self.baseline.major, self.baseline.minor)
    }
}

/// Every built-in, by name.
pub fn all() -> &'static [Builtin] {
    &BUILTINS
}

/// Drops what was compiled for revisions that are no longer in use.
pub fn release_unused() {
    all().iter().for_each(|builtin| builtin.programs.release_unused());
}

/// The built-in that stands in for this version of this package, on whichever registry.
///
/// A bare digest or a tag such as `latest` could be any version, and so has none.
pub fn for_package(package: &str) -> Option<Builtin> {
    let tag = PackageName::of(package)?.tag?;
    named(package).filter(|builtin| builtin.versions.contains(tag))
}

/// The built-in of this package, whatever its version.
pub fn named(package: &str) -> Option<Builtin> {
    let PackageName { name, tag, .. } = PackageName::of(package).filter(PackageName::is_well_known)?;
    let builtin = all().iter().find(|builtin| builtin.name == name)?;
    // Builds from source are tagged v0.0.0-DATE-COMMIT, which says nothing of their age.
    let release = tag.and_then(release).filter(|release| *release >= builtin.versions.oldest);
    Some(Builtin { env: RunEnv { release, now: None }, ..builtin.clone() })
}

fn release(tag: &str) -> Option<Version> {
    Version::parse(tag.strip_prefix('v').unwrap_or(tag)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_release_is_recognised_on_any_registry() {
        for package in [
            "registry.example/crossplane-contrib/function-auto-ready:v0.7.0",
            "registry.example:5000/cache/crossplane-contrib/function-auto-ready:v0.7.9",
            "upbound/function-auto-ready:0.2.1",
            "crossplane-contrib/function-auto-ready:v0.5.0@sha256:0a1b",
        ] {
            assert_eq!(for_package(package).map(|builtin| builtin.name()), Some("function-auto-ready"), "{package}");
        }
    }

    #[test]
    fn an_unknown_version_is_built_in_only_on_request() {
        for version in [":v0.8.0", ":v1.0.0", ":v0.0.1", ":v0.7.0-rc.1", ":v0", ":latest", "@sha256:0a1b", ""] {
            let package = format!("registry.example:5000/crossplane-contrib/function-auto-ready{version}");
            assert!(for_package(&package).is_none() && named(&package).is_some(), "{package}");
        }
    }

    #[test]
    fn a_fork_is_not_built_in() {
        for package in ["acme/function-auto-ready:v0.7.0", "function-auto-ready:v0.7.0", "upbound/other:v0.7.0", ""] {
            assert!(named(package).is_none(), "{package}");
        }
    }
}
