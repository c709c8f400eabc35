//! The package manager's flags. Those of `crossplane core start` keep their names and variables.

use std::path::PathBuf;
use std::time::Duration;

use plumb_api::package::PackageKind;

/// How the package manager behaves.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Packages")]
#[group(id = "packages")]
pub struct Settings {
    /// Where pulled packages are kept [default: $XDG_CACHE_HOME/plumbline/xpkg]
    #[arg(short = 'c', long, env = "XPKG_CACHE_DIR", value_name = "DIR")]
    xpkg_cache_dir: Option<PathBuf>,

    /// Its older name
    #[arg(long, env = "CACHE_DIR", hide = true)]
    cache_dir: Option<PathBuf>,

    /// A PEM file with more authorities that may vouch for registries
    #[arg(long, env = "CA_BUNDLE_PATH", value_name = "FILE")]
    pub(crate) ca_bundle_path: Option<PathBuf>,

    /// The ServiceAccount in --namespace whose imagePullSecrets every package may use
    #[arg(long, env = "POD_SERVICE_ACCOUNT", default_value = "crossplane", value_name = "NAME")]
    pub(crate) service_account: String,

    /// What runs packages: Deployment, External for a controller of yours, or by kind, as in Provider=External
    #[arg(long, env = "PACKAGE_RUNTIME", default_value = "Deployment", value_parser = Runtimes::parse, value_name = "RUNTIME")]
    pub(crate) package_runtime: Runtimes,

    /// How many objects of packages are checked or written at once
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..), value_name = "N")]
    pub(crate) max_concurrent_package_establishers: u16,

    /// The Secret in --namespace with the certificate for calling functions, unless there is --tls-client-certs-dir
    #[arg(long, env = "TLS_CLIENT_SECRET_NAME", default_value = "crossplane-tls-client", value_name = "NAME")]
    pub(crate) tls_client_secret_name: String,

    /// How long packages' certificates are valid; each is replaced after two thirds of that, which restarts its pods
    #[arg(long, default_value = "87600h", value_parser = lifetime, value_name = "DURATION")]
    pub(crate) package_certificate_lifetime: Duration,

    /// Move a dependency to a newer version when the installed one does not fit
    #[arg(long)]
    pub(crate) enable_dependency_version_upgrades: bool,

    /// Move it to an older one too, if only such a one fits; needs upgrades
    #[arg(long)]
    pub(crate) enable_dependency_version_downgrades: bool,

    /// Always on: a signature is verified whenever an ImageConfig asks for it
    #[arg(long, hide = true)]
    enable_signature_verification: bool,

    /// Let DeploymentRuntimeConfigs shape what runs a package
    #[arg(long, default_value_t = true)]
    pub(crate) enable_deployment_runtime_configs: bool,

    /// Install providers' CRDs as ManagedResourceDefinitions
    #[arg(long, default_value_t = true)]
    pub(crate) enable_custom_to_managed_resource_conversion: bool,
}

impl Settings {
    pub(crate) fn cache_dir(&self) -> PathBuf {
        self.xpkg_cache_dir.clone().or_else(|| self.cache_dir.clone()).unwrap_or_else(plumb_xpkg::user_cache_dir)
    }
}

/// The kinds of package that another controller runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Runtimes(Vec<PackageKind>);

impl Runtimes {
    pub(crate) fn is_external(&self, kind: PackageKind) -> bool {
        self.0.contains(&kind)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut external = Vec::new();
        for setting in text.split(';') {
            let (kinds, runtime) = match setting.split_once('=') {
                None => (PackageKind::ALL.to_vec(), setting),
                Some((kind, runtime)) => (
                    vec![PackageKind::named(kind.trim()).ok_or(format!("{kind:?} is not a kind of package"))?],
                    runtime,
                ),
            };
            match runtime.trim() {
                "External" => external.extend(kinds),
                "Deployment" | "" => external.retain(|kind| !kinds.contains(kind)),
                other => return Err(format!("{other:?} must be Deployment or External")),
            }
        }
        Ok(Self(external))
    }
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = plumb_api::parse_duration(text).map_err(|error| error.to_string())?;
    let range = Duration::from_secs(3600)..=crate::certificates::AUTHORITY_LIFETIME;
    range.contains(&lifetime).then_some(lifetime).ok_or_else(|| "it must be between 1h and 87600h".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_is_chosen_for_all_kinds_or_for_each() {
        assert_eq!(Runtimes::parse("Deployment"), Ok(Runtimes(vec![])));
        assert!(Runtimes::parse("External").unwrap().is_external(PackageKind::Function));
        assert_eq!(Runtimes::parse("Provider=External;Function=Deployment"), Ok(Runtimes(vec![PackageKind::Provider])));
        assert!(Runtimes::parse("Pod").is_err() && Runtimes::parse("Widget=External").is_err());
    }
}
