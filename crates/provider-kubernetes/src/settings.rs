//! The provider's flags. Those of provider-kubernetes keep their names and variables.

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::BoolishValueParser;
use plumb_managed::Failure;

/// The reason why an object is Stalled that asks for more than its author may have.
pub const TENANCY_VIOLATION: &str = "TenancyViolation";

/// How the built-in provider-kubernetes behaves.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "objects")]
#[command(about = None, long_about = None, next_help_heading = "Objects")]
pub struct Settings {
    /// The service account in --namespace that the built-in provider-kubernetes impersonates
    #[arg(long = "provider-kubernetes-service-account", default_value = "provider-kubernetes", value_name = "NAME")]
    pub(crate) provider_service_account: String,

    /// Let namespaced ProviderConfigs and Objects reach beyond their namespace in these ways
    #[arg(long, value_delimiter = ',', value_name = "WHAT")]
    allow_tenants: Vec<Permission>,

    /// Let a kubeconfig in a cluster-scoped config's Secret run exec plugins and read files
    #[arg(long)]
    trust_kubeconfig_secrets: bool,

    /// Hide Secret values in an Object's status from functions too, or with =false show them to all who can read it
    #[arg(long, env = "SANITIZE_SECRETS", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    sanitize_secrets: Option<bool>,

    /// Keep metadata.managedFields out of an Object's status.atProvider.manifest
    #[arg(long, env = "REMOVE_MANAGED_FIELDS")]
    pub(crate) remove_managed_fields: bool,

    /// Further field managers whose fields in a target become its Object's
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    pub(crate) legacy_csa_field_managers: Vec<String>,

    /// How often an Object has a reconcile though no watch has told of a change
    #[arg(long, default_value = "10m", value_parser = poll_interval, value_name = "DURATION")]
    pub(crate) poll: Duration,
}

/// Something that only cluster-scoped objects may do, unless the operator says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Permission {
    /// Take a kubeconfig from another namespace's Secret
    Secrets,
    /// Read the controller's files
    Files,
    /// Read the controller's environment
    Environment,
    /// Run a kubeconfig's exec plugin or auth provider
    Exec,
    /// Refer to objects in other namespaces, or in none
    References,
    /// Use the provider's service account, through the source InjectedIdentity
    Identity,
    /// Have a cloud identity, which makes the real provider take over, and so lifts all these limits
    CloudIdentity,
}

/// What becomes of the Secret values in a target when its Object's status shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SecretValues {
    /// They go into a Secret, from which functions and references get them.
    Hidden,
    /// Nobody gets them.
    Dropped,
    /// They are in the status.
    Shown,
}

impl Settings {
    pub(crate) fn secret_values(&self) -> SecretValues {
        match self.sanitize_secrets {
            None => SecretValues::Hidden,
            Some(true) => SecretValues::Dropped,
            Some(false) => SecretValues::Shown,
        }
    }

    pub(crate) fn allows_tenants(&self, permission: Permission) -> bool {
        self.allow_tenants.contains(&permission)
    }

    /// Refuses what an object in `namespace` may not do. `action` completes the sentence "it may not".
    pub(crate) fn permit(&self, namespace: Option<&str>, permission: Permission, action: &str) -> Result<(), Failure> {
        let Some(namespace) = namespace else { return Ok(()) };
        if self.allows_tenants(permission) {
            return Ok(());
        }
        let word = permission.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
        let message = format!("being in namespace {namespace}, it may not {action} without --allow-tenants={word}");
        Err(Failure::terminal(TENANCY_VIOLATION, message))
    }

    /// Refuses what a kubeconfig in a Secret may not do. Its writer need not be the administrator who made the config.
    pub(crate) fn permit_secret(
        &self,
        namespace: Option<&str>,
        permission: Permission,
        action: &str,
    ) -> Result<(), Failure> {
        if namespace.is_some() || self.trust_kubeconfig_secrets {
            return self.permit(namespace, permission, action);
        }
        let message =
            format!("as its kubeconfig is from a Secret, it may not {action} without --trust-kubeconfig-secrets");
        Err(Failure::terminal(TENANCY_VIOLATION, message))
    }
}

fn poll_interval(text: &str) -> Result<Duration, String> {
    let duration = plumb_api::parse_duration(text).map_err(|error| error.to_string())?;
    if duration < Duration::from_secs(1) { Err("it must be at least 1s".into()) } else { Ok(duration) }
}
