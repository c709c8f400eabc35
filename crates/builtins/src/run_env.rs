//! What a run depends on besides its request.

use jiff::Timestamp;
use semver::Version;

#[derive(Clone, Debug, Default)]
pub(crate) struct RunEnv {
    /// The release that the Function names, if its tag tells.
    pub(crate) release: Option<Version>,
    /// What stands in for the present.
    pub(crate) now: Option<Timestamp>,
}

impl RunEnv {
    /// Whether the Function names a release before v0.MINOR.0.
    pub(crate) fn predates(&self, minor: u64) -> bool {
        self.release.as_ref().is_some_and(|release| (release.major, release.minor) < (0, minor))
    }
}
