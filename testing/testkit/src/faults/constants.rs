//! The names and values on which the workloads, the function and the checks agree.

use std::time::Duration;

/// The Composition that calls the harness's function.
pub(super) const WORKING: &str = "working";
/// A Composition whose function nothing serves.
pub(super) const UNREACHABLE: &str = "unreachable";

/// Values of `spec.text` that make the function fail, never answer, and never answer the same.
pub(super) const FATAL: &str = "no-such-plan";
pub(super) const HANGING: &str = "hanging";
pub(super) const NOISY: &str = "noisy";
/// The value of `spec.text` that makes the function compose children which a slow webhook admits.
pub(super) const SLOWLY_ADMITTED: &str = "slowly-admitted";

/// Begins every Secret value. Its length is a multiple of three, so its Base64 form is the same whatever follows.
pub(super) const SECRET_VALUE: &str = "hush-do-not-tell-me-1";
/// The engine's deadline for a call, in rounds that shorten it.
pub(super) const SHORT_DEADLINE: Duration = Duration::from_secs(5);

/// Workloads are made before there is a registry, so they name this one, and an ImageConfig leads from here to that.
pub(super) const HOST: &str = "registry.invalid";

/// The label and the condition of a competing field manager.
pub(super) const THEIRS: &str = "Theirs";
