//! What the flags decide, once they have been checked.

mod scope;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use self::scope::Scope;
use crate::model::Kind;

/// Longer than any period that a fleet's size could stretch a resync to.
pub(crate) const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// How the process is set up.
pub(crate) struct Settings {
    pub(crate) kinds: Vec<&'static Kind>,
    pub(crate) scope: Scope,
    pub(crate) gates: FeatureGates,
    pub(crate) exports_fields: bool,
    pub(crate) crosses_namespaces: bool,
    /// The namespace of the maps from accounts and teams to roles, if those are used.
    pub(crate) role_maps: Option<String>,
    pub(crate) retains: bool,
    /// The tags for every resource. Values may have placeholders.
    pub(crate) default_tags: BTreeMap<String, String>,
    /// The resync period, which is zero where no flag sets it.
    pub(crate) resync_seconds: PerKind,
    pub(crate) concurrency: PerKind,

    pub(crate) region: String,
    pub(crate) endpoint: Option<String>,
    pub(crate) identity_endpoint: Option<String>,
    pub(crate) allows_plain_http: bool,
    pub(crate) path_style: bool,
    pub(crate) call_timeout: Option<Duration>,
    /// Calls a second, by service.
    pub(crate) rate_limits: BTreeMap<String, u32>,
}

/// ACK's feature gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FeatureGates {
    pub(crate) adoption: bool,
    pub(crate) read_only: bool,
    pub(crate) team_roles: bool,
    pub(crate) service_roles: bool,
    pub(crate) role_selectors: bool,
    pub(crate) ignore_drift: bool,
}

impl Default for FeatureGates {
    fn default() -> Self {
        Self {
            adoption: true,
            read_only: true,
            team_roles: false,
            service_roles: false,
            role_selectors: false,
            ignore_drift: true,
        }
    }
}

/// A number that each kind may have its own value of.
pub(crate) struct PerKind {
    pub(crate) default: u32,
    pub(crate) own: BTreeMap<&'static str, u32>,
}

impl PerKind {
    pub(crate) fn of(&self, kind: &Kind) -> u32 {
        self.own.get(kind.name).copied().unwrap_or(self.default)
    }
}

impl Settings {
    /// The period at which a kind's settled resources are read again, if a flag fixes it.
    pub(crate) fn fixed_resync(&self, kind: &Kind) -> Option<Duration> {
        Some(Duration::from_secs(self.resync_seconds.of(kind).into())).filter(|period| !period.is_zero())
    }

    pub(crate) fn runtime(&self) -> plumb_runtime::Settings {
        let most = |numbers: &PerKind| self.kinds.iter().map(|kind| numbers.of(kind)).fold(numbers.default, u32::max);
        plumb_runtime::Settings {
            min_poll_interval: Duration::from_secs(1),
            // Each resource's reconcile schedules the next, and all that a FieldExport reads is watched.
            sync_interval: NEVER,
            concurrency: most(&self.concurrency) as usize,
            memory_budget: plumb_runtime::default_memory_budget(),
            burst: 20.0,
            reconciles_per_second: 1.0,
            cluster_scoped_events: false,
        }
    }
}

/// Refuses what is no DNS label, since a region becomes part of a host name.
pub(crate) fn check_region(region: &str) -> Result<(), String> {
    let is_label = region.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    if is_label && (1..64).contains(&region.len()) {
        Ok(())
    } else {
        Err(format!("{region:?} is not a region, such as eu-west-1"))
    }
}

/// Refuses an endpoint without TLS, since signed requests could be read and replayed on their way.
pub(crate) fn check_endpoint(url: &str, allows_plain_http: bool) -> Result<(), String> {
    let parsed = url.parse::<http::Uri>().ok().filter(|url| url.host().is_some());
    match parsed.as_ref().and_then(http::Uri::scheme_str) {
        Some("https") => Ok(()),
        Some("http") if allows_plain_http => Ok(()),
        Some("http") => Err(format!("{url:?} is not https, and --allow-unsafe-aws-endpoint-urls is not set")),
        _ => Err(format!("{url:?} is not an https URL")),
    }
}
